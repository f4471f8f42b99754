//! A column chunk on its way from the `parquet` crate's encoder into a file.
//!
//! The crate cannot write page CRCs, but it lets its caller keep the encoded pages. They are
//! taken from there, given new headers, and appended to the row group as a ready-made chunk.
//!
//! Pages are compressed with zstd here too. The crate makes a zstd context for each column chunk,
//! which is a tenth of the time of writing small files.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::arrow::arrow_writer::{
    ArrowColumnWriter, PageKey, PageStore, PageStoreArgs, PageStoreFactory,
};
use parquet::basic::{Compression, ZstdLevel};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedRowGroupWriter;
use zstd::bulk::Compressor;

use super::checksums::{self, ChunkSums};
use super::floats;
use super::page_header::PageHeader;
use super::thrift::Cursor;
use crate::runtime::lock;
use crate::{Error, Result};

thread_local! {
    static ZSTD: RefCell<Compressor<'static>> = RefCell::default();
}

/// Receives the output of one column's encoder, which passes each page's header and then its data.
#[derive(Clone, Debug)]
pub struct EncodedPages {
    /// The level to compress with, if the encoder has left that to this store.
    zstd: Option<ZstdLevel>,
    received: Arc<Mutex<Received>>,
}

#[derive(Debug, Default)]
struct Received {
    /// The header whose data comes next.
    header: Option<Bytes>,
    /// Each page's header and data, as they will be in the file.
    pages: VecDeque<[Bytes; 2]>,
    dictionary_length: Option<i64>,
    /// How many bytes longer the new headers are than the encoder's.
    header_growth: i64,
}

impl EncodedPages {
    /// Creates an empty store. With `zstd`, it compresses each page at that level.
    pub fn new(zstd: Option<ZstdLevel>) -> Self {
        Self { zstd, received: Arc::default() }
    }

    fn receive(&self, part: Bytes) -> Result<()> {
        let mut received = lock(&self.received);
        let Some(encoded) = received.header.take() else {
            received.header = Some(part);
            return Ok(());
        };
        let header = PageHeader::read(&mut Cursor(&encoded))?;
        if (header.bytes.len(), header.data_length) != (encoded.len(), part.len() as u64) {
            return Err(Error::internal("an encoded page is not a header and its data"));
        }
        let data = match self.zstd {
            Some(level) => compress(&part, level).map_err(Error::library)?,
            None => part,
        };
        let page = [header.with_length_and_crc(&data)?.into(), data];
        received.header_growth += length_of(&page[..1]) - encoded.len() as i64;
        // The dictionary is complete only after the pages that use it, but is stored first.
        if header.is_dictionary {
            received.dictionary_length = Some(length_of(&page));
            received.pages.push_front(page);
        } else {
            received.pages.push_back(page);
        }
        Ok(())
    }
}

fn compress(data: &[u8], level: ZstdLevel) -> io::Result<Bytes> {
    ZSTD.with_borrow_mut(|zstd| {
        zstd.set_compression_level(level.compression_level())?;
        Ok(zstd.compress(data)?.into_boxed_slice().into())
    })
}

impl PageStore for EncodedPages {
    fn put(&mut self, value: Bytes) -> ParquetResult<PageKey> {
        self.receive(value).map_err(|error| ParquetError::External(error.into()))?;
        // No page is ever asked for by its key.
        Ok(PageKey::new(0))
    }

    fn take(&mut self, _: PageKey) -> ParquetResult<Bytes> {
        Err(ParquetError::General("pages leave their store through EncodedChunk only".into()))
    }
}

/// Gives each column's encoder its own [`EncodedPages`].
#[derive(Debug)]
pub struct GroupPages(pub Vec<EncodedPages>);

impl PageStoreFactory for GroupPages {
    fn create(&self, args: &PageStoreArgs<'_>) -> ParquetResult<Box<dyn PageStore>> {
        Ok(Box::new(self.0[args.column_index()].clone()))
    }
}

/// A finished column chunk, ready to be appended to a row group.
pub struct EncodedChunk {
    parts: Parts,
    description: ColumnCloseResult,
    /// The checksums of its page headers and bloom filter.
    pub sums: ChunkSums,
    /// The encoded checksums of the slices of its bloom filter.
    pub slice_sums: Vec<u8>,
    /// The original statistics of a float column, which the footer gets in another form. See
    /// [`floats`].
    pub measured: Option<Statistics>,
}

impl EncodedChunk {
    /// Closes `writer`, whose pages went to `store`, and updates the offsets and sizes in its
    /// metadata to match the rewritten pages.
    pub fn close(writer: ArrowColumnWriter, store: &EncodedPages) -> Result<Self> {
        let mut description = writer.close()?.close().clone();
        let Received { pages, dictionary_length, header_growth, .. } =
            std::mem::take(&mut *lock(&store.received));
        let mut end = dictionary_length.unwrap_or(0);
        let mut locations = description.offset_index.iter_mut().flat_map(|i| &mut i.page_locations);
        for page in pages.iter().skip(usize::from(dictionary_length.is_some())) {
            if let Some(location) = locations.next() {
                location.offset = end;
                location.compressed_page_size =
                    length_of(page).try_into().map_err(Error::library)?;
            }
            end += length_of(page);
        }
        let metadata = description.metadata;
        let uncompressed = metadata.uncompressed_size() + header_growth;
        let codec = store.zstd.map_or(metadata.compression(), Compression::ZSTD);
        description.bytes_written = end as u64;
        description.metadata = metadata
            .into_builder()
            .set_compression(codec)
            .set_total_compressed_size(end)
            .set_total_uncompressed_size(uncompressed)
            .set_dictionary_page_offset(dictionary_length.map(|_| 0))
            .set_data_page_offset(dictionary_length.unwrap_or(0))
            .build()?;
        let measured = floats::restate_statistics(&mut description)?;
        let headers = pages.iter().map(|[header, _]| &header[..]);
        let mut bloom_filter = Vec::new();
        if let Some(filter) = &description.bloom_filter {
            filter.write(&mut bloom_filter)?;
        }
        let sums = ChunkSums::new(headers, &bloom_filter);
        Ok(Self {
            parts: Parts(pages.into_iter().flatten().collect()),
            description,
            sums,
            slice_sums: checksums::slice_sums(&bloom_filter),
            measured,
        })
    }

    /// Writes the chunk as the row group's next column.
    pub fn append_to<W: Write + Send>(self, group: &mut SerializedRowGroupWriter<W>) -> Result<()> {
        Ok(group.append_column(&self.parts, self.description)?)
    }
}

fn length_of(parts: &[Bytes]) -> i64 {
    parts.iter().map(|part| part.len() as i64).sum()
}

/// Several buffers that are read as one, so that they need not be copied together first.
#[derive(Clone)]
struct Parts(VecDeque<Bytes>);

impl Read for Parts {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.0.front().is_some_and(Bytes::is_empty) {
            self.0.pop_front();
        }
        let Some(part) = self.0.front_mut() else { return Ok(0) };
        let length = out.len().min(part.len());
        bytes::Buf::copy_to_slice(part, &mut out[..length]);
        Ok(length)
    }
}

impl Length for Parts {
    fn len(&self) -> u64 {
        self.0.iter().map(|part| part.len() as u64).sum()
    }
}

impl ChunkReader for Parts {
    type T = Self;

    fn get_read(&self, start: u64) -> ParquetResult<Self> {
        let mut parts = self.clone();
        io::copy(&mut parts.by_ref().take(start), &mut io::sink())?;
        Ok(parts)
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        let mut bytes = vec![0; length];
        self.get_read(start)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
