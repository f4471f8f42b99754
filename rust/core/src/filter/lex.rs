//! Splits filter text into tokens.

use std::borrow::Cow;

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// A keyword or an unquoted name.
    Word(&'a str),
    Name(Cow<'a, str>),
    Text(Cow<'a, str>),
    Number(&'a str),
    Symbol(&'a str),
    End,
}

const RESERVED: [&str; 10] =
    ["AND", "OR", "NOT", "IN", "IS", "NULL", "TRUE", "FALSE", "LIKE", "BETWEEN"];
const SYMBOLS: [&str; 13] = ["<=", ">=", "<>", "!=", "==", "=", "<", ">", "(", ")", ",", ".", "-"];

pub fn is_reserved(word: &str) -> bool {
    RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(word))
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !(c.is_ascii() || c.is_whitespace())
}

/// Whether a column name can go without quotes.
pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(is_word_char)
        && !is_reserved(name)
}

/// An error that shows where in the text it arose.
pub fn error_at(text: &str, at: usize, why: &str) -> Error {
    let (before, after) = text.split_at_checked(at).unwrap_or((text, ""));
    let position = before.chars().count() + 1;
    let near: String = after.chars().take(30).collect();
    Error::filter(why).at_position(position, near)
}

/// The token that starts at or after `from`, with its start and its end.
pub fn token(text: &str, from: usize) -> Result<(Token<'_>, usize, usize)> {
    let rest = text[from..].trim_start();
    let start = text.len() - rest.len();
    let digit_at = |at: usize| rest.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    let (token, length) = match rest.chars().next() {
        None => (Token::End, 0),
        Some(quote @ ('\'' | '"' | '`')) => {
            let (inner, length) = quoted(rest, quote)
                .ok_or_else(|| error_at(text, start, &format!("this {quote} is never closed")))?;
            (if quote == '\'' { Token::Text(inner) } else { Token::Name(inner) }, length)
        }
        Some(c) if digit_at(0) || (matches!(c, '.' | '+') && digit_at(1)) => {
            let length = number_length(rest);
            (Token::Number(&rest[..length]), length)
        }
        Some(c) if is_word_char(c) => {
            let length = rest.find(|c| !is_word_char(c)).unwrap_or(rest.len());
            (Token::Word(&rest[..length]), length)
        }
        Some(c) => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            Some(symbol) => (Token::Symbol(symbol), symbol.len()),
            None => return Err(error_at(text, start, &format!("unexpected {c:?}"))),
        },
    };
    Ok((token, start, start + length))
}

/// Takes letters too, so that `1x` is one bad number instead of two tokens.
fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let continues = |at: usize| match bytes[at] {
        b'+' | b'-' => bytes[at - 1].eq_ignore_ascii_case(&b'e'),
        byte => byte == b'.' || byte == b'_' || byte.is_ascii_alphanumeric(),
    };
    (1..bytes.len()).find(|at| !continues(*at)).unwrap_or(bytes.len())
}

/// What is between the quotes, where a doubled quote stands for one, and the whole length.
fn quoted(text: &str, quote: char) -> Option<(Cow<'_, str>, usize)> {
    let mut end = 1 + text[1..].find(quote)?;
    let mut doubled = false;
    while text[end + 1..].starts_with(quote) {
        doubled = true;
        end += 2 + text[end + 2..].find(quote)?;
    }
    let inner = &text[1..end];
    let undoubled = || inner.replace(&format!("{quote}{quote}"), &text[..1]);
    Some((if doubled { undoubled().into() } else { inner.into() }, end + 1))
}
