//! Idle buffers, which the ledger keeps mapped for reuse because a fresh page costs a fault.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::sys::Pages;

/// A buffer that nobody has wanted for this long goes back to the kernel.
const STALE: Duration = Duration::from_secs(10);

/// The idle buffers, oldest first.
#[derive(Default)]
pub(super) struct Pool {
    idle: VecDeque<(Pages, Instant)>,
    bytes: u64,
}

impl Pool {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn put(&mut self, pages: Pages) {
        self.bytes += pages.len() as u64;
        self.idle.push_back((pages, Instant::now()));
    }

    /// The most recently used buffer, and so the warmest, of `len` bytes.
    pub fn take(&mut self, len: usize) -> Option<Pages> {
        self.remove(self.idle.iter().rposition(|(pages, _)| pages.len() == len)?)
    }

    /// The smallest scratch of `least..=most` bytes, or else the largest below that, to be grown.
    /// Mapping a new one instead would leave the pool with one of every size ever asked for.
    pub fn take_scratch(&mut self, least: usize, most: usize) -> Option<Pages> {
        let all = self.idle.iter().map(|idle| &idle.0).enumerate().rev();
        let usable = all.filter(|(_, pages)| pages.is_scratch && pages.len() <= most);
        let (at, _) =
            usable.min_by_key(|(_, pages)| (pages.len() < least, pages.len().abs_diff(least)))?;
        self.remove(at)
    }

    /// The smallest page-locked buffer of `least..=most` bytes.
    pub fn take_locked(&mut self, least: usize, most: usize) -> Option<Pages> {
        let all = self.idle.iter().map(|idle| &idle.0).enumerate().rev();
        let locked = all.filter(|(_, pages)| pages.lock.is_some());
        let usable = locked.filter(|(_, pages)| (least..=most).contains(&pages.len()));
        self.remove(usable.min_by_key(|(_, pages)| pages.len())?.0)
    }

    pub fn take_oldest(&mut self) -> Option<Pages> {
        self.remove(0)
    }

    pub fn has_stale(&self) -> bool {
        self.idle.front().is_some_and(|(_, since)| since.elapsed() > STALE)
    }

    fn remove(&mut self, at: usize) -> Option<Pages> {
        let (pages, _) = self.idle.remove(at)?;
        self.bytes -= pages.len() as u64;
        Some(pages)
    }
}
