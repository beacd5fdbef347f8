//! Which sample comes at each position of an epoch, and which random stream it gets. The loader and
//! the Python package both take their order from here.

mod buckets;
mod dealt_pages;
mod dealt_runs;
mod schedule;
mod shards;
mod whole_runs;

use std::sync::Arc;

pub use buckets::{Buckets, Grouping};
use dealt_pages::DealtPages;
pub use dealt_pages::PAGES_AT_ONCE;
use dealt_runs::DealtRuns;
pub use schedule::Schedule;
pub use shards::{ShardLayout, ShardOrder};
use whole_runs::WholeRuns;

use crate::rng::{Rng, key, mix};

const SHUFFLE: u64 = 1;
const SAMPLE: u64 = 2;
const REPLACEMENT: u64 = 3;
const RANK: u64 = 4;
const WEIGHTED: u64 = 5;
/// Neighbours in a batch whose indices rise by at most this are taken to be in order. Ranks that
/// take samples in turn leave such gaps.
const MOST_GAP_IN_ORDER: u64 = 64;

/// The source of every random choice in one epoch.
#[derive(Clone, Copy, Debug)]
pub struct EpochKey(u64);

#[allow(missing_docs)]
impl EpochKey {
    pub fn new(seed: u64, epoch: u64) -> Self {
        Self(key(&[seed, epoch]))
    }

    /// Other streams for each rank, since a user's sampler may give several the same sample.
    pub fn for_rank(self, rank: u64) -> Self {
        if rank == 0 { self } else { Self(key(&[self.0, RANK, rank])) }
    }

    /// `resumed` is the order of shards that a loaded state names.
    pub fn order(
        self,
        len: u64,
        shuffle: bool,
        shards: Option<ShardLayout<'_>>,
        resumed: Option<ShardOrder>,
    ) -> Order {
        let key = key(&[self.0, SHUFFLE]);
        let arrangement =
            match shards.map(|shards| (resumed.unwrap_or(ShardOrder::of(shards)), shards)) {
                _ if !shuffle => Arrangement::Sequential,
                None | Some((ShardOrder::BySample, _)) => Arrangement::Shuffled(self.shuffle(len)),
                Some((ShardOrder::DealtRuns, shards)) => {
                    Arrangement::DealtRuns(DealtRuns::new(shards, len, key))
                }
                Some((ShardOrder::DealtPages, shards)) => {
                    Arrangement::DealtPages(DealtPages::new(shards, key))
                }
                Some((ShardOrder::WholeRuns, shards)) => {
                    Arrangement::WholeRuns(WholeRuns::new(shards, key))
                }
            };
        Order { len, arrangement }
    }

    fn shuffle(self, len: u64) -> Permutation {
        Permutation::new(len, key(&[self.0, SHUFFLE]))
    }

    pub fn stream(self, position: u64, attempt: u32) -> Rng {
        Rng::new(key(&[self.0, SAMPLE, position, attempt.into()]))
    }

    /// A number from 0 up to 1.
    pub(crate) fn weighted_draw(self, position: u64) -> f64 {
        Rng::new(key(&[self.0, WEIGHTED, position])).uniform(0.0, 1.0)
    }

    pub fn replacement(self, position: u64, attempt: u32, len: u64) -> u64 {
        Rng::new(key(&[self.0, REPLACEMENT, position, attempt.into()])).below(len)
    }
}

/// The index at each position of an epoch.
#[derive(Clone, Debug)]
pub struct Order {
    len: u64,
    arrangement: Arrangement,
}

#[derive(Clone, Debug)]
enum Arrangement {
    Sequential,
    Shuffled(Permutation),
    DealtRuns(DealtRuns),
    DealtPages(DealtPages),
    WholeRuns(WholeRuns),
}

impl Order {
    /// The index at a position. Positions past the end wrap round to the start.
    pub fn index_at(&self, position: u64) -> u64 {
        let position = position % self.len;
        match &self.arrangement {
            Arrangement::Sequential => position,
            Arrangement::Shuffled(permutation) => permutation.index_at(position),
            Arrangement::DealtRuns(shuffle) => shuffle.index_at(position),
            Arrangement::DealtPages(shuffle) => shuffle.index_at(position),
            Arrangement::WholeRuns(shuffle) => shuffle.index_at(position),
        }
    }
}

/// A shuffle of `0..len` with no table: a Feistel cipher, applied until it lands below `len`.
#[derive(Clone, Debug)]
struct Permutation {
    len: u64,
    low_bits: u32,
    high_bits: u32,
    round_keys: [[u64; 2]; 6],
}

impl Permutation {
    /// A narrower cipher reaches too few permutations to look uniform.
    const MIN_BITS: u32 = 8;

    fn new(len: u64, key: u64) -> Self {
        let bits = (u64::BITS - len.leading_zeros()).max(Self::MIN_BITS);
        let mut rng = Rng::new(key);
        let round_keys = std::array::from_fn(|_| [rng.next_u64(), rng.next_u64()]);
        Self { len, low_bits: bits / 2, high_bits: bits - bits / 2, round_keys }
    }

    /// The index at a position below the length.
    fn index_at(&self, position: u64) -> u64 {
        debug_assert!(position < self.len);
        let mut value = self.encrypt(position);
        while value >= self.len {
            value = self.encrypt(value);
        }
        value
    }

    fn encrypt(&self, value: u64) -> u64 {
        let (mut high, mut low) = (value >> self.low_bits, value & ((1 << self.low_bits) - 1));
        for [first, second] in self.round_keys {
            high ^= mix(low ^ first) >> (u64::BITS - self.high_bits);
            low ^= mix(high ^ second) >> (u64::BITS - self.low_bits);
        }
        high << self.low_bits | low
    }
}

/// The samples of one batch.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct BatchOrder {
    pub first_position: u64,
    pub indices: Vec<u64>,
    /// Rows to allocate. A short last batch takes a full buffer, which the pool already has.
    pub capacity: usize,
    /// The samples that may replace a bad one, or join one in a mosaic. With `None`, all may.
    pub candidates: Option<Arc<[u64]>>,
    /// The height and width that its pictures are fitted to.
    pub bucket: Option<[usize; 2]>,
}

impl BatchOrder {
    /// The sample that stands in for a row's own at one attempt.
    pub fn replacement(&self, key: EpochKey, row: usize, attempt: u32, dataset_len: u64) -> u64 {
        let draw = |count| key.replacement(self.first_position + row as u64, attempt, count);
        match &self.candidates {
            None => draw(dataset_len),
            Some(candidates) => candidates[draw(candidates.len() as u64) as usize],
        }
    }

    /// What the sample `index` is told when it is loaded into `row`.
    pub(crate) fn context(&self, row: usize, index: u64) -> BatchContext {
        let around = &self.indices[row.saturating_sub(1)..self.indices.len().min(row + 2)];
        let rises = |pair: &[u64]| (1..=MOST_GAP_IN_ORDER).contains(&pair[1].wrapping_sub(pair[0]));
        let is_in_order = match around {
            [_] => index == self.first_position,
            _ => index == self.indices[row] && around.windows(2).all(rises),
        };
        BatchContext { candidates: self.candidates.clone(), bucket: self.bucket, is_in_order }
    }
}

/// What a sample knows of its batch.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct BatchContext {
    /// As in [`BatchOrder`], like `bucket`.
    pub candidates: Option<Arc<[u64]>>,
    pub bucket: Option<[usize; 2]>,
    /// Whether the samples seem to come in the dataset's order. No result may depend on it.
    pub is_in_order: bool,
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn shuffled(len: u64, seed: u64, epoch: u64) -> Vec<u64> {
        let permutation = EpochKey::new(seed, epoch).shuffle(len);
        (0..len).map(|position| permutation.index_at(position)).collect()
    }

    /// Pearson's statistic against equal cells, in standard deviations from its mean.
    fn deviation(counts: impl Iterator<Item = u64>, cells: u64, draws: u64) -> f64 {
        let expected = draws as f64 / cells as f64;
        let chi2 = counts.map(|n| (n * n) as f64 / expected).sum::<f64>() - draws as f64;
        (chi2 - (cells - 1) as f64) / (2.0 * (cells - 1) as f64).sqrt()
    }

    #[test]
    fn every_length_is_permuted() {
        for len in (0..300).chain([1023, 1024, 1025, 65_537]) {
            let mut indices = shuffled(len, len, 3);
            indices.sort_unstable();
            assert!(indices.into_iter().eq(0..len), "{len}");
        }
    }

    #[test]
    fn all_orders_of_a_short_dataset_are_equally_likely() {
        for (len, orders) in [(2, 2), (3, 6), (4, 24), (5, 120)] {
            let mut counts = HashMap::new();
            for epoch in 0..12_000 {
                *counts.entry(shuffled(len, 0, epoch)).or_insert(0) += 1;
            }
            assert!(deviation(counts.into_values(), orders, 12_000) < 4.0, "{len}");
        }
    }

    #[test]
    fn neighbouring_positions_are_independent_at_odd_lengths() {
        for len in [7, 33, 255, 257] {
            let (mut counts, draws) = (HashMap::new(), 200_000);
            for seed in 0..draws {
                let permutation = EpochKey::new(seed, 0).shuffle(len);
                *counts.entry([0, 1].map(|p| permutation.index_at(p))).or_insert(0) += 1;
            }
            assert!(deviation(counts.into_values(), len * (len - 1), draws) < 4.0, "{len}");
        }
    }

    #[test]
    fn seed_and_epoch_do_not_add_up() {
        assert_ne!(shuffled(100, 1, 0), shuffled(100, 0, 1));
    }

    #[test]
    fn billions_of_samples_need_no_table() {
        let permutation = EpochKey::new(0, 0).shuffle(5_000_000_000);
        let high = (0..1000).filter(|&p| permutation.index_at(p) >= 2_500_000_000).count();
        assert!((430..570).contains(&high));
    }
}
