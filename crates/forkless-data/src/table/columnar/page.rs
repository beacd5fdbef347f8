//! Decodes one whole page of byte arrays, with the `parquet` crate. Indexing does that for small
//! pages, and samples for those whose cells cannot be read by themselves.

use std::{io, sync::Arc};

use bytes::Bytes;
use forkless_core::BoxError;
use parquet::{
    basic::{CompressionCodec, Encoding, Type as PhysicalType},
    column::{
        page::{Page, PageMetadata, PageReader},
        reader::ColumnReaderImpl,
    },
    data_type::{ByteArray, ByteArrayType},
    errors::{ParquetError, Result as ParquetResult},
    file::{metadata::ColumnChunkMetaData, serialized_reader::SerializedPageReader},
    schema::types::{ColumnDescPtr, ColumnDescriptor, Type},
};

use super::page_header::PageHeader;
use crate::{Blob, PageCell, table::input::damaged};

/// In the order of Parquet's numbers for them.
const CODECS: [CompressionCodec; 8] = {
    use CompressionCodec::*;
    [UNCOMPRESSED, SNAPPY, GZIP, LZO, BROTLI, LZ4, ZSTD, LZ4_RAW]
};
/// What the library takes for each value, besides its bytes.
const VALUE_BYTES: u64 = 48;

pub(super) fn number_of(codec: CompressionCodec) -> u8 {
    CODECS.iter().position(|known| *known == codec).unwrap_or(CODECS.len()) as u8
}

/// Keeps an error of reading, which may be trouble with the network.
pub(super) fn cause_of(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => match cause.downcast::<io::Error>() {
            Ok(cause) if forkless_core::dataset_api::Trouble::of(&*cause).is_some() => *cause,
            Ok(cause) => damaged(&cause.to_string()),
            Err(cause) => damaged(&cause.to_string()),
        },
        other => damaged(other.to_string().trim_start_matches("Parquet error: ")),
    }
}

fn column(level: u8) -> ParquetResult<ColumnDescPtr> {
    let leaf = Type::primitive_type_builder("bytes", PhysicalType::BYTE_ARRAY).build()?;
    Ok(ColumnDescriptor::new(leaf.into(), level.into(), 0, "bytes".into()).into())
}

/// `stored` is the page's header and its body.
pub(super) fn decompress(stored: Bytes, codec: u8) -> io::Result<Page> {
    let codec =
        CODECS.get(usize::from(codec)).ok_or_else(|| damaged("its compression is unknown"))?;
    let read = || {
        let chunk = ColumnChunkMetaData::builder(column(0)?)
            .set_compression_codec(*codec)
            .set_total_compressed_size(stored.len() as i64)
            .build()?;
        SerializedPageReader::new(Arc::new(stored), &chunk, 0, None)?.get_next_page()
    };
    read().map_err(cause_of)?.ok_or_else(|| damaged("a page is empty"))
}

/// The values of a page that are not null. It calls `reserve` before it takes memory for them.
pub fn values_of_page(
    stored: Blob,
    cell: PageCell,
    reserve: &mut dyn FnMut(u64) -> Result<(), BoxError>,
) -> Result<Vec<ByteArray>, BoxError> {
    let stored = if stored.in_memory().is_some() {
        Bytes::from_owner(InMemory(stored))
    } else {
        reserve(stored.len())?;
        let mut bytes = vec![0; stored.len() as usize];
        stored.read_exact_at(&mut bytes, 0).map(|()| bytes.into())?
    };
    let header = PageHeader::parse(&stored).ok_or("its page's header is damaged")?;
    let copies = u64::from(cell.codec != 0) + u64::from(!header.is_plain());
    reserve(copies * header.unpacked_len + VALUE_BYTES * header.values)?;
    let decode = || {
        let (page, level) = match decompress(stored, cell.codec)? {
            // The library gives the values only of data pages.
            Page::DictionaryPage { buf, num_values, .. } => {
                let [def_level_encoding, rep_level_encoding] = [Encoding::RLE; 2];
                let (encoding, statistics) = (Encoding::PLAIN, None);
                (
                    Page::DataPage {
                        buf,
                        num_values,
                        encoding,
                        def_level_encoding,
                        rep_level_encoding,
                        statistics,
                    },
                    0,
                )
            }
            page => (page, cell.level),
        };
        let column = column(level).map_err(cause_of)?;
        let mut reader =
            ColumnReaderImpl::<ByteArrayType>::new(column, Box::new(OnePage(Some(page))));
        let mut values = Vec::new();
        reader
            .read_records(header.values as usize, Some(&mut Vec::new()), None, &mut values)
            .map_err(cause_of)?;
        Ok(values)
    };
    decode().map_err(|cause: io::Error| format!("its page is damaged ({cause})").into())
}

struct InMemory(Blob);

impl AsRef<[u8]> for InMemory {
    fn as_ref(&self) -> &[u8] {
        self.0.in_memory().unwrap_or_default()
    }
}

struct OnePage(Option<Page>);

impl Iterator for OnePage {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageReader for OnePage {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        Ok(self.0.take())
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        let levels = self.0.as_ref().map(|page| page.num_values() as usize);
        Ok(levels.map(|levels| PageMetadata {
            num_rows: None,
            num_levels: Some(levels),
            is_dict: false,
        }))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.0 = None;
        Ok(())
    }
}
