//! Decides where in the data folder a new file goes, as Iceberg Java's location providers do.
//!
//! A file normally goes into the folder of its partition. With `write.object-storage.enabled`,
//! folders that spell a hash of its path come first, which spreads requests over a store's servers:
//!
//! ```text
//! <table>/data/0101/0110/1001/10110010/day=2024-01-01/<name>
//! <shared data path>/0101/0110/1001/10110010/<namespace>/<table>/day=2024-01-01/<name>
//! ```

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::Result;
use crate::storage::Location;
use crate::table::Table;
use crate::transform::{Partition, PartitionSpec, murmur3};

/// The table property that puts files into folders named after a hash.
pub const OBJECT_STORAGE: &str = "write.object-storage.enabled";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// The most bytes for the name or the value in a partition folder. File systems allow 255 for both
/// together. Cutting them is safe, because no reader relies on folder names.
const MAX_NAME: usize = 100;

/// The layout of a table's new data files and delete files.
pub struct Placement {
    /// The data folder, without a trailing slash.
    pub folder: String,
    is_hashed: bool,
    has_partition_folders: bool,
    /// The folders that name the table, if the data folder is outside its location.
    context: Option<String>,
}

impl Placement {
    /// Follows `write.data.path` and the `write.object-storage.*` properties.
    pub fn of(table: &Table) -> Result<Self> {
        let (folder, is_hashed) = (table.folder("data"), table.property(OBJECT_STORAGE, false)?);
        Ok(Self {
            context: (!folder.starts_with(&table.location)).then(|| context_of(table)),
            has_partition_folders: !is_hashed
                || table.property("write.object-storage.partitioned-paths", true)?,
            folder,
            is_hashed,
        })
    }

    /// Returns the location of a file. `partition` comes from [`partition_path`], and is empty if
    /// the table has no partitions.
    pub fn location(&self, partition: &str, name: &str) -> String {
        let path = match self.has_partition_folders && !partition.is_empty() {
            true => format!("{partition}/{name}"),
            false => name.into(),
        };
        if !self.is_hashed {
            return format!("{}/{path}", self.folder);
        }
        let bits = format!("{:020b}", murmur3(path.as_bytes()) & 0xF_FFFF);
        let start = [&self.folder, &bits[..4], &bits[4..8], &bits[8..12], &bits[12..]].join("/");
        match self.context.as_deref() {
            None if !self.has_partition_folders => format!("{start}-{path}"),
            None | Some("") => format!("{start}/{path}"),
            Some(context) => format!("{start}/{context}/{path}"),
        }
    }
}

/// The last two folders of the table's location, which are usually its namespace and its name.
pub fn context_of(table: &Table) -> String {
    let path = Location::parse(&table.location).path;
    let steps: Vec<_> = path.split('/').filter(|step| !step.is_empty()).collect();
    steps[steps.len().saturating_sub(2)..].join("/")
}

/// Whether a file lies under a hash and then a table's name, as files in a shared data path do.
pub fn has_context(file: &str) -> bool {
    let folders: Vec<_> = file.split('/').rev().skip(1).collect();
    let is_hash = |steps: &[&str]| {
        steps.iter().map(|step| step.len()).eq([8, 4, 4, 4]) && steps.iter().all(|s| is_bits(s))
    };
    let after_hash = folders.windows(4).position(is_hash).unwrap_or(0);
    folders[..after_hash].iter().any(|step| !step.contains('='))
}

/// Whether a table with this context could have placed files in `folder`, which is relative to the
/// data folder.
pub fn is_placed_by(context: &str, folder: &str) -> bool {
    let mut steps: Vec<_> = folder.split('/').filter(|step| !step.is_empty()).collect();
    while steps.pop_if(|step| step.contains('=')).is_some() {}
    let path = steps.join("/");
    match path.strip_suffix(context).and_then(|start| start.strip_suffix('/')) {
        // Older versions of Iceberg Java spell the hash as one folder of six or eight characters.
        Some(hash) if !hash.contains('/') => matches!(hash.len(), 6 | 8),
        hash => hash.unwrap_or(&path).split('/').all(is_bits),
    }
}

fn is_bits(step: &str) -> bool {
    step.bytes().all(|byte| matches!(byte, b'0' | b'1'))
}

/// Spells a partition as folders, such as `day=2024-01-01/id_bucket=7`.
pub fn partition_path(spec: &PartitionSpec, values: &Partition) -> String {
    let steps = spec.fields.iter().zip(values).map(|(field, value)| {
        let value = value.as_ref().map_or("null".into(), |value| field.readable(value));
        format!("{}={}", escaped(&field.name), escaped(&value))
    });
    steps.collect::<Vec<_>>().join("/")
}

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        let part = utf8_percent_encode(c.encode_utf8(&mut [0; 4]), ESCAPED).to_string();
        if escaped.len() + part.len() > MAX_NAME {
            break;
        }
        escaped += &part;
    }
    escaped
}
