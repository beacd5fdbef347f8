//! Why a video cannot be loaded. Scanning and decoding return this error, and the engine adds the
//! file's name.

use std::io;

use forkless_core::BoxError;
use forkless_vision::Size;

/// Why a video cannot be loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum VideoError {
    #[error(
        "this forkless was built without video. Install FFmpeg's headers (on Debian or Ubuntu: \
         apt-get install pkg-config libclang-dev libavcodec-dev libavformat-dev libswscale-dev), \
         then install forkless again: with pip's --force-reinstall --no-cache-dir, or with cargo's \
         --features video"
    )]
    NotBuilt,
    #[error("the file is empty")]
    Empty,
    #[error(
        "it is not an MP4, MOV, MKV, WebM, AVI, MPEG, FLV, WMV, Ogg or GIF file; if it is another kind \
         of video, convert it with `ffmpeg -fflags +genpts -i FILE -c copy FILE.mkv`"
    )]
    UnknownFormat,
    #[error("it is no video, but a Git LFS pointer: run `git lfs pull`")]
    LfsPointer,
    #[error("it has no video stream, only sound or other data")]
    NoVideo,
    #[error("its video stream has no frame that can be decoded")]
    NoFrames,
    #[error("this FFmpeg has no decoder for {0}; encode it again as H.264")]
    NoDecoder(String),
    #[error("the file is cut short, as after an interrupted download or copy")]
    Truncated,
    #[error("the video is damaged: {0}")]
    Damaged(String),
    #[error(
        "its frames claim {size} pixels, over the limit of {limit}; raise max_pixels if that is right"
    )]
    TooLarge { size: Size, limit: u64 },
    #[error("it has over {0} frames; cut it into shorter videos")]
    TooLong(usize),
    /// The host has refused memory, or wants no more work.
    #[error("loading was stopped")]
    Stopped,
    /// The visitor's own error.
    #[error("{0}")]
    Visit(BoxError),
    #[error("{0}")]
    Io(#[source] io::Error),
}

impl From<io::Error> for VideoError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Truncated } else { Self::Io(error) }
    }
}
