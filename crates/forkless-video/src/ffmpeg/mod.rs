//! All calls into FFmpeg, for `scan` and `decoding`.
//!
//! They use `ffmpeg-next`'s raw bindings. Its safe way to open a file decodes frames to learn about
//! it, and its decoders cannot be given our memory.
#![allow(unsafe_code)]

mod colour;
mod context;
mod decoder;
mod demuxer;
mod frame_pool;
mod log;
mod parser;

pub(crate) use colour::Converter;
pub(crate) use decoder::Decoder;
pub(crate) use demuxer::{Demuxer, is_discarded};
pub(crate) use ffmpeg_next::{Packet, frame::Video as Frame};
pub(crate) use log::Log;
pub(crate) use parser::{Parsed, Parser};
