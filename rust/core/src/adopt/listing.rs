//! Finds the data files under folders, and parses the names of Hive-style partition folders.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use percent_encoding::percent_decode_str;

use crate::storage::{Location, Storage};
use crate::{Error, Result, runtime};

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const PARQUET_ENDINGS: [&str; 3] = ["parquet", "parq", "pq"];
const CODEC_ENDINGS: [&str; 7] = ["br", "gz", "gzip", "lz4", "snappy", "zst", "zstd"];

/// One `name=value` segment of a path.
pub struct Folder {
    pub name: String,
    pub value: Option<String>,
    /// Whether the folder is part of the lake, and not merely of the path that leads to it.
    pub inside: bool,
    /// Whether the value comes from a table's log, and so counts even if the file has another.
    pub is_logged: bool,
}

/// A data file and the `name=value` folders in its path.
pub struct ListedFile {
    pub location: String,
    /// The folders from the outermost to the innermost. Each name occurs once.
    pub folders: Vec<Folder>,
}

#[derive(Default)]
pub struct Listing {
    pub files: Vec<ListedFile>,
    /// The files that are not hidden, but whose names suggest another format.
    pub skipped: Vec<String>,
}

/// Lists the data files at `locations`, each of which is a file or a folder.
pub fn list(storage: &Storage, locations: &[String]) -> Result<Listing> {
    let remote = locations.iter().any(|location| storage.is_remote(location));
    let mut all = Listing::default();
    for part in runtime::map_io(remote, locations, |location| list_one(storage, location))? {
        all.files.extend(part.files);
        all.skipped.extend(part.skipped);
    }
    for ListedFile { location, .. } in &all.files {
        if let Some(folder) = location.rsplit('/').skip(1).find(|step| is_acid_folder(step)) {
            return Err(Error::invalid(format!(
                "{location} is part of a transactional Hive table, whose folder {folder} may hold \
                 replaced or deleted rows; copy that table to an external one in Hive first"
            ))
            .with_file(location));
        }
    }
    let mut seen = HashSet::new();
    match all.files.iter().find(|file| !seen.insert(Location::parse(&file.location))) {
        Some(again) => {
            Err(Error::invalid(format!("{} is given twice", again.location))
                .with_file(&again.location))
        }
        None => Ok(all),
    }
}

fn list_one(storage: &Storage, root: &str) -> Result<Listing> {
    let file = storage.file(root)?;
    let is_file = || match file.is_remote() {
        true => file.exists(),
        false => Ok(Path::new(&Location::parse(root).path).is_file()),
    };
    let alone = || {
        let parent = root.rfind('/').unwrap_or(0);
        Ok(Listing { files: vec![found(root.into(), parent)], skipped: Vec::new() })
    };
    // A name that ends in `.parquet` may also be a folder that Spark wrote.
    if (has_ending(root, &PARQUET_ENDINGS) || is_named_orc(root)) && is_file()? {
        return alone();
    }
    let mut listed = storage.list(root, true)?;
    if !file.is_remote() {
        let links = linked_folders(Path::new(&Location::parse(root).path))
            .map_err(|why| Error::storage(why).during("list", root))?;
        for link in links {
            listed.extend(storage.list(&format!("{}/{link}", root.trim_end_matches('/')), true)?);
        }
    }
    if listed.is_empty() && is_file()? {
        return alone();
    }
    let (start, mut listing) = (root.trim_end_matches('/').len(), Listing::default());
    for entry in listed {
        let below = &entry.location[start + 1..];
        if let Some(format) = table_format(below) {
            let why = "whose folder may hold deleted rows; give that table's own folder to adopt \
                       if it is Delta or Hudi, and to register_table if it is Iceberg";
            return Err(
                Error::invalid(format!("{root} holds {format} table, {why}")).with_file(root)
            );
        }
        let name = below.rsplit('/').next().unwrap_or(below);
        if below.split('/').any(is_ignored) || (entry.size == 0 && !is_named_as_data(name)) {
            continue;
        }
        match is_other_file_type(name) {
            true => listing.skipped.push(entry.location),
            false => listing.files.push(found(entry.location, start)),
        }
    }
    match listing.files.is_empty() {
        true => Err(Error::not_found(format!("there are no Parquet or ORC files at {root}"))
            .with_file(root)),
        false => Ok(listing),
    }
}

/// Finds the symbolic links to folders below `root`, which a storage listing does not follow. A
/// link to a folder that is reached anyway, such as `latest`, is left out, because it would
/// duplicate rows.
fn linked_folders(root: &Path) -> io::Result<Vec<String>> {
    let (mut links, mut seen) = (Vec::new(), HashSet::<PathBuf>::new());
    // Links are followed only after all plain folders have been visited.
    let (mut plain, mut linked) = (Vec::from_iter(root.is_dir().then(String::new)), Vec::new());
    while let Some((folder, is_link)) =
        plain.pop().map(|folder| (folder, false)).or_else(|| Some((linked.pop()?, true)))
    {
        let path = root.join(&folder);
        if !seen.insert(path.canonicalize()?) {
            continue;
        }
        if is_link {
            links.push(folder.trim_end_matches('/').to_string());
        }
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            let name = name.to_string_lossy();
            if !is_ignored(&name) && !kind.is_file() && entry.path().is_dir() {
                let queue = if kind.is_symlink() { &mut linked } else { &mut plain };
                queue.push(format!("{folder}{name}/"));
            }
        }
    }
    Ok(links)
}

fn has_ending(path: &str, endings: &[&str]) -> bool {
    let ending = path.rsplit_once('.').map(|(_, ending)| ending);
    ending.is_some_and(|ending| endings.iter().any(|known| known.eq_ignore_ascii_case(ending)))
}

pub fn is_named_orc(name: &str) -> bool {
    has_ending(name, &["orc"])
}

/// Whether a name has a Parquet or ORC extension. A codec may follow the former, as in pandas'
/// `df.parquet.gzip`.
fn is_named_as_data(name: &str) -> bool {
    let stem = name.rsplit_once('.').filter(|_| has_ending(name, &CODEC_ENDINGS));
    has_ending(stem.map_or(name, |(stem, _)| stem), &PARQUET_ENDINGS) || is_named_orc(name)
}

/// Whether a name suggests a format other than Parquet and ORC. Hive's data files have no
/// extension, or one such as `.c000`.
fn is_other_file_type(name: &str) -> bool {
    let is_word = |text: &str| text.chars().all(|c| c.is_ascii_alphabetic() || c == '~');
    match name.rsplit_once('.') {
        _ if is_named_as_data(name) => false,
        Some((stem, _)) if has_ending(name, &CODEC_ENDINGS) => is_other_file_type(stem),
        Some((_, ending)) => is_word(ending) || name.contains(".inprogress"),
        None => ["readme", "license", "manifest"].iter().any(|n| n.eq_ignore_ascii_case(name)),
    }
}

/// Whether a path segment is hidden, a checksum file, or a folder marker.
fn is_ignored(step: &str) -> bool {
    let hidden = step.starts_with('.') || (step.starts_with('_') && !step.contains('='));
    hidden || step.ends_with(".crc") || step.ends_with("_$folder$")
}

/// Whether a folder is named as Hive names the versions of a transactional table, such as
/// `base_0000005` or `delete_delta_0000006_0000006_0000`.
fn is_acid_folder(name: &str) -> bool {
    let rest = ["base_", "delta_", "delete_delta_"].iter().find_map(|kind| name.strip_prefix(kind));
    let write_id = rest.and_then(|rest| rest.split('_').next()).unwrap_or_default();
    // The id is padded to seven digits, which tells it from a date such as `base_20240305`.
    write_id.len() == 7 && write_id.bytes().all(|byte| byte.is_ascii_digit())
}

fn table_format(path: &str) -> Option<&'static str> {
    path.split('/').find_map(|step| match step {
        "_delta_log" => Some("a Delta"),
        ".hoodie" => Some("a Hudi"),
        _ if step.ends_with(".metadata.json") || step.ends_with(".metadata.json.gz") => {
            Some("an Iceberg")
        }
        _ => None,
    })
}

/// Parses the folders in `location`. Its first `root` bytes are the folder that the caller named.
fn found(location: String, root: usize) -> ListedFile {
    let (above, below) = location.split_at(root);
    let below = below.rsplit_once('/').map_or("", |(folders, _)| folders);
    // The folder that the caller named may itself be a partition folder.
    let named = above.rsplit('/').take_while(|step| step.contains('=')).count();
    let first_inside = above.split('/').count() - named;
    let mut folders: Vec<Folder> = Vec::new();
    for (depth, step) in above.split('/').chain(below.split('/')).enumerate() {
        if let Some((name, value)) = step.split_once('=').filter(|(name, _)| !name.is_empty()) {
            let (name, value) = (unescaped(name), (value != HIVE_NULL).then(|| unescaped(value)));
            folders.retain(|outer| outer.name != name);
            folders.push(Folder { name, value, inside: depth >= first_inside, is_logged: false });
        }
    }
    ListedFile { location, folders }
}

fn unescaped(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| text.into(), Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_tell_data_from_the_rest() {
        for name in ["a.PARQUET", "a.parquet.gz", "000000_0", "part-0.c000", "000000_0.snappy"] {
            assert!(!is_other_file_type(name), "{name}");
        }
        for name in ["a.csv.gz", "a.parquet.bak", "a.parquet~", "Thumbs.db", "README", "a.ipynb"] {
            assert!(is_other_file_type(name), "{name}");
        }
    }

    #[test]
    fn the_innermost_folder_of_a_name_counts() {
        let root = "s3://bucket/env=prod/p=0/lake/year=2024";
        let location = format!("{root}/x/p=a%2Fb%FF/q=%EC%84%9C/r={HIVE_NULL}/s=1.parquet");
        let folders = found(location, root.len()).folders;
        let seen: Vec<_> =
            folders.iter().map(|f| (f.name.as_str(), f.value.as_deref(), f.inside)).collect();
        let expected = [
            ("env", Some("prod"), false),
            ("year", Some("2024"), true),
            ("p", Some("a%2Fb%FF"), true),
            ("q", Some("서"), true),
            ("r", None, true),
        ];
        assert_eq!(seen, expected);
    }
}
