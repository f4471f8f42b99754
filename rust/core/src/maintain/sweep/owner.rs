//! Tells whose metadata files are in a table's folders: to check that no other table uses those
//! folders, and to find the table's own files that are superseded.

use std::io::Read;

use ahash::{HashMap, HashSet};
use flate2::read::GzDecoder;
use serde::Deserialize;

use super::candidates::{Kind, Sweep};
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
    last_updated_ms: Option<i64>,
    metadata_log: Option<Vec<LogEntry>>,
    /// The size of the file that this was read from.
    #[serde(skip)]
    size: u64,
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
        self.examine(&self.metadata_files, own, false).map(drop)
    }

    /// Adds the listed metadata files that are the table's own, and older than all in its log, as
    /// candidates. It fails if it finds commits that the catalog does not know. `own` is as for
    /// [`Self::check_sole_owner`].
    pub fn consider_superseded_metadata(&mut self, own: &MetadataHistory) -> Result<()> {
        let log = own.metadata_log.as_deref().unwrap_or_default();
        let oldest = log.iter().map(|logged| logged.timestamp_ms).min();
        let logged: HashSet<_> = log.iter().map(|logged| name_of(&logged.metadata_file)).collect();
        let mut files = self.metadata_files.clone();
        files.retain(|location| own.table_uuid.is_some() && !logged.contains(&name_of(location)));
        for (location, found) in files.iter().zip(self.examine(&files, own, true)?) {
            if let Some(found) = found
                && found.last_updated_ms.zip(oldest).is_some_and(|(own, oldest)| own < oldest)
            {
                self.consider(location, found.size, Kind::Metadata);
            }
        }
        Ok(())
    }

    /// Reads metadata files, and returns the time and the size of each that is the table's own.
    /// Unless `allows_others` is set, the file of another table or of a view is an error.
    fn examine(
        &self,
        files: &[String],
        own: &MetadataHistory,
        allows_others: bool,
    ) -> Result<Vec<Option<MetadataHistory>>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let (known, known_since) = self.known_files(own)?;
        let uuid = |history: &MetadataHistory| history.table_uuid.as_deref().map(str::to_lowercase);
        let remote = self.table.storage.is_remote(&self.table.location);
        runtime::map_io(remote, files, |location| {
            let Some(found) = self.history_in(location, own)? else { return Ok(None) };
            // A failed commit leaves a file whose predecessor was committed. If the predecessor is
            // unknown too, someone else has been committing.
            let is_unknown_commit = |parent: &LogEntry| {
                parent.timestamp_ms > known_since
                    && !known.contains(&name_of(&parent.metadata_file))
            };
            let is_logged = found.table_uuid.is_none() && known.contains(&name_of(location));
            let why = if allows_others && uuid(&found) != uuid(own) {
                return Ok(None);
            } else if found.view_uuid.is_some() {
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
                return Ok(Some(MetadataHistory { metadata_log: None, ..found }));
            };
            let location = Location::parse(location);
            Err(Error::invalid(format!("{location} {why}. No file was deleted"))
                .with_file(location))
        })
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
            Ok(history) => Ok(Some(MetadataHistory { size: stored.len() as u64, ..history })),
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
