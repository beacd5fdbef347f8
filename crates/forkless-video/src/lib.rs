//! Frame-exact video decoding.
//!
//! A clip takes three steps, each on plain data: [`scan`] reads a file's packets into a
//! [`VideoIndex`], [`Frames`] chooses from it, and [`decode`] gives those frames one at a time.
//!
//! Programs should depend on the `forkless` crate, which re-exports the supported part of this one.
#![cfg_attr(not(feature = "ffmpeg"), allow(dead_code))]

mod accounting;
mod container;
#[cfg(feature = "ffmpeg")]
mod decoding;
mod error;
#[cfg(feature = "ffmpeg")]
mod ffmpeg;
mod frames;
mod index;
mod memory;
mod mp4;
mod part;
#[cfg(feature = "ffmpeg")]
mod scan;
mod section;

pub use accounting::Host;
pub use container::{START_BYTES, is_video};
pub use error::VideoError;
use forkless_core::BoxError;
use forkless_data::Blob;
use forkless_vision::{Rect, Source};
pub use frames::{Frames, MAX_FRAMES, Timeline};
pub use index::VideoIndex;
#[cfg(all(fuzzing, feature = "ffmpeg"))]
pub use scan::inspect_headers;
pub use section::Section;

/// Whether this build can read video files.
pub const HAS_FFMPEG: bool = cfg!(feature = "ffmpeg");

/// The default limit on a frame's pixels. It admits 8K twice over.
pub const MAX_PIXELS: u64 = 1 << 26;

/// Takes a frame's number and its pixels.
pub type Visit<'a> = &'a mut dyn FnMut(u32, Source<'_>) -> Result<(), BoxError>;

/// Finds every frame of a file. The stream is decoded only if its packets' headers leave doubt.
#[allow(unused_variables)]
pub fn scan(file: &Blob, max_pixels: u64, host: &mut dyn Host) -> Result<VideoIndex, VideoError> {
    #[cfg(feature = "ffmpeg")]
    return ffmpeg::Log::during(|| scan::scan(file, max_pixels, host));
    #[cfg(not(feature = "ffmpeg"))]
    Err(VideoError::NotBuilt)
}

/// Calls `visit` for each of `frames`, which must be in ascending order, with pixels that cover
/// `window`. A frame may be visited twice.
///
/// `scratch` and the reserved heap are as [`VideoIndex::memory`] says; more is asked of `host`.
#[allow(unused_variables)]
pub fn decode(
    file: &Blob,
    index: &VideoIndex,
    frames: &[u32],
    window: &Rect,
    scratch: &mut [u8],
    host: &mut dyn Host,
    visit: Visit<'_>,
) -> Result<(), VideoError> {
    #[cfg(feature = "ffmpeg")]
    return ffmpeg::Log::during(|| {
        decoding::decode(file, index, frames, window, scratch, host, visit)
    });
    #[cfg(not(feature = "ffmpeg"))]
    Err(VideoError::NotBuilt)
}
