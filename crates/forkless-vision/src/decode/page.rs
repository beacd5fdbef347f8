//! What the readers of TIFF, BMP, GIF and PNM have in common. Each gives the rows of its first image
//! as they are stored, which `source` takes as colours and `raster` as numbers.

use std::io::{BufRead, Cursor, Seek};

use serde::{Deserialize, Serialize};

use super::{
    bmp, gif, pnm,
    raster::{NumberLayout, RowSink},
    samples::Samples,
    tiff,
};
use crate::{ImageError, Memory, Rect, Size};

/// The header of a file's first image.
pub(super) trait Page {
    fn size(&self) -> Size;

    /// The orientation that is applied whether or not EXIF is asked for.
    fn orientation(&self) -> u8 {
        1
    }

    /// What `read_rows` needs for any window.
    fn memory(&self, file_len: u64) -> Memory;

    /// How to read its rows as colours, or why they cannot be.
    fn samples(&self) -> Result<Samples, ImageError>;

    /// How to read its rows as numbers, or why they cannot be.
    fn cells(&self) -> Result<NumberLayout, ImageError>;

    /// Gives at least the rows of `window`, from the top. Pixels beside the window may be anything.
    /// A file that is cut short is an error for every window.
    fn read_rows(
        &self,
        file: &[u8],
        window: &Rect,
        scratch: &mut [u8],
        sink: RowSink<'_>,
    ) -> Result<(), ImageError>;
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum PageFormat {
    Tiff,
    Bmp,
    Gif,
    Pnm,
}

impl PageFormat {
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Some(Self::Tiff),
            [b'B', b'M', ..] => Some(Self::Bmp),
            [b'G', b'I', b'F', b'8', ..] => Some(Self::Gif),
            [b'P', b'1'..=b'7', ..] => Some(Self::Pnm),
            _ => None,
        }
    }

    pub fn open(self, reader: &mut (impl BufRead + Seek)) -> Result<Box<dyn Page>, ImageError> {
        Ok(match self {
            Self::Tiff => Box::new(tiff::Tiff::read(reader)?),
            Self::Bmp => Box::new(bmp::Bmp::read(reader)?),
            Self::Gif => Box::new(gif::Gif::read(reader)?),
            Self::Pnm => Box::new(pnm::Pnm::read(reader)?),
        })
    }

    /// Reads the header again from the whole file, and checks that it is the one that was planned for.
    pub fn reopen(
        self,
        file: &[u8],
        size: Size,
        scratch_len: usize,
    ) -> Result<Box<dyn Page>, ImageError> {
        let page = self.open(&mut Cursor::new(file))?;
        if page.size() == size && page.memory(file.len() as u64).scratch == scratch_len {
            Ok(page)
        } else {
            Err(ImageError::Changed)
        }
    }
}

/// The `len` bytes at `start`, or an error if the file ends before they do.
pub(super) fn part(file: &[u8], start: u64, len: u64) -> Result<&[u8], ImageError> {
    file.get(start as usize..start.saturating_add(len) as usize).ok_or(ImageError::Truncated)
}
