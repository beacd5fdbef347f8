//! One read that the read-ahead threads make: of a file, an object, or a run of neighbours in a shard.

use std::{io, sync::Arc};

use forkless_core::{Budget, dataset_api::CacheStore};
use forkless_data::{Blob, Place, Stamp};

pub(super) const OWNER: &str = "files read ahead";
/// Reading this much that nobody wants is cheaper than another request.
const MAX_GAP: u64 = 128 << 10;
const MAX_RUN: u64 = 8 << 20;
/// Of a longer file on disk, such as a video, only parts may be wanted.
const MAX_LOCAL_FILE: usize = 32 << 20;

pub(crate) struct Request {
    pub place: Place,
    /// The variant under which a cache would have it.
    pub variant: u64,
}

#[derive(Clone)]
pub(super) struct Fetched {
    /// Absent if the cache has it, or if there was no room.
    pub blob: Option<Blob>,
    pub stamp: Stamp,
}

/// Requests that one read serves. It is never empty.
pub(super) struct Run(pub Vec<Request>);

impl Run {
    /// Joins the members of a shard that lie close together.
    pub fn group(mut requests: Vec<Request>) -> Vec<Self> {
        let start =
            |request: &Request| request.place.member.as_ref().map(|member| member.range.start);
        if requests.iter().any(|request| start(request).is_some()) {
            requests.sort_by(|a, b| (a.place.path(), start(a)).cmp(&(b.place.path(), start(b))));
        }
        let mut runs: Vec<Self> = Vec::new();
        for request in requests {
            match runs.last_mut() {
                Some(run) if run.reaches(&request.place) => run.0.push(request),
                _ => runs.push(Self(vec![request])),
            }
        }
        runs
    }

    /// Whether `next` lies close enough after it to be read with it.
    fn reaches(&self, next: &Place) -> bool {
        let whole = self.place();
        let (Some(run), Some(member)) = (&whole.member, &next.member) else { return false };
        whole.path() == next.path()
            && member.range.start <= run.range.end + MAX_GAP
            && member.range.end <= run.range.start + MAX_RUN
    }

    /// The place that reaches from its first byte to its last.
    pub fn place(&self) -> Place {
        let mut whole = self.0[0].place.clone();
        // The cells of a table may start in one block.
        let ends = self.0.iter().flat_map(|request| &request.place.member).map(|one| one.range.end);
        if let Some((whole, end)) = whole.member.as_mut().zip(ends.max()) {
            whole.range.end = end;
        }
        whole
    }

    /// What it will take in memory, where that is known.
    pub fn len(&self) -> Option<u64> {
        self.place().member.map(|member| member.range.end - member.range.start)
    }

    /// One result for each request.
    pub fn fetch(
        &self,
        budget: &Budget,
        cache: Option<&CacheStore>,
        most_bytes: u64,
    ) -> io::Result<Vec<Fetched>> {
        let whole = self.place();
        if let Some(cache) = cache {
            let stamp = whole.stamp()?;
            if self
                .0
                .iter()
                .all(|request| cache.contains(request.place.key(request.variant), stamp.hash))
            {
                return Ok(vec![Fetched { blob: None, stamp }; self.0.len()]);
            }
        }
        let most_bytes = if whole.is_remote() {
            most_bytes as usize
        } else {
            MAX_LOCAL_FILE.min(most_bytes as usize)
        };
        let mut allocate = |len| {
            if len <= most_bytes { budget.try_spare_buffer(OWNER, len) } else { None }
        };
        let (bytes, stamp) = whole.read(&mut allocate)?;
        let blob = bytes.map(|bytes| Blob::of_bytes(Arc::new(bytes)));
        let part =
            |request: &Request| match request.place.member.as_ref().zip(whole.member.as_ref()) {
                Some((own, run)) => blob.as_ref().map(|blob| {
                    blob.slice(own.range.start - run.range.start..own.range.end - run.range.start)
                }),
                None => blob.clone(),
            };
        Ok(self.0.iter().map(|request| Fetched { blob: part(request), stamp }).collect())
    }
}
