//! Names a table's index files, and finds those that are no longer needed. It reads none of them.

use super::file::LOCATION_PROPERTY;
use crate::Result;
use crate::storage::Listed;
use crate::table::Table;

const EXTENSION: &str = ".puffin";

/// The folder's name starts with an underscore, so other engines' orphan removal passes over it.
fn folder(table: &Table) -> String {
    format!("{}/_floeberg", table.folder("metadata"))
}

/// Several tables can share a metadata folder, so a file's name includes its table's UUID.
fn prefix(table: &Table) -> String {
    let id: String = table.uuid.chars().filter(char::is_ascii_alphanumeric).collect();
    format!("index-{id}-")
}

fn name_of(location: &str) -> &str {
    location.rsplit('/').next().unwrap_or(location)
}

/// Returns a location for a new index file.
pub fn new_location(table: &Table) -> String {
    format!("{}/{}{}{EXTENSION}", folder(table), prefix(table), uuid::Uuid::new_v4().simple())
}

/// Lists all of the table's index files, from the oldest to the newest.
pub fn list(table: &Table) -> Result<Vec<Listed>> {
    let (mut files, prefix) = (table.storage.list(&folder(table), false)?, prefix(table));
    files.retain(|f| name_of(&f.location).starts_with(&prefix) && f.location.ends_with(EXTENSION));
    files.sort_by_key(|file| file.modified_ms);
    Ok(files)
}

/// Lists the index files that the table stopped using before a time.
///
/// A file counts as used until the next one was written. The newest file, if the table does not
/// point to it, may belong to a build that has yet to commit, so its own age counts.
pub fn superseded(table: &Table, before_ms: i64) -> Result<Vec<Listed>> {
    let current = table.properties.get(LOCATION_PROPERTY).map(|location| name_of(location));
    let files = list(table)?;
    let unused = files.iter().enumerate().filter(|(number, file)| {
        let replaced_ms = files.get(number + 1).unwrap_or(file).modified_ms;
        replaced_ms < before_ms && Some(name_of(&file.location)) != current
    });
    Ok(unused.map(|(_, file)| file.clone()).collect())
}
