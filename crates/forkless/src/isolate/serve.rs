//! The main loop of a helper process, which `forkless helper` and Python's helper run. It answers
//! requests on its standard input, which is a socket, until that is closed.

use std::{
    io::{self, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    time::{Duration, Instant},
};

use forkless_core::{
    BoxError, Budget, Buffer,
    dataset_api::{Trouble, keep_freed_heap, release_freed_heap, trim_heap},
    machine::anonymous_bytes,
};
use forkless_video::{HAS_FFMPEG, Host};
use forkless_vision::{Memory, Plan, Source};

use super::{
    HELPER_BYTES,
    protocol::{Reply, Request, greeting, receive, send},
};
use crate::{
    media::{EachPicture, Media, MediaHeader, PictureRequest},
    pillow::is_unsupported,
    sys,
};

/// Scratch that a helper keeps between files, since fresh pages are slow.
pub(super) const KEPT_SCRATCH: usize = 4 << 20;
/// Up to this size a helper also keeps the heap that a decoder has freed. Faulting those pages in
/// again takes a third of the time of a single frame.
const KEEPS_HEAP_UP_TO: u64 = HELPER_BYTES - (4 << 20);
const SIGN_OF_LIFE_EVERY: Duration = Duration::from_millis(100);

/// Serves the process that started this one.
pub fn serve() -> io::Result<()> {
    sys::exit_with_parent();
    sys::detach();
    keep_freed_heap(KEEPS_HEAP_UP_TO);
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket
        .local_addr()
        .map_err(|_| io::Error::other("a helper is started by a loader, not by hand"))?;
    send(&socket, &greeting(HAS_FFMPEG))?;
    let budget = Budget::new(u64::MAX);
    let mut scratch = Buffer::empty(&budget, "scratch");

    while let Ok(request) = receive(&socket, u64::MAX) {
        let mut parent = Parent { socket: &socket, last_asked: Instant::now(), heap: 0 };
        let reply = match request {
            Request::Probe(file, read_as) => {
                MediaHeader::probe(&file, read_as, &mut parent).map(Reply::Probed)
            }
            Request::Decode(media, wanted) => {
                let needs = memory(&media, &wanted);
                parent.heap = needs.heap;
                if scratch.len() < needs.scratch {
                    scratch.resize(&budget, needs.scratch).map_err(io::Error::other)?;
                }
                let mut send_picture = |at, pixels: &[u8]| {
                    send(&socket, &Reply::Picture(at))?;
                    Ok((&socket).write_all(pixels)?)
                };
                let reading = decode(&media, &wanted, &mut scratch, &mut parent, &mut send_picture);
                if scratch.len() > KEPT_SCRATCH {
                    scratch.resize(&budget, KEPT_SCRATCH).map_err(io::Error::other)?;
                }
                reading.map(Reply::Decoded)
            }
        };
        // The reply tells the loader that the memory is free again.
        if anonymous_bytes("self").is_none_or(|held| held > KEEPS_HEAP_UP_TO) {
            release_freed_heap(parent.heap);
            trim_heap();
        }
        let failure = |error: BoxError| match Trouble::of(&*error) {
            Some(trouble) => Reply::Trouble(trouble),
            None if is_unsupported(&error) => Reply::Unsupported(error.to_string()),
            None => Reply::Failed(error.to_string()),
        };
        if send(&socket, &reply.unwrap_or_else(failure)).is_err() {
            break;
        }
    }
    Ok(())
}

/// What a helper needs for a request: to decode, to run a plan, and for its result.
pub(super) fn memory(media: &Media, wanted: &PictureRequest) -> Memory {
    let plans = wanted.plans.iter().map(|plan| forkless_vision::memory(media.source(wanted), plan));
    let result = Memory { scratch: picture_len(wanted), heap: 0 };
    plans.fold(Memory::default(), Memory::max).plus(result).plus(media.memory(wanted))
}

pub(super) fn picture_len(wanted: &PictureRequest) -> usize {
    wanted.plans.iter().map(Plan::output_bytes).max().unwrap_or(0).next_multiple_of(64)
}

type EachResult<'a> = &'a mut dyn FnMut(usize, &[u8]) -> Result<(), BoxError>;

/// Gives `each` the result of every picture's plan.
fn decode(
    media: &Media,
    wanted: &PictureRequest,
    scratch: &mut [u8],
    host: &mut dyn Host,
    each: EachResult<'_>,
) -> Result<Duration, BoxError> {
    let (for_decoding, scratch) = scratch.split_at_mut(media.memory(wanted).scratch);
    let (picture, scratch) = scratch.split_at_mut(picture_len(wanted));
    media.decode(wanted, for_decoding, host, &mut |at: usize, source: Source<'_>| {
        let plan = &wanted.plans[wanted.pictures[at].1];
        let picture = &mut picture[..plan.output_bytes()];
        forkless_vision::execute(source, plan, scratch, picture)?;
        each(at, picture)
    })
}

/// Does a helper's work in the loader's process, within the memory that was reserved for the helper.
pub(super) fn decode_here(
    media: &Media,
    wanted: &PictureRequest,
    host: &mut dyn Host,
    each: EachPicture<'_>,
) -> Result<Duration, BoxError> {
    let len = memory(media, wanted).scratch;
    if !host.reserve(len.min(KEPT_SCRATCH) as u64) {
        return Err("the budget has no room for it yet".into());
    }
    let scratch = Budget::new(u64::MAX).try_spare_buffer("scratch", len);
    let mut scratch = scratch.ok_or_else(|| io::Error::from(io::ErrorKind::OutOfMemory))?;
    decode(media, wanted, &mut scratch, host, &mut |at, pixels| each(at, Source::Pixels(pixels)))
}

/// The loader, as the decoders in a helper see it.
struct Parent<'a> {
    socket: &'a UnixStream,
    last_asked: Instant,
    heap: u64,
}

impl Host for Parent<'_> {
    fn reserve(&mut self, bytes: u64) -> bool {
        self.last_asked = Instant::now();
        self.heap += bytes;
        send(self.socket, &Reply::Ask(bytes))
            .and_then(|()| receive(self.socket, 1))
            .unwrap_or(false)
    }

    fn proceed(&mut self) -> bool {
        self.last_asked.elapsed() < SIGN_OF_LIFE_EVERY || self.reserve(0)
    }
}
