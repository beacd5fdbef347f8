//! Reads a manifest line by line for the readers of manifests and tables, whatever its line ends.
//!
//! A CSV library cannot do this part: lines are needed before the delimiter is known, and `path
//! label` lists have none.

use std::{
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use forkless_core::{SourceError, dataset_api::Trouble};

use super::{
    json_array::Elements,
    json_lines::{NOT_LINES, is_json},
};
use crate::{
    as_utf8,
    encoding::{Charset, DETECTION_BYTES},
    store::{Version, open_stream},
};

const MAX_LINE_BYTES: usize = 64 << 10;
/// Lines of JSON and of tables may be longer, since they also hold captions and embeddings.
const MAX_JSON_LINE_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub(crate) struct Line {
    pub number: u64,
    pub text: Vec<u8>,
}

pub(crate) struct Lines<'a> {
    path: &'a Path,
    reader: BufReader<Box<dyn Read>>,
    number: u64,
    after_carriage_return: bool,
    /// Present if the file is one JSON array, whose elements then count as its lines.
    elements: Option<Elements>,
    pub is_json: bool,
    /// A table has no comments, since its first column may be any text.
    pub is_table: bool,
    pub charset: Charset,
}

impl<'a> Lines<'a> {
    pub fn open(path: &'a Path, version: Version) -> Result<Self, SourceError> {
        let unreadable = |cause| unreadable(path, &cause);
        let mut file = open_stream(path, version).and_then(as_utf8).map_err(unreadable)?;
        let mut start = Vec::new();
        file.by_ref().take(DETECTION_BYTES as u64).read_to_end(&mut start).map_err(unreadable)?;
        let is_json = is_json(&start);
        let is_array = is_json && start.trim_ascii_start().starts_with(b"[");
        let elements = is_array.then(Elements::default);
        let charset = Charset::detect(&start);
        let whole: Box<dyn Read> = Box::new(io::Cursor::new(start).chain(file));
        let reader = BufReader::with_capacity(64 << 10, whole);
        Ok(Self {
            path,
            reader,
            number: 0,
            after_carriage_return: false,
            elements,
            is_json,
            is_table: false,
            charset,
        })
    }

    /// Reads the next line that is not blank or a comment. False at the end of the file.
    pub fn read(&mut self, line: &mut Line) -> Result<bool, SourceError> {
        if let Some(elements) = &mut self.elements {
            line.text.clear();
            let read = elements.read(&mut self.reader, &mut line.text, MAX_JSON_LINE_BYTES);
            let result;
            (line.number, result) = read.map_err(|cause| unreadable(self.path, &cause))?;
            return result
                .map(|()| !line.text.is_empty())
                .map_err(|problem| self.error(line, problem));
        }
        loop {
            line.text.clear();
            line.number = self.number + 1;
            if !self.append(line)? {
                return Ok(false);
            }
            // A quoted cell may hold line breaks.
            let mut quotes = Quotes::default();
            while !self.is_json && quotes.are_open_after(&line.text) {
                line.text.push(b'\n');
                if !self.append(line)? {
                    return Err(self.error(line, "a quote is never closed. Close it, or remove it"));
                }
            }
            // Files joined with `cat` have a byte order mark at the start of each part.
            if line.text.starts_with("\u{feff}".as_bytes()) {
                line.text.drain(..3);
            }
            let is_comment = line.text.starts_with(b"# ") || line.text.starts_with(b"```");
            let is_blank = line.text.iter().all(|byte| b" \t,;|\"\x1a".contains(byte));
            if !is_blank && (!is_comment || (self.is_table && !self.is_json)) {
                return Ok(true);
            }
        }
    }

    /// Adds the next line of the file to `line`. False at the end of the file.
    fn append(&mut self, line: &mut Line) -> Result<bool, SourceError> {
        let start = line.text.len();
        self.number += 1;
        let ended = loop {
            let buffer = self.reader.fill_buf().map_err(|cause| unreadable(self.path, &cause))?;
            if std::mem::take(&mut self.after_carriage_return) && buffer.first() == Some(&b'\n') {
                self.reader.consume(1);
                continue;
            }
            let end = memchr::memchr3(b'\n', b'\r', 0, buffer);
            let taken = end.unwrap_or(buffer.len());
            let ending = end.map(|end| buffer[end]);
            line.text.extend_from_slice(&buffer[..taken]);
            self.reader.consume(taken + usize::from(end.is_some()));
            if ending == Some(0) {
                let problem = "this is not a text file, or it is UTF-16 without a byte order mark. \
                               Give a folder, or a list of files saved as CSV or text in UTF-8";
                return Err(self.error(line, problem));
            }
            if self.is_json && line.text.len() > MAX_JSON_LINE_BYTES {
                return Err(
                    self.error(line, &format!("the line is longer than 1 MiB. {NOT_LINES}"))
                );
            }
            let (most, size) = if self.is_table {
                (MAX_JSON_LINE_BYTES, "1 MiB")
            } else {
                (MAX_LINE_BYTES, "64 KiB")
            };
            if !self.is_json && line.text.len() > most {
                let problem = format!(
                    "the row is longer than {size}. Give one sample a line, and close every quote"
                );
                return Err(self.error(line, &problem));
            }
            if ending.is_some() || taken == 0 {
                self.after_carriage_return = ending == Some(b'\r');
                break ending.is_some();
            }
        };
        Ok(ended || line.text.len() > start)
    }

    fn error(&self, line: &Line, problem: &str) -> SourceError {
        SourceError::new(self.path, Some(line.number), problem)
    }
}

/// Follows the quotes of a row as it grows, so that each byte is looked at once.
#[derive(Default)]
struct Quotes {
    seen_len: usize,
    are_open: bool,
    closed_at: Option<usize>,
}

impl Quotes {
    /// A quote opens a cell only at the cell's start, so `12" pizza.jpg` opens none.
    fn are_open_after(&mut self, text: &[u8]) -> bool {
        let start = std::mem::replace(&mut self.seen_len, text.len());
        for at in memchr::memchr_iter(b'"', &text[start..]).map(|at| start + at) {
            if self.are_open {
                self.are_open = false;
                self.closed_at = Some(at);
            } else {
                self.are_open =
                    at == 0 || b",;\t|".contains(&text[at - 1]) || self.closed_at == Some(at - 1);
            }
        }
        self.are_open
    }
}

pub(crate) fn unreadable(path: &Path, cause: &io::Error) -> SourceError {
    if let Some(trouble) = Trouble::of(cause) {
        return SourceError::new(path, None, format!("it cannot be read: {trouble}"));
    }
    SourceError::new(
        path,
        None,
        format!("it cannot be read: {cause}. Check the path and its permissions"),
    )
}
