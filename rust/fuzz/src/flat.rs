//! Compares `datafile/flat` with the `parquet` crate's decoder.
//!
//! The first bytes of an input choose a column type and how it is written and read. The rest is
//! used twice:
//!
//! 1. As values, which the crate writes. Our decoder must then give exactly those values.
//! 2. As the stored pages of a column chunk. Either decoder may refuse them, but ours must not
//!    panic, and if both accept them they must agree.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::*;
use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use floeberg_core::datafile::FlatColumn;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{WriterProperties, WriterVersion};

const TYPES: u8 = 10;
/// Pages from the input may claim this many rows at most.
const MOST_ROWS: usize = 1 << 12;

/// What the first bytes of an input choose.
struct Choices {
    ty: u8,
    flags: u8,
    batch_rows: usize,
    /// How many rows the chunk has, when the input is taken for pages.
    rows: usize,
}

impl Choices {
    const NULLABLE: u8 = 1;
    const DICTIONARY: u8 = 2;
    const VERSION_2: u8 = 4;
    const SMALL_PAGES: u8 = 8;
    const COMPACT: u8 = 16;
    const DELTAS: u8 = 32;

    fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// A column of this type, whose values are made of `data`.
    fn values(&self, data: &[u8]) -> ArrayRef {
        // Each value starts with a byte that says whether it is null, and how long it is.
        let mut rest = data;
        let values = std::iter::from_fn(|| {
            let head = *rest.split_off_first()?;
            let length = usize::from(if head < 240 { head % 6 } else { head - 170 });
            let bytes = rest.split_off(..length.min(rest.len()))?;
            Some((!self.has(Self::NULLABLE) || head % 7 != 0).then_some(bytes))
        });
        let values: Vec<Option<&[u8]>> = values.collect();
        let number = |bytes: &[u8]| {
            bytes.iter().fold(0, |n: i128, byte| n << 13 ^ i128::from(byte.cast_signed()))
        };
        let numbers = values.iter().map(|value| value.map(number));
        let decimals = |digits: u8| -> ArrayRef {
            let values = numbers.clone().map(|n| Some(n? % 10i128.pow(digits.into())));
            let array = Decimal128Array::from_iter(values);
            Arc::new(array.with_data_type(DataType::Decimal128(digits, 2)))
        };
        let (ints, longs) =
            (numbers.clone().map(|n| Some(n? as i32)), numbers.clone().map(|n| Some(n? as i64)));
        match self.ty {
            0 => Arc::new(Int32Array::from_iter(ints)),
            1 => Arc::new(Int64Array::from_iter(longs)),
            2 => Arc::new(Float32Array::from_iter(ints.map(|n| Some(f32::from_bits(n? as u32))))),
            3 => Arc::new(Float64Array::from_iter(longs.map(|n| Some(f64::from_bits(n? as u64))))),
            4 => decimals(9),
            5 => decimals(18),
            6 => decimals(25),
            7 => decimals(38),
            8 => Arc::new(BinaryArray::from(values)),
            _ => Arc::new(StringArray::from_iter(
                values.iter().map(|value| value.map(String::from_utf8_lossy)),
            )),
        }
    }

    fn write(&self, values: ArrayRef) -> (Bytes, ParquetMetaData) {
        let codecs = [
            Compression::UNCOMPRESSED,
            Compression::SNAPPY,
            Compression::ZSTD(Default::default()),
            Compression::GZIP(Default::default()),
        ];
        let has_deltas = self.has(Self::DELTAS) && matches!(self.ty, 0 | 4);
        let page_rows = if self.has(Self::SMALL_PAGES) { 9 } else { 20_000 };
        let properties = WriterProperties::builder()
            .set_compression(codecs[usize::from(self.flags >> 6)])
            .set_writer_version(match self.has(Self::VERSION_2) {
                true => WriterVersion::PARQUET_2_0,
                false => WriterVersion::PARQUET_1_0,
            })
            .set_encoding(if has_deltas { Encoding::DELTA_BINARY_PACKED } else { Encoding::PLAIN })
            .set_dictionary_enabled(self.has(Self::DICTIONARY))
            .set_dictionary_page_size_limit(400)
            .set_data_page_row_count_limit(page_rows)
            .set_write_batch_size(page_rows.min(50));
        let field = Field::new("x", values.data_type().clone(), self.has(Self::NULLABLE));
        let batch = RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![values]).unwrap();
        let mut file = Vec::new();
        let mut writer =
            ArrowWriter::try_new(&mut file, batch.schema(), Some(properties.build())).unwrap();
        writer.write(&batch).unwrap();
        let footer = writer.close().unwrap();
        (file.into(), footer)
    }

    /// The batches that our decoder gives, or `None` if it refuses the chunk.
    fn ours(&self, file: &Bytes, footer: &ParquetMetaData, ty: &DataType) -> Option<Vec<ArrayRef>> {
        let compact = match ty {
            DataType::Decimal128(digits, scale) => DataType::Decimal64(*digits, *scale),
            _ => DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()),
        };
        let (group, wanted) = (footer.row_group(0), self.has(Self::COMPACT).then_some(&compact));
        let rows = group.num_rows() as usize;
        let open = || FlatColumn::open(&Arc::new(file.clone()), group.column(0), rows, ty, wanted);
        let (mut column, mut filtered) = (open().ok()??, open().ok()??);
        let batch = |start: usize| {
            let count = self.batch_rows.min(rows - start);
            let whole = widened(column.read(count, None).ok()?, ty);
            // Reading only some rows must give the same values for them.
            let is_kept = |row: usize| file[(start + row) % file.len()] % 3 != 1;
            let kept = BooleanArray::from_iter((0..count).map(is_kept));
            let some = widened(filtered.read(count, Some(kept.values())).unwrap(), ty);
            assert_eq!(some.len(), kept.true_count());
            for (place, row) in kept.values().set_indices().enumerate() {
                assert_eq!(&some.slice(place, 1), &whole.slice(row, 1));
            }
            Some(whole)
        };
        (0..rows).step_by(self.batch_rows).map(batch).collect()
    }
}

/// A column that was read in a compact type, in its usual type `ty`.
fn widened(array: ArrayRef, ty: &DataType) -> ArrayRef {
    if let Some(keys) = array.as_dictionary_opt::<types::Int32Type>() {
        return Arc::new(StringArray::from_iter(keys.downcast_dict::<StringArray>().unwrap()));
    }
    match array.as_primitive_opt::<types::Decimal64Type>() {
        Some(narrow) => {
            let wide: Decimal128Array = narrow.unary(i128::from);
            Arc::new(wide.with_data_type(ty.clone()))
        }
        None => array,
    }
}

/// All rows as the crate decodes them, or `None` if it fails. Its own panics count as failures.
fn theirs(file: &Bytes, footer: &ParquetMetaData) -> Option<ArrayRef> {
    let rows = footer.row_group(0).num_rows() as usize;
    let read = || {
        let metadata = ArrowReaderMetadata::try_new(footer.clone().into(), Default::default());
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata.ok()?);
        Some(builder.with_batch_size(rows).build().ok()?.next()?.ok()?.column(0).clone())
    };
    // libFuzzer's hook would end the process before the panic can be caught.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    panic::set_hook(hook);
    outcome.ok().flatten().filter(|array| array.len() == rows)
}

fn assert_same(batches: &[ArrayRef], expected: &ArrayRef) {
    let mut start = 0;
    for batch in batches {
        assert_eq!(batch, &expected.slice(start, batch.len()), "from row {start}");
        start += batch.len();
    }
    assert_eq!(start, expected.len());
}

/// The footer of a file that holds nothing but `length` bytes of pages, in place of `like`'s.
fn footer_for(like: &ParquetMetaData, length: usize, rows: usize) -> ParquetMetaData {
    let chunk = (like.row_group(0).column(0).clone().into_builder())
        .set_dictionary_page_offset(None)
        .set_data_page_offset(0)
        .set_total_compressed_size(length as i64)
        .set_num_values(rows as i64);
    let group = (like.row_group(0).clone().into_builder())
        .set_column_metadata(vec![chunk.build().unwrap()])
        .set_num_rows(rows as i64);
    let file = like.file_metadata();
    let file = parquet::file::metadata::FileMetaData::new(
        file.version(),
        rows as i64,
        None,
        None,
        file.schema_descr_ptr(),
        None,
    );
    ParquetMetaData::new(file, vec![group.build().unwrap()])
}

fn parse(data: &[u8]) -> Option<(Choices, &[u8])> {
    let (&[ty, flags, batch_rows, low, high], rest) = data.split_first_chunk()?;
    let rows = 1 + usize::from(u16::from_le_bytes([low, high])) % MOST_ROWS;
    let batch_rows = 1 + usize::from(batch_rows).pow(2) / 16;
    Some((Choices { ty: ty % TYPES, flags, batch_rows, rows }, rest)).filter(|_| !rest.is_empty())
}

/// Returns whether both decoders accepted the input as pages.
pub fn run(data: &[u8]) -> bool {
    let Some((choices, rest)) = parse(data) else { return false };
    let values = choices.values(rest);
    let (ty, (file, footer)) = (values.data_type(), choices.write(values.clone()));
    assert_same(&choices.ours(&file, &footer, ty).expect("a valid chunk was refused"), &values);

    let (pages, footer) =
        (Bytes::copy_from_slice(rest), footer_for(&footer, rest.len(), choices.rows));
    let Some(ours) = choices.ours(&pages, &footer, ty) else { return false };
    theirs(&pages, &footer).inspect(|theirs| assert_same(&ours, theirs)).is_some()
}

/// Valid pages of each type, under a spread of the other choices.
pub fn seeds() -> Vec<Vec<u8>> {
    let data: Vec<u8> = (0..120u32).map(|n| (n * n % 23 * 9) as u8).collect();
    let seed = |number: u8| {
        let head = [number % TYPES, number.wrapping_mul(43).wrapping_add(33), 9];
        let (choices, _) = parse(&[&head[..], &[0; 3]].concat()).unwrap();
        let (file, footer) = choices.write(choices.values(&data));
        let (start, length) = footer.row_group(0).column(0).byte_range();
        let rows = (footer.row_group(0).num_rows() as u16 - 1).to_le_bytes();
        [&head[..], &rows, &file[start as usize..(start + length) as usize]].concat()
    };
    (0..2 * TYPES).map(seed).collect()
}
