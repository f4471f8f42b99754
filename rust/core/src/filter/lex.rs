//! Splits filter text into tokens.

use std::borrow::Cow;

use crate::{Error, Result};

/// One token of filter text.
#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// A keyword or an unquoted name.
    Word(&'a str),
    /// A name that was in double quotes or backticks.
    Name(Cow<'a, str>),
    /// Text that was in single quotes.
    Text(Cow<'a, str>),
    /// Something that starts as a number does. Binding checks that it is one.
    Number(&'a str),
    /// An operator or a punctuation mark.
    Symbol(&'a str),
    /// The end of the text.
    End,
}

const RESERVED: [&str; 10] =
    ["AND", "OR", "NOT", "IN", "IS", "NULL", "TRUE", "FALSE", "LIKE", "BETWEEN"];
const SYMBOLS: [&str; 13] = ["<=", ">=", "<>", "!=", "==", "=", "<", ">", "(", ")", ",", ".", "-"];

/// Whether a word is a keyword that must be quoted to serve as a column name.
pub fn is_reserved(word: &str) -> bool {
    RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(word))
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !(c.is_ascii() || c.is_whitespace())
}

/// Whether a column name can be written without quotes.
pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(is_word_char)
        && !is_reserved(name)
}

/// Adds to an error the position of the byte offset `at` in the text, and what is written there.
pub fn locate(error: Error, text: &str, at: usize) -> Error {
    let (before, after) = text.split_at_checked(at).unwrap_or((text, ""));
    error.at_position(before.chars().count() + 1, after.chars().take(30).collect())
}

/// A filter error at the byte offset `at` in the text.
pub fn error_at(text: &str, at: usize, why: &str) -> Error {
    locate(Error::filter(why), text, at)
}

/// The first token at or after the byte offset `from`, with the offsets of its start and its end.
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

/// The length of the number at the start of the text. Letters count as part of it, so that
/// `1x` is one bad number instead of two tokens.
fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let continues = |at: usize| match bytes[at] {
        b'+' | b'-' => bytes[at - 1].eq_ignore_ascii_case(&b'e'),
        byte => byte == b'.' || byte == b'_' || byte.is_ascii_alphanumeric(),
    };
    (1..bytes.len()).find(|at| !continues(*at)).unwrap_or(bytes.len())
}

/// Reads the quoted text at the start of `text`, in which a doubled quote stands for one quote.
/// Returns its contents and its length with the quotes, or `None` if it is never closed.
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
