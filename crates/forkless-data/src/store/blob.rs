//! A file's contents, open for reading. Decoders read through a [`Blob`], so they need not know
//! whether the bytes are in a file, in a shard or in memory.

use std::{
    fmt,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::FileExt,
    sync::Arc,
};

use forkless_core::dataset_api::Bytes;

/// Part of a file, or of bytes in memory. Clones share them.
#[derive(Clone)]
pub struct Blob {
    backing: Backing,
    range: Range<u64>,
}

#[derive(Clone)]
enum Backing {
    File(Arc<File>),
    Memory(Bytes),
    /// The bytes that are stored, and the runs of zeros that go between them.
    Sparse(Arc<(Blob, Vec<Range<u64>>)>),
}

#[allow(clippy::len_without_is_empty)]
impl Blob {
    pub(super) fn of_file(file: File, range: Range<u64>) -> Self {
        Self { backing: Backing::File(file.into()), range }
    }

    /// All of `bytes`.
    pub fn of_bytes(bytes: Bytes) -> Self {
        Self { range: 0..(*bytes).as_ref().len() as u64, backing: Backing::Memory(bytes) }
    }

    /// The same bytes with zeros put in. `holes` are places in the result, in order.
    #[must_use]
    pub fn with_holes(self, holes: &[Range<u64>]) -> Self {
        if holes.is_empty() {
            return self;
        }
        let len = self.len() + holes.iter().map(|hole| hole.end - hole.start).sum::<u64>();
        Self { backing: Backing::Sparse(Arc::new((self, holes.into()))), range: 0..len }
    }

    /// A part, which must lie inside it.
    #[must_use]
    pub fn slice(&self, range: Range<u64>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len());
        Self {
            backing: self.backing.clone(),
            range: self.range.start + range.start..self.range.start + range.end,
        }
    }

    /// Its length in bytes.
    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Its contents, if they are in memory.
    pub fn in_memory(&self) -> Option<&[u8]> {
        let Backing::Memory(bytes) = &self.backing else { return None };
        Some(&(**bytes).as_ref()[self.range.start as usize..self.range.end as usize])
    }

    /// The scratch that [`Self::whole`] takes.
    pub fn scratch_len(&self) -> usize {
        if self.in_memory().is_some() { 0 } else { (self.len() as usize).next_multiple_of(64) }
    }

    /// Its contents, read into `scratch` if they are not in memory.
    pub fn whole<'a>(&'a self, scratch: &'a mut [u8]) -> io::Result<&'a [u8]> {
        if let Some(bytes) = self.in_memory() {
            return Ok(bytes);
        }
        let bytes = &mut scratch[..self.len() as usize];
        self.read_exact_at(bytes, 0).map(|()| &*bytes)
    }

    /// Fills as much of `buffer` as there is from `offset` on, and returns how much that is.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let offset = offset.min(self.len());
        let len = buffer.len().min((self.len() - offset) as usize);
        match &self.backing {
            Backing::File(file) => {
                file.read_exact_at(&mut buffer[..len], self.range.start + offset)?
            }
            Backing::Memory(bytes) => buffer[..len].copy_from_slice(
                &(**bytes).as_ref()[(self.range.start + offset) as usize..][..len],
            ),
            Backing::Sparse(sparse) => {
                sparse.0.read_around(&sparse.1, &mut buffer[..len], self.range.start + offset)?
            }
        }
        Ok(len)
    }

    /// Fills `buffer` from `offset` on, as if it had zeros at `holes`.
    fn read_around(
        &self,
        holes: &[Range<u64>],
        mut buffer: &mut [u8],
        mut offset: u64,
    ) -> io::Result<()> {
        let mut zeros_before = 0;
        for hole in holes {
            for (end, is_hole) in [(hole.start, false), (hole.end, true)] {
                let len = end.saturating_sub(offset).min(buffer.len() as u64);
                let part = buffer.split_off_mut(..len as usize).expect("it is no longer");
                if is_hole {
                    part.fill(0);
                } else if len > 0 {
                    self.read_exact_at(part, offset - zeros_before)?;
                }
                offset += len;
            }
            zeros_before += hole.end - hole.start;
        }
        self.read_exact_at(buffer, offset.saturating_sub(zeros_before))
    }

    /// Fills all of `buffer`.
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if self.read_at(buffer, offset)? == buffer.len() {
            Ok(())
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }

    /// A reader that starts at its first byte. Most files' headers fit in the reader's buffer.
    pub fn reader(&self) -> io::BufReader<impl Read + Seek + use<'_>> {
        io::BufReader::with_capacity(4 << 10, Reader { blob: self, position: 0 })
    }
}

struct Reader<'a> {
    blob: &'a Blob,
    position: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.blob.read_at(buffer, self.position)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for Reader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        seek(&mut self.position, self.blob.len(), to)
    }
}

pub(super) fn seek(position: &mut u64, len: u64, to: SeekFrom) -> io::Result<u64> {
    let moved = match to {
        SeekFrom::Start(offset) => Some(offset),
        SeekFrom::End(offset) => len.checked_add_signed(offset),
        SeekFrom::Current(offset) => position.checked_add_signed(offset),
    };
    *position = moved.ok_or(io::ErrorKind::InvalidInput)?;
    Ok(*position)
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Blob({} bytes)", self.len())
    }
}
