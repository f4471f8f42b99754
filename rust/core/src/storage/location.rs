//! Parses locations into one canonical form, and maps the locations of a table that was moved.

use std::fmt;

use crate::{Error, Result};

/// A file's or folder's location, split into its parts. As in Iceberg Java, nothing in it is
/// percent-decoded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// The URL scheme in lower case, with aliases such as `s3a` resolved. Empty for a local path.
    pub scheme: String,
    /// The bucket, container or host, with any user info. Empty for a local path.
    pub authority: String,
    /// The path, with its leading slash unless it is a relative local path.
    pub path: String,
}

impl Location {
    /// Parses a URL or a path. `file:` URLs, and any text without a scheme, become local paths.
    pub fn parse(text: &str) -> Self {
        let local =
            |path: &str| Self { scheme: "".into(), authority: "".into(), path: path.into() };
        let Some((scheme, rest)) = text.split_once(":/") else {
            return local(text.strip_prefix("file:").unwrap_or(text));
        };
        // A scheme of one letter is a Windows drive.
        let legal = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
        if scheme.len() < 2 || !scheme.chars().all(legal) {
            return local(text);
        }
        let (authority, path) = match rest.strip_prefix('/') {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", &text[scheme.len() + 1..]),
        };
        let scheme = match scheme.to_ascii_lowercase().as_str() {
            "file" if !matches!(authority, "" | "localhost") => return local(&rest[1..]),
            "file" if cfg!(windows) && path.get(2..3) == Some(":") => return local(&path[1..]),
            "file" => return local(path),
            "s3a" | "s3n" => "s3".into(),
            "gcs" => "gs".into(),
            other => other.into(),
        };
        Self { scheme, authority: authority.into(), path: path.into() }
    }

    /// Whether this is a path in the local file system.
    pub fn is_local(&self) -> bool {
        self.scheme.is_empty()
    }

    /// If this location is `folder` or lies inside it, returns the rest of its path, which is empty
    /// or starts with a slash. A rest that contains `..` does not count as inside.
    pub fn below(&self, folder: &Self) -> Option<&str> {
        if (&self.scheme, &self.authority) != (&folder.scheme, &folder.authority) {
            return None;
        }
        let own = self.path.trim_start_matches("./");
        let rest = own.strip_prefix(folder.path.trim_start_matches("./").trim_end_matches('/'))?;
        let inside = rest.is_empty() || rest.starts_with('/');
        (inside && !rest.split(['/', '\\']).any(|step| step == "..")).then_some(rest)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_local() {
            return f.write_str(&self.path);
        }
        // Hadoop allows `key:secret@` before the bucket. That must never be shown.
        let authority = match self.authority.rsplit_once('@') {
            Some((user, host)) if user.contains(':') => host,
            _ => &self.authority,
        };
        write!(f, "{}://{authority}{}", self.scheme, self.path)
    }
}

/// Maps the folders that a table's metadata records to the folders where the files are now.
///
/// The longest matching prefix wins. A location that matches none is refused, unless the pair
/// `("*", "*")` is present, which leaves such locations unchanged.
pub struct Relocation(Vec<(Location, Location)>);

impl Relocation {
    /// Takes pairs of a recorded folder and its present location, in any order.
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Self {
        let parse = |(from, to): (String, String)| (Location::parse(&from), Location::parse(&to));
        let mut pairs: Vec<_> = pairs.into_iter().map(parse).collect();
        pairs.sort_by_key(|(from, _)| std::cmp::Reverse(from.path.len()));
        Self(pairs)
    }

    /// Returns where the file that is recorded as `text` is now.
    pub fn apply(&self, text: &str) -> Result<Location> {
        let location = Location::parse(text);
        let moved = self.0.iter().find_map(|(from, to)| {
            let path = format!("{}{}", to.path.trim_end_matches('/'), location.below(from)?);
            Some(Location { scheme: to.scheme.clone(), authority: to.authority.clone(), path })
        });
        let keeps_others = self.0.iter().any(|(from, to)| from.path == "*" && from == to);
        moved.or_else(|| keeps_others.then(|| location.clone())).ok_or_else(|| {
            let prefixes: Vec<String> = self.0.iter().map(|(from, _)| from.to_string()).collect();
            let prefixes = prefixes.join(", ");
            Error::storage(format!("{location} is under none of the relocate prefixes: {prefixes}"))
                .with_file(&location)
        })
    }
}
