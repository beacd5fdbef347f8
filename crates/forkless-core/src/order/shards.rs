//! Which shuffle the samples of shards get. An epoch's order and a saved state both ask here.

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
}

/// The ways in which shards are shuffled. A saved state names the one that its epoch has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShardOrder {
    /// A true permutation, as files get.
    BySample,
    /// Runs of neighbours are read at once, and dealt out over many batches.
    DealtRuns,
    /// A batch is a few whole runs. Only a saved state asks for it.
    WholeRuns,
}

impl ShardOrder {
    /// The one that a new epoch gets.
    pub fn of(shards: ShardLayout<'_>) -> Self {
        if shards.is_remote { Self::DealtRuns } else { Self::BySample }
    }

    /// What a saved state calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::BySample => "shuffled by sample",
            Self::DealtRuns => "shuffled in dealt runs",
            Self::WholeRuns => "shuffled",
        }
    }

    /// The one with this `name`.
    pub fn named(name: &str) -> Option<Self> {
        [Self::BySample, Self::DealtRuns, Self::WholeRuns]
            .into_iter()
            .find(|order| order.name() == name)
    }
}
