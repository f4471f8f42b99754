//! Proves from the metadata files in a table's folders that nobody else uses those folders.

use std::io::Read;

use ahash::{HashMap, HashSet};
use flate2::read::GzDecoder;
use serde::Deserialize;

use super::Sweep;
use super::home::name_of;
use crate::storage::Location;
use crate::{Error, ErrorKind, Result, runtime};

const MAX_METADATA_BYTES: u64 = 256 << 20;

/// Which table a metadata file describes, and which files came before it.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Lineage {
    table_uuid: Option<String>,
    metadata_log: Option<Vec<Logged>>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Logged {
    metadata_file: String,
    timestamp_ms: i64,
}

pub fn is_metadata(location: &str) -> bool {
    location.ends_with(".metadata.json") || location.ends_with(".metadata.json.gz")
}

impl Sweep {
    /// Fails if listing met the metadata of another table, or of commits to this one that its
    /// catalog does not know. `own` was loaded after the listing, and logs its own file too.
    pub fn check_sole_owner(&self, own: &Lineage) -> Result<()> {
        let (known, known_since) = self.history(own)?;
        let uuid = |lineage: &Lineage| lineage.table_uuid.as_deref().map(str::to_lowercase);
        let remote = self.table.storage.is_remote(&self.table.location);
        runtime::map_io(remote, &self.metadata_files, |location| {
            let Some(found) = self.lineage_in(location, own)? else { return Ok(()) };
            // The file of a commit that failed follows one that was committed. This one does not.
            let is_astray = |parent: &Logged| {
                parent.timestamp_ms > known_since
                    && !known.contains(&name_of(&parent.metadata_file))
            };
            let is_logged = found.table_uuid.is_none() && known.contains(&name_of(location));
            let why = if uuid(&found) != uuid(own) && !is_logged {
                "belongs to another table, which shares this one's folder or lies inside it. If \
                 no catalog has that table, delete its metadata files"
            } else if found.metadata_log.iter().flatten().last().is_some_and(is_astray) {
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

    /// The names of the table's metadata files, and the time from which there is no gap in them.
    /// A log holds only the latest, so it is continued from that of its oldest listed file.
    fn history(&self, own: &Lineage) -> Result<(HashSet<String>, i64)> {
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
            let earlier = oldest.map(|location| self.lineage_in(location, own)).transpose()?;
            log = earlier.flatten().and_then(|found| found.metadata_log).unwrap_or_default();
        }
        Ok((known, since))
    }

    /// `None` if the file has gone, or is what a killed writer of this table left.
    fn lineage_in(&self, location: &str, own: &Lineage) -> Result<Option<Lineage>> {
        let stored = match self.table.storage.file(location)?.read() {
            Err(error) if error.is(ErrorKind::NotFound) => return Ok(None),
            outcome => outcome?,
        };
        let mut inflated = Vec::new();
        let json = if stored.starts_with(b"\x1f\x8b") {
            // What comes before a fault is kept, and the fault shows as bad JSON.
            let _ = GzDecoder::new(&stored[..]).take(MAX_METADATA_BYTES).read_to_end(&mut inflated);
            &inflated[..]
        } else {
            &stored[..]
        };
        let names_us = |uuid: &String| String::from_utf8_lossy(json).contains(uuid.as_str());
        match serde_json::from_slice(json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(json)) {
            Ok(lineage) => Ok(Some(lineage)),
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
