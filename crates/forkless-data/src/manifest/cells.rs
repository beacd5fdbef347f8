//! Divides a line of a manifest into cells. `layout` tries every [`Split`] on the first lines, and
//! the reader uses the best one for the rest.
//!
//! The `csv` crate would make indexing slower, as it copies each cell byte by byte. It also does
//! not take a quote after a space as the start of a quoted cell. A test reads back what that crate
//! writes.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

pub(crate) type Cells<'a> = SmallVec<[Cow<'a, [u8]>; 4]>;

/// The ways in which a line may divide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Split {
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

    /// The cells, trimmed and unquoted, without empty ones at the end.
    pub fn cells(self, line: &[u8]) -> Cells<'_> {
        let trimmed = trim(line);
        let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
        let cut = match self {
            Self::At(b' ') => return delimited(trimmed, b' '),
            Self::At(delimiter) => return delimited(line, delimiter),
            Self::LastBlank | Self::FirstBlank if trimmed.contains(&b'"') => {
                let quoted = delimited(trimmed, b' ');
                if quoted.len() <= 2 {
                    return quoted;
                }
                trimmed.iter().rposition(is_blank)
            }
            Self::LastBlank => trimmed.iter().rposition(is_blank),
            Self::FirstBlank => trimmed.iter().position(is_blank),
            Self::Never => None,
        };
        match cut {
            Some(at) => smallvec![unquote(&trimmed[..at]), unquote(&trimmed[at..])],
            None => smallvec![unquote(trimmed)],
        }
    }
}

fn delimited(line: &[u8], delimiter: u8) -> Cells<'_> {
    let other = if delimiter == b' ' { b'\t' } else { delimiter };
    let mut cells = Cells::new();
    let mut rest = line;
    loop {
        let padding =
            rest.iter().take_while(|&&byte| byte == b' ' || (byte == b'\t' && delimiter == b' '));
        rest = &rest[padding.count()..];
        let quoted = quoted_len(rest);
        let end = memchr::memchr2(delimiter, other, &rest[quoted..]).map(|at| quoted + at);
        cells.push(unquote(&rest[..end.unwrap_or(rest.len())]));
        match end {
            Some(end) => rest = &rest[end + 1..],
            None => break,
        }
    }
    while cells.last().is_some_and(|cell| cell.is_empty()) {
        cells.pop();
    }
    cells
}

/// The length of the quoted text that `text` starts with, or 0.
fn quoted_len(text: &[u8]) -> usize {
    let mut len = 0;
    while text.get(len) == Some(&b'"') {
        match memchr::memchr(b'"', &text[len + 1..]) {
            Some(at) => len += at + 2,
            None => return 0,
        }
    }
    len
}

/// Trims a cell and removes the quotes around it. In `"best" photo.jpg` they are part of the name.
fn unquote(cell: &[u8]) -> Cow<'_, [u8]> {
    let cell = trim(cell);
    if cell.is_empty() || quoted_len(cell) != cell.len() {
        return cell.into();
    }
    let inner = trim(&cell[1..cell.len() - 1]);
    if !inner.contains(&b'"') {
        return inner.into();
    }
    // Inside quotes, a quote is written twice.
    let mut unquoted = Vec::new();
    let mut bytes = inner.iter();
    while let Some(&byte) = bytes.next() {
        unquoted.push(byte);
        if byte == b'"' {
            bytes.next();
        }
    }
    unquoted.into()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strict_csv_gives_the_cells_that_the_csv_crate_wrote() {
        let texts =
            ["a.jpg", "b c", "x, y", "u;v|w", "t\tu", "12\" pizza", "\"q\"", "\"", "a\nb", ""];
        for delimiter in *b",;\t|" {
            for style in [csv::QuoteStyle::Necessary, csv::QuoteStyle::Always] {
                for (first, second) in
                    texts.iter().flat_map(|first| texts.map(|second| (*first, second)))
                {
                    let row = [first, second, "3"].map(str::as_bytes);
                    let mut writer = csv::WriterBuilder::new()
                        .delimiter(delimiter)
                        .quote_style(style)
                        .from_writer(Vec::new());
                    writer.write_record(row).unwrap();
                    let line = writer.into_inner().unwrap();
                    assert_eq!(Split::At(delimiter).cells(line.trim_ascii_end())[..], row);
                }
            }
        }
    }
}
