//! What a loader and its helper say to each other. Both ends are of one version.

use std::{
    borrow::Cow,
    io::{self, Read, Write},
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    media::{Contents, Media, Order, Reading},
    storage::Origin,
};

/// A helper's first message. It is text, so that any other version can read it.
pub(super) fn greeting(has_video: bool) -> String {
    format!("forkless {}{}", env!("CARGO_PKG_VERSION"), if has_video { " with video" } else { "" })
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request<'a> {
    Probe(Cow<'a, Origin>, Reading),
    Decode(Cow<'a, Media>, Cow<'a, Order>),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// It waits for a `bool`: whether it may have these bytes more, and go on.
    Ask(u64),
    /// The pixels of this picture follow.
    Picture(usize),
    Probed(Contents),
    /// With the time that reading took.
    Decoded(Duration),
    Failed(String),
}

pub(super) fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut bytes = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let len = u32::try_from(bytes.len() - 4).map_err(io::Error::other)?;
    bytes[..4].copy_from_slice(&len.to_le_bytes());
    to.write_all(&bytes)
}

/// A longer message than `most_bytes` is taken for nonsense.
pub(super) fn receive<T: DeserializeOwned>(mut from: impl Read, most_bytes: u64) -> io::Result<T> {
    let mut len = [0; 4];
    from.read_exact(&mut len)?;
    let len = Some(u32::from_le_bytes(len)).filter(|&len| u64::from(len) <= most_bytes);
    let mut bytes = vec![0; len.ok_or(io::ErrorKind::InvalidData)? as usize];
    from.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(|_| io::ErrorKind::InvalidData.into())
}
