//! Reads a file with one byte changed. `webp` uses it to steer a decoder that has no
//! option for what they need.

use std::io::{self, Read, Seek, SeekFrom};

pub(super) struct Patched<R> {
    pub reader: R,
    /// The byte's position and its new value.
    pub patch: Option<(u64, u8)>,
}

impl<R: Read + Seek> Read for Patched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some((at, value)) = self.patch else { return self.reader.read(buffer) };
        let ahead = at.checked_sub(self.reader.stream_position()?);
        let len = self.reader.read(buffer)?;
        if let Some(byte) = ahead.and_then(|ahead| buffer[..len].get_mut(ahead as usize)) {
            *byte = value;
        }
        Ok(len)
    }
}

impl<R: Seek> Seek for Patched<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.reader.seek(to)
    }
}
