//! Reads JSON as Python writes it, for manifests, annotations and the files that describe a dataset.

use std::{
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use forkless_core::SourceError;
use serde::de::DeserializeOwned;

use crate::{encoding::open_text, manifest::unreadable};

const MOST_SMALL_BYTES: u64 = 16 << 20;

/// Reads a file that describes a dataset, such as `state.json`.
pub(crate) fn read_small<T: DeserializeOwned>(path: &Path) -> Result<T, SourceError> {
    let mut bytes = Vec::new();
    let read =
        open_text(path).and_then(|file| file.take(MOST_SMALL_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| unreadable(path, &cause))? as u64 > MOST_SMALL_BYTES {
        return Err(SourceError::new(path, None, "it is over 16 MiB, too large for a description"));
    }
    let text = crate::text(&bytes).map_err(|problem| SourceError::new(path, None, problem))?;
    serde_json::from_reader(BufReader::new(WithoutNans::new(text.as_bytes()))).map_err(|error| {
        SourceError::new(
            path,
            None,
            format!("it is not as it must be ({error}). Download or write it again"),
        )
    })
}

/// Follows JSON text byte by byte, to tell what lies inside strings.
#[derive(Default)]
pub(crate) struct Strings {
    is_inside: bool,
    is_escaped: bool,
}

impl Strings {
    /// Takes the next byte, and says whether it belongs to a string. The quotes do.
    pub fn take(&mut self, byte: u8) -> bool {
        let was_inside = self.is_inside;
        if !std::mem::take(&mut self.is_escaped) {
            self.is_inside ^= byte == b'"';
            self.is_escaped = was_inside && byte == b'\\';
        }
        was_inside || self.is_inside
    }
}

/// Python writes `NaN`, `Infinity` and `-Infinity`, which JSON lacks. This reads them as `null`.
pub(crate) struct WithoutNans<R> {
    input: R,
    strings: Strings,
    /// The bytes of a word or a number that has not ended yet.
    word: Vec<u8>,
    output: io::Cursor<Vec<u8>>,
    keeps_infinity: bool,
}

impl<R: BufRead> WithoutNans<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            strings: Strings::default(),
            word: Vec::new(),
            output: io::Cursor::default(),
            keeps_infinity: false,
        }
    }

    /// Reads the infinities as numbers that become infinite in float32.
    pub fn keeping_infinity(self) -> Self {
        Self { keeps_infinity: true, ..self }
    }

    /// Converts more of the input. False at its end.
    fn refill(&mut self) -> io::Result<bool> {
        const LONGEST_WORD: usize = "-Infinity".len();
        let Self { input, strings, word, output, keeps_infinity } = self;
        output.set_position(0);
        let output = output.get_mut();
        output.clear();
        let bytes = input.fill_buf()?;
        for &byte in bytes {
            let is_bare = !strings.take(byte);
            if is_bare && word.is_empty() && matches!(byte, b'N' | b'I' | b'-') {
                word.push(byte);
            } else if word.is_empty() {
                output.push(byte);
            } else {
                word.push(byte);
                if matches!(&word[..], b"NaN" | b"Infinity" | b"-Infinity") {
                    output.extend(match word[0] {
                        b'I' if *keeps_infinity => &b"1e300"[..],
                        b'-' if *keeps_infinity => b"-1e300",
                        _ => b"null",
                    });
                    word.clear();
                } else if !byte.is_ascii_alphabetic() || word.len() == LONGEST_WORD {
                    output.append(word);
                }
            }
        }
        let len = bytes.len();
        input.consume(len);
        if len == 0 {
            output.append(word);
        }
        Ok(len > 0 || !output.is_empty())
    }
}

impl<R: BufRead> Read for WithoutNans<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let len = self.output.read(buffer)?;
            if len > 0 || buffer.is_empty() || !self.refill()? {
                return Ok(len);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_words_change_wherever_the_input_is_divided() {
        let text = r#"[NaN,-1,"NaN\"NaN\\",-Infinity, 1e-3,Infinity,Nope] -"#;
        for capacity in 1..12 {
            let mut found = String::new();
            let input = io::BufReader::with_capacity(capacity, text.as_bytes());
            WithoutNans::new(input).read_to_string(&mut found).unwrap();
            assert_eq!(found, r#"[null,-1,"NaN\"NaN\\",null, 1e-3,null,Nope] -"#);
        }
    }
}
