//! The file format of a saved index. `builder` writes it, and `Index` reads rows from it with
//! `pread`, since a mapping would count as resident memory.
//!
//! The file has [`MAGIC`] and a version; blocks of rows; the offset of each block and of their end;
//! the [`Summary`]; and the summary's offset and checksum. A row is its path, NUL and 7 bytes of
//! label. A block ends in its checksum. Numbers are little-endian.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    ops::Range,
    os::unix::fs::FileExt,
};

use forkless_core::{Budget, Buffer, Error};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{OWNER, packed::grow};

const MAGIC: &[u8; 8] = b"forkless";
pub(super) const VERSION: u32 = 1;
const BLOCK_ROWS: u64 = 64;
const MAX_BLOCK_BYTES: u64 = BLOCK_ROWS * (256 << 10);
/// A larger file is only sampled when it is opened. Every block is checked when it is read.
const BLOCKS_CHECKED: u64 = 256;

/// Everything in an index except its rows.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Summary {
    pub len: u64,
    pub classes: Vec<String>,
    /// The label that each stored one stands for, if they have been renumbered.
    pub labels: Vec<i64>,
    /// What `IndexSource::fill` returned. It shows whether the source has changed since.
    pub source_state: Vec<u8>,
    /// Where the offsets of the blocks start.
    table_at: u64,
}

pub(super) struct Writer {
    file: BufWriter<File>,
    block: Vec<u8>,
    table: Buffer,
    rows: u64,
    written: u64,
}

impl Writer {
    pub fn new(file: File, budget: &Budget) -> io::Result<Self> {
        let mut file = BufWriter::with_capacity(512 << 10, file);
        file.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        Ok(Self {
            file,
            block: Vec::new(),
            table: Buffer::empty(budget, OWNER),
            rows: 0,
            written: 12,
        })
    }

    /// The outer error is a refusal by the budget, and the inner one a failure to write.
    pub fn push(
        &mut self,
        path: &[u8],
        label: i64,
        budget: &Budget,
    ) -> Result<io::Result<()>, Error> {
        self.block.extend_from_slice(path);
        self.block.extend_from_slice(&(label << 8).to_le_bytes());
        self.rows += 1;
        if self.rows.is_multiple_of(BLOCK_ROWS) { self.end_block(budget) } else { Ok(Ok(())) }
    }

    fn end_block(&mut self, budget: &Budget) -> Result<io::Result<()>, Error> {
        let number = (self.rows - 1) / BLOCK_ROWS;
        grow(&mut self.table, budget, 8 * (number as usize + 1))?;
        self.table.as_chunks_mut().0[number as usize] = self.written.to_le_bytes();
        self.block.extend(xxh3_64_with_seed(&self.block, number).to_le_bytes());
        self.written += self.block.len() as u64;
        let result = self.file.write_all(&self.block);
        self.block.clear();
        Ok(result)
    }

    pub fn finish(
        mut self,
        mut summary: Summary,
        budget: &Budget,
    ) -> Result<io::Result<(File, Summary)>, Error> {
        let last = if self.block.is_empty() { Ok(()) } else { self.end_block(budget)? };
        let table = &self.table[..8 * self.rows.div_ceil(BLOCK_ROWS) as usize];
        summary.len = self.rows;
        summary.table_at = self.written;
        let bytes = postcard::to_allocvec(&summary).expect("it is plain data");
        let end = self.written.to_le_bytes();
        let summary_at = (self.written + table.len() as u64 + 8).to_le_bytes();
        let checksum = xxh3_64(&bytes).to_le_bytes();
        let written = last.and_then(|()| {
            [table, &end, &bytes, &summary_at, &checksum]
                .iter()
                .try_for_each(|part| self.file.write_all(part))
        });
        Ok(written
            .and_then(|()| self.file.into_inner().map_err(io::IntoInnerError::into_error))
            .map(|file| (file, summary)))
    }
}

impl Summary {
    /// `None` if the file is of another version, or is damaged.
    pub fn read(file: &File) -> Option<Self> {
        let end = file.metadata().ok()?.len().checked_sub(16)?;
        let mut start = [0; 12];
        file.read_exact_at(&mut start, 0).ok()?;
        let [summary_at, checksum] = two_numbers(file, end).ok()?;
        if start[..8] != *MAGIC || start[8..] != VERSION.to_le_bytes() {
            return None;
        }
        let len = end.checked_sub(summary_at).filter(|&len| len < 1 << 30)?;
        let mut bytes = vec![0; len as usize];
        file.read_exact_at(&mut bytes, summary_at).ok()?;
        if !is_intact(xxh3_64(&bytes), checksum) {
            return None;
        }
        let summary: Self = postcard::from_bytes(&bytes).ok()?;
        let blocks = summary.len.div_ceil(BLOCK_ROWS);
        let step = blocks.div_ceil(BLOCKS_CHECKED).max(1);
        for block in (0..blocks).step_by(step as usize) {
            summary.row(file, block * BLOCK_ROWS).ok()?;
        }
        Some(summary)
    }

    /// A row's path and label.
    pub fn row(&self, file: &File, index: u64) -> io::Result<(Vec<u8>, i64)> {
        let block = self.block(file, index / BLOCK_ROWS)?;
        let mut rows = &block[..];
        let mut all = std::iter::from_fn(|| take_row(&mut rows));
        let (path, label) = all.nth((index % BLOCK_ROWS) as usize).ok_or_else(damaged)?;
        Ok((path.into(), self.labels.get(label as usize).copied().unwrap_or(label)))
    }

    /// The paths of some rows, end to end.
    pub fn joined_rows(&self, file: &File, wanted: Range<u64>) -> io::Result<Vec<u8>> {
        let mut joined = Vec::new();
        for number in wanted.start / BLOCK_ROWS..wanted.end.div_ceil(BLOCK_ROWS) {
            let block = self.block(file, number)?;
            let mut rows = &block[..];
            for index in number * BLOCK_ROWS..wanted.end.min((number + 1) * BLOCK_ROWS) {
                let (path, _) = take_row(&mut rows).ok_or_else(damaged)?;
                joined.extend_from_slice(if index >= wanted.start { path } else { &[] });
            }
        }
        Ok(joined)
    }

    /// The rows of a block, once it has been checked.
    fn block(&self, file: &File, number: u64) -> io::Result<Vec<u8>> {
        let [start, end] = two_numbers(file, self.table_at + 8 * number)?;
        let len =
            end.checked_sub(start).filter(|&len| len <= MAX_BLOCK_BYTES).ok_or_else(damaged)?;
        let mut block = vec![0; len as usize];
        file.read_exact_at(&mut block, start)?;
        let (rows, checksum) = block.split_last_chunk().ok_or_else(damaged)?;
        if !is_intact(xxh3_64_with_seed(rows, number), u64::from_le_bytes(*checksum)) {
            return Err(damaged());
        }
        block.truncate(rows.len());
        Ok(block)
    }

    /// About how much memory it takes.
    pub fn size_bytes(&self) -> u64 {
        (self.classes.iter().map(|name| name.len() + 64).sum::<usize>() + self.source_state.len())
            as u64
    }
}

/// The path and the label of the first of `rows`, which it removes.
pub(super) fn take_row<'a>(rows: &mut &'a [u8]) -> Option<(&'a [u8], i64)> {
    let (path, rest) = rows.split_at(memchr::memchr(0, rows)?);
    let (label, rest) = rest.split_first_chunk()?;
    *rows = rest;
    Some((path, i64::from_le_bytes(*label) >> 8))
}

fn damaged() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

/// Checksums are ignored while fuzzing, since a fuzzer would never get past one.
fn is_intact(found: u64, stated: u64) -> bool {
    found == stated || cfg!(fuzzing)
}

fn two_numbers(file: &File, offset: u64) -> io::Result<[u64; 2]> {
    let mut bytes = [[0; 8]; 2];
    file.read_exact_at(bytes.as_flattened_mut(), offset).map(|()| bytes.map(u64::from_le_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_whole() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/rows.v1.index");
        let file = File::open(path).unwrap();
        let summary = Summary::read(&file).unwrap();
        assert_eq!((summary.len, &summary.classes[..]), (70, &["cat", "é"].map(String::from)[..]));
        for at in 0..70 {
            let row = (format!("a/{at}.jpg").into_bytes(), (at as i64 + 1) % 2);
            assert_eq!(summary.row(&file, at).unwrap(), row);
        }
    }
}
