//! The shuffle that forkless 0.1 gave shards, in which a batch is a few runs of neighbours. It mixes
//! poorly, and serves only to finish an epoch from a state that was saved in it.

use super::{Permutation, ShardLayout, shards::ShuffledShards};
use crate::rng::key;

/// Runs in a window.
const WINDOW: u64 = 2048;
/// Samples are last shuffled within groups of this many positions. A rank's batch is a block of
/// positions, so with much larger groups no rank would get a whole run.
const GROUP: u64 = 64;

/// Shuffles the shards, then the runs within windows of them, then the samples of a few runs.
#[derive(Clone, Debug)]
pub struct WholeRuns {
    shards: ShuffledShards,
    run: u64,
    key: u64,
}

impl WholeRuns {
    pub(super) fn new(ShardLayout { ends, run, .. }: ShardLayout<'_>, key: u64) -> Self {
        Self { shards: ShuffledShards::new(ends, key), run, key }
    }

    pub(super) fn index_at(&self, position: u64) -> u64 {
        let in_runs = self.shuffle_within(position, GROUP, 1);
        let in_order = self.shuffle_within(in_runs, WINDOW * self.run, self.run);
        // Each epoch cuts the runs at other places.
        self.shards.index_at((in_order + self.key % self.run) % self.shards.len)
    }

    /// Cuts the positions into blocks, and each block into pieces, and shuffles each block's pieces.
    /// A last piece that is short stays in its place.
    fn shuffle_within(&self, position: u64, block: u64, piece: u64) -> u64 {
        let start = position / block * block;
        let at = (position - start) / piece;
        let pieces = (self.shards.len - start).min(block) / piece;
        let moved = if at < pieces {
            Permutation::new(pieces, key(&[self.key, block, start])).index_at(at)
        } else {
            at
        };
        start + moved * piece + (position - start) % piece
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_a_permutation_whose_batches_are_a_few_runs_from_several_shards() {
        let ends = [0, 3001, 3001, 9000, 20_011, 40_000, 40_003];
        for (key, run) in [(1, 1), (2, 8), (3, 16)] {
            let shuffle = WholeRuns::new(
                ShardLayout {
                    ends: &ends,
                    run,
                    sample_bytes: 1,
                    is_remote: false,
                    is_paged: false,
                },
                key,
            );
            let mut order: Vec<u64> =
                (0..40_003).map(|position| shuffle.index_at(position)).collect();
            assert!(order.windows(2).filter(|pair| pair[0] + 1 == pair[1]).count() < 1000);
            for batch in order.chunks_exact_mut(64).take(100) {
                batch.sort_unstable();
                assert!(batch.chunk_by(|a, b| a + 1 == *b).count() as u64 <= 64 / run + 2);
                assert!(batch[63] - batch[0] > 100);
            }
            order.sort_unstable();
            assert!(order.into_iter().eq(0..40_003));
        }
    }
}
