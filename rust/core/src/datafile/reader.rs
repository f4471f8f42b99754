//! Reads a Parquet, ORC or Avro file as groups of rows, which can be read independently.

use std::ops::Range;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::Schema;
use arrow_select::filter::filter_record_batch;

use super::fetched::Fetched;
use super::{DataFile, Format, Layout, NameMapping, OrcFile, ParquetFile, Projection, Pruned};
use crate::avro::arrow::Records;
use crate::avro::{Block, Container};
use crate::filter::Filter;
use crate::table::Table;
use crate::types::{Field, Type, arrow};
use crate::{Error, Result, runtime};

/// The compressed bytes of Avro blocks that make one group.
const AVRO_GROUP_BYTES: usize = 1 << 20;
/// The rows in a batch for which no stored column is read.
const CONSTANT_BATCH_ROWS: usize = 65_536;

/// An open data file or delete file.
pub struct DataReader {
    source: Source,
    /// The position of each group's first row, and then the number of rows.
    starts: Vec<u64>,
}

enum Source {
    Parquet(ParquetFile),
    Orc(OrcFile),
    Avro(Records, Layout, Vec<Vec<Block>>),
}

impl DataReader {
    /// Opens a file. This reads the footer of a Parquet or ORC file, or the whole of an Avro file.
    pub fn open(table: &Table, file: &DataFile, mapping: Option<&NameMapping>) -> Result<Self> {
        if file.details.key_metadata.as_ref().is_some_and(|key| !key.is_empty()) {
            return Err(Error::unsupported("encrypted files are not supported"));
        }
        let stored = table.storage.file(&file.path)?;
        let (source, sizes): (_, Vec<u64>) = match file.format {
            Format::Parquet => {
                let mut parquet = ParquetFile::open(stored, file.size as u64, mapping)?;
                parquet.widen_int96(|layout| nanosecond_leaves(&table.schema.fields, layout))?;
                let sizes =
                    parquet.footer().row_groups().iter().map(|g| g.num_rows() as u64).collect();
                (Source::Parquet(parquet), sizes)
            }
            Format::Orc => {
                let mut orc = OrcFile::open(stored, file.size as u64, mapping)?;
                orc.match_names(table)?;
                let sizes = orc.footer.stripes().map(|(_, rows)| rows).collect();
                (Source::Orc(orc), sizes)
            }
            Format::Avro => {
                let records = Records::new(Container::parse(stored.read()?)?)?;
                let runs: Vec<_> =
                    records.container.runs(AVRO_GROUP_BYTES).into_iter().map(Vec::from).collect();
                let rows = |run: &Vec<Block>| run.iter().map(|block| block.records as u64).sum();
                let sizes: Vec<u64> = runs.iter().map(rows).collect();
                // A file that is cut off between two blocks is still valid Avro, so check the
                // count.
                let (found, listed) = (sizes.iter().sum::<u64>(), file.record_count);
                if u64::try_from(listed).is_ok_and(|listed| found != listed)
                    || sizes.iter().any(|n| *n >> 32 > 0)
                {
                    return Err(Error::corrupt(format!(
                        "it holds {found} rows, but its manifest counts {listed}"
                    )));
                }
                let layout = Layout::new(records.schema.fields(), mapping);
                (Source::Avro(records, layout, runs), sizes)
            }
            other => {
                let name = other.name();
                return Err(Error::unsupported(format!(
                    "{name} files are not supported, only Parquet, ORC and Avro"
                )));
            }
        };
        let mut starts = vec![0];
        sizes.iter().for_each(|size| starts.push(starts[starts.len() - 1] + size));
        Ok(Self { source, starts })
    }

    /// Returns which field each stored column holds, as a [`Projection`] needs to know.
    pub fn layout(&self) -> &Layout {
        match &self.source {
            Source::Parquet(file) => &file.layout,
            Source::Orc(file) => &file.layout,
            Source::Avro(_, layout, _) => layout,
        }
    }

    /// Whether it is a Parquet file that many readers refuse, and that a rewrite would fix.
    pub fn is_outdated(&self) -> bool {
        matches!(&self.source, Source::Parquet(file) if file.is_outdated())
    }

    /// The number of groups of rows.
    pub fn groups(&self) -> usize {
        self.starts.len() - 1
    }

    /// Returns a group, without reading it yet. It panics unless `index` is below [`Self::groups`].
    pub fn group(&self, index: usize) -> Group<'_> {
        let fetched = match &self.source {
            Source::Parquet(file) => file.tail.clone(),
            Source::Orc(file) => file.tail.clone(),
            Source::Avro(..) => Fetched::default(),
        };
        let positions = self.starts[index]..self.starts[index + 1];
        Group { source: &self.source, index, positions, fetched, decoded: None }
    }

    /// Reads these fields of every row. `each` gets a batch's arrays and its number of rows.
    pub fn read_all(
        &self,
        fields: &[Field],
        mut each: impl FnMut(Vec<ArrayRef>, usize) -> Result<()>,
    ) -> Result<()> {
        let projection = Projection::new(self.layout(), fields, &[])?;
        (0..self.groups())
            .try_for_each(|index| self.group(index).read(&projection, None, &mut each))
    }
}

fn nanosecond_leaves(fields: &[Field], layout: &Layout) -> Vec<usize> {
    let under = |field: &Field| match field.ty {
        Type::Timestamp { nanos: true, .. } => layout.leaf(field.id).into_iter().collect(),
        _ => nanosecond_leaves(field.ty.children(), layout),
    };
    fields.iter().flat_map(under).collect()
}

/// One Parquet row group, one ORC stripe, or a run of Avro blocks. It keeps what it fetches, for
/// further reads.
pub struct Group<'a> {
    source: &'a Source,
    index: usize,
    /// The positions of its rows in the file.
    pub positions: Range<u64>,
    fetched: Fetched,
    decoded: Option<RecordBatch>,
}

impl Group<'_> {
    /// The number of rows, before any filter or deletes.
    pub fn rows(&self) -> usize {
        (self.positions.end - self.positions.start) as usize
    }

    /// Verifies floeberg's checksums for the group, including parts that a scan would not read.
    pub fn check_sums(&mut self) -> Result<()> {
        match self.source {
            Source::Parquet(file) => file.check_sums(self.index, &mut self.fetched),
            Source::Orc(_) | Source::Avro(..) => Ok(()),
        }
    }

    /// Evaluates a filter on the statistics of the group and its pages. Avro files have none.
    pub fn prune(&mut self, filter: &Filter) -> Result<Pruned> {
        match self.source {
            Source::Parquet(file) => file.prune(self.index, filter, &mut self.fetched),
            Source::Orc(file) => {
                let residual = file.prune(self.index, filter, &mut self.fetched)?;
                Ok(Pruned { residual, rows: None })
            }
            Source::Avro(..) => Ok(Pruned { residual: filter.clone(), rows: None }),
        }
    }

    /// Reads the chosen `rows`, or all for `None`. `each` gets a batch's projected arrays and its
    /// number of rows.
    pub fn read(
        &mut self,
        projection: &Projection,
        rows: Option<&BooleanBuffer>,
        each: &mut dyn FnMut(Vec<ArrayRef>, usize) -> Result<()>,
    ) -> Result<()> {
        let wanted = rows.map_or(self.rows(), BooleanBuffer::count_set_bits);
        let batches: Box<dyn Iterator<Item = Result<RecordBatch>>> = match self.source {
            _ if wanted == 0 || projection.leaves.is_empty() => {
                let empty = move |start| {
                    arrow::batch(
                        Schema::empty().into(),
                        vec![],
                        CONSTANT_BATCH_ROWS.min(wanted - start),
                    )
                };
                Box::new((0..wanted).step_by(CONSTANT_BATCH_ROWS).map(empty))
            }
            Source::Parquet(file) => {
                let rows = rows.filter(|_| wanted < self.rows());
                Box::new(file.read(self.index, projection, rows, &mut self.fetched)?)
            }
            Source::Orc(file) => {
                let rows = rows.filter(|_| wanted < self.rows());
                Box::new(file.read(self.index, projection, rows, &mut self.fetched)?)
            }
            Source::Avro(records, _, runs) => {
                let all =
                    self.decoded.take().map_or_else(|| records.decode(&runs[self.index]), Ok)?;
                let all = self.decoded.insert(all);
                Box::new(std::iter::once(Ok(match rows {
                    Some(rows) => filter_record_batch(all, &BooleanArray::new(rows.clone(), None))?,
                    None => all.clone(),
                })))
            }
        };
        for batch in batches {
            runtime::poll()?;
            projection.apply(&batch?, each)?;
        }
        Ok(())
    }
}
