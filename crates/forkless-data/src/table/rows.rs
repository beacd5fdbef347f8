//! Takes the cells that a reader finds in one file, row by row. It encodes them for the index, and
//! notes what they have in common.

use std::io;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{cell::Cell, contents::Contents};
use crate::Packing;

const CHUNK_BYTES: usize = 256 << 10;

/// Some encoded cells, which hold no NUL.
#[derive(Default)]
pub(super) struct Chunk {
    bytes: Vec<u8>,
    /// Where each one ends, and the line of text that it is from, or 0.
    ends: Vec<(usize, u64)>,
}

/// What is known of a file's rows once all have been read.
#[derive(Default)]
pub(super) struct Findings {
    pub rows: u64,
    /// A hash of all of its cells.
    pub hash: u64,
    pub contents: Vec<Contents>,
    /// The bytes of the files that it holds.
    pub file_bytes: u64,
    /// The rows at which every column that is read by whole pages has begun a new one.
    pub page_starts: Vec<u64>,
    pub paged_columns: usize,
}

/// A column whose cells are in pages that can only be decoded whole.
struct PagedColumn {
    column: usize,
    /// Where its latest page is.
    page: u64,
    has_new_page: bool,
}

pub(super) struct Rows<'a> {
    /// The columns that each row is to have.
    pub names: &'a [String],
    /// Its error ends the reading.
    send: &'a mut dyn FnMut(Chunk) -> io::Result<()>,
    chunk: Chunk,
    /// That of the next cell.
    column: usize,
    paged: Vec<PagedColumn>,
    findings: Findings,
}

impl Chunk {
    pub fn cells(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let starts = [0].into_iter().chain(self.ends.iter().map(|end| end.0));
        starts.zip(&self.ends).map(|(start, &(end, line))| (&self.bytes[start..end], line))
    }
}

impl<'a> Rows<'a> {
    pub fn new(names: &'a [String], send: &'a mut dyn FnMut(Chunk) -> io::Result<()>) -> Self {
        let contents = vec![Contents::default(); names.len()];
        let findings = Findings { contents, ..Findings::default() };
        Self { names, send, chunk: Chunk::default(), column: 0, paged: Vec::new(), findings }
    }

    /// Where each of its columns is among a file's.
    pub fn positions_in(&self, own: &[impl AsRef<str>]) -> io::Result<Vec<usize>> {
        let position = |name: &String| {
            let mut found = (0..own.len()).filter(|&at| own[at].as_ref() == name);
            match (found.next(), found.next()) {
                (Some(at), None) => Ok(at),
                (Some(_), Some(_)) => Err(format!("it has two columns named {name:?}. Rename one")),
                (None, _) => Err(format!(
                    "it has no column {name:?}, though the table's first file has. Give only files of one table, or choose columns that all have"
                )),
            }
        };
        self.names.iter().map(position).collect::<Result<_, _>>().map_err(io::Error::other)
    }

    pub fn push(&mut self, cell: &Cell, line: u64) -> io::Result<()> {
        self.findings.contents[self.column].add(cell);
        if let Cell::Bytes(location) = cell {
            match location.packing {
                Packing::Page(_) => self.note_page(location.range.start, location.range.end),
                Packing::Plain | Packing::Snappy(_) => {
                    self.findings.file_bytes += location.range.end - location.range.start;
                }
            }
        }
        let encoded = postcard::to_allocvec_cobs(cell).expect("it is plain data");
        let encoded = &encoded[..encoded.len() - 1];
        self.findings.hash = xxh3_64_with_seed(encoded, self.findings.hash);
        self.chunk.bytes.extend_from_slice(encoded);
        self.chunk.ends.push((self.chunk.bytes.len(), line));
        self.column += 1;
        if self.column == self.names.len() {
            self.end_row();
        }
        if self.chunk.bytes.len() + 16 * self.chunk.ends.len() >= CHUNK_BYTES {
            (self.send)(std::mem::take(&mut self.chunk))?;
        }
        Ok(())
    }

    fn note_page(&mut self, page: u64, end: u64) {
        let now = PagedColumn { column: self.column, page, has_new_page: true };
        match self.paged.iter_mut().find(|paged| paged.column == now.column) {
            // A repeated value may lead back to an earlier page, which is still the same stretch.
            Some(paged) if page <= paged.page => return,
            Some(paged) => *paged = now,
            None => self.paged.push(now),
        }
        self.findings.file_bytes += end - page;
    }

    fn end_row(&mut self) {
        if !self.paged.is_empty() && self.paged.iter().all(|paged| paged.has_new_page) {
            self.findings.page_starts.push(self.findings.rows);
            self.paged.iter_mut().for_each(|paged| paged.has_new_page = false);
        }
        self.column = 0;
        self.findings.rows += 1;
    }

    pub fn finish(self) -> io::Result<Findings> {
        (self.send)(self.chunk)?;
        Ok(Findings { paged_columns: self.paged.len(), ..self.findings })
    }
}
