//! The ways in which a line may divide into cells.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

pub(super) type Cells<'a> = SmallVec<[Cow<'a, [u8]>; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Split {
    /// At each delimiter outside double quotes. A space stands for any run of blanks.
    At(u8),
    /// `path label`, where the path may hold spaces.
    LastBlank,
    /// `label path`, likewise.
    FirstBlank,
    Never,
}

impl Split {
    /// The most specific first, since that settles a tie.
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
    let mut second = false;
    let keep = |byte: &u8| {
        second = *byte == b'"' && !second;
        *byte != b'"' || second
    };
    inner.iter().copied().filter(keep).collect::<Vec<u8>>().into()
}

/// Also removes the no-break spaces that text copied from a web page brings.
fn trim(mut text: &[u8]) -> &[u8] {
    const NO_BREAK: &[u8] = "\u{a0}".as_bytes();
    loop {
        text = text.trim_ascii();
        match text.strip_prefix(NO_BREAK).or_else(|| text.strip_suffix(NO_BREAK)) {
            Some(shorter) => text = shorter,
            None => return text,
        }
    }
}
