//! Which shuffle the samples of shards get. An epoch's order and a saved state both ask here.

use super::Permutation;

/// How a dataset's samples lie in its shards.
#[derive(Clone, Copy, Debug)]
pub struct ShardLayout<'a> {
    /// The index at which each shard ends.
    pub ends: &'a [u64],
    /// How many samples are worth reading at once. It divides 64.
    pub run: u64,
    /// The mean size of a sample.
    pub sample_bytes: u64,
    /// Whether any shard is read from an address.
    pub is_remote: bool,
    /// Whether the shards are the pages of a table, each of which can only be decoded whole.
    pub is_paged: bool,
}

/// The samples with their shards in another order, and each shard's own in theirs.
#[derive(Clone, Debug)]
pub(super) struct ShuffledShards {
    /// Each shard's place among the shuffled ones, and its first index.
    starts: Vec<(u64, u64)>,
    pub len: u64,
}

impl ShuffledShards {
    pub fn new(ends: &[u64], key: u64) -> Self {
        let shards = Permutation::new(ends.len() as u64, key);
        let mut starts = Vec::with_capacity(ends.len());
        let mut len = 0;
        for at in 0..ends.len() as u64 {
            let shard = shards.index_at(at) as usize;
            let first = if shard == 0 { 0 } else { ends[shard - 1] };
            starts.push((len, first));
            len += ends[shard] - first;
        }
        Self { starts, len }
    }

    pub fn index_at(&self, place: u64) -> u64 {
        let (start, first) = self.starts[self.starts.partition_point(|shard| shard.0 <= place) - 1];
        first + place - start
    }
}

/// The ways in which shards are shuffled. A saved state names the one that its epoch has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShardOrder {
    /// A true permutation, as files get.
    BySample,
    /// Runs of neighbours are read at once, and dealt out over many batches.
    DealtRuns,
    /// Some pages at a time are dealt out, each in its own order.
    DealtPages,
    /// A batch is a few whole runs. Only a saved state asks for it.
    WholeRuns,
}

impl ShardOrder {
    /// The one that a new epoch gets.
    pub fn of(shards: ShardLayout<'_>) -> Self {
        match shards {
            ShardLayout { is_paged: true, .. } => Self::DealtPages,
            ShardLayout { is_remote: true, .. } => Self::DealtRuns,
            ShardLayout { .. } => Self::BySample,
        }
    }

    /// What a saved state calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::BySample => "shuffled by sample",
            Self::DealtRuns => "shuffled in dealt runs",
            Self::DealtPages => "shuffled in dealt pages",
            Self::WholeRuns => "shuffled",
        }
    }

    /// The one with this `name`.
    pub fn named(name: &str) -> Option<Self> {
        [Self::BySample, Self::DealtRuns, Self::DealtPages, Self::WholeRuns]
            .into_iter()
            .find(|order| order.name() == name)
    }
}
