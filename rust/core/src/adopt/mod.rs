//! Adopts Parquet files that others wrote, by their footers and the folders that they lie in.

mod describe;
mod listing;
mod partition;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow_schema::{DataType, FieldRef, Fields, Schema, TimeUnit};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::ColumnDescPtr;

use self::describe::Describer;
use self::listing::Found;
use crate::datafile::{DataFile, ParquetFile};
use crate::storage::{Location, Storage};
use crate::table::Table;
use crate::{Result, runtime};

/// Footers beyond this many bytes are not kept, but read a second time.
const KEPT_BYTES: usize = 256 << 20;
const FILES_PER_STEP: usize = 1024;

/// Is told a stage's name, how many files are done, and how many there are.
pub type Progress<'a> = &'a (dyn Fn(&str, usize, usize) -> Result<()> + Sync);

/// Files that have the same columns and the same folder names.
pub struct Shape {
    pub first_file: String,
    pub schema: Schema,
    pub folders: Vec<String>,
}

struct Footer {
    metadata: ParquetMetaData,
    fields: Fields,
    size: u64,
}

impl Footer {
    fn read(storage: &Storage, location: &str) -> Result<Self> {
        let open = || ParquetFile::open(storage.file(location)?, 0, None);
        let file = runtime::guard(open).map_err(|error| error.in_file(location))?;
        let fields = file.schema().fields().clone();
        Ok(Self { metadata: file.footer().clone(), fields, size: file.size })
    }

    /// The file's columns, with what its Arrow types leave unsaid.
    fn schema(&self) -> Schema {
        let mut leaves = self.metadata.file_metadata().schema_descr().columns().iter();
        Schema::new(self.fields.iter().map(|f| as_meant(f, &mut leaves)).collect::<Fields>())
    }
}

fn as_meant<'a>(
    field: &FieldRef,
    leaves: &mut impl Iterator<Item = &'a ColumnDescPtr>,
) -> FieldRef {
    let mut field = field.as_ref().clone();
    let data_type = match field.data_type().clone() {
        DataType::Struct(inner) => {
            DataType::Struct(inner.iter().map(|f| as_meant(f, leaves)).collect())
        }
        DataType::List(element) => DataType::List(as_meant(&element, leaves)),
        DataType::Map(entries, sorted) => DataType::Map(as_meant(&entries, leaves), sorted),
        stored => match leaves.next() {
            Some(leaf) if leaf.physical_type() == Physical::INT96 => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            Some(leaf) if leaf.converted_type() == ConvertedType::ENUM => DataType::Utf8,
            Some(leaf) if leaf.logical_type_ref() == Some(&LogicalType::Uuid) => {
                field
                    .metadata_mut()
                    .insert("ARROW:extension:name".to_string(), "arrow.uuid".to_string());
                stored
            }
            _ => stored,
        },
    };
    Arc::new(field.with_data_type(data_type))
}

/// Parquet files whose footers have been looked at.
pub struct Lake {
    files: Vec<(Found, Option<Footer>)>,
    pub shapes: Vec<Shape>,
    /// Visible files that are named like something else.
    pub skipped: Vec<String>,
}

impl Lake {
    /// Each location is a file or a folder.
    pub fn new(storage: &Storage, locations: &[String], progress: Progress) -> Result<Self> {
        let listing = listing::list(storage, locations)?;
        let remote = locations.iter().any(|location| storage.is_remote(location));
        let kept = AtomicUsize::new(0);
        let look = |file: &Found| {
            let footer = Footer::read(storage, &file.location)?;
            let (schema, bytes) = (footer.schema(), footer.metadata.memory_size());
            Ok((schema, (kept.fetch_add(bytes, Relaxed) < KEPT_BYTES).then_some(footer)))
        };
        let (mut footers, mut shapes, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for step in listing.files.chunks(FILES_PER_STEP) {
            progress("Reading footers", footers.len(), listing.files.len())?;
            for (file, (schema, footer)) in step.iter().zip(runtime::map_io(remote, step, look)?) {
                let folders: Vec<String> = file.folders.iter().map(|f| f.name.clone()).collect();
                if seen.insert((schema.fields().clone(), folders.clone())) {
                    shapes.push(Shape { first_file: file.location.clone(), schema, folders });
                }
                footers.push(footer);
            }
        }
        let files = listing.files.into_iter().zip(footers).collect();
        Ok(Self { files, shapes, skipped: listing.skipped })
    }

    /// The lake's own folder names, from the outermost in, each with its distinct values.
    pub fn folders(&self) -> Vec<(&str, BTreeSet<Option<&str>>)> {
        let mut all: Vec<(&str, BTreeSet<Option<&str>>)> = Vec::new();
        for folder in self.files.iter().flat_map(|(file, _)| &file.folders).filter(|f| f.inside) {
            let value = folder.value.as_deref();
            match all.iter_mut().find(|(name, _)| *name == folder.name) {
                Some((_, values)) => drop(values.insert(value)),
                None => all.push((&folder.name, BTreeSet::from([value]))),
            }
        }
        all
    }

    /// A file of the lake that is among `files`, however its location is spelled there.
    pub fn first_in(&self, files: &[DataFile]) -> Option<&str> {
        let present: HashSet<Location> = files.iter().map(|f| Location::parse(&f.path)).collect();
        let mut locations = self.files.iter().map(|(file, _)| file.location.as_str());
        locations.find(|location| present.contains(&Location::parse(location)))
    }

    /// The files that hold rows, as data files of the table's default spec.
    ///
    /// The table's name mapping must know their columns. `folder_ids` gives the column that each
    /// folder name stands for.
    pub fn adopt(
        &self,
        table: &Table,
        folder_ids: &HashMap<String, i32>,
        progress: Progress,
    ) -> Result<Vec<DataFile>> {
        let describer = Describer::new(table, folder_ids)?;
        let describe = |(file, kept): &(Found, Option<Footer>)| match kept {
            Some(footer) => describer.describe(file, footer),
            None => describer.describe(file, &Footer::read(&table.storage, &file.location)?),
        };
        let mut adopted = Vec::with_capacity(self.files.len());
        for (done, step) in self.files.chunks(FILES_PER_STEP).enumerate() {
            progress("Gathering statistics", done * FILES_PER_STEP, self.files.len())?;
            let remote = step.iter().any(|(file, _)| table.storage.is_remote(&file.location));
            adopted.extend(runtime::map_io(remote, step, describe)?.into_iter().flatten());
        }
        Ok(adopted)
    }
}
