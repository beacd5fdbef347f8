//! What a loader and its helper say to each other. Both ends are of one version.

use std::{
    borrow::Cow,
    io::{self, Read, Write},
    time::Duration,
};

use forkless_core::dataset_api::Trouble;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    media::{Media, MediaHeader, PictureRequest, ReadAs},
    storage::OpenFile,
};

/// A helper's first message. It is text, so that any other version can read it.
pub(super) fn greeting(has_video: bool) -> String {
    format!("forkless {}{}", env!("CARGO_PKG_VERSION"), if has_video { " with video" } else { "" })
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request<'a> {
    Probe(Cow<'a, OpenFile>, ReadAs),
    Decode(Cow<'a, Media>, Cow<'a, PictureRequest>),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// The helper asks for this many bytes more, and waits for a `bool` that says whether to go on.
    Ask(u64),
    /// The pixels of this picture follow.
    Picture(usize),
    Probed(MediaHeader),
    /// With the time that reading took.
    Decoded(Duration),
    Failed(String),
    /// It has failed, but the file is not to blame.
    Trouble(Trouble),
    /// As `Failed`, for a kind of image that our decoders refuse.
    Unsupported(String),
}

pub(super) fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut bytes = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let len = u32::try_from(bytes.len() - 4).map_err(io::Error::other)?;
    bytes[..4].copy_from_slice(&len.to_le_bytes());
    to.write_all(&bytes)
}

/// A message longer than `most_bytes` is refused as invalid.
pub(super) fn receive<T: DeserializeOwned>(mut from: impl Read, most_bytes: u64) -> io::Result<T> {
    let mut len = [0; 4];
    from.read_exact(&mut len)?;
    let len = u32::from_le_bytes(len);
    if u64::from(len) > most_bytes {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut bytes = vec![0; len as usize];
    from.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(|_| io::ErrorKind::InvalidData.into())
}
