//! Divides a line of a manifest into cells. `layout` tries every [`Split`] on the first lines, and
//! the reader uses the best one for the rest.
//!
//! `csv-core` reads the cells that are in quotes. A cell without quotes simply ends at the next
//! delimiter, and `memchr` finds that several times faster.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};
use smallvec::{SmallVec, smallvec};

pub(super) type Cells<'a> = SmallVec<[&'a [u8]; 4]>;

/// The ways in which a line may divide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Split {
    /// At each delimiter outside double quotes. A space stands for any run of spaces and tabs.
    At(u8),
    /// `path label`, where the path may hold spaces.
    LastBlank,
    /// `label path`, where the path may hold spaces.
    FirstBlank,
    /// The whole line is one cell.
    Never,
}

impl Split {
    /// The most specific come first, since the earlier one wins a tie.
    pub const ALL: [Self; 8] = [
        Self::At(b'\t'),
        Self::At(b','),
        Self::At(b';'),
        Self::At(b'|'),
        Self::LastBlank,
        Self::At(b' '),
        Self::FirstBlank,
        Self::Never,
    ];
}

/// Divides lines in one way.
pub(super) struct Splitter {
    split: Split,
    reader: CellReader,
    /// Holds the quoted cells of the latest line, without their quotes.
    unquoted: Vec<u8>,
}

impl Splitter {
    pub fn new(split: Split) -> Self {
        let delimiters = match split {
            Split::At(b' ') | Split::LastBlank | Split::FirstBlank | Split::Never => [b' ', b'\t'],
            Split::At(delimiter) => [delimiter; 2],
        };
        Self { split, reader: CellReader::new(delimiters), unquoted: Vec::new() }
    }

    /// The cells, trimmed and unquoted, without empty ones at the end.
    pub fn cells<'a>(&'a mut self, line: &'a [u8]) -> Cells<'a> {
        let Self { split, reader, unquoted } = self;
        // A line is unquoted twice at most: as cells between blanks, and then as two halves.
        if unquoted.len() < 2 * line.len() {
            unquoted.resize(2 * line.len(), 0);
        }
        let space = &mut unquoted.as_mut_slice();
        let trimmed = trim(line);
        let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
        let cut = match split {
            Split::At(b' ') => return reader.all_cells(trimmed, space),
            Split::At(_) => return reader.all_cells(line, space),
            Split::LastBlank | Split::FirstBlank if trimmed.contains(&b'"') => {
                let cells = reader.all_cells(trimmed, space);
                if cells.len() <= 2 {
                    return cells;
                }
                trimmed.iter().rposition(is_blank)
            }
            Split::LastBlank => trimmed.iter().rposition(is_blank),
            Split::FirstBlank => trimmed.iter().position(is_blank),
            Split::Never => None,
        };
        match cut {
            Some(at) => {
                let (first, second) = trimmed.split_at(at);
                smallvec![reader.one_cell(first, space), reader.one_cell(second, space)]
            }
            None => smallvec![reader.one_cell(trimmed, space)],
        }
    }
}

/// Its methods write quoted cells to the front of `space`, and leave the rest of it there.
struct CellReader {
    /// A space and a tab, or the same delimiter twice.
    delimiters: [u8; 2],
    csv: Reader,
}

impl CellReader {
    fn new(delimiters: [u8; 2]) -> Self {
        // Lines are already divided, so the terminator is free to serve as a second delimiter.
        let terminator = Terminator::Any(delimiters[1]);
        let csv = ReaderBuilder::new().delimiter(delimiters[0]).terminator(terminator).build();
        Self { delimiters, csv }
    }

    /// Divides at every delimiter outside quotes.
    fn all_cells<'a>(&mut self, line: &'a [u8], space: &mut &'a mut [u8]) -> Cells<'a> {
        let [delimiter, other_delimiter] = self.delimiters;
        let is_padding = |byte: &&u8| **byte == b' ' || (**byte == b'\t' && delimiter == b' ');
        let mut cells = Cells::new();
        let mut rest = line;
        while !rest.is_empty() {
            // Unlike in strict CSV, spaces may come before an opening quote.
            rest = &rest[rest.iter().take_while(is_padding).count()..];
            let (cell, after) = self.quoted_cell(rest, space).unwrap_or_else(|| {
                match memchr::memchr2(delimiter, other_delimiter, rest) {
                    Some(end) => (&rest[..end], &rest[end + 1..]),
                    None => (rest, &[]),
                }
            });
            cells.push(trim(cell));
            rest = after;
        }
        while cells.last().is_some_and(|cell| cell.is_empty()) {
            cells.pop();
        }
        cells
    }

    /// Takes all of `text` for one cell.
    fn one_cell<'a>(&mut self, text: &'a [u8], space: &mut &'a mut [u8]) -> &'a [u8] {
        let text = trim(text);
        match self.quoted_cell(text, space) {
            Some((cell, [])) => trim(cell),
            Some(_) | None => text,
        }
    }

    /// If `text` starts with a cell in quotes, gives that cell and what follows its delimiter.
    #[inline]
    fn quoted_cell<'a>(
        &mut self,
        text: &'a [u8],
        space: &mut &'a mut [u8],
    ) -> Option<(&'a [u8], &'a [u8])> {
        if !text.starts_with(b"\"") {
            return None;
        }
        self.csv.reset();
        let (result, read, written) = self.csv.read_field(text, space);
        let delimiter_len = usize::from(matches!(result, ReadFieldResult::Field { .. }));
        // In `"best" photo.jpg` the quotes are part of the name.
        if !matches!(trim(&text[..read - delimiter_len]), [b'"', .., b'"']) {
            return None;
        }
        Some((space.split_off_mut(..written)?, &text[read..]))
    }
}

/// Removes white space, and the no-break spaces that text copied from a web page brings.
pub(super) fn trim(mut text: &[u8]) -> &[u8] {
    const NO_BREAK: &[u8] = "\u{a0}".as_bytes();
    loop {
        text = text.trim_ascii();
        match text.strip_prefix(NO_BREAK).or_else(|| text.strip_suffix(NO_BREAK)) {
            Some(shorter) => text = shorter,
            None => return text,
        }
    }
}
