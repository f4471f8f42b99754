//! Writes `float` and `double` columns under Parquet's type-defined column order.
//!
//! The `parquet` crate always declares the newer IEEE 754 total order for them. Some readers refuse
//! a file with an order that they do not know, and others drop the column's statistics. So the
//! footer is made to declare the type-defined order, and the statistics follow its rules:
//!
//! - A lower bound of zero is written as -0.0, and an upper bound of zero as +0.0.
//! - A chunk that holds a NaN gets no bounds and no column index. Bounds cannot include NaN, and
//!   an engine that sorts NaN above all numbers would skip its row for a filter such as `x > 100`.

use parquet::basic::{BoundaryOrder, ColumnOrder, Type as Physical};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnIndexBuilder, LevelHistogram, ParquetMetaData};
use parquet::file::page_index::column_index::{ColumnIndexMetaData, PrimitiveColumnIndex};
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::thrift::{STOP, kind};
use crate::{Error, Result};

trait Float: Copy + PartialEq {
    const PHYSICAL: Physical;
    const LOWER_ZERO: Self;
    const UPPER_ZERO: Self;

    fn plain(self) -> Vec<u8>;

    /// Replaces a zero of either sign with `zero`.
    fn or_zero(self, zero: Self) -> Self {
        if self == zero { zero } else { self }
    }
}

macro_rules! float {
    ($ty:ty, $physical:ident) => {
        impl Float for $ty {
            const PHYSICAL: Physical = Physical::$physical;
            const LOWER_ZERO: Self = -0.0;
            const UPPER_ZERO: Self = 0.0;

            fn plain(self) -> Vec<u8> {
                self.to_le_bytes().into()
            }
        }
    };
}
float!(f32, FLOAT);
float!(f64, DOUBLE);

/// Makes a chunk's statistics valid under the type-defined order. Returns the ones it replaced.
pub fn restate_statistics(chunk: &mut ColumnCloseResult) -> Result<Option<Statistics>> {
    let (measured, restated) = match chunk.metadata.statistics() {
        Some(all @ Statistics::Float(values)) => (all.clone(), Statistics::Float(restated(values))),
        Some(all @ Statistics::Double(values)) => {
            (all.clone(), Statistics::Double(restated(values)))
        }
        _ => return Ok(None),
    };
    chunk.metadata = chunk.metadata.clone().into_builder().set_statistics(restated).build()?;
    let index = chunk.column_index.take().filter(|_| measured.nan_count_opt().unwrap_or(0) == 0);
    let order = index.as_ref().and_then(ColumnIndexMetaData::get_boundary_order);
    chunk.column_index = match index.zip(order) {
        Some((ColumnIndexMetaData::FLOAT(index), order)) => Some(restated_index(&index, order)?),
        Some((ColumnIndexMetaData::DOUBLE(index), order)) => Some(restated_index(&index, order)?),
        _ => None,
    };
    Ok(Some(measured))
}

fn restated<T: Float>(measured: &ValueStatistics<T>) -> ValueStatistics<T> {
    let nans = measured.nan_count_opt();
    let bound = |value: Option<&T>, zero| {
        let value = *value.filter(|_| nans.unwrap_or(0) == 0)?;
        Some((value.or_zero(zero), value.or_zero(zero).plain() == value.plain()))
    };
    let lower = bound(measured.min_opt(), T::LOWER_ZERO).unzip();
    let upper = bound(measured.max_opt(), T::UPPER_ZERO).unzip();
    ValueStatistics::new(lower.0, upper.0, None, measured.null_count_opt(), false)
        .with_min_is_exact(lower.1 == Some(true))
        .with_max_is_exact(upper.1 == Some(true))
        .with_nan_count(nans)
}

/// Rewrites the column index of a chunk without NaNs. Its boundary order still holds, since the two
/// zeros compare equal.
fn restated_index<T: Float>(
    measured: &PrimitiveColumnIndex<T>,
    order: BoundaryOrder,
) -> Result<ColumnIndexMetaData> {
    let mut index = ColumnIndexBuilder::new(T::PHYSICAL);
    index.set_boundary_order(order);
    let bound = |value: Option<&T>, zero| value.map_or(Vec::new(), |v| v.or_zero(zero).plain());
    let histogram = |counts: Option<&[i64]>| counts.map(|c| LevelHistogram::from(c.to_vec()));
    for page in 0..measured.num_pages() as usize {
        index.append(
            measured.is_null_page(page),
            bound(measured.min_value(page), T::LOWER_ZERO),
            bound(measured.max_value(page), T::UPPER_ZERO),
            measured.null_count(page).unwrap_or(0),
            Some(0),
        );
        index.append_histograms(
            &histogram(measured.repetition_level_histogram(page)),
            &histogram(measured.definition_level_histogram(page)),
        );
    }
    Ok(index.build()?)
}

/// Changes an encoded footer, so that each of its `columns` has the type-defined order.
///
/// The list of orders is the footer's last field. Each is a union that holds an empty struct.
pub fn declare_type_defined_order(footer: &mut [u8], columns: usize) -> Result<()> {
    const TYPE_DEFINED: [u8; 3] = [1 << 4 | kind::STRUCT, STOP, STOP];
    const TOTAL: [u8; 3] = [2 << 4 | kind::STRUCT, STOP, STOP];
    let unexpected = || Error::internal("a new footer does not end with its column orders");
    let start = footer.len().checked_sub(3 * columns + 1).ok_or_else(unexpected)?;
    for order in footer[start..].as_chunks_mut().0 {
        if ![TYPE_DEFINED, TOTAL].contains(order) {
            return Err(unexpected());
        }
        *order = TYPE_DEFINED;
    }
    Ok(())
}

/// Whether a file declares the total order for any column, as the first release of floeberg did.
pub fn has_total_order(footer: &ParquetMetaData) -> bool {
    let orders = footer.file_metadata().column_orders();
    orders.is_some_and(|orders| orders.contains(&ColumnOrder::IEEE_754_TOTAL_ORDER))
}
