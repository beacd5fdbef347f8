//! What is slow to find out about a dataset's files, kept beside the saved indexes: the sizes of its
//! pictures, and the frames of a long video. A file has the bytes and then their checksum.

use std::io::{Read, Write};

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
                && let Some((contents, checksum)) = bytes.split_last_chunk()
                && *checksum == self.checksum(contents)
            {
                bytes.truncate(contents.len());
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    /// If they cannot be written, they are only found out again next time.
    pub fn write(&self, bytes: &[u8]) {
        let Some(pending) = self.locations.lock_for_writing() else { return };
        let written = pending.create().and_then(|mut file| {
            file.write_all(bytes)?;
            file.write_all(&self.checksum(bytes))?;
            pending.publish()
        });
        if let Err(cause) = written {
            tracing::debug!("cannot save in {:?}: {cause}", pending.folder());
        }
    }

    fn checksum(&self, bytes: &[u8]) -> [u8; 8] {
        xxh3_64_with_seed(bytes, self.name as u64).to_le_bytes()
    }
}
