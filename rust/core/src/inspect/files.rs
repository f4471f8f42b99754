//! The `files` and `entries` metadata tables.

use arrow_array::{ArrayRef, RecordBatch};

use super::columns::Columns;
use super::partitions::UnifiedPartition;
use crate::Result;
use crate::datafile::{DataFile, Metrics};
use crate::manifest::{Entry, Status};
use crate::table::Table;
use crate::types::{Datum, Field, Type, arrow};

type Statistic<V> = (&'static str, &'static str, fn(&Metrics) -> &[(i32, V)]);

/// Each statistic has the name of its map column, its name in `readable_metrics`, and its getter.
const COUNTS: [Statistic<i64>; 4] = [
    ("column_sizes", "column_size", |m| &m.column_sizes),
    ("value_counts", "value_count", |m| &m.value_counts),
    ("null_value_counts", "null_value_count", |m| &m.null_counts),
    ("nan_value_counts", "nan_value_count", |m| &m.nan_counts),
];
const BOUNDS: [Statistic<Vec<u8>>; 2] = [
    ("lower_bounds", "lower_bound", |m| &m.lower_bounds),
    ("upper_bounds", "upper_bound", |m| &m.upper_bounds),
];

/// The columns of these tables that depend on the table's partition specs and current schema.
pub struct FileColumns {
    partition: UnifiedPartition,
    /// The columns that can have statistics, under their dotted names.
    measured: Vec<Field>,
}

impl FileColumns {
    pub fn new(table: &Table) -> Self {
        Self { partition: UnifiedPartition::new(table), measured: leaves(&table.schema.fields, "") }
    }

    pub fn live_files(&self, entries: &[Entry]) -> Result<RecordBatch> {
        let live = entries.iter().filter(|entry| entry.status != Status::Deleted);
        let files: Vec<&DataFile> = live.map(|entry| &entry.file).collect();
        let mut out = self.files(&files)?;
        self.add_readable_metrics(&mut out, &files)?;
        out.into_batch()
    }

    pub fn entries(&self, entries: &[Entry]) -> Result<RecordBatch> {
        let files: Vec<&DataFile> = entries.iter().map(|entry| &entry.file).collect();
        let mut out = Columns::of(entries);
        out.int("status", |entry| entry.status as i64)?;
        out.long("snapshot_id", |entry| entry.snapshot_id)?;
        out.long("sequence_number", |entry| entry.sequence_number)?;
        out.long("file_sequence_number", |entry| entry.file_sequence_number)?;
        out.array("data_file", self.files(&files)?.into_struct()?);
        self.add_readable_metrics(&mut out, &files)?;
        out.into_batch()
    }

    fn files<'a>(&self, files: &'a [&'a DataFile]) -> Result<Columns<'a, &'a DataFile>> {
        let mut out = Columns::of(files);
        out.int("content", |f| f.content as i64)?;
        out.text("file_path", |f| f.path.as_str())?;
        out.text("file_format", |f| f.format.name())?;
        out.int("spec_id", |f| i64::from(f.spec_id))?;
        if let Some(partition) = self.partition.column(files, |f| (f.spec_id, &f.partition))? {
            out.array("partition", partition);
        }
        out.long("record_count", |f| f.record_count)?;
        out.long("file_size_in_bytes", |f| f.size)?;
        for (name, _, of) in COUNTS {
            let pair = |(id, count): &(i32, i64)| [Datum::Int((*id).into()), Datum::Int(*count)];
            out.map(name, [Type::Int, Type::Long], |f| of(&f.details.metrics), pair)?;
        }
        for (name, _, of) in BOUNDS {
            let pair = |(id, b): &'a (i32, Vec<u8>)| [Datum::Int((*id).into()), Datum::Bytes(b)];
            out.map(name, [Type::Int, Type::Binary], |f| of(&f.details.metrics), pair)?;
        }
        out.values("key_metadata", &Type::Binary, |f| {
            f.details.key_metadata.as_deref().map(Datum::Bytes)
        })?;
        out.list("split_offsets", |f| &f.details.split_offsets, |all| numbers(&Type::Long, all))?;
        out.list("equality_ids", |f| &f.details.equality_ids, |all| numbers(&Type::Int, all))?;
        out.int("sort_order_id", |f| f.details.sort_order_id.map(i64::from))?;
        out.long("first_row_id", |f| f.first_row_id)?;
        out.text("referenced_data_file", |f| f.details.referenced_data_file.as_deref())?;
        out.long("content_offset", |f| f.details.content_offset)?;
        out.long("content_size_in_bytes", |f| f.details.content_size)?;
        Ok(out)
    }

    fn add_readable_metrics<R>(&self, out: &mut Columns<R>, files: &[&DataFile]) -> Result<()> {
        let mut all = Columns::of(files);
        for (place, Field { id, name, ty, .. }) in self.measured.iter().enumerate() {
            let mut one = Columns::of(files);
            for (_, name, of) in COUNTS {
                one.long(name, |f| find(of(&f.details.metrics), *id, place).copied())?;
            }
            for (_, name, of) in BOUNDS {
                one.values(name, ty, |f| bound(find(of(&f.details.metrics), *id, place)?, ty))?;
            }
            all.array(name, one.into_struct()?);
        }
        out.array("readable_metrics", all.into_struct()?);
        Ok(())
    }
}

fn numbers<N: Copy + Into<i64>>(ty: &Type, all: &[&N]) -> Result<ArrayRef> {
    arrow::array(ty, all.iter().map(|number| Some(Datum::Int((**number).into()))))
}

/// Statistics are usually in the order of the schema, so `place` is tried first.
fn find<V>(pairs: &[(i32, V)], id: i32, place: usize) -> Option<&V> {
    pairs.get(place).into_iter().chain(pairs).find(|pair| pair.0 == id).map(|pair| &pair.1)
}

/// Decodes a bound. Returns `None` if truncation has left it no valid value of its type.
fn bound<'a>(bytes: &'a [u8], ty: &Type) -> Option<Datum<'a>> {
    let fits = match ty {
        Type::String => str::from_utf8(bytes).is_ok(),
        Type::Uuid => bytes.len() == 16,
        Type::Fixed(size) => bytes.len() == *size as usize,
        _ => true,
    };
    Datum::from_bound(bytes, ty).filter(|_| fits)
}

fn leaves(fields: &[Field], prefix: &str) -> Vec<Field> {
    let under = |field: &Field| {
        let name = format!("{prefix}{}", field.name);
        match &field.ty {
            ty if ty.kind().is_some() => vec![Field::new(field.id, &name, false, ty.clone())],
            ty if ty.children().is_empty() => {
                vec![Field::new(field.id, &name, false, Type::Binary)]
            }
            ty => leaves(ty.children(), &format!("{name}.")),
        }
    };
    fields.iter().flat_map(under).collect()
}
