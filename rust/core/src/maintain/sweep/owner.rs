//! Checks, from the metadata files in a table's folders, that no other table uses those folders.

use std::io::Read;

use ahash::{HashMap, HashSet};
use flate2::read::GzDecoder;
use serde::Deserialize;

use super::candidates::Sweep;
use super::locations::name_of;
use crate::storage::Location;
use crate::{Error, ErrorKind, Result, runtime};

const MAX_METADATA_BYTES: u64 = 256 << 20;

/// The part of a metadata file that says which table it describes and which files preceded it.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct MetadataHistory {
    table_uuid: Option<String>,
    view_uuid: Option<String>,
    metadata_log: Option<Vec<LogEntry>>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct LogEntry {
    metadata_file: String,
    timestamp_ms: i64,
}

impl Sweep {
    /// Fails if listing found the metadata of another table, or of commits to this table that its
    /// catalog does not know. `own` must be loaded after the listing, and its log must include the
    /// current metadata file.
    pub fn check_sole_owner(&self, own: &MetadataHistory) -> Result<()> {
        let (known, known_since) = self.known_files(own)?;
        let uuid = |history: &MetadataHistory| history.table_uuid.as_deref().map(str::to_lowercase);
        let remote = self.table.storage.is_remote(&self.table.location);
        runtime::map_io(remote, &self.metadata_files, |location| {
            let Some(found) = self.history_in(location, own)? else { return Ok(()) };
            // A failed commit leaves a file whose predecessor was committed. If the predecessor is
            // unknown too, someone else has been committing.
            let is_unknown_commit = |parent: &LogEntry| {
                parent.timestamp_ms > known_since
                    && !known.contains(&name_of(&parent.metadata_file))
            };
            let is_logged = found.table_uuid.is_none() && known.contains(&name_of(location));
            let why = if found.view_uuid.is_some() {
                "belongs to a view, which shares this table's folder or lies inside it. If no \
                 catalog has that view, delete its metadata files"
            } else if uuid(&found) != uuid(own) && !is_logged {
                "belongs to another table, which shares this one's folder or lies inside it. If \
                 no catalog has that table, delete its metadata files"
            } else if found.metadata_log.iter().flatten().last().is_some_and(is_unknown_commit) {
                "holds commits that this catalog does not know: the table is also registered \
                 under another name or in another catalog. If those commits were abandoned, \
                 delete their metadata files"
            } else {
                return Ok(());
            };
            let location = Location::parse(location);
            Err(Error::invalid(format!("{location} {why}. No file was deleted"))
                .with_file(location))
        })?;
        Ok(())
    }

    /// Returns the names of the table's metadata files, and the time since which that set is
    /// complete. A metadata log holds only the latest files, so it is continued with the log of its
    /// oldest file that listing found.
    fn known_files(&self, own: &MetadataHistory) -> Result<(HashSet<String>, i64)> {
        let mut unread: HashMap<String, &String> =
            self.metadata_files.iter().map(|location| (name_of(location), location)).collect();
        let (mut known, mut since) = (HashSet::default(), i64::MAX);
        let mut log = own.metadata_log.clone().unwrap_or_default();
        while !log.is_empty() {
            let mut oldest = None;
            for logged in log {
                let name = name_of(&logged.metadata_file);
                oldest = oldest.or(unread.remove(&name));
                since = since.min(logged.timestamp_ms);
                known.insert(name);
            }
            let earlier = oldest.map(|location| self.history_in(location, own)).transpose()?;
            log = earlier.flatten().and_then(|found| found.metadata_log).unwrap_or_default();
        }
        Ok((known, since))
    }

    /// Reads a metadata file. Returns `None` if it no longer exists, or if it is a partial file
    /// that a killed writer of this table left.
    fn history_in(&self, location: &str, own: &MetadataHistory) -> Result<Option<MetadataHistory>> {
        let stored = match self.table.storage.file(location)?.read() {
            Err(error) if error.is(ErrorKind::NotFound) => return Ok(None),
            outcome => outcome?,
        };
        let mut inflated = Vec::new();
        let json = if stored.starts_with(b"\x1f\x8b") {
            // On an error, the bytes inflated so far are kept, and parsing them as JSON fails
            // below.
            let _ = GzDecoder::new(&stored[..]).take(MAX_METADATA_BYTES).read_to_end(&mut inflated);
            &inflated[..]
        } else {
            &stored[..]
        };
        let names_us = |uuid: &String| String::from_utf8_lossy(json).contains(uuid.as_str());
        match serde_json::from_slice(json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(json)) {
            Ok(history) => Ok(Some(history)),
            Err(_) if stored.is_empty() || own.table_uuid.as_ref().is_some_and(names_us) => {
                Ok(None)
            }
            Err(why) => Err(Error::corrupt(format!(
                "{} is damaged ({why}) and may be another table's, so no file was deleted",
                Location::parse(location)
            ))
            .with_file(Location::parse(location))),
        }
    }
}
