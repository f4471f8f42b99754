//! Decides where each file of a table belongs in the table's new place.

use serde::Deserialize;

use crate::storage::Location;

/// What precedes the tag in the name of a rewritten file.
const TAG_MARK: &str = "-moved-";

/// The mapping from the locations that a table records to the new ones.
#[derive(Deserialize)]
pub struct Paths {
    /// The folder whose files get new locations.
    from: String,
    /// The folder that takes its place.
    to: String,
    /// The table's new location.
    pub table: String,
    /// Whether the files are in `to` already. Then data files outside `from` stay where they are.
    pub in_place: bool,
    /// Goes into the name of each rewritten file. It must differ for each mapping, so that a file
    /// with such a name is known to hold the right locations.
    tag: String,
}

impl Paths {
    /// Returns the new location of a file whose bytes stay the same.
    pub fn of(&self, path: &str) -> String {
        match Location::parse(path).below(&Location::parse(&self.from)) {
            Some(rest) => format!("{}{rest}", self.to),
            None if self.in_place => path.into(),
            None => format!("{}/data/external/{}", self.table, spelled_as_folders(path)),
        }
    }

    /// Returns the new location of a file that holds locations, and so is rewritten.
    pub fn of_rewritten(&self, path: &str) -> String {
        let (moved, tag) = (self.of(path), &self.tag);
        let (folder, name) = moved.rsplit_once('/').unwrap_or((".", &moved));
        let (stem, extension) = name.rsplit_once('.').unwrap_or((name, "bin"));
        // The tag of an earlier move is dropped, so that names do not grow with each one.
        let earlier = stem.rsplit_once(TAG_MARK).filter(|(_, old)| old.len() == tag.len());
        let stem = earlier.filter(|_| self.in_place).map_or(stem, |(stem, _)| stem);
        format!("{folder}/{stem}{TAG_MARK}{tag}.{extension}")
    }
}

/// Turns a location into a relative path that no other file has, and that holds no login.
fn spelled_as_folders(path: &str) -> String {
    let location = Location::parse(path);
    let whole = if location.is_local() { format!("file/{location}") } else { location.to_string() };
    let steps = whole.replacen("://", "/", 1);
    let steps = steps.split(['/', '\\']).filter(|step| !matches!(*step, "" | "."));
    let escape = |step: &str| if step == ".." { "%2E%2E".into() } else { step.replace(':', "%3A") };
    steps.map(escape).collect::<Vec<String>>().join("/")
}
