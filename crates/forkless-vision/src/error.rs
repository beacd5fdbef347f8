//! Why an image cannot be loaded. Every decoder and transform returns this error, and the engine
//! adds the file's name.

use std::io;

use crate::Size;

/// Why an image cannot be loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ImageError {
    #[error("the file is empty")]
    Empty,
    #[error("it is not a JPEG, PNG, WebP, BMP, TIFF, GIF or PNM picture{0}")]
    UnknownFormat(&'static str),
    #[error("the file is cut short, as after an interrupted download or copy; fetch it again")]
    Truncated,
    #[error("the {format} data is damaged: {detail}")]
    Damaged { format: &'static str, detail: String },
    #[error(
        "this kind of {format} file is not supported ({detail}); save it as an 8-bit PNG or JPEG"
    )]
    Unsupported { format: &'static str, detail: String },
    #[error(
        "its header claims {size} pixels, over the limit of {limit}; raise max_pixels if that is right"
    )]
    TooLarge { size: Size, limit: u64 },
    #[error("the file changed while it was being read")]
    Changed,
    #[error("{0}")]
    Unfit(String),
    #[error("{0}")]
    Io(#[source] io::Error),
}

impl ImageError {
    pub(crate) fn damaged(format: &'static str, detail: impl ToString) -> Self {
        Self::Damaged { format, detail: detail.to_string() }
    }

    pub(crate) fn unsupported(format: &'static str, detail: impl ToString) -> Self {
        Self::Unsupported { format, detail: detail.to_string() }
    }
}

impl From<io::Error> for ImageError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Truncated } else { Self::Io(error) }
    }
}
