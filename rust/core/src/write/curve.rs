//! Writes rows in the order of a Hilbert curve over the ranks of the clustering's columns.
//!
//! A first pass reads only those columns, and samples them. A second reads the whole rows, gives
//! each its position on the curve as a last column, and hands them to the sorter.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};

use super::clustering::Clustering;
use super::hilbert::hilbert_positions;
use super::ranks::{Ranks, Sample};
use super::sort::Sorter;
use super::split::TransformedColumn;
use super::writer::{Writer, buffer_bytes};
use crate::Result;
use crate::plan::Plan;
use crate::read::{Finish, Piece, Reader, Rows};
use crate::types::{Field, Kind, Type};

/// The curve through the rows of one plan.
struct Curve(Vec<(TransformedColumn, Ranks)>);

impl Curve {
    fn through(plan: &Plan, keys: Vec<TransformedColumn>) -> Result<Self> {
        let mut samples: Vec<_> = keys.iter().map(|_| Sample::default()).collect();
        for batch in plan.read(keys.iter().map(|key| key.root().clone()).collect(), None)? {
            for ((key, sample), root) in keys.iter().zip(&mut samples).zip(batch?.columns()) {
                sample.add(&key.values_in_root(root)?);
            }
        }
        let ranked = keys.into_iter().zip(samples).map(|(key, sample)| {
            let ranks = Ranks::new(&sample, key.ty.kind().unwrap_or(Kind::Int));
            (key, ranks)
        });
        Ok(Self(ranked.collect()))
    }

    /// The position of each row. `columns` are those of the table's schema.
    fn positions(&self, columns: &[ArrayRef]) -> Result<ArrayRef> {
        let axes = self.0.iter().map(|(key, ranks)| Ok(ranks.of(&key.values(columns)?)));
        let bits = (63 / self.0.len().max(1) as u32).min(u16::BITS);
        Ok(Arc::new(Int64Array::from(hilbert_positions(axes.collect::<Result<_>>()?, bits))))
    }
}

/// Writes the live rows of a plan in clustered order, and returns their number. `fields` are those
/// of the writer's batches. Ranks are taken over the whole plan, so it should be one partition.
pub fn write_clustered(
    writer: &mut Writer,
    plan: &Plan,
    fields: &[Field],
    clustering: &Clustering,
) -> Result<u64> {
    let mut keys = clustering.keys(&plan.table)?;
    // Through one column, the curve is that column's own order, which needs no estimate.
    let (rows, sorter) = if keys.len() == 1 {
        let rows = plan.read(fields.to_vec(), None)?;
        let sorter = Sorter::by_column(&rows.schema, keys.remove(0))?;
        (rows, sorter)
    } else {
        let curve = Curve::through(plan, keys)?;
        let finish: Finish = Arc::new(move |mut columns, _| {
            columns.push(curve.positions(&columns)?);
            Ok(columns)
        });
        let piece = |task| Piece { task, rows: Rows::Matching, finish: Some(finish.clone()) };
        let output =
            [fields, &[Field::new(-1, "position on the curve", true, Type::Long)]].concat();
        let pieces = plan.tasks().map(piece).collect();
        let rows = Reader::new(plan, pieces, fields.to_vec(), &output, None)?;
        let sorter = Sorter::by_extra_column(&rows.schema)?;
        (rows, sorter)
    };
    let (rows, mut read) = (rows.with_read_ahead(buffer_bytes(&plan.table)? / 4), 0);
    let count =
        |batch: &Result<RecordBatch>| read += batch.as_ref().map_or(0, RecordBatch::num_rows);
    writer.write_sorted_by(&sorter, rows.inspect(count))?;
    Ok(read as u64)
}
