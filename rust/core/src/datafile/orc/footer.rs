//! Reads and checks the end of an ORC file: its postscript and its footer.

use std::ops::Range;

use arrow_schema::Fields;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use prost::Message;

use super::input::Compression;
use super::proto::{self, PostScript};
use super::schema::{self, Kind, Node};
use super::time::Clock;
use crate::datafile::fetched::Fetched;
use crate::storage::File;
use crate::types::Type;
use crate::{Error, Result};

const MAGIC: &[u8] = b"ORC";
/// How much of the end of a file is read in the hope that it holds the whole footer.
const FOOTER_GUESS: u64 = 64 << 10;
/// The columns in which Hive wraps each change to a transactional table.
const ACID_COLUMNS: [&str; 6] =
    ["operation", "originaltransaction", "bucket", "rowid", "currenttransaction", "row"];

/// What the end of an ORC file says about it.
pub struct OrcFooter {
    /// The size of the file in bytes.
    pub size: u64,
    pub(super) stored: proto::Footer,
    pub(super) compression: Compression,
    pub(super) writer_version: u32,
    pub(super) root: Node,
    pub(super) leaves: Vec<Node>,
    /// Where the statistics of the stripes are.
    pub(super) metadata: Range<u64>,
    /// Whether days before 1582-10-15 are in the Julian calendar.
    pub(super) is_hybrid: bool,
}

impl OrcFooter {
    /// Reads a file's footer. Returns `None` if the file neither starts nor ends as ORC does.
    pub fn read(file: &File) -> Result<Option<Self>> {
        Ok(Self::with_tail(file, 0)?.map(|(footer, _)| footer))
    }

    /// Also returns the bytes that were read: the whole file, if `size_hint` says that it is small.
    pub(super) fn with_tail(file: &File, size_hint: u64) -> Result<Option<(Self, Fetched)>> {
        let small = if file.is_remote() { 2 << 20 } else { 512 << 10 };
        let length = if size_hint <= small { size_hint.max(FOOTER_GUESS) } else { FOOTER_GUESS };
        let (tail, size) = file.read_tail(length, size_hint)?;
        let Some((&length, before)) = tail.split_last().filter(|_| size >= 3) else {
            return Ok(None);
        };
        let postscript = (before.len().checked_sub(length.into()))
            .and_then(|start| PostScript::decode(&before[start..]).ok())
            .filter(|postscript| postscript.footer_length > 0);
        let mut fetched = Fetched::new(size - tail.len() as u64, tail.clone());
        // The oldest writers put the magic only at the start.
        if postscript.as_ref().is_none_or(|postscript| postscript.magic != MAGIC)
            && fetched.read(file, 0..3)? != MAGIC
        {
            return Ok(None);
        }
        let postscript = postscript.ok_or_else(not_orc)?;
        if let [major @ (1..), minor, ..] = postscript.version[..] {
            let why = format!("version {major}.{minor} of the ORC format is not supported");
            return Err(Error::unsupported(why));
        }
        let compression = Compression::of(&postscript)?;
        let too_long = || Error::corrupt("its footer is longer than the file");
        let end = size - 1 - u64::from(length);
        let start = end.checked_sub(postscript.footer_length).ok_or_else(too_long)?;
        let metadata = start.checked_sub(postscript.metadata_length).ok_or_else(too_long)?..start;
        let stored: proto::Footer =
            compression.message(fetched.read(file, start..end)?, "footer")?;
        if !stored.encryption.is_empty() {
            return Err(Error::unsupported("encrypted ORC files are not supported"));
        }
        check_stripes(&stored, metadata.start)?;
        let (root, leaves) = schema::tree(&stored.types)?;
        let writer_version = postscript.writer_version;
        let mut footer = Self {
            size,
            stored,
            compression,
            writer_version,
            root,
            leaves,
            metadata,
            is_hybrid: false,
        };
        if !footer.has_ids() {
            let names = footer.root.children.iter().map(|at| at.field.name().to_ascii_lowercase());
            if names.eq(ACID_COLUMNS) {
                return Err(Error::unsupported(
                    "it holds changes to a transactional Hive table, and not plain rows; copy that \
                     table to an external one in Hive first",
                ));
            }
            // Iceberg Java labels its files as hybrid too, but stores Gregorian days in them.
            footer.is_hybrid = match footer.stored.calendar {
                proto::UNKNOWN_CALENDAR => footer.is_java(),
                calendar => calendar == proto::HYBRID_CALENDAR,
            };
        }
        Ok(Some((footer, fetched)))
    }

    /// The file's columns in their Arrow form.
    pub fn fields(&self) -> Fields {
        self.root.children.iter().map(|column| column.field.clone()).collect()
    }

    /// The number of rows in the file.
    pub fn rows(&self) -> u64 {
        self.stored.rows
    }

    /// The offset and the number of rows of each stripe.
    pub fn stripes(&self) -> impl Iterator<Item = (u64, u64)> {
        self.stored.stripes.iter().map(|stripe| (stripe.offset, stripe.rows))
    }

    /// Whether the file stores Iceberg's field ids.
    pub fn has_ids(&self) -> bool {
        let has_id =
            |column: &Node| column.field.metadata().contains_key(PARQUET_FIELD_ID_META_KEY);
        self.root.children.iter().any(has_id)
    }

    /// Whether the columns are called `_col0`, `_col1` and so on, as in the files of Hive 1.
    pub fn lacks_names(&self) -> bool {
        let mut columns = self.root.children.iter().enumerate();
        let is_numbered = columns.all(|(at, column)| *column.field.name() == format!("_col{at}"));
        is_numbered && !self.root.children.is_empty() && !self.has_ids()
    }

    /// For a primitive column of timestamps, whether they are instants. Otherwise `None`.
    pub fn is_instant(&self, leaf: usize) -> Option<bool> {
        let kind = self.leaves[leaf].kind;
        matches!(kind, Kind::Timestamp | Kind::Instant).then_some(kind == Kind::Instant)
    }

    /// Whether Iceberg Java can read a primitive column as a type, given that floeberg can. It
    /// converts less, and never guesses whether a time is local or an instant.
    pub fn is_portable(&self, leaf: usize, ty: &Type) -> bool {
        let kind = self.leaves[leaf].kind;
        match ty {
            Type::Timestamp { zoned, .. } => self.is_instant(leaf) == Some(*zoned),
            Type::Long => !matches!(kind, Kind::Byte | Kind::Short),
            Type::String => kind != Kind::Binary,
            Type::Binary => kind == Kind::Binary,
            _ => true,
        }
    }

    /// Estimates the bytes that this takes in memory.
    pub fn memory_size(&self) -> usize {
        self.stored.encoded_len() + 512 * self.stored.types.len()
    }

    pub(super) fn is_java(&self) -> bool {
        self.stored.writer == proto::JAVA
    }

    /// Returns the clock of a timestamp column, in a stripe that was written in this time zone.
    pub(super) fn clock(&self, kind: Kind, zone: &str) -> Result<Clock> {
        Clock::new(if kind == Kind::Instant { "" } else { zone }, self.is_java(), self.is_hybrid)
    }
}

pub fn not_orc() -> Error {
    Error::corrupt("it does not end as an ORC file does")
}

/// Checks that the stripes follow each other, end before `limit`, and hold the file's rows.
fn check_stripes(footer: &proto::Footer, limit: u64) -> Result<()> {
    let (mut end, mut rows) = (0, 0u64);
    for stripe in &footer.stripes {
        let lengths = [stripe.index_length, stripe.data_length, stripe.footer_length];
        let next = lengths.into_iter().fold(stripe.offset, u64::saturating_add);
        if stripe.offset < end || next > limit || stripe.rows >> 32 > 0 {
            return Err(Error::corrupt("its footer describes a stripe that cannot exist"));
        }
        (end, rows) = (next, rows + stripe.rows);
    }
    match rows == footer.rows {
        true => Ok(()),
        false => Err(Error::corrupt("its stripes do not hold the rows that its footer counts")),
    }
}
