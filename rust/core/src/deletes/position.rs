//! Reads and writes position delete files, whose rows are a data file's path and a position in it.

use std::sync::Arc;

use ahash::HashMap;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{ArrayRef, Int64Array, StringArray};

use crate::datafile::{
    Content, DataFile, DataReader, FileWriter, MetricsPlan, NameMapping, ParquetFormat,
    ParquetSettings,
};
use crate::storage::Storage;
use crate::table::Table;
use crate::types::{Field, Type, arrow};
use crate::{Error, ErrorKind, Result};

/// A set of row positions in one data file, counted from 0.
pub type Positions = roaring::RoaringTreemap;

/// The field id of a position delete file's `file_path` column.
pub const PATH_ID: i32 = 2_147_483_546;
const POSITION_ID: i32 = 2_147_483_545;

fn fields() -> [Field; 2] {
    [
        Field::new(PATH_ID, "file_path", true, Type::String),
        Field::new(POSITION_ID, "pos", true, Type::Long),
    ]
}

/// Reads a position delete file, and returns the deleted positions for each data file's path.
pub fn read(table: &Table, file: &DataFile) -> Result<HashMap<String, Positions>> {
    let (mut fields, mut deleted) = (fields(), HashMap::<String, Positions>::default());
    // A path is long and repeats for many rows, so it is not worth spelling out for each.
    fields[0].compact = true;
    DataReader::open(table, file, Some(&NameMapping::by_names(&fields)))?
        .read_all(&fields, |columns, _| {
            let (paths, positions) = (
                columns[0].as_dictionary::<Int32Type>(),
                columns[1].as_primitive::<Int64Type>().values(),
            );
            if columns.iter().any(|column| column.null_count() > 0)
                || positions.iter().any(|at| *at < 0)
            {
                return Err(Error::corrupt("it holds a null path, or a null or negative position"));
            }
            let mut start = 0;
            for run in paths.keys().values().chunk_by(|a, b| a == b) {
                let path = paths.values().as_string::<i32>().value(run[0] as usize);
                let all = deleted.entry(path.into()).or_default();
                let some = positions[start..start + run.len()].iter().map(|at| *at as u64);
                // Appending is much faster, but the spec's order is not guaranteed.
                if all.append(some.clone()).is_err() {
                    all.extend(some);
                }
                start += run.len();
            }
            Ok(())
        })
        .map_err(|error| error.reclassify(ErrorKind::Schema, ErrorKind::Corrupt))?;
    Ok(deleted)
}

/// Returns the Parquet settings for the table's position delete files. Bounds are kept in full, so
/// that readers can tell which data file each is for.
pub fn format(table: &Table) -> Result<Arc<ParquetFormat>> {
    ParquetFormat::new(&settings(table), &fields(), MetricsPlan::full(&fields())).map(Arc::new)
}

fn settings(table: &Table) -> ParquetSettings<'_> {
    ParquetSettings { table, content: Content::PositionDeletes }
}

/// Writes a delete file at `path` for the data file `target`, in the same partition, and returns
/// its description. `format` comes from [`format()`].
pub fn write(
    table: &Table,
    format: &Arc<ParquetFormat>,
    path: String,
    target: &DataFile,
    positions: &Positions,
) -> Result<DataFile> {
    let deleted = [(target.path.as_str(), positions)];
    let mut file = write_all(table, &table.storage, format, path, target, deleted)?;
    file.details.referenced_data_file = Some(target.path.clone());
    Ok(file)
}

/// Like [`write()`], in any storage and for several data files, which must be sorted by location.
/// The result has the partition of `beside`.
pub fn write_all<'a>(
    table: &Table,
    storage: &Storage,
    format: &Arc<ParquetFormat>,
    path: String,
    beside: &DataFile,
    deleted: impl IntoIterator<Item = (&'a str, &'a Positions)>,
) -> Result<DataFile> {
    const BATCH_ROWS: usize = 8192;
    const MAX_GROUP_BATCHES: usize = 512;
    // The path is the same for many rows, so only the positions take up room.
    let group_batches = settings(table).group_bytes()? / (BATCH_ROWS * size_of::<i64>());
    let group_batches = group_batches.clamp(1, MAX_GROUP_BATCHES);
    let (mut writer, mut batches) = (FileWriter::create(storage, format, path)?, Vec::new());
    for (path, positions) in deleted {
        let paths = StringArray::from(vec![path; BATCH_ROWS.min(positions.len() as usize)]);
        let mut positions = positions.iter().peekable();
        while positions.peek().is_some() {
            let some = Int64Array::from_iter_values(
                positions.by_ref().take(BATCH_ROWS).map(|at| at as i64),
            );
            let rows = some.len();
            let columns: Vec<ArrayRef> = vec![Arc::new(paths.slice(0, rows)), Arc::new(some)];
            batches.push(arrow::batch(format.schema.clone(), columns, rows)?);
            if batches.len() == group_batches {
                writer.write_group(&std::mem::take(&mut batches))?;
            }
        }
    }
    if !batches.is_empty() {
        writer.write_group(&batches)?;
    }
    writer.finish(Content::PositionDeletes, beside.spec_id, beside.partition.clone())
}
