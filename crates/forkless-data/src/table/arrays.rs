//! Takes cells out of arrays in Arrow's layout, wherever their buffers are: in a file, in Python's
//! memory, or just decoded from Parquet. Files and large blocks of numbers are not read, only located.

use std::{io, ops::Range};

use serde::Deserialize;

use super::{
    cell::{Cell, Data, Element, Location, is_a_file},
    input::{Input, OpenInput, Window, damaged},
};
use crate::Packing;

/// More numbers than this stay where they are, if that is a file.
const MOST_COPIED_BYTES: u64 = 1 << 10;
const MOST_CELL_BYTES: u64 = 256 << 20;
const MOST_LIST_ITEMS: u64 = 1 << 22;
const LOCAL_READ_BYTES: u64 = 16 << 10;
const REMOTE_READ_BYTES: u64 = 1 << 20;

/// An array. Python describes those of pyarrow in this form, as JSON.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct Array {
    /// The place of its first item in its own buffers. A struct's fields have their own.
    pub offset: u64,
    pub validity: Option<Buffer>,
    pub layout: Layout,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) enum Layout {
    Null,
    Numbers { element: Element, values: Buffer },
    Bytes { is_text: bool, offsets: Offsets, values: Buffer },
    List { offsets: Offsets, items: Box<Array> },
    FixedList { size: u32, items: Box<Array> },
    Struct(Vec<(String, Array)>),
    Unsupported,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Offsets {
    /// Whether each has 64 bits, and not 32.
    pub is_wide: bool,
    pub buffer: Buffer,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Buffer {
    /// Absent if the window has all of it, and it is nowhere else.
    source: Option<u32>,
    start: u64,
    len: u64,
    #[serde(skip)]
    window: Window,
}

/// The inputs that buffers are in. The latest one stays open.
pub(super) struct Sources<'a> {
    inputs: &'a [Input],
    latest: Option<(u32, OpenInput)>,
}

impl<'a> Sources<'a> {
    pub fn new(inputs: &'a [Input]) -> Self {
        Self { inputs, latest: None }
    }

    pub fn open(&mut self, source: u32) -> io::Result<&OpenInput> {
        let latest = match self.latest.take().filter(|latest| latest.0 == source) {
            Some(latest) => latest,
            None => (source, self.inputs[source as usize].open()?),
        };
        Ok(&self.latest.insert(latest).1)
    }
}

impl Buffer {
    #[cfg(feature = "tables")]
    pub fn in_file(source: u32, start: u64, len: u64) -> Self {
        Self { source: Some(source), start, len, window: Window::default() }
    }

    #[cfg(feature = "tables")]
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let window = Window::of_bytes(bytes.into());
        Self { source: None, start: 0, len: bytes.len() as u64, window }
    }

    /// The bytes that some of its items of `size` take in its source.
    fn place_of(&self, items: Range<u64>, size: u64) -> io::Result<Range<u64>> {
        if items.start > items.end || items.end > self.len / size {
            return Err(damaged("a cell lies outside its column"));
        }
        Ok(self.start + items.start * size..self.start + items.end * size)
    }

    fn read(
        &mut self,
        items: Range<u64>,
        size: u64,
        sources: &mut Sources<'_>,
    ) -> io::Result<&[u8]> {
        let Range { start, end } = self.place_of(items, size)?;
        if start == end {
            return Ok(&[]);
        }
        if end - start > MOST_CELL_BYTES {
            return Err(io::Error::other("a cell has over 256 MiB of text or numbers"));
        }
        if let Some(source) = self.source.filter(|_| !self.window.holds(start, end - start)) {
            let input = sources.open(source)?;
            let ahead = if input.is_remote() { REMOTE_READ_BYTES } else { LOCAL_READ_BYTES };
            self.window.move_to(
                input,
                start,
                end - start,
                (start + ahead).min(self.start + self.len),
            )?;
        }
        Ok(&self.window.after(start)[..(end - start) as usize])
    }

    fn bits(
        &mut self,
        bits: Range<u64>,
        sources: &mut Sources<'_>,
    ) -> io::Result<impl Iterator<Item = bool>> {
        let first = bits.start / 8;
        let bytes = self.read(first..bits.end.div_ceil(8), 1, sources)?;
        Ok(bits.map(move |bit| bytes[(bit / 8 - first) as usize] >> (bit % 8) & 1 == 1))
    }

    fn locate(&self, items: Range<u64>, size: u64) -> io::Result<Option<Location>> {
        let range = self.place_of(items, size)?;
        Ok(self.source.map(|source| Location { source, range, packing: Packing::Plain }))
    }
}

impl Offsets {
    /// The items that some lists have between them, and whether all have as many.
    fn items(
        &mut self,
        lists: Range<u64>,
        sources: &mut Sources<'_>,
    ) -> io::Result<(Range<u64>, bool)> {
        let size = if self.is_wide { 8 } else { 4 };
        let bytes =
            self.buffer.read(lists.start..lists.end.saturating_add(1), size as u64, sources)?;
        let offset = |at: usize| {
            bytes[at * size..][..size].iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
        };
        let count = (lists.end - lists.start) as usize;
        if !(0..=count).map(offset).is_sorted() || offset(count) >= 1 << 62 {
            return Err(damaged("the cells of a column are out of order"));
        }
        let are_equal = (1..count).all(|at| offset(at + 1) - offset(at) == offset(1) - offset(0));
        Ok((offset(0)..offset(count), are_equal))
    }
}

impl Array {
    pub fn cell(&mut self, row: u64, sources: &mut Sources<'_>) -> io::Result<Cell> {
        if self.has_nulls(row..row + 1, sources)? {
            return Ok(Cell::Null);
        }
        let mut shape = Vec::new();
        if let Some((element, data)) = self.numbers(row..row + 1, &mut shape, sources)? {
            return Ok(Cell::Numbers { element, shape, data });
        }
        let own = self.offset + row..self.offset + row + 1;
        match &mut self.layout {
            Layout::Null => Ok(Cell::Null),
            Layout::Numbers { .. } | Layout::Unsupported => Ok(Cell::Unsupported),
            Layout::Bytes { is_text: true, offsets, values } => {
                let bytes = values.read(offsets.items(own, sources)?.0, 1, sources)?;
                let text = str::from_utf8(bytes).map_err(|_| damaged("a text is not UTF-8"))?;
                Ok(Cell::Text(text.into()))
            }
            Layout::Bytes { is_text: false, offsets, values } => {
                let location = values.locate(offsets.items(own, sources)?.0, 1)?;
                Ok(location.map_or(Cell::Unsupported, Cell::Bytes))
            }
            Layout::List { offsets, items } => items.list(offsets.items(own, sources)?.0, sources),
            Layout::FixedList { size, items } => items.list(times(own, *size)?, sources),
            Layout::Struct(fields) => {
                let mut cells = Vec::new();
                for (name, field) in fields {
                    cells.push((name.clone(), field.cell(row, sources)?));
                }
                if !is_a_file(cells.iter().map(|cell| &*cell.0)) {
                    return Ok(Cell::Struct(cells));
                }
                cells.sort_by(|a, b| a.0.cmp(&b.0));
                Ok(Cell::of_file(cells.remove(0).1, cells.remove(0).1))
            }
        }
    }

    fn list(&mut self, rows: Range<u64>, sources: &mut Sources<'_>) -> io::Result<Cell> {
        if rows.end - rows.start > MOST_LIST_ITEMS {
            return Ok(Cell::Unsupported);
        }
        rows.map(|row| self.cell(row, sources)).collect::<Result<_, _>>().map(Cell::List)
    }

    fn has_nulls(&mut self, rows: Range<u64>, sources: &mut Sources<'_>) -> io::Result<bool> {
        let Some(validity) = &mut self.validity else { return Ok(false) };
        let own = self.offset + rows.start..self.offset + rows.end;
        Ok(validity.bits(own, sources)?.any(|is_valid| !is_valid))
    }

    /// The numbers in `rows`, if they are one block. Each row's shape is added to `shape`.
    fn numbers(
        &mut self,
        rows: Range<u64>,
        shape: &mut Vec<u32>,
        sources: &mut Sources<'_>,
    ) -> io::Result<Option<(Element, Data)>> {
        if self.has_nulls(rows.clone(), sources)? {
            return Ok(None);
        }
        let own = self.offset + rows.start..self.offset + rows.end;
        match &mut self.layout {
            Layout::Numbers { element: Element::Bool, values } => {
                let bytes = values.bits(own, sources)?.map(u8::from).collect();
                Ok(Some((Element::Bool, Data::Here(bytes))))
            }
            Layout::Numbers { element, values } => {
                let size = element.size() as u64;
                let location = values.locate(own.clone(), size)?;
                let data =
                    match location.filter(|_| (own.end - own.start) * size > MOST_COPIED_BYTES) {
                        Some(location) => Data::At(location),
                        None => Data::Here(values.read(own, size, sources)?.into()),
                    };
                Ok(Some((*element, data)))
            }
            Layout::FixedList { size, items } => {
                shape.push(*size);
                items.numbers(times(own, *size)?, shape, sources)
            }
            Layout::List { items, .. } if own.is_empty() => {
                items.numbers(0..0, &mut Vec::new(), sources)
            }
            Layout::List { offsets, items } => {
                let (inner, are_equal) = offsets.items(own.clone(), sources)?;
                let len = u32::try_from((inner.end - inner.start) / (own.end - own.start));
                let Some(len) = len.ok().filter(|_| are_equal) else { return Ok(None) };
                shape.push(len);
                items.numbers(inner, shape, sources)
            }
            Layout::Null | Layout::Bytes { .. } | Layout::Struct(_) | Layout::Unsupported => {
                Ok(None)
            }
        }
    }
}

/// The items of some lists that each have `size`.
fn times(lists: Range<u64>, size: u32) -> io::Result<Range<u64>> {
    let end = lists.end.checked_mul(size.into()).filter(|&end| end < 1 << 62);
    let end = end.ok_or_else(|| damaged("a list is impossibly long"))?;
    Ok(lists.start * u64::from(size)..end)
}
