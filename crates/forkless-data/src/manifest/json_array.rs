//! Divides a manifest that is one JSON array into its elements, which `lines` then gives as lines.

use std::io::{self, BufRead};

use crate::json::Strings;

/// How far the array has been read.
#[derive(Default)]
pub(super) struct Elements {
    strings: Strings,
    /// How many brackets and braces are open, the array's own included.
    depth: usize,
    is_closed: bool,
    line_breaks: u64,
}

impl Elements {
    /// Puts the next element in `text`, and gives the number of the line on which it starts. At the
    /// end `text` stays empty. The inner error is a problem with its remedy.
    pub fn read(
        &mut self,
        reader: &mut impl BufRead,
        text: &mut Vec<u8>,
        max_len: usize,
    ) -> io::Result<(u64, Result<(), &'static str>)> {
        let mut line = self.line_breaks + 1;
        while let Some(&byte) = reader.fill_buf()?.first() {
            reader.consume(1);
            self.line_breaks += u64::from(byte == b'\n');
            let is_bare = !self.strings.take(byte);
            if is_bare && byte.is_ascii_whitespace() && (text.is_empty() || self.depth == 1) {
                continue;
            }
            if text.is_empty() {
                line = self.line_breaks + 1;
            }
            if self.is_closed {
                return Ok((
                    line,
                    Err("more follows the array. Give one array, or one object a line"),
                ));
            }
            let depth_before = self.depth;
            match byte {
                b'[' | b'{' if is_bare => self.depth += 1,
                b']' | b'}' if is_bare => self.depth -= 1,
                _ => {}
            }
            self.is_closed = self.depth == 0;
            let ends_element = self.is_closed || (is_bare && byte == b',' && self.depth == 1);
            if ends_element && !text.is_empty() {
                return Ok((line, Ok(())));
            }
            if !ends_element && depth_before > 0 {
                text.push(byte);
            }
            if text.len() > max_len {
                return Ok((
                    line,
                    Err("the element is longer than 1 MiB. Give one sample an element"),
                ));
            }
        }
        let cut_short = "the array is never closed, as after an interrupted copy. Fetch it again";
        Ok((line, if self.is_closed { Ok(()) } else { Err(cut_short) }))
    }
}
