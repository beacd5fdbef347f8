//! Keeps the frame index of a long video on disk, so that its packets are read once however many
//! segments it has, and however small the budget is. For frames that are asked for by their time, it
//! keeps the index in sections too. `reader` calls it.

use forkless_core::{BoxError, Sample};
use forkless_data::SavedBytes;
use forkless_video::{Section, VideoIndex};
use serde::de::DeserializeOwned;

use crate::storage::OpenFile;

/// The layout of `VideoIndex`, and the way in which it is made. An index of another is made anew.
const VERSION: u32 = 1;
/// The same for `Section`.
const SECTIONS_VERSION: u32 = 1;
/// A shorter or smaller video is scanned quickly enough.
const LEAST_FRAMES: u64 = 4096;
const LEAST_FILE_BYTES: u64 = 256 << 10;

pub(super) struct SavedIndex(SavedBytes);

pub(super) struct SavedSections(SavedBytes);

fn may_be_saved(file: &OpenFile) -> bool {
    file.len >= LEAST_FILE_BYTES && !file.stamp.is_young
}

type Reserve<'a> = &'a mut dyn FnMut(u64) -> Result<(), BoxError>;

/// The value of the bytes that `read` gives, if they have one.
fn parsed<T: DeserializeOwned>(
    sample: &mut Sample<'_>,
    read: impl FnOnce(Reserve<'_>) -> Result<Option<Vec<u8>>, BoxError>,
) -> Result<Option<Option<T>>, BoxError> {
    let mut reserved = 0;
    // Numbers are packed, and take up to four times as much once they are read.
    let bytes = read(&mut |len| {
        reserved += 5 * len;
        sample.reserve(5 * len)
    })?;
    let value = bytes.map(|bytes| postcard::from_bytes(&bytes).ok());
    sample.release(reserved);
    Ok(value)
}

/// Runs `write` with the memory that it needs, unless `index` is too short to be saved.
fn if_long(
    index: &VideoIndex,
    sample: &mut Sample<'_>,
    write: impl FnOnce() -> postcard::Result<()>,
) -> Result<(), BoxError> {
    if index.timeline().count >= LEAST_FRAMES {
        sample.reserve(3 * index.bytes())?;
        write()?;
        sample.release(3 * index.bytes());
    }
    Ok(())
}

impl SavedIndex {
    /// `key` tells the file from any other. `None` if its index is never saved.
    pub fn of(file: &OpenFile, key: &[u64]) -> Option<Self> {
        may_be_saved(file).then(|| Self(SavedBytes::new(&format!("frames {VERSION} {key:?}"))))
    }

    pub fn read(&self, sample: &mut Sample<'_>) -> Result<Option<VideoIndex>, BoxError> {
        Ok(parsed(sample, |reserve| self.0.read(reserve))?.flatten())
    }

    pub fn write(&self, index: &VideoIndex, sample: &mut Sample<'_>) -> Result<(), BoxError> {
        if_long(index, sample, || postcard::to_allocvec(index).map(|bytes| self.0.write(&bytes)))
    }
}

impl SavedSections {
    /// As [`SavedIndex::of`].
    pub fn of(file: &OpenFile, key: &[u64]) -> Option<Self> {
        let identity = format!("sections {VERSION} {SECTIONS_VERSION} {key:?}");
        may_be_saved(file).then(|| Self(SavedBytes::new(&identity)))
    }

    /// `None` if they have to be written, and `Some(None)` if the video has no such section.
    pub fn read(
        &self,
        number: usize,
        sample: &mut Sample<'_>,
    ) -> Result<Option<Option<Section>>, BoxError> {
        parsed(sample, |reserve| self.0.read_part(number, reserve))
    }

    pub fn write(&self, index: &VideoIndex, sample: &mut Sample<'_>) -> Result<(), BoxError> {
        if_long(index, sample, || {
            let bytes = |section: Option<Section>| postcard::to_allocvec(&section?).ok();
            self.0.write_parts(index.sections().map(|section| bytes(section).unwrap_or_default()));
            Ok(())
        })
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

    fn long_index() -> VideoIndex {
        postcard::from_bytes(include_bytes!("../../tests/fixtures/frame-index-v1.bin")).unwrap()
    }

    /// If this fails, the layout or the cutting has changed: raise `SECTIONS_VERSION`, and record a
    /// new fixture.
    #[test]
    fn a_section_of_this_version_opens_whole() {
        let made = long_index().sections().nth(1).unwrap().unwrap();
        let saved = include_bytes!("../../tests/fixtures/frame-section-v1.bin");
        let section: Section = postcard::from_bytes(saved).unwrap();
        assert_eq!((SECTIONS_VERSION, format!("{section:?}")), (1, format!("{made:?}")));
    }

    #[test]
    fn sections_find_the_frames_that_the_whole_index_finds() {
        let index = long_index();
        let (timeline, sections) = (index.timeline(), Vec::from_iter(index.sections()));
        assert!(sections.len() > 2);
        for &time in timeline.times.unwrap() {
            for (second, tolerance) in [(time, 1e-4), (time + 0.011, 1e-4), (time - 0.02, 3.0)] {
                let number = Section::number_for(&[second], tolerance).unwrap();
                let found = sections[number].as_ref().unwrap().frame_at(second, tolerance);
                assert_eq!(found, timeline.frame_at(second, tolerance).ok(), "{second}");
            }
        }
        assert_eq!(Section::number_for(&[29.0, 39.0], 1e-4), Some(0));
        assert_eq!(Section::number_for(&[29.0, 41.0], 1e-4), None);
    }
}
