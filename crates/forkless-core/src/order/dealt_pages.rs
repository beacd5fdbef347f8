//! The shuffle for a table whose pages can only be decoded whole.
//!
//! The pages are shuffled, laid end to end, and cut into 64 lanes. Each round takes the next sample
//! of every lane. So a page is in use for one stretch of a pass, and yet a batch of 64 comes from 64
//! places. The order does not depend on the budget, which only decides how much of a page is kept.

use super::{Permutation, ShardLayout, shards::ShuffledShards};
use crate::rng::key;

/// How many lanes there are.
pub const PAGES_AT_ONCE: u64 = 64;

#[derive(Clone, Debug)]
pub struct DealtPages {
    pages: ShuffledShards,
    key: u64,
}

impl DealtPages {
    pub(super) fn new(pages: ShardLayout<'_>, key: u64) -> Self {
        Self { pages: ShuffledShards::new(pages.ends, key), key }
    }

    pub(super) fn index_at(&self, position: u64) -> u64 {
        let len = self.pages.len;
        // The first lanes are longer by one sample, and the last round has only those.
        let (rounds, longer) = (len / PAGES_AT_ONCE, len % PAGES_AT_ONCE);
        let round = position / PAGES_AT_ONCE;
        let lanes = if round < rounds { PAGES_AT_ONCE } else { longer };
        let lane =
            Permutation::new(lanes, key(&[self.key, round])).index_at(position % PAGES_AT_ONCE);
        let place = lane * rounds + lane.min(longer) + round;
        // Each epoch cuts the lanes at other places.
        self.pages.index_at((place + self.key % len) % len)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn order(len: u64, page: u64) -> Vec<u64> {
        let ends: Vec<u64> = (1..=len.div_ceil(page)).map(|at| len.min(at * page)).collect();
        let pages =
            ShardLayout { ends: &ends, run: 1, sample_bytes: 1, is_remote: false, is_paged: true };
        let shuffle = DealtPages::new(pages, key(&[len]));
        (0..len).map(|position| shuffle.index_at(position)).collect()
    }

    #[test]
    fn it_is_a_permutation() {
        for len in (0..200).chain([1023, 1024, 1025, 40_003]) {
            for page in [1, 7, 100] {
                let mut indices = order(len, page);
                indices.sort_unstable();
                assert!(indices.into_iter().eq(0..len), "{len} {page}");
            }
        }
    }

    #[test]
    fn a_batch_has_many_pages_and_each_is_gone_through_in_one_stretch() {
        let order = order(40_000, 100);
        let pages = |batch: &[u64]| batch.iter().map(|index| index / 100).collect::<HashSet<_>>();
        let batches: Vec<_> = order.chunks(64).map(pages).collect();
        assert!(batches.iter().all(|pages| pages.len() == 64));
        let begun: usize =
            batches.windows(2).map(|pair| pair[1].difference(&pair[0]).count()).sum();
        assert!(begun <= 400);
    }
}
