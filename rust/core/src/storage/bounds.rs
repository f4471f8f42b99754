//! Confines a storage to some folders, for a server that follows locations which clients chose.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::Location;

/// The folders that a storage may reach.
#[derive(Clone)]
pub struct Bounds(Vec<(Location, Option<PathBuf>)>);

impl Bounds {
    /// Links that lead to the folders are resolved now.
    pub fn new(folders: impl IntoIterator<Item = Location>) -> Self {
        let with_real_path = |folder: Location| {
            let real = folder.is_local().then(|| real_path(Path::new(&folder.path))).flatten();
            (folder, real)
        };
        Self(folders.into_iter().map(with_real_path).collect())
    }

    /// Whether a location is one of the folders or lies in one, both as it is written and after
    /// following links.
    pub fn allow(&self, location: &Location) -> bool {
        let mut around = self.0.iter().filter(|(folder, _)| location.below(folder).is_some());
        if !location.is_local() {
            return around.next().is_some();
        }
        let Some(real) = real_path(Path::new(&location.path)) else { return false };
        around.any(|(_, folder)| folder.as_ref().is_some_and(|folder| real.starts_with(folder)))
    }
}

/// Resolves the links in the part of an absolute path that exists. Returns `None` if a link leads
/// nowhere, since writing through it would create its target.
fn real_path(path: &Path) -> Option<PathBuf> {
    for start in path.ancestors().filter(|_| path.is_absolute()) {
        match fs::canonicalize(start) {
            Ok(real) => return Some(real.join(path.strip_prefix(start).ok()?)),
            Err(error) if error.kind() == ErrorKind::NotFound && !start.is_symlink() => {}
            Err(_) => break,
        }
    }
    None
}
