//! The folders that are a table's own, and the many ways to spell one file in them.
//!
//! Two questions are kept apart. Whether a file may be deleted is answered strictly, from where
//! its location really leads. Whether two locations may be one file is answered generously.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Mutex;

use ahash::HashMap;
use percent_encoding::percent_decode_str;

use crate::runtime::lock;
use crate::storage::Location;
use crate::table::Table;

const FOLDER_PROPERTIES: [&str; 4] = [
    "write.data.path",
    "write.metadata.path",
    "write.object-storage.path",
    "write.folder-storage.path",
];
/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub struct Home {
    /// Each folder as it is recorded, and where that leads.
    pub folders: Vec<(String, Location)>,
    resolved: Mutex<HashMap<String, Option<Location>>>,
}

impl Home {
    pub fn of(table: &Table) -> Self {
        let usual = ["data", "metadata"].map(|name| format!("{}/{name}", table.location));
        let chosen = FOLDER_PROPERTIES.iter().filter_map(|key| table.properties.get(*key).cloned());
        let resolved = |folder: String| resolve(&folder).map(|target| (folder, target));
        let folders = usual.into_iter().chain(chosen).filter_map(resolved).collect();
        Self { folders, resolved: Mutex::default() }
    }

    /// Whether a resolved folder is one of the table's, or lies in one.
    pub fn holds(&self, folder: &Location) -> bool {
        self.folders.iter().any(|(_, own)| folder.below(own).is_some())
    }

    /// Where a file really is, if that is in one of the folders. A link is a file of its own.
    pub fn owned(&self, file: &str) -> Option<Location> {
        let (parent, name) = file.rsplit_once('/')?;
        let known = lock(&self.resolved).get(parent).cloned();
        let mut place = known.unwrap_or_else(|| {
            let found = resolve(parent).filter(|at| self.holds(at));
            lock(&self.resolved).insert(parent.into(), found.clone());
            found
        })?;
        place.path = format!("{}/{name}", place.path.trim_end_matches('/'));
        (!matches!(name, "" | "." | "..")).then_some(place)
    }
}

/// A folder with its links followed; `None` for a local one that cannot be found.
pub fn resolve(folder: &str) -> Option<Location> {
    let mut location = Location::parse(folder);
    if location.is_local() {
        location.path = std::fs::canonicalize(&location.path).ok()?.to_str()?.into();
        if cfg!(windows) {
            location.path = location.path.replace('\\', "/");
        }
    }
    Some(location)
}

/// A location and, if it is a link on local disk, each step on the way to its target.
pub fn with_link_targets(location: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let target = |link: &Cow<str>| {
        let link = Some(Location::parse(link)).filter(Location::is_local)?;
        let target = Path::new(&link.path).parent()?.join(std::fs::read_link(&link.path).ok()?);
        Some(target.to_string_lossy().into_owned().into())
    };
    std::iter::successors(Some(location.into()), target).take(MAX_LINKS)
}

/// Equal for the same file name under any escaping and letter case.
pub fn name_of(location: &str) -> String {
    let last = |text: &str| text.rsplit(['/', '\\']).next().unwrap_or("").to_owned();
    last(&folded(&last(location)))
}

/// Equal for resolved locations that differ only in escaping, letter case and idle steps.
pub fn key_of(resolved: &Location) -> String {
    let text = folded(&resolved.to_string());
    text.split('/').filter(|step| !matches!(*step, "" | ".")).collect::<Vec<_>>().join("/")
}

fn folded(text: &str) -> String {
    let mut text = text.to_owned();
    // Each decoding that changes anything leaves fewer escapes.
    while let Cow::Owned(decoded) = percent_decode_str(&text).decode_utf8_lossy() {
        text = decoded;
    }
    text.to_lowercase().replace('+', " ")
}
