//! The shuffle for shards behind an address, where each request costs time and money.
//!
//! The samples are cut into runs of neighbours, and all runs are shuffled. Then 64 runs at a time are
//! dealt out: one sample of each, then the next of each. So one request serves a whole run, and yet
//! a batch of 64 comes from 64 places.

use super::{Permutation, ShardLayout};
use crate::rng::key;

/// How many runs are dealt out together.
const PLACES: u64 = 64;

impl ShardLayout<'_> {
    /// The length of the blocks of positions that whole runs are dealt into.
    pub fn dealt_block(&self) -> u64 {
        PLACES * self.dealt_run()
    }

    /// A small dataset has shorter runs, so that there are enough of them.
    fn dealt_run(&self) -> u64 {
        let len = self.ends.last().copied().unwrap_or(0);
        self.run.min(1 << (len / PLACES).max(1).ilog2())
    }
}

#[derive(Clone, Debug)]
pub struct DealtRuns {
    runs: Permutation,
    len: u64,
    run: u64,
    key: u64,
}

impl DealtRuns {
    pub(super) fn new(shards: ShardLayout<'_>, len: u64, key: u64) -> Self {
        let run = shards.dealt_run();
        Self { runs: Permutation::new(len / run, key), len, run, key }
    }

    pub(super) fn index_at(&self, position: u64) -> u64 {
        let runs = self.len / self.run;
        // What is left over of the last run comes last.
        let place = if position < runs * self.run { self.deal(position, runs) } else { position };
        // Each epoch cuts the runs at other places.
        (place + self.key % self.len) % self.len
    }

    fn deal(&self, position: u64, runs: u64) -> u64 {
        // The last block also takes the runs that are too few for a block of their own.
        let last_block = (runs / PLACES).max(1) - 1;
        let block = (position / (PLACES * self.run)).min(last_block);
        let first_run = block * PLACES;
        let width = if block == last_block { runs - first_run } else { PLACES };
        let within = position - first_run * self.run;
        let round = within / width;
        let turn = Permutation::new(width, key(&[self.key, block, round])).index_at(within % width);
        self.runs.index_at(first_run + turn) * self.run + round
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(len: u64, run: u64) -> Vec<u64> {
        let shuffle = DealtRuns::new(
            ShardLayout { ends: &[len], run, sample_bytes: 1, is_remote: true, is_paged: false },
            len,
            key(&[len]),
        );
        (0..len).map(|position| shuffle.index_at(position)).collect()
    }

    fn places(indices: &[u64]) -> usize {
        let mut sorted = indices.to_vec();
        sorted.sort_unstable();
        sorted.chunk_by(|a, b| a + 1 == *b).count()
    }

    #[test]
    fn it_is_a_permutation() {
        for len in (0..200).chain([1023, 1024, 1025, 2047, 40_003]) {
            for run in [1, 4, 16] {
                let mut indices = order(len, run);
                indices.sort_unstable();
                assert!(indices.into_iter().eq(0..len), "{len} {run}");
            }
        }
    }

    #[test]
    fn a_batch_has_many_places_and_a_block_has_whole_runs() {
        let order = order(40_000, 16);
        assert!(order.windows(64).step_by(7).all(|batch| places(batch) >= 32));
        assert!(order.chunks(1024).take(38).all(|block| places(block) <= 65));
    }
}
