//! The calls into FFmpeg. `ffmpeg-next`'s own way to open a file decodes frames to learn about it
//! and its decoders cannot be lent memory, so these use its bindings directly.
#![allow(unsafe_code)]

mod colour;
mod context;
mod decoder;
mod demuxer;
mod log;
mod parser;
mod slots;

pub(crate) use colour::Converter;
pub(crate) use decoder::Decoder;
pub(crate) use demuxer::{Demuxer, is_discarded};
pub(crate) use ffmpeg_next::{Packet, frame::Video as Frame};
pub(crate) use log::Log;
pub(crate) use parser::{Parsed, Parser};
