//! The grammar of filters. Chains of `AND` and `OR` stay flat, so only parentheses cost stack.

use std::borrow::Cow;

use super::lex::{Token, error_at, is_reserved, token};
use crate::{Error, Result};

const MAX_LENGTH: usize = 16 << 20;
const MAX_DEPTH: usize = 500;

#[derive(Debug)]
pub enum Syntax<'a> {
    Const(bool),
    Join { and: bool, parts: Vec<Syntax<'a>> },
    Not(Box<Syntax<'a>>),
    Term(Box<Term<'a>>),
}

#[derive(Debug)]
pub struct Term<'a> {
    pub path: Vec<Cow<'a, str>>,
    pub at: usize,
    pub op: Op<'a>,
}

#[derive(Debug)]
pub enum Op<'a> {
    Bare,
    /// `<` or `<=` when `below`, else `>` or `>=`.
    Order {
        below: bool,
        inclusive: bool,
        literal: Literal<'a>,
    },
    In(Vec<Literal<'a>>),
    IsNull,
    IsNan,
    Is(bool),
    Like {
        pattern: Cow<'a, str>,
        escape: Option<char>,
    },
}

#[derive(Debug)]
pub struct Literal<'a> {
    pub form: Form,
    pub text: Cow<'a, str>,
    pub at: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Null,
    Boolean,
    Number,
    Text,
    Hex,
    Date,
    Time,
    Timestamp,
    Uuid,
}

pub fn parse(text: &str) -> Result<Syntax<'_>> {
    if text.len() > MAX_LENGTH {
        let size = text.len();
        return Err(Error::filter(format!(
            "the filter is too long: {size} bytes; the limit is 16 MiB"
        )));
    }
    let (token, at, end) = token(text, 0)?;
    let mut parser = Parser { text, token, at, end };
    let syntax = parser.disjunction(0)?;
    match parser.token {
        Token::End => Ok(syntax),
        _ => Err(parser.expected("AND, OR or the end")),
    }
}

struct Parser<'a> {
    text: &'a str,
    token: Token<'a>,
    at: usize,
    end: usize,
}

fn negated_if(negated: bool, syntax: Syntax) -> Syntax {
    if negated { Syntax::Not(Box::new(syntax)) } else { syntax }
}

impl<'a> Parser<'a> {
    fn advance(&mut self) -> Result<Token<'a>> {
        let next;
        (next, self.at, self.end) = token(self.text, self.end)?;
        Ok(std::mem::replace(&mut self.token, next))
    }

    /// Takes the next token if it is this keyword or symbol.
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

    fn disjunction(&mut self, depth: usize) -> Result<Syntax<'a>> {
        let join = |and, mut parts: Vec<_>| match parts.len() {
            1 => parts.remove(0),
            _ => Syntax::Join { and, parts },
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

    fn group(&mut self, depth: usize) -> Result<Syntax<'a>> {
        if depth > MAX_DEPTH {
            let why = "parentheses nest too deep: the limit is 500 levels";
            return Err(error_at(self.text, self.at, why));
        }
        let inner = self.disjunction(depth)?;
        self.require(")")?;
        Ok(inner)
    }

    #[inline(never)]
    fn term(&mut self) -> Result<Syntax<'a>> {
        if let Some(literal) = self.optional_literal()? {
            return self.mirrored_term(literal);
        }
        let (at, path) = (self.at, self.path()?);
        let term = |op| Syntax::Term(Box::new(Term { path: path.clone(), at, op }));
        if let Some(sign) = self.sign()? {
            return Ok(comparison(sign, self.literal()?, false, term));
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
        let syntax = if self.accept("IN")? {
            term(Op::In(self.list()?))
        } else if self.accept("LIKE")? {
            term(self.like()?)
        } else if self.accept("BETWEEN")? {
            let low = comparison(">=", self.literal()?, false, term);
            self.require("AND")?;
            Syntax::Join {
                and: true,
                parts: vec![low, comparison("<=", self.literal()?, false, term)],
            }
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
        Ok(negated_if(negated, syntax))
    }

    /// `5 < x`, or a lone `TRUE`.
    fn mirrored_term(&mut self, literal: Literal<'a>) -> Result<Syntax<'a>> {
        match self.sign()? {
            Some(sign) => {
                let (at, path) = (self.at, self.path()?);
                Ok(comparison(sign, literal, true, |op| {
                    Syntax::Term(Box::new(Term { path, at, op }))
                }))
            }
            None if literal.form == Form::Boolean => {
                Ok(Syntax::Const(literal.text.eq_ignore_ascii_case("true")))
            }
            None => Err(error_at(self.text, literal.at, "expected a column")),
        }
    }

    fn sign(&mut self) -> Result<Option<&'a str>> {
        match self.token {
            Token::Symbol(sign) if sign.contains(['<', '>', '=']) => {
                self.advance().map(|_| Some(sign))
            }
            _ => Ok(None),
        }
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

    fn list(&mut self) -> Result<Vec<Literal<'a>>> {
        self.require("(")?;
        let mut literals = Vec::new();
        while !self.accept(")")? {
            if !literals.is_empty() && !self.accept(",")? {
                return Err(self.expected("a comma or )"));
            }
            literals.push(self.literal()?);
        }
        Ok(literals)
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

    fn literal(&mut self) -> Result<Literal<'a>> {
        self.optional_literal()?.ok_or_else(|| match self.token {
            Token::Word(word) if word.eq_ignore_ascii_case("nan") => {
                self.expected("a value (to find NaN, write IS NAN)")
            }
            Token::Word(_) | Token::Name(_) => {
                self.expected("a value (text goes in single quotes)")
            }
            _ => self.expected("a value"),
        })
    }

    fn optional_literal(&mut self) -> Result<Option<Literal<'a>>> {
        let at = self.at;
        let (form, text) = match &self.token {
            Token::Number(digits) => (Form::Number, Cow::from(*digits)),
            Token::Text(text) => (Form::Text, text.clone()),
            Token::Symbol("-") => {
                self.advance()?;
                let Token::Number(digits) = self.token else {
                    return Err(self.expected("a number"));
                };
                (Form::Number, format!("-{digits}").into())
            }
            Token::Word(word) => {
                let form = match word.to_ascii_uppercase().as_str() {
                    "NULL" => Form::Null,
                    "TRUE" | "FALSE" => Form::Boolean,
                    "X" => Form::Hex,
                    "DATE" => Form::Date,
                    "TIME" => Form::Time,
                    "TIMESTAMP" | "TIMESTAMPTZ" => Form::Timestamp,
                    "UUID" => Form::Uuid,
                    _ => return Ok(None),
                };
                if matches!(form, Form::Null | Form::Boolean) {
                    (form, Cow::from(*word))
                } else if let (Token::Text(text), ..) = token(self.text, self.end)? {
                    self.advance()?;
                    (form, text)
                } else {
                    // Without text after it, `date` is a column.
                    return Ok(None);
                }
            }
            _ => return Ok(None),
        };
        self.advance()?;
        Ok(Some(Literal { form, text, at }))
    }
}

fn comparison<'a>(
    sign: &str,
    literal: Literal<'a>,
    mirrored: bool,
    term: impl FnOnce(Op<'a>) -> Syntax<'a>,
) -> Syntax<'a> {
    match sign {
        "=" | "==" | "!=" | "<>" => negated_if(!sign.starts_with('='), term(Op::In(vec![literal]))),
        _ => {
            let (below, inclusive) = (sign.starts_with('<') != mirrored, sign.ends_with('='));
            term(Op::Order { below, inclusive, literal })
        }
    }
}
