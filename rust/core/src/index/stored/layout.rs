//! The layout of an index file.
//!
//! It is a Puffin file with two blobs. The first holds pages, and the second is the [`Directory`],
//! which leads to them. The version of this layout is part of the blobs' types.
//!
//! ```text
//! PFA1
//! entries of group 0, 1, ...                 \
//! partition values of group 0, 1, ...         |
//! statistics of column 1 in group 0, 1, ...   | the blob of pages
//! ...                                         |
//! a head for each of those sections          /
//! the directory
//! the Puffin footer
//! ```
//!
//! A [`Group`] is one large manifest, or several small ones. Its page for a section holds the
//! length of each manifest's part, and then the parts. A section's pages lie together, so that one
//! request fetches a column. Heads and the directory are JSON. Every page, head and directory is one
//! zstd frame, and whatever points to it holds its CRC-32.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::avro::{Cursor, put_long};
use crate::datafile::puffin::{self, Blob};
use crate::filter::Facts;
use crate::manifest::packed::Section;
use crate::table::Table;
use crate::transform::PartitionSpec;
use crate::types::{Datum, Value};
use crate::{Error, Result};

const PAGES: &str = "floeberg-index-pages-v1";
const DIRECTORY: &str = "floeberg-index-directory-v1";
/// The most bytes that a page may hold before it is compressed.
pub const MAX_PAGE: usize = 256 << 20;
const ZSTD_LEVEL: i32 = 1;
/// Entries have different locations, so no page packs more than this many into one byte.
const MAX_ENTRIES_PER_BYTE: u64 = 256;

/// Where a page is in the file, and how to check it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Page {
    pub offset: u64,
    pub length: u32,
    /// The length after decompression.
    pub size: u32,
    pub crc: u32,
}

/// The list of an index's contents.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Directory {
    pub table_uuid: String,
    pub groups: Vec<Group>,
    /// Where the [`Head`] of each section is.
    pub heads: Vec<(Section, Page)>,
}

/// Manifests of one partition spec that share their pages.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Group {
    pub spec_id: i32,
    /// The types that the partition values were read as. The group is of no use once they change.
    pub partition_types: Vec<String>,
    pub members: Vec<Member>,
}

/// One manifest of a group. Its location and length identify it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub path: String,
    pub length: i64,
    /// The number of its live entries.
    pub files: u32,
}

/// The table of contents of one section.
#[derive(Default, Serialize, Deserialize)]
pub struct Head {
    /// The page of each group, or `None` if the group has no statistics for this column.
    pub pages: Vec<Option<Page>>,
    /// For a column of the table: the type that `ranges` were computed for.
    #[serde(rename = "type")]
    pub ty: Option<String>,
    /// For a column of the table: its range in each manifest, in the order of the directory.
    pub ranges: Vec<Range>,
}

/// The owned form of [`Facts`]: the bounds, and whether there may be nulls, NaNs and other values.
#[derive(Serialize, Deserialize)]
pub struct Range(Option<Value>, Option<Value>, bool, bool, bool);

impl Range {
    pub fn of(Facts { lower, upper, nulls, nans, ordinary }: Facts) -> Self {
        Self(lower.map(Datum::to_value), upper.map(Datum::to_value), nulls, nans, ordinary)
    }

    pub fn facts(&self) -> Facts<'_> {
        let [lower, upper] = [&self.0, &self.1].map(|bound| bound.as_ref().map(Value::datum));
        Facts { lower, upper, nulls: self.2, nans: self.3, ordinary: self.4 }
    }
}

/// Names the types of a spec's partition values, for [`Group::partition_types`].
pub fn partition_types(spec: &PartitionSpec) -> Vec<String> {
    spec.fields.iter().map(|field| field.ty.to_string()).collect()
}

impl Group {
    pub fn files(&self) -> usize {
        self.members.iter().map(|member| member.files as usize).sum()
    }

    /// Builds a page from the part of each member.
    pub fn join(parts: &[&[u8]]) -> Vec<u8> {
        let mut page = Vec::with_capacity(parts.iter().map(|part| part.len() + 5).sum());
        parts.iter().for_each(|part| put_long(&mut page, part.len() as i64));
        parts.iter().for_each(|part| page.extend_from_slice(part));
        page
    }

    /// Returns each member's part of a page, and all of the parts as one slice.
    pub fn split<'a>(&self, page: &'a [u8]) -> Result<(Vec<&'a [u8]>, &'a [u8])> {
        let mut cursor = Cursor(page);
        let lengths = self.members.iter().map(|_| cursor.long()).collect::<Result<Vec<_>, _>>()?;
        let all = cursor.0;
        let parts = lengths.into_iter().map(|length| cursor.take(length as usize));
        Ok((parts.collect::<Result<_, _>>()?, all))
    }
}

impl Page {
    /// Compresses a page. Its offset is set when it is written.
    pub fn compress(content: &[u8]) -> Result<(Self, Bytes)> {
        if content.len() > MAX_PAGE {
            return Err(Error::unsupported("a page of the planning index would exceed 256 MiB"));
        }
        let data = zstd::bulk::compress(content, ZSTD_LEVEL).map_err(Error::library)?;
        let (length, size) = (data.len() as u32, content.len() as u32);
        Ok((Self { offset: 0, length, size, crc: crc32fast::hash(&data) }, data.into()))
    }

    pub fn compress_json(content: &impl Serialize) -> Result<(Self, Bytes)> {
        Self::compress(&serde_json::to_vec(content).map_err(Error::library)?)
    }

    pub fn range(&self) -> std::ops::Range<u64> {
        self.offset..self.offset.saturating_add(self.length.into())
    }

    /// Checks the stored bytes of this page against its checksum.
    pub fn check(&self, data: &[u8]) -> Result<()> {
        match crc32fast::hash(data) == self.crc && self.size as usize <= MAX_PAGE {
            true => Ok(()),
            false => Err(Error::corrupt(format!("the page at byte {} is damaged", self.offset))),
        }
    }

    /// Checks the stored bytes of this page, and decompresses them.
    pub fn open(&self, data: &[u8]) -> Result<Vec<u8>> {
        self.check(data)?;
        zstd::bulk::decompress(data, self.size as usize).map_err(Error::corrupt)
    }

    pub fn open_json<T: DeserializeOwned>(&self, data: &[u8]) -> Result<T> {
        serde_json::from_slice(&self.open(data)?).map_err(Error::corrupt)
    }
}

/// Encodes the footer of a file whose pages end where `directory` starts.
pub fn footer(directory: Page) -> Result<Vec<u8>> {
    let start = puffin::MAGIC.len() as u64;
    let properties = [("size", directory.size.to_string()), ("crc32", directory.crc.to_string())];
    let described = Blob::new(DIRECTORY, directory.range(), &properties);
    puffin::encode_footer(&[
        Blob::new(PAGES, start..directory.offset, &[]),
        Blob { compression_codec: Some("zstd".into()), ..described },
    ])
}

/// Finds the directory, given the last bytes of the file.
pub fn find_directory(tail: &[u8]) -> Result<Page> {
    let blob = puffin::blobs(tail)?.into_iter().find(|blob| blob.kind == DIRECTORY);
    let page = blob.and_then(|blob| {
        let number = |key: &str| blob.properties.get(key)?.parse().ok();
        let (offset, length) = (blob.offset, blob.length.try_into().ok()?);
        Some(Page { offset, length, size: number("size")?, crc: number("crc32")? })
    });
    page.ok_or_else(|| {
        Error::unsupported("it is not an index of a version that this release reads")
    })
}

impl Directory {
    /// Checks that the directory belongs to `table`, and could describe a file of `size` bytes.
    pub fn check(&self, table: &Table, size: u64) -> Result<()> {
        if self.table_uuid != table.uuid {
            return Err(Error::unsupported("it was built for another table"));
        }
        let files: u64 = self.groups.iter().map(|group| group.files() as u64).sum();
        match files <= size.saturating_mul(MAX_ENTRIES_PER_BYTE) {
            true => Ok(()),
            false => Err(Error::corrupt("it is too short for the entries that it counts")),
        }
    }
}
