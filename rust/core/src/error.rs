//! The one error type of the core.
//!
//! An [`Error`] has a kind, which decides the Python exception class, and a reason. The code that
//! detects a problem often does not know which file it is reading, so its callers add that on the
//! way up. The message is built from these fields only when it is shown:
//!
//! ```text
//! Error::corrupt("it is not an Avro file").in_file("m0.avro")
//!     m0.avro is damaged: it is not an Avro file
//! Error::not_found("it does not exist").during("read", "m0.avro")
//!     cannot read m0.avro: it does not exist
//! ```

use std::fmt::{self, Display};

use arrow_schema::ArrowError;
use parquet::errors::ParquetError;

/// A result whose error type is [`Error`] by default.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The category of an [`Error`]. Each kind is raised as a Python exception class of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A filter cannot be parsed, or does not fit the columns of the table.
    Filter,
    /// A schema is not valid, or data does not fit a schema.
    Schema,
    /// An argument, a table property or a setting has a value that cannot be used.
    Invalid,
    /// A metadata file or a data file is damaged.
    Corrupt,
    /// A file cannot be read, written, listed or deleted.
    Storage,
    /// A file does not exist.
    NotFound,
    /// The input needs a feature that is not implemented, or exceeds a limit.
    Unsupported,
    /// A concurrent commit conflicts with this one.
    Conflict,
    /// A library failed. [`Error::in_file`] turns this into [`Self::Corrupt`].
    Library,
    /// floeberg panicked or broke one of its own rules. The files are not at fault.
    Internal,
    /// The user pressed Ctrl-C, or the caller no longer wants the result.
    Interrupted,
}

/// A failure, with what is known about where it happened.
///
/// The fields are boxed, so that a [`Result`] stays small in the decoding loops.
#[derive(Clone, Debug)]
pub struct Error(Box<Fields>);

#[derive(Clone, Debug)]
struct Fields {
    kind: ErrorKind,
    reason: String,
    file: Option<String>,
    column: Option<String>,
    context: Context,
}

/// What was being done when the error arose. It decides how the message is worded.
#[derive(Clone, Debug)]
enum Context {
    /// The reason is the whole message.
    None,
    /// The contents of the file were being decoded.
    Decoding,
    /// A storage action, such as `read` or `delete`, was being done to the file.
    Action(String),
    /// The text of a filter was being parsed. `excerpt` is the text from `position` on.
    Parsing { position: usize, excerpt: String },
}

impl Error {
    /// Creates an error. The reason is a clause in lower case, without a full stop.
    #[cold]
    pub fn new(kind: ErrorKind, reason: impl Display) -> Self {
        let reason = reason.to_string();
        Self(Box::new(Fields { kind, reason, file: None, column: None, context: Context::None }))
    }

    /// Creates an error of the kind [`ErrorKind::Filter`].
    #[cold]
    pub fn filter(reason: impl Display) -> Self {
        Self::new(ErrorKind::Filter, reason)
    }

    /// Creates an error of the kind [`ErrorKind::Schema`].
    #[cold]
    pub fn schema(reason: impl Display) -> Self {
        Self::new(ErrorKind::Schema, reason)
    }

    /// Creates an error of the kind [`ErrorKind::Invalid`].
    #[cold]
    pub fn invalid(reason: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, reason)
    }

    /// Creates an error of the kind [`ErrorKind::Corrupt`].
    #[cold]
    pub fn corrupt(reason: impl Display) -> Self {
        Self::new(ErrorKind::Corrupt, reason)
    }

    /// Creates an error of the kind [`ErrorKind::Storage`].
    #[cold]
    pub fn storage(reason: impl Display) -> Self {
        Self::new(ErrorKind::Storage, reason)
    }

    /// Creates an error of the kind [`ErrorKind::NotFound`].
    #[cold]
    pub fn not_found(reason: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, reason)
    }

    /// Creates an error of the kind [`ErrorKind::Unsupported`].
    #[cold]
    pub fn unsupported(reason: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, reason)
    }

    /// Creates an error of the kind [`ErrorKind::Conflict`].
    #[cold]
    pub fn conflict(reason: impl Display) -> Self {
        Self::new(ErrorKind::Conflict, reason)
    }

    /// Creates an error of the kind [`ErrorKind::Library`].
    #[cold]
    pub fn library(reason: impl Display) -> Self {
        Self::new(ErrorKind::Library, reason)
    }

    /// Creates an error of the kind [`ErrorKind::Internal`].
    #[cold]
    pub fn internal(reason: impl Display) -> Self {
        Self::new(ErrorKind::Internal, reason)
    }

    /// Creates an error of the kind [`ErrorKind::Interrupted`].
    #[cold]
    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// The category of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the error is of this kind.
    pub fn is(&self, kind: ErrorKind) -> bool {
        self.0.kind == kind
    }

    /// What went wrong, without the file or the position that the message adds.
    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    /// The location of the file or folder that the error is about.
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// The name of the column that the error is about.
    pub fn column(&self) -> Option<&str> {
        self.0.column.as_deref()
    }

    /// The position in the text of a filter, counted in characters from 1.
    pub fn position(&self) -> Option<usize> {
        match self.0.context {
            Context::Parsing { position, .. } => Some(position),
            _ => None,
        }
    }

    /// Changes the kind from `from` to `to`. An error of any other kind is returned unchanged.
    pub fn reclassify(mut self, from: ErrorKind, to: ErrorKind) -> Self {
        if self.is(from) {
            self.0.kind = to;
        }
        self
    }

    /// Records the file whose contents were being decoded, and names it in the message.
    ///
    /// If a library fails while it decodes a file, the file is taken to be damaged. An error that
    /// already names a file, or that the contents of a file cannot cause, is returned unchanged.
    pub fn in_file(self, location: &str) -> Self {
        use ErrorKind::{Corrupt, Internal, Library, Schema, Unsupported};
        let mut error = self.reclassify(Library, Corrupt);
        if error.0.file.is_none()
            && matches!(error.kind(), Corrupt | Schema | Unsupported | Internal)
        {
            (error.0.file, error.0.context) = (Some(location.into()), Context::Decoding);
        }
        error
    }

    /// Records the storage action that failed. The message becomes
    /// `cannot {action} {location}: {reason}`.
    pub fn during(mut self, action: &str, location: impl Display) -> Self {
        self.0.reason = self.to_string();
        self.0.context = Context::Action(action.into());
        self.with_file(location)
    }

    /// Records the position in a filter's text, and the `excerpt` of the text that starts there.
    /// An empty excerpt means the end of the filter.
    pub fn at_position(mut self, position: usize, excerpt: String) -> Self {
        self.0.context = Context::Parsing { position, excerpt };
        self
    }

    /// Records a file that the reason already names. The message does not change.
    pub fn with_file(mut self, location: impl Display) -> Self {
        self.0.file = Some(location.to_string());
        self
    }

    /// Records the column that the error is about. The message does not change.
    pub fn with_column(mut self, name: impl Display) -> Self {
        self.0.column = Some(name.to_string());
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const BUG: &str = "This is a bug; please report it";
        let (reason, file) = (self.reason(), self.file().unwrap_or_default());
        match (&self.0.context, self.kind()) {
            (Context::Decoding, ErrorKind::Internal) => {
                write!(f, "internal error in floeberg: {reason}, while reading {file}. {BUG}")
            }
            (_, ErrorKind::Internal) => write!(f, "internal error in floeberg: {reason}. {BUG}"),
            (Context::Decoding, ErrorKind::Corrupt) => write!(f, "{file} is damaged: {reason}"),
            (Context::Decoding, _) => write!(f, "{file}: {reason}"),
            (Context::Action(action), _) => write!(f, "cannot {action} {file}: {reason}"),
            (Context::Parsing { position, excerpt }, _) if excerpt.is_empty() => {
                write!(f, "{reason}, at the end of the filter (position {position})")
            }
            (Context::Parsing { position, excerpt }, _) => {
                write!(f, "{reason}, at position {position} of the filter: {excerpt:?}")
            }
            (Context::None, _) => f.write_str(reason),
        }
    }
}

impl std::error::Error for Error {}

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

/// Returns a hint to end a message with: the candidate that is closest to a mistyped name, or a
/// list of the candidates if none is close.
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
