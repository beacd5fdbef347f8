//! Keeps the frame index of a long video on disk, so that its packets are read once however many
//! segments it has, and however small the budget is. `reader` calls it.

use forkless_core::{BoxError, Sample};
use forkless_data::SavedBytes;
use forkless_video::VideoIndex;

use crate::storage::OpenFile;

/// The layout of `VideoIndex`, and the way in which it is made. An index of another is made anew.
const VERSION: u32 = 1;
/// A shorter or smaller video is scanned quickly enough.
const LEAST_FRAMES: u64 = 4096;
const LEAST_FILE_BYTES: u64 = 256 << 10;

pub(super) struct SavedIndex(SavedBytes);

impl SavedIndex {
    /// `key` tells the file from any other. `None` if its index is never saved.
    pub fn of(file: &OpenFile, key: &[u64]) -> Option<Self> {
        let may_be_long = file.len >= LEAST_FILE_BYTES && !file.stamp.is_young;
        may_be_long.then(|| Self(SavedBytes::new(&format!("frames {VERSION} {key:?}"))))
    }

    pub fn read(&self, sample: &mut Sample<'_>) -> Result<Option<VideoIndex>, BoxError> {
        let mut reserved = 0;
        // Numbers are packed, and take up to four times as much once they are read.
        let bytes = self.0.read(|len| {
            reserved += 5 * len;
            sample.reserve(5 * len)
        })?;
        let index = bytes.and_then(|bytes| postcard::from_bytes(&bytes).ok());
        sample.release(reserved);
        Ok(index)
    }

    pub fn write(&self, index: &VideoIndex, sample: &mut Sample<'_>) -> Result<(), BoxError> {
        if index.timeline().count >= LEAST_FRAMES {
            sample.reserve(3 * index.bytes())?;
            self.0.write(&postcard::to_allocvec(index)?);
            sample.release(3 * index.bytes());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// If this fails, the layout has changed: raise `VERSION`, and record a new fixture.
    #[test]
    fn an_index_of_this_version_opens_whole() {
        let saved = include_bytes!("../../tests/fixtures/frame-index-v1.bin");
        let index: VideoIndex = postcard::from_bytes(saved).unwrap();
        assert_eq!((VERSION, index.timeline().count), (1, 4096));
        assert_eq!(postcard::to_allocvec(&index).unwrap(), saved);
    }
}
