//! Reads the first directory of TIFF-structured data, for `tiff` and for `orientation`, since EXIF has
//! the same structure. Lists of values stay in the file until they are asked for.

use std::io::{self, Read, Seek, SeekFrom};

/// More than there are tags for a reader to want, which bounds the memory of a directory.
const MAX_ENTRIES: u64 = 4096;

/// A tag's list of values.
#[derive(Clone, Copy)]
pub(in crate::decode) struct Entry {
    tag: u16,
    /// The bytes of one value, or 0 if the values are not whole numbers.
    width: usize,
    is_big_endian: bool,
    pub count: u64,
    /// Where the values are in the file.
    pub position: u64,
    /// The values, if they are few enough to lie in the directory.
    inline: Option<[u8; 8]>,
}

pub(in crate::decode) struct Directory {
    pub is_big_endian: bool,
    /// The data ended among the entries.
    pub is_cut_short: bool,
    entries: Vec<Entry>,
}

impl Directory {
    pub fn read(reader: &mut (impl Read + Seek)) -> io::Result<Self> {
        let mut start = [0; 16];
        reader.read_exact(&mut start)?;
        let is_big_endian = start[0] == b'M';
        let number = |bytes: &[u8]| number(bytes, is_big_endian);
        // BigTIFF has wider offsets and counts.
        let (word, count_len) = if number(&start[2..4]) == 43 { (8, 8) } else { (4, 2) };
        let directory_at = number(&start[word..2 * word]);
        let entry_len = 4 + 2 * word;

        let mut bytes = [0; 20];
        seek(reader, directory_at)?;
        reader.read_exact(&mut bytes[..count_len])?;
        let mut directory = Self { is_big_endian, is_cut_short: false, entries: Vec::new() };
        for index in 0..number(&bytes[..count_len]).min(MAX_ENTRIES) {
            match reader.read_exact(&mut bytes[..entry_len]) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    directory.is_cut_short = true;
                    break;
                }
                result => result?,
            }
            let width = match number(&bytes[2..4]) {
                1 | 2 | 6 | 7 => 1,
                3 | 8 => 2,
                4 | 9 | 13 => 4,
                16..=18 => 8,
                _ => 0,
            };
            let count = number(&bytes[4..4 + word]);
            let value = &bytes[4 + word..entry_len];
            let tag = number(&bytes[..2]) as u16;
            let mut entry =
                Entry { tag, width, is_big_endian, count, position: number(value), inline: None };
            if count.saturating_mul(width as u64) <= word as u64 {
                entry.inline.insert([0; 8])[..word].copy_from_slice(value);
                entry.position = directory_at + (count_len + 4 + word) as u64;
                entry.position += index * entry_len as u64;
            }
            if width > 0 && count > 0 {
                directory.entries.push(entry);
            }
        }
        Ok(directory)
    }

    /// Of two entries with one tag, the last counts, as in Pillow.
    pub fn entry(&self, tag: u16) -> Option<Entry> {
        self.entries.iter().rfind(|entry| entry.tag == tag).copied()
    }

    /// The first `limit` values of a tag, or none if it is absent.
    pub fn numbers(
        &self,
        reader: &mut (impl Read + Seek),
        tag: u16,
        limit: u64,
    ) -> io::Result<Vec<u64>> {
        let Some(entry) = self.entry(tag) else { return Ok(Vec::new()) };
        let bytes = entry.bytes(reader, limit)?;
        Ok(bytes.chunks(entry.width).map(|bytes| number(bytes, self.is_big_endian)).collect())
    }

    pub fn number(&self, reader: &mut (impl Read + Seek), tag: u16) -> io::Result<Option<u64>> {
        Ok(self.numbers(reader, tag, 1)?.pop())
    }
}

impl Entry {
    /// The bytes of its first `limit` values.
    pub fn bytes(&self, reader: &mut (impl Read + Seek), limit: u64) -> io::Result<Vec<u8>> {
        let len = self.count.min(limit) as usize * self.width;
        if let Some(inline) = self.inline {
            return Ok(inline[..len].to_vec());
        }
        let mut bytes = vec![0; len];
        seek(reader, self.position)?;
        reader.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Value number `index`, unless the list or the whole `file` ends before it.
    pub fn get(&self, file: &[u8], index: usize) -> Option<u64> {
        let values = file.get(self.position as usize..)?;
        let bytes = values.chunks_exact(self.width).take(self.count as usize).nth(index)?;
        Some(number(bytes, self.is_big_endian))
    }
}

/// No file is longer than a signed offset, and readers refuse to seek further.
fn seek(reader: &mut impl Seek, position: u64) -> io::Result<u64> {
    reader.seek(SeekFrom::Start(position.min(1 << 62)))
}

fn number(bytes: &[u8], is_big_endian: bool) -> u64 {
    let push = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
    if is_big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rev().fold(0, push) }
}
