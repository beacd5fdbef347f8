//! What is slow to find out about a dataset's files, kept beside the saved indexes: the sizes of its
//! pictures, and the frames of a long video. A file has the bytes and then their checksum.
//! One with parts has each so, and then the offsets at which they start, and their count.

use std::{
    fs::File,
    io::{self, Read, Write},
    ops::Range,
    os::unix::fs::FileExt,
};

use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use super::locations::Locations;

/// The place of some bytes, which may or may not have been saved.
pub struct SavedBytes {
    locations: Locations,
    name: u128,
}

impl SavedBytes {
    /// `identity` must differ whenever the bytes would, and so has their format's version.
    pub fn new(identity: &str) -> Self {
        let name = xxh3_128(identity.as_bytes());
        Self { locations: Locations::new(name), name }
    }

    /// `None` if they are absent or damaged. `reserve` is told their length first.
    pub fn read<E>(
        &self,
        mut reserve: impl FnMut(u64) -> Result<(), E>,
    ) -> Result<Option<Vec<u8>>, E> {
        for mut file in self.locations.open_files() {
            let len = file.metadata().map_or(0, |metadata| metadata.len());
            reserve(len)?;
            let mut bytes = Vec::new();
            if file.read_to_end(&mut bytes).is_ok()
                && let Some(contents) = self.checked(bytes, 0)
            {
                return Ok(Some(contents));
            }
        }
        Ok(None)
    }

    /// If they cannot be written, they are only found out again next time.
    pub fn write(&self, bytes: &[u8]) {
        self.write_with(|file| {
            file.write_all(bytes)?;
            file.write_all(&self.checksum(bytes, 0))
        });
    }

    /// One of the parts that `write_parts` was given, or nothing for a number past them. `None` if
    /// it is absent or damaged. `reserve` is told its length first.
    pub fn read_part<E>(
        &self,
        number: usize,
        mut reserve: impl FnMut(u64) -> Result<(), E>,
    ) -> Result<Option<Vec<u8>>, E> {
        for file in self.locations.open_files() {
            let Some((number, range)) = locate_part(&file, number as u64) else { continue };
            reserve(range.end - range.start)?;
            let mut bytes = vec![0; (range.end - range.start) as usize];
            if file.read_exact_at(&mut bytes, range.start).is_ok()
                && let Some(contents) = self.checked(bytes, number)
            {
                return Ok(Some(contents));
            }
        }
        Ok(None)
    }

    /// As `write`, for parts that are read one at a time.
    pub fn write_parts(&self, parts: impl Iterator<Item = Vec<u8>>) {
        self.write_with(|file| {
            let mut starts = vec![0];
            // The empty part at the end stands for all numbers past the others.
            for (number, part) in parts.chain([Vec::new()]).enumerate() {
                file.write_all(&part)?;
                file.write_all(&self.checksum(&part, number as u64))?;
                starts.push(starts[number] + part.len() as u64 + 8);
            }
            starts.push(starts.len() as u64 - 1);
            file.write_all(&Vec::from_iter(starts.into_iter().flat_map(u64::to_le_bytes)))
        });
    }

    fn write_with(&self, fill: impl FnOnce(&mut File) -> io::Result<()>) {
        let Some(pending) = self.locations.lock_for_writing() else { return };
        let written = pending.create().and_then(|mut file| {
            fill(&mut file)?;
            pending.publish()
        });
        if let Err(cause) = written {
            tracing::debug!("cannot save in {:?}: {cause}", pending.folder());
        }
    }

    /// `bytes` without the checksum at their end, if it is right.
    fn checked(&self, mut bytes: Vec<u8>, part: u64) -> Option<Vec<u8>> {
        let checksum = bytes.split_off(bytes.len().checked_sub(8)?);
        (checksum == self.checksum(&bytes, part)).then_some(bytes)
    }

    fn checksum(&self, bytes: &[u8], part: u64) -> [u8; 8] {
        xxh3_64_with_seed(bytes, self.name as u64 ^ part).to_le_bytes()
    }
}

/// The part that stands for `number`, and its place in the file.
fn locate_part(file: &File, number: u64) -> Option<(u64, Range<u64>)> {
    let word_at = |offset: u64| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes, offset).ok().map(|()| u64::from_le_bytes(bytes))
    };
    let count_at = file.metadata().ok()?.len().checked_sub(8)?;
    let count = word_at(count_at)?;
    let starts_at = count_at.checked_sub(count.checked_add(1)?.checked_mul(8)?)?;
    let number = number.min(count.checked_sub(1)?);
    let (start, end) = (word_at(starts_at + 8 * number)?, word_at(starts_at + 8 * number + 8)?);
    (start <= end && end <= starts_at).then_some((number, start..end))
}
