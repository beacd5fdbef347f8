//! Gives the cells of Parquet pages that can only be decoded whole, for `Storage`.
//!
//! A page's later cells are kept for the samples that follow, in spare room. If the pages that are
//! in use do not all fit, a part of each is kept, and the page is decoded again for the next part.

use std::{
    collections::VecDeque,
    fmt,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use forkless_core::{
    BoxError, Budget, Buffer, ByteSize, Sample,
    dataset_api::{Evictable, lock},
};
use forkless_data::{Blob, Packing, PageCell, Place, values_of_page};

/// Pages may take one part in this many of a budget.
const SHARE: u64 = 3;
/// How many pages are kept for samples that come in the table's order.
const PAGES_IN_ORDER: u64 = 4;
const LOCKS: usize = 64;

pub(super) struct Pages {
    budget: Budget,
    state: Mutex<State>,
    /// One of these is held while a page is decoded, so that its samples do not all do that.
    decoding: [Mutex<()>; LOCKS],
}

#[derive(Default)]
struct State {
    /// The one that was used last is last.
    kept: VecDeque<Arc<Part>>,
    cells_decoded: u64,
    cells_taken: u64,
    /// The most that a page has had. A pass starts by decoding all the pages that it has in use.
    most_cells: u64,
    has_warned: bool,
}

/// Some cells of a page that follow one another.
struct Part {
    page: u128,
    first: usize,
    /// Where each starts in `bytes`, and where the last ends.
    bounds: Vec<usize>,
    bytes: Buffer,
    is_in_order: bool,
    /// How many cells have been given out.
    taken: AtomicUsize,
}

/// Reads a page's stored bytes.
pub(super) type ReadPage<'a> = &'a dyn Fn(&mut Sample<'_>) -> Result<Blob, BoxError>;

impl Part {
    fn is_finished(&self) -> bool {
        self.taken.load(Relaxed) + 1 >= self.bounds.len()
    }

    fn get(&self, ordinal: u32) -> Option<&[u8]> {
        let at = (ordinal as usize).checked_sub(self.first)?;
        Some(&self.bytes[*self.bounds.get(at)?..*self.bounds.get(at + 1)?])
    }
}

fn copy(bytes: &[u8], sample: &mut Sample<'_>) -> Result<Vec<u8>, BoxError> {
    sample.reserve(bytes.len() as u64).map(|()| bytes.into())
}

/// Decodes a page, and gives one of its cells. `keep` sees all of them.
pub(super) fn decode(
    cell: PageCell,
    read: ReadPage<'_>,
    sample: &mut Sample<'_>,
    keep: impl FnOnce(&[&[u8]]),
) -> Result<Vec<u8>, BoxError> {
    let mut reserved = 0;
    let values = values_of_page(read(sample)?, cell, &mut |bytes| {
        reserved += bytes;
        sample.reserve(bytes)
    })?;
    let all: Vec<&[u8]> = values.iter().map(AsRef::as_ref).collect();
    let own = copy(all.get(cell.ordinal as usize).ok_or("its page has too few values")?, sample)?;
    keep(&all);
    drop(values);
    sample.release(reserved);
    Ok(own)
}

impl Pages {
    pub fn new(budget: &Budget) -> Arc<Self> {
        let decoding = std::array::from_fn(|_| Mutex::default());
        let pages = Arc::new(Self { budget: budget.clone(), state: Mutex::default(), decoding });
        budget.register_evictable(Arc::downgrade(&pages) as Weak<dyn Evictable>);
        pages
    }

    pub fn cell(
        &self,
        place: &Place,
        cell: PageCell,
        read: ReadPage<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Vec<u8>, BoxError> {
        let mut whole = place.clone();
        let member = whole.member.as_mut().expect("a page is a part of a file");
        member.packing = Packing::Plain;
        let stamp = member.stamp;
        let page = whole.key(stamp);
        lock(&self.state).cells_taken += 1;
        let mut _only_this_thread = None;
        let found = self.find(page, cell).or_else(|| {
            _only_this_thread = Some(lock(&self.decoding[page as usize % LOCKS]));
            self.find(page, cell)
        });
        if let Some(part) = found {
            let bytes = copy(part.get(cell.ordinal).expect("it has been found"), sample)?;
            part.taken.fetch_add(1, Relaxed);
            return Ok(bytes);
        }
        let is_in_order = sample.batch().is_in_order;
        decode(cell, read, sample, |all| {
            self.keep(page, cell, all, is_in_order);
            self.warn_of_waste(place, cell, all);
        })
    }

    fn find(&self, page: u128, cell: PageCell) -> Option<Arc<Part>> {
        let kept = &mut lock(&self.state).kept;
        let at =
            kept.iter().rposition(|part| part.page == page && part.get(cell.ordinal).is_some())?;
        let part = kept.remove(at)?;
        kept.push_back(part.clone());
        Some(part)
    }

    /// How many parts are kept. It is more than are in use, so that the one to go has been finished.
    fn most_parts(cell: PageCell, is_in_order: bool) -> u64 {
        if is_in_order { PAGES_IN_ORDER } else { u64::from(cell.pages_in_use) * 9 / 8 + 2 }
    }

    fn keep(&self, page: u128, cell: PageCell, all: &[&[u8]], is_in_order: bool) {
        let most_parts = Self::most_parts(cell, is_in_order);
        let room = (self.budget.limit_bytes() / SHARE / most_parts) as usize;
        let cost = |cell: &&[u8]| cell.len() + size_of::<usize>();
        let first =
            if all.iter().map(cost).sum::<usize>() <= room { 0 } else { cell.ordinal as usize };
        let mut total = 0;
        let fitting = all[first..].iter().take_while(|cell| {
            total += cost(cell);
            total <= room
        });
        let cells: Vec<&[u8]> = fitting.copied().collect();
        if cells.len() < 2 {
            return;
        }
        let mut state = lock(&self.state);
        let is_alike = |part: &Arc<Part>| part.is_in_order == is_in_order;
        let is_full = state.kept.iter().filter(|part| is_alike(part)).count() as u64 >= most_parts;
        // A thread that lags may still want the oldest.
        let unwanted = state.kept.iter().position(|part| is_alike(part) && part.is_finished());
        let oldest = unwanted.or_else(|| state.kept.iter().position(is_alike));
        let finished = oldest.filter(|_| is_full).and_then(|at| state.kept.remove(at));
        drop(state);
        drop(finished);
        // Its length also pays for `bounds`.
        let len = cells.iter().map(cost).sum();
        let Some(mut bytes) = self.budget.try_spare_buffer("a table's pages", len) else { return };
        let mut bounds = vec![0];
        for cell in cells {
            let start = bounds[bounds.len() - 1];
            bytes[start..][..cell.len()].copy_from_slice(cell);
            bounds.push(start + cell.len());
        }
        let part = Part { page, first, bounds, bytes, is_in_order, taken: 1.into() };
        lock(&self.state).kept.push_back(part.into());
        self.budget.announce_spare();
    }

    fn warn_of_waste(&self, place: &Place, cell: PageCell, all: &[&[u8]]) {
        let (count, parts) = (all.len() as u64, Self::most_parts(cell, false));
        let mut state = lock(&self.state);
        state.cells_decoded += count;
        state.most_cells = state.most_cells.max(count);
        let is_wasteful = state.cells_decoded > 3 * (state.cells_taken + parts * state.most_cells);
        if is_wasteful && !std::mem::replace(&mut state.has_warned, true) {
            let page_bytes: u64 = all.iter().map(|cell| cell.len() as u64).sum();
            tracing::warn!(
                "the pages of {:?} can only be decoded whole, and each is being decoded many times. That \
                 stops with the loader's own shuffle and a memory_budget of {}, or with a copy on a disk \
                 that is uncompressed or in Snappy",
                Place::new(place.path()).name(),
                ByteSize((SHARE * parts * page_bytes).next_multiple_of(1 << 20)),
            );
        }
    }
}

impl Evictable for Pages {
    fn evict_one(&self) -> bool {
        let oldest = lock(&self.state).kept.pop_front();
        oldest.is_some()
    }
}

impl fmt::Debug for Pages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Pages")
    }
}
