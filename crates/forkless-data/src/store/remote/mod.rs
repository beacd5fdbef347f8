//! Reads objects behind `s3://` and `http(s)://` addresses, for the rest of `store`. Each call
//! blocks the calling thread until it is done.

mod clients;
mod message;

use std::{
    io::{
        self,
        ErrorKind::{NotFound, PermissionDenied},
    },
    ops::Range,
    path::Path,
    time::{Duration, Instant},
};

use clients::Clients;
use futures_util::StreamExt;
use object_store::{GetOptions, GetResult};
use xxhash_rust::xxh3::xxh3_64;

use super::{Allocate, Version};

/// How often a transfer that breaks off is tried. object_store itself repeats the requests that
/// get no reply, or an error.
const ATTEMPTS: u32 = 4;
const SHORTER: &str = "it has become shorter since it was indexed; open the dataset again";

pub(super) fn head(url: &Path) -> io::Result<Version> {
    let clients = Clients::of_process()?;
    // A signed address is valid for GET alone. Dropping the reply ends its transfer.
    let head = !url.to_string_lossy().contains('?');
    let ask = |head| {
        let options = GetOptions { head, ..GetOptions::default() };
        clients.block_on(request(clients, url, options)).map(|reply| version(&reply))
    };
    match ask(head) {
        // A web server may refuse HEAD, or redirect to a signed address.
        Err(cause)
            if head
                && !url.starts_with("s3:")
                && matches!(cause.kind(), NotFound | PermissionDenied) =>
        {
            ask(false)
        }
        reply => reply,
    }
}

/// The object or its `range`, unless `allocate` refuses.
pub(super) fn get<B: AsMut<[u8]>>(
    url: &Path,
    range: Option<Range<u64>>,
    allocate: Allocate<'_, B>,
) -> io::Result<(Option<B>, Version)> {
    let clients = Clients::of_process()?;
    if range.as_ref().is_some_and(Range::is_empty) {
        return Ok((allocate(0), head(url)?));
    }
    let start = Instant::now();
    let mut attempt = 0;
    // The buffer of a failed attempt, which the next one can use again.
    let mut kept: Option<B> = None;
    loop {
        let options = GetOptions { range: range.clone().map(Into::into), ..GetOptions::default() };
        let reply = clients.block_on(request(clients, url, options))?;
        let version = version(&reply);
        let len = (reply.range.end - reply.range.start) as usize;
        if range.as_ref().is_some_and(|range| *range != reply.range) {
            return Err(io::Error::other(SHORTER));
        }
        let Some(mut buffer) =
            kept.take_if(|buffer| buffer.as_mut().len() == len).or_else(|| allocate(len))
        else {
            return Ok((None, version));
        };
        attempt += 1;
        match clients.block_on(receive(reply, buffer.as_mut())) {
            Ok(()) => return Ok((Some(buffer), version)),
            Err(cause)
                if attempt == ATTEMPTS
                    || (attempt > 1 && start.elapsed() > clients.retry_time()) =>
            {
                return Err(io::Error::other(format!(
                    "its transfer broke off {attempt} times: {cause}"
                )));
            }
            Err(_) => std::thread::sleep(Duration::from_millis(50 << attempt)),
        }
        kept = Some(buffer);
    }
}

async fn request(clients: &Clients, url: &Path, options: GetOptions) -> io::Result<GetResult> {
    let (store, location) = clients.store_of(url)?;
    store.get_opts(&location, options).await.map_err(|error| message::explain(&error))
}

async fn receive(reply: GetResult, mut buffer: &mut [u8]) -> io::Result<()> {
    let mut pieces = reply.into_stream();
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(|error| message::explain(&error))?;
        buffer
            .split_off_mut(..piece.len())
            .ok_or(io::ErrorKind::InvalidData)?
            .copy_from_slice(&piece);
    }
    if buffer.is_empty() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

fn version(reply: &GetResult) -> Version {
    let object = &reply.meta;
    let tag = object.e_tag.clone().unwrap_or_else(|| object.last_modified.timestamp().to_string());
    Version { len: object.size, stamp: xxh3_64(format!("{} {tag}", object.size).as_bytes()) }
}
