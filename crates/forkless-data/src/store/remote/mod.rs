//! Reads objects behind `s3://`, `hf://` and `http(s)://` addresses, for the rest of `store`. Each call
//! blocks the calling thread until it is done.

mod bucket;
mod clients;
mod hub;
mod message;
mod pacing;
mod profile;
mod web;

use std::{io, ops::Range, path::PathBuf};

use clients::Clients;
use forkless_core::dataset_api::{Address, Retries, Trouble};
use futures_util::StreamExt;
use hub::HubPath;
use object_store::{GetOptions, GetResult};
use xxhash_rust::xxh3::xxh3_64;

use super::{Allocate, Version};

/// For how many timeouts a request is repeated.
const TIMEOUTS: u32 = 4;

pub(super) fn head(address: &Address<'_>) -> io::Result<Version> {
    with_retries(|clients| {
        let ask = |head| {
            let options = GetOptions { head, ..GetOptions::default() };
            clients.block_on(request(clients, address, options)).map(|reply| version(&reply))
        };
        if address.bucket_and_key().is_some() {
            // Only the reply to GET has a body, which says why the request has failed.
            return ask(true).or_else(|_| ask(false));
        }
        // A signed address is valid for GET alone, and a web server may fail at HEAD in any way.
        // Dropping the reply ends its transfer.
        if address.url().query().is_some() { ask(false) } else { ask(true).or_else(|_| ask(false)) }
    })
}

/// The object or its `range`, unless `allocate` refuses.
pub(super) fn get<B: AsMut<[u8]>>(
    address: &Address<'_>,
    range: Option<Range<u64>>,
    allocate: Allocate<'_, B>,
) -> io::Result<(Option<B>, Version)> {
    if range.as_ref().is_some_and(Range::is_empty) {
        return Ok((allocate(0), head(address)?));
    }
    // The buffer of a failed try, which the next one can use again.
    let mut kept: Option<B> = None;
    with_retries(|clients| {
        let options = GetOptions { range: range.clone().map(Into::into), ..GetOptions::default() };
        let reply = clients.block_on(request(clients, address, options))?;
        let version = version(&reply);
        let len = (reply.range.end - reply.range.start) as usize;
        if range.as_ref().is_some_and(|range| *range != reply.range) {
            return Err(Trouble::change().into());
        }
        kept = kept.take_if(|buffer| buffer.as_mut().len() == len).or_else(|| allocate(len));
        if let Some(buffer) = &mut kept {
            clients
                .block_on(receive(reply, buffer.as_mut()))
                .map_err(|cause| Trouble::passing(format!("its transfer broke off: {cause}")))?;
        }
        Ok((kept.take(), version))
    })
}

pub(super) fn list_hub(address: &Address<'_>) -> io::Result<Vec<PathBuf>> {
    let folder = HubPath::of(address)?.ok_or(io::ErrorKind::InvalidInput)?;
    with_retries(|clients| clients.block_on(folder.list(folder.authorise(clients.web()?)?)))
}

/// Repeats `work` while the network or the server may be to blame. What a change of the object
/// means is for the caller to decide.
fn with_retries<T>(mut work: impl FnMut(&Clients) -> io::Result<T>) -> io::Result<T> {
    let mut retries = Retries::new(TIMEOUTS);
    loop {
        let result = Clients::of_process().and_then(&mut work);
        match result.as_ref().err().and_then(|error| Trouble::of(error)) {
            Some(trouble) if !trouble.is_a_change() => retries.pause_after(trouble)?,
            Some(_) | None => return result,
        }
    }
}

async fn request(
    clients: &Clients,
    address: &Address<'_>,
    options: GetOptions,
) -> io::Result<GetResult> {
    let (store, location) = clients.store_of(address)?;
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
