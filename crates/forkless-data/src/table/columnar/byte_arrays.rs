//! Finds where each value of one chunk of a binary column is, page by page.
//!
//! In a page that is uncompressed or in Snappy, a value gets its own bytes of the file. In any other
//! it gets the whole page and its number there, and the page need not be read yet. That is also done
//! behind an address, where reading the pages now would download the table.

use std::{io, ops::Range, vec};

use parquet::{
    basic::CompressionCodec,
    column::page::Page,
    file::{metadata::ColumnChunkMetaData, page_index::offset_index::PageLocation},
};

use super::{
    levels,
    page::{decompress, number_of},
    page_header::{PageHeader, PageKind},
    page_stream::PageStream,
};
use crate::{
    Packing, PageCell,
    table::{
        cell::{Cell, Location},
        input::{OpenInput, Window, damaged},
    },
};

/// Behind an address, a larger page is read now, so that a pass need not hold many such.
const MOST_REMOTE_PAGE_BYTES: u64 = 32 << 20;
const MOST_PAGE_VALUES: u64 = 1 << 24;

/// Holds so many bytes of the budget until its result is dropped.
pub(super) type Reserve<'a> = &'a dyn Fn(u64) -> io::Result<forkless_core::Reservation>;

pub(super) struct ByteArrays<'a> {
    input: &'a OpenInput,
    source: u32,
    chunk: &'a ColumnChunkMetaData,
    reserve: Reserve<'a>,
    /// The pages that are left, as bytes of the file.
    rest: Range<u64>,
    /// The same from the page index, where that tells enough. Each has its number of rows.
    listed: Option<vec::IntoIter<(Range<u64>, u64)>>,
    window: Window,
    dictionary: Vec<Location>,
    /// Those of the latest page.
    cells: vec::IntoIter<Option<Location>>,
}

pub(super) fn has_no_nulls(chunk: &ColumnChunkMetaData) -> bool {
    let nulls = chunk.statistics().and_then(|statistics| statistics.null_count_opt());
    chunk.column_descr().max_def_level() == 0 || nulls == Some(0)
}

/// The bytes of the file that a chunk takes.
pub(super) fn range_of(chunk: &ColumnChunkMetaData, input: &OpenInput) -> io::Result<Range<u64>> {
    let first = chunk.dictionary_page_offset().filter(|&offset| offset > 0);
    let start = first.unwrap_or(chunk.data_page_offset()) as u64;
    let end = start.checked_add(chunk.compressed_size() as u64).filter(|&end| end <= input.len());
    Ok(start..end.ok_or_else(|| damaged("a column lies outside the file"))?)
}

impl<'a> ByteArrays<'a> {
    pub fn new(
        input: &'a OpenInput,
        source: u32,
        chunk: &'a ColumnChunkMetaData,
        page_index: Option<&[PageLocation]>,
        reserve: Reserve<'a>,
    ) -> io::Result<Self> {
        let rest = range_of(chunk, input)?;
        let listed =
            page_index.filter(|_| has_no_nulls(chunk)).and_then(|pages| list(pages, chunk, &rest));
        Ok(Self {
            input,
            source,
            chunk,
            reserve,
            rest,
            listed: listed.map(Vec::into_iter),
            window: Window::default(),
            dictionary: Vec::new(),
            cells: Vec::new().into_iter(),
        })
    }

    pub fn next_cell(&mut self) -> io::Result<Cell> {
        loop {
            if let Some(cell) = self.cells.next() {
                return Ok(cell.map_or(Cell::Null, Cell::Bytes));
            }
            self.cells = self.next_page()?.into_iter();
        }
    }

    fn level(&self) -> u8 {
        self.chunk.column_descr().max_def_level() as u8
    }

    fn next_page(&mut self) -> io::Result<Vec<Option<Location>>> {
        if let Some((page, rows)) = self.listed.as_mut().and_then(Iterator::next) {
            return Ok(self.whole(&page, rows).into_iter().map(Some).collect());
        }
        if self.rest.is_empty() || self.listed.is_some() {
            return Err(damaged("a column has too few rows"));
        }
        let header = PageHeader::read(self.input, &mut self.window, self.rest.start)?;
        let page = self.rest.start..self.rest.start + header.len + header.stored_len;
        if page.end > self.rest.end || header.values > MOST_PAGE_VALUES {
            return Err(damaged("a page does not fit its column"));
        }
        self.rest.start = page.end;
        let (has_values, values) = match header.kind {
            PageKind::Other => return Ok(Vec::new()),
            PageKind::Dictionary => {
                let found = self.by_place(&header, &page)?.map(|found| found.1);
                self.dictionary = found.unwrap_or_else(|| self.whole(&page, header.values));
                return Ok(Vec::new());
            }
            PageKind::Data | PageKind::DataV2 if header.has_indices() => {
                self.by_dictionary(&header, &page)?
            }
            PageKind::Data | PageKind::DataV2 => match self.by_place(&header, &page)? {
                Some(found) => found,
                None if has_no_nulls(self.chunk) => {
                    (vec![true; header.values as usize], self.whole(&page, header.values))
                }
                None => (self.decode(&header, &page)?.0, self.whole(&page, header.values)),
            },
        };
        let mut values = values.into_iter();
        Ok(has_values
            .into_iter()
            .map(|has_value| if has_value { values.next() } else { None })
            .collect())
    }

    /// The first `count` values of a page that is to be decoded whole.
    fn whole(&self, page: &Range<u64>, count: u64) -> Vec<Location> {
        let (codec, level) = (number_of(self.chunk.compression_codec()), self.level());
        let location = |ordinal| Location {
            source: self.source,
            range: page.clone(),
            packing: Packing::Page(PageCell { codec, level, ordinal, pages_in_use: 0 }),
        };
        (0..count as u32).map(location).collect()
    }

    /// Which rows have a value, by their encoded levels.
    fn has_values(&self, levels: &[u8], rows: u64) -> io::Result<Vec<bool>> {
        let level = u32::from(self.level());
        if level == 0 {
            return Ok(vec![true; rows as usize]);
        }
        let levels = levels::decode(levels, level.ilog2() + 1, rows as usize)?;
        Ok(levels.into_iter().map(|own| own == level).collect())
    }

    /// Which rows have a value, and the bytes that each value has to itself. `None` if they have none.
    fn by_place(
        &self,
        header: &PageHeader,
        page: &Range<u64>,
    ) -> io::Result<Option<(Vec<bool>, Vec<Location>)>> {
        let codec = self.chunk.compression_codec();
        let is_snappy = codec == CompressionCodec::SNAPPY && !header.is_uncompressed;
        let can_seek =
            is_snappy || header.is_uncompressed || codec == CompressionCodec::UNCOMPRESSED;
        let is_for_later = self.input.is_remote() && header.unpacked_len <= MOST_REMOTE_PAGE_BYTES;
        if !can_seek || !header.is_plain() || is_for_later {
            return Ok(None);
        }
        let find = || {
            let body = page.start + header.len;
            let after_levels = (body + header.levels_len).min(page.end);
            let mut stream = PageStream::new(self.input, after_levels..page.end, is_snappy)?;
            let has_values = match header.kind {
                PageKind::Data if self.level() > 0 => {
                    let len = stream.length()?;
                    self.has_values(&stream.read(len)?, header.values)?
                }
                PageKind::DataV2 => {
                    self.has_values(&self.input.read(body, after_levels - body)?, header.values)?
                }
                PageKind::Data | PageKind::Dictionary | PageKind::Other => {
                    vec![true; header.values as usize]
                }
            };
            let locate = |_| {
                let (range, packing) = stream.locate()?;
                Ok(Location { source: self.source, range, packing })
            };
            let values = has_values.iter().filter(|has_value| **has_value).map(locate);
            let values = values.collect::<io::Result<_>>()?;
            Ok::<_, io::Error>((has_values, values))
        };
        match find() {
            // Some writers' blocks refer to earlier ones. Real damage shows when the page is decoded.
            Err(cause) if is_snappy && cause.kind() == io::ErrorKind::InvalidData => Ok(None),
            found => found.map(Some),
        }
    }

    /// Decodes a whole data page. Gives which rows have a value, and the encoded values.
    fn decode(
        &self,
        header: &PageHeader,
        page: &Range<u64>,
    ) -> io::Result<(Vec<bool>, bytes::Bytes)> {
        let _memory = (self.reserve)(header.stored_len + header.unpacked_len)?;
        let len = page.end - page.start;
        let stored: Vec<u8> = if self.window.holds(page.start, len) {
            self.window.after(page.start)[..len as usize].into()
        } else {
            self.input.read(page.start, len)?
        };
        let page = decompress(stored.into(), number_of(self.chunk.compression_codec()))?;
        let body = page.buffer();
        let levels = match (&page, body.first_chunk()) {
            (Page::DataPage { .. }, Some(len)) if self.level() > 0 => {
                4..4 + u32::from_le_bytes(*len) as usize
            }
            _ => 0..header.levels_len as usize,
        };
        let encoded = body.get(levels.clone()).ok_or_else(|| damaged("a page has too few rows"))?;
        Ok((self.has_values(encoded, header.values)?, body.slice(levels.end..)))
    }

    fn by_dictionary(
        &self,
        header: &PageHeader,
        page: &Range<u64>,
    ) -> io::Result<(Vec<bool>, Vec<Location>)> {
        let (has_values, encoded) = self.decode(header, page)?;
        let count = has_values.iter().filter(|has_value| **has_value).count();
        let (&width, indices) = encoded.split_first().unwrap_or((&0, &[]));
        let entry = |index: u32| self.dictionary.get(index as usize).cloned();
        let values = levels::decode(indices, width.into(), count)?.into_iter().map(entry);
        let values = values.collect::<Option<_>>();
        Ok((has_values, values.ok_or_else(|| damaged("a value is not in its dictionary"))?))
    }
}

/// Each page's bytes and its number of rows, if all are small and there is no dictionary.
fn list(
    pages: &[PageLocation],
    chunk: &ColumnChunkMetaData,
    all: &Range<u64>,
) -> Option<Vec<(Range<u64>, u64)>> {
    (pages.first()?.offset as u64 == all.start).then_some(())?;
    let ends = pages[1..].iter().map(|page| page.first_row_index).chain([chunk.num_values()]);
    let entry = |(page, end): (&PageLocation, i64)| {
        let (start, len) = (page.offset as u64, page.compressed_page_size as u64);
        let rows = end.checked_sub(page.first_row_index)? as u64;
        let fits =
            len <= MOST_REMOTE_PAGE_BYTES && rows <= MOST_PAGE_VALUES && all.contains(&start);
        fits.then(|| (start..start + len, rows))
    };
    pages.iter().zip(ends).map(entry).collect()
}
