//! Decides which folders belong to a table, and which locations may name the same file.
//!
//! The two questions err in opposite directions. Whether a file may be deleted is decided strictly,
//! from where its location really leads. Whether two locations are the same file is decided
//! generously, because a wrong yes only keeps a file.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Mutex;

use ahash::HashMap;
use percent_encoding::percent_decode_str;

use crate::runtime::lock;
use crate::storage::Location;
use crate::table::Table;
use crate::write::placement;

const DATA_PATHS: [&str; 3] =
    ["write.data.path", "write.object-storage.path", "write.folder-storage.path"];
/// The most symbolic links to follow in a chain, which is the limit on Linux.
const MAX_LINKS: usize = 40;

/// The folders in which a table's files may be deleted.
pub struct TableFolders {
    /// Each folder as it is recorded, and with its links resolved.
    pub folders: Vec<(String, Location)>,
    /// The data paths that other tables must be assumed to use: those around the table's location,
    /// and those outside it that have the object storage layout. They are not among `folders`.
    shared: Vec<Location>,
    /// The folders that name the table in a shared data path.
    context: String,
    resolved: Mutex<HashMap<String, Option<Location>>>,
}

impl TableFolders {
    pub fn of(table: &Table) -> Self {
        let usual = ["data", "metadata"].map(|name| format!("{}/{name}", table.location));
        let chosen = |key: &str| table.properties.get(key).cloned();
        let resolved = |folder: String| resolve(&folder).map(|target| (folder, target));
        let root = resolve(&table.location);
        let is_hashed = table.property(placement::OBJECT_STORAGE, false).unwrap_or(true);
        let is_shared = |(_, at): &(String, Location)| {
            let is_inside = root.as_ref().is_some_and(|root| at.below(root).is_some());
            !is_inside && (is_hashed || root.as_ref().is_some_and(|root| root.below(at).is_some()))
        };
        let (shared, own): (Vec<_>, Vec<_>) =
            DATA_PATHS.into_iter().filter_map(chosen).filter_map(resolved).partition(is_shared);
        let others = usual.into_iter().chain(chosen("write.metadata.path")).filter_map(resolved);
        Self {
            folders: others.chain(own).collect(),
            shared: shared.into_iter().map(|(_, at)| at).collect(),
            context: placement::context_of(table),
            resolved: Mutex::default(),
        }
    }

    /// If a resolved folder is in a shared data path, returns the rest of its path.
    pub fn below_shared<'a>(&self, folder: &'a Location) -> Option<&'a str> {
        self.shared.iter().find_map(|shared| folder.below(shared))
    }

    /// Whether a resolved folder is one of the table's folders, or is inside one.
    pub fn holds(&self, folder: &Location) -> bool {
        self.folders.iter().any(|(_, own)| folder.below(own).is_some())
    }

    /// Returns the resolved location of a file if it is in one of the folders, or is where the
    /// table puts its files in a shared data path. If the file is itself a link,
    /// the link is not followed.
    pub fn owned(&self, file: &str) -> Option<Location> {
        let (parent, name) = file.rsplit_once('/')?;
        let known = lock(&self.resolved).get(parent).cloned();
        let mut place = known.unwrap_or_else(|| {
            let is_placed = |rest: &str| placement::is_placed_by(&self.context, rest);
            let is_own =
                |at: &Location| self.holds(at) || self.below_shared(at).is_some_and(is_placed);
            let found = resolve(parent).filter(is_own);
            lock(&self.resolved).insert(parent.into(), found.clone());
            found
        })?;
        place.path = format!("{}/{name}", place.path.trim_end_matches('/'));
        (!matches!(name, "" | "." | "..")).then_some(place)
    }
}

/// Resolves the links in a folder's location. Returns `None` for a local folder that cannot be
/// found.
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

/// Returns a location and, if it is a link on the local disk, each link on the way to its target,
/// and the target.
pub fn with_link_targets(location: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let target = |link: &Cow<str>| {
        let link = Some(Location::parse(link)).filter(Location::is_local)?;
        let target = Path::new(&link.path).parent()?.join(std::fs::read_link(&link.path).ok()?);
        Some(target.to_string_lossy().into_owned().into())
    };
    std::iter::successors(Some(location.into()), target).take(MAX_LINKS)
}

/// Returns the file name of a location, normalized so that escaping and letter case do not matter.
pub fn name_of(location: &str) -> String {
    let last = |text: &str| text.rsplit(['/', '\\']).next().unwrap_or("").to_owned();
    last(&normalized(&last(location)))
}

/// Returns a resolved location, normalized so that escaping, letter case, and empty or `.` path
/// segments do not matter.
pub fn key_of(resolved: &Location) -> String {
    let text = normalized(&resolved.to_string());
    text.split('/').filter(|step| !matches!(*step, "" | ".")).collect::<Vec<_>>().join("/")
}

fn normalized(text: &str) -> String {
    let mut text = text.to_owned();
    // The loop ends, because each round that changes the text leaves fewer escapes.
    while let Cow::Owned(decoded) = percent_decode_str(&text).decode_utf8_lossy() {
        text = decoded;
    }
    text.to_lowercase().replace('+', " ")
}

/// Whether a location is named like a table metadata file.
pub fn is_metadata(location: &str) -> bool {
    location.ends_with(".metadata.json") || location.ends_with(".metadata.json.gz")
}
