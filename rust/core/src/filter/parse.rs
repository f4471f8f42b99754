//! Parses filter text, by recursive descent.
//!
//! A chain of `AND` or `OR` terms is read in a loop and stays flat, so only parentheses use stack.

use std::borrow::Cow;

use super::expr::{Expr, Op, Operand, Sign, Term, check_depth};
use super::lex::{Token, error_at, is_reserved, locate, token};
use super::literal::{Form, Literal};
use crate::{Error, Result};

const MAX_LENGTH: usize = 16 << 20;

/// Parses text that is already nested `depth` levels deep in a larger filter.
pub fn parse(text: &str, depth: usize) -> Result<Expr<'_>> {
    if text.len() > MAX_LENGTH {
        let size = text.len();
        return Err(Error::filter(format!(
            "the filter is too long: {size} bytes; the limit is 16 MiB"
        )));
    }
    let (token, at, end) = token(text, 0)?;
    let mut parser = Parser { text, token, at, end };
    let expr = parser.disjunction(depth)?;
    match parser.token {
        Token::End => Ok(expr),
        _ => Err(parser.expected("AND, OR or the end")),
    }
}

struct Parser<'a> {
    text: &'a str,
    /// The next token, which lies between the byte offsets `at` and `end`.
    token: Token<'a>,
    at: usize,
    end: usize,
}

fn negated_if(negated: bool, expr: Expr) -> Expr {
    if negated { Expr::Not(Box::new(expr)) } else { expr }
}

impl<'a> Parser<'a> {
    fn advance(&mut self) -> Result<Token<'a>> {
        let next;
        (next, self.at, self.end) = token(self.text, self.end)?;
        Ok(std::mem::replace(&mut self.token, next))
    }

    /// Consumes the next token if it is this keyword or symbol, and returns whether it was.
    fn accept(&mut self, wanted: &str) -> Result<bool> {
        let found = matches!(self.token, Token::Word(text) | Token::Symbol(text)
            if text.eq_ignore_ascii_case(wanted));
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn require(&mut self, wanted: &str) -> Result<()> {
        if self.accept(wanted)? { Ok(()) } else { Err(self.expected(wanted)) }
    }

    fn expected(&self, what: &str) -> Error {
        error_at(self.text, self.at, &format!("expected {what}"))
    }

    fn disjunction(&mut self, depth: usize) -> Result<Expr<'a>> {
        let join = |and, mut parts: Vec<_>| match parts.len() {
            1 => parts.remove(0),
            _ => Expr::Join { and, parts },
        };
        let (mut any, mut all) = (Vec::new(), Vec::new());
        loop {
            let mut negated = false;
            while self.accept("NOT")? {
                negated = !negated;
            }
            let part = if self.accept("(")? { self.group(depth + 1) } else { self.term() };
            all.push(negated_if(negated, part?));
            if !self.accept("AND")? {
                any.push(join(true, std::mem::take(&mut all)));
                if !self.accept("OR")? {
                    return Ok(join(false, any));
                }
            }
        }
    }

    fn group(&mut self, depth: usize) -> Result<Expr<'a>> {
        check_depth(depth).map_err(|error| locate(error, self.text, self.at))?;
        let inner = self.disjunction(depth)?;
        self.require(")")?;
        Ok(inner)
    }

    #[inline(never)]
    fn term(&mut self) -> Result<Expr<'a>> {
        if let Some(operand) = self.optional_operand()? {
            return self.mirrored_term(operand);
        }
        let (at, path) = (self.at, self.path()?);
        let term = |op| Expr::Term(Box::new(Term { path: path.clone(), at, op }));
        if let Some(sign) = self.sign()? {
            return Ok(term(Op::Compare(sign, self.operand()?)));
        }
        if self.accept("IS")? {
            let negated = self.accept("NOT")?;
            let ops = [("NULL", Op::IsNull), ("NAN", Op::IsNan)];
            for (word, op) in
                ops.into_iter().chain([("TRUE", Op::Is(true)), ("FALSE", Op::Is(false))])
            {
                if self.accept(word)? {
                    return Ok(negated_if(negated, term(op)));
                }
            }
            return Err(self.expected("NULL, NAN, TRUE or FALSE"));
        }
        let negated = self.accept("NOT")?;
        let expr = if self.accept("IN")? {
            term(Op::In(self.list()?))
        } else if self.accept("LIKE")? {
            term(self.like()?)
        } else if self.accept("BETWEEN")? {
            let low = term(Op::Compare(Sign::GreaterOrEqual, self.operand()?));
            self.require("AND")?;
            let high = term(Op::Compare(Sign::LessOrEqual, self.operand()?));
            Expr::Join { and: true, parts: vec![low, high] }
        } else if negated {
            return Err(self.expected("IN, LIKE or BETWEEN"));
        } else if self.token == Token::Symbol("(") {
            return Err(error_at(
                self.text,
                at,
                "filters have no functions; compare the column itself",
            ));
        } else {
            term(Op::Bare)
        };
        Ok(negated_if(negated, expr))
    }

    /// A term that starts with a value: a comparison such as `5 < x`, or a lone `TRUE` or `FALSE`.
    fn mirrored_term(&mut self, operand: Operand<'a>) -> Result<Expr<'a>> {
        match (self.sign()?, &operand.literal) {
            (Some(sign), _) => {
                let (at, path, op) = (self.at, self.path()?, Op::Compare(sign.mirrored(), operand));
                Ok(Expr::Term(Box::new(Term { path, at, op })))
            }
            (None, Literal::Boolean(value)) => Ok(Expr::Const(*value)),
            (None, _) => Err(error_at(self.text, operand.at, "expected a column")),
        }
    }

    fn sign(&mut self) -> Result<Option<Sign>> {
        let Token::Symbol(symbol) = self.token else { return Ok(None) };
        let sign = Sign::from_symbol(symbol);
        if sign.is_some() {
            self.advance()?;
        }
        Ok(sign)
    }

    fn path(&mut self) -> Result<Vec<Cow<'a, str>>> {
        let mut path = Vec::new();
        loop {
            path.push(match &self.token {
                Token::Word(word) if !(path.is_empty() && is_reserved(word)) => Cow::from(*word),
                Token::Name(name) => name.clone(),
                _ => return Err(self.expected("a column")),
            });
            self.advance()?;
            if !self.accept(".")? {
                return Ok(path);
            }
        }
    }

    fn list(&mut self) -> Result<Vec<Operand<'a>>> {
        self.require("(")?;
        let mut operands = Vec::new();
        while !self.accept(")")? {
            if !operands.is_empty() && !self.accept(",")? {
                return Err(self.expected("a comma or )"));
            }
            operands.push(self.operand()?);
        }
        Ok(operands)
    }

    fn like(&mut self) -> Result<Op<'a>> {
        let pattern = self.text_literal()?;
        if !self.accept("ESCAPE")? {
            return Ok(Op::Like { pattern, escape: None });
        }
        let at = self.at;
        match self.text_literal()?.parse() {
            Ok(escape) => Ok(Op::Like { pattern, escape: Some(escape) }),
            Err(_) => Err(error_at(self.text, at, "ESCAPE takes one character")),
        }
    }

    fn text_literal(&mut self) -> Result<Cow<'a, str>> {
        let Token::Text(text) = self.token.clone() else {
            return Err(self.expected("text in single quotes"));
        };
        self.advance().map(|_| text)
    }

    fn operand(&mut self) -> Result<Operand<'a>> {
        self.optional_operand()?.ok_or_else(|| match self.token {
            Token::Word(word) if word.eq_ignore_ascii_case("nan") => {
                self.expected("a value (to find NaN, write IS NAN)")
            }
            Token::Word(_) | Token::Name(_) => {
                self.expected("a value (text goes in single quotes)")
            }
            _ => self.expected("a value"),
        })
    }

    fn optional_operand(&mut self) -> Result<Option<Operand<'a>>> {
        let at = self.at;
        let literal = match &self.token {
            Token::Number(digits) => Literal::Written(Form::Number, Cow::from(*digits)),
            Token::Text(text) => Literal::String(text.clone()),
            Token::Symbol("-") => {
                self.advance()?;
                let Token::Number(digits) = self.token else {
                    return Err(self.expected("a number"));
                };
                Literal::Written(Form::Number, format!("-{digits}").into())
            }
            Token::Word(word) => match word.to_ascii_uppercase().as_str() {
                "NULL" => Literal::Null,
                "TRUE" => Literal::Boolean(true),
                "FALSE" => Literal::Boolean(false),
                keyword => {
                    let form = match keyword {
                        "X" => Form::Hex,
                        "DATE" | "TIMESTAMP" | "TIMESTAMPTZ" => Form::Instant,
                        "TIME" => Form::Time,
                        "UUID" => Form::Uuid,
                        _ => return Ok(None),
                    };
                    // Unless quoted text follows it, a word such as `date` is a column's name.
                    let (Token::Text(text), ..) = token(self.text, self.end)? else {
                        return Ok(None);
                    };
                    self.advance()?;
                    Literal::Written(form, text)
                }
            },
            _ => return Ok(None),
        };
        self.advance()?;
        Ok(Some(Operand { literal, at }))
    }
}
