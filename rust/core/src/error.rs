//! One error type, whose variants are the exception classes that users see.

use std::fmt::Display;

use arrow_schema::ArrowError;
use parquet::errors::ParquetError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Filter(String),
    #[error("{0}")]
    Schema(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Corrupt(String),
    #[error("{0}")]
    Storage(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    Conflict(String),
    #[error("interrupted")]
    Interrupted,
    /// A failure inside a library. While a file is being read, it means that the file is bad.
    #[error("{0}")]
    Library(String),
    /// A panic, or a broken rule of our own. It says nothing about the user's files.
    #[error("internal error in floeberg: {0}. This is a bug; please report it")]
    Internal(String),
}

impl Error {
    #[cold]
    pub fn corrupt(why: impl Display) -> Self {
        Self::Corrupt(why.to_string())
    }

    pub fn library(why: impl Display) -> Self {
        Self::Library(why.to_string())
    }

    #[cold]
    pub fn internal(why: impl Display) -> Self {
        Self::Internal(why.to_string())
    }

    /// Names the file that was being read. Storage errors name it already.
    pub fn in_file(self, location: &str) -> Self {
        match self {
            Self::Corrupt(why) | Self::Library(why) => {
                Self::Corrupt(format!("{location} is damaged: {why}"))
            }
            Self::Schema(why) => Self::Schema(format!("{location}: {why}")),
            Self::Unsupported(why) => Self::Unsupported(format!("{location}: {why}")),
            Self::Internal(why) => Self::Internal(format!("{why}, while reading {location}")),
            other => other,
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::library(error)
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        // Our own errors come back through the writer's `io::Write` wrapped twice.
        if let ParquetError::External(source) = &error
            && let Some(io) = source.downcast_ref::<std::io::Error>()
            && let Some(ours) = io.get_ref().and_then(|inner| inner.downcast_ref::<Self>())
        {
            return ours.clone();
        }
        Self::library(error)
    }
}

/// The candidate closest to a mistyped name, as a hint to end a message with.
pub fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<&str> = candidates.into_iter().collect();
    let lowered: String = name.to_lowercase().chars().take(256).collect();
    let scored = candidates.iter().map(|c| (strsim::osa_distance(&lowered, &c.to_lowercase()), c));
    match scored.min() {
        Some((distance, best)) if distance <= 1 + lowered.chars().count() / 4 => {
            format!("did you mean {best:?}?")
        }
        _ => {
            let more = if candidates.len() > 20 { ", ..." } else { "" };
            format!("there are: {}{more}", candidates[..candidates.len().min(20)].join(", "))
        }
    }
}
