//! Where a loader is in its epochs: the position that it keeps, and the state that users save.

use serde::{Deserialize, Serialize};

use crate::{
    Error, LoaderOptions,
    order::{ShardLayout, ShardOrder},
};

const VERSION: u32 = 1;

/// What [`DataLoader::state_dict`](crate::DataLoader::state_dict) gives. Store it with serde; as
/// JSON it is under 200 bytes, and the same on every rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoaderState {
    version: u32,
    /// The epoch that it is in.
    pub epoch: u64,
    /// How many samples of that epoch the ranks have received between them, or with buckets, batches.
    pub position: u64,
    /// Text, since many readers of JSON round large numbers.
    seed: String,
    order: String,
    len: u64,
    fingerprint: String,
}

impl LoaderState {
    pub(crate) fn new(
        position: Position,
        options: &LoaderOptions,
        len: u64,
        fingerprint: u64,
        shards: Option<ShardLayout<'_>>,
    ) -> Self {
        let shard_order =
            shards.map(|shards| position.shard_order.unwrap_or(ShardOrder::of(shards)));
        let shuffled = shard_order.map_or("shuffled", ShardOrder::name);
        let order = if options.shuffle { shuffled } else { "sequential" }.into();
        Self {
            version: VERSION,
            epoch: position.epoch,
            position: position.samples,
            seed: options.seed.to_string(),
            order,
            len,
            fingerprint: format!("{fingerprint:016x}"),
        }
    }

    /// Where a pass that goes on from it begins.
    pub(crate) fn start(&self) -> Position {
        Position { epoch: self.epoch, samples: self.position, shard_order: self.shard_order() }
    }

    /// It does not if Python ran all of the dataset, which a later release may read natively.
    fn knows_its_files(&self) -> bool {
        self.fingerprint.bytes().any(|digit| digit != b'0')
    }

    /// A loader of shards can finish an epoch in any of their orders.
    fn shard_order(&self) -> Option<ShardOrder> {
        ShardOrder::named(&self.order)
    }

    /// Says why a loader whose own state is `own` cannot go on from this one.
    #[doc(hidden)]
    pub fn check(&self, own: &Self) -> Result<(), Error> {
        let problem = if self.version != VERSION {
            format!(
                "it has version {}, but this forkless reads version {VERSION}. Upgrade forkless",
                self.version
            )
        } else if self.len != own.len {
            format!(
                "it is from a dataset of {} samples, but this one has {}. Start a new epoch instead",
                self.len, own.len
            )
        } else if self.knows_its_files() && self.fingerprint != own.fingerprint {
            "it is from other data: the files' names, labels or order differ, or the subset, weights or buckets do. Start a new epoch instead".into()
        } else if self.order != own.order && self.shard_order().and(own.shard_order()).is_none() {
            format!(
                "its order is {}, but this loader's is {}. Keep it as it was until the epoch ends",
                self.order, own.order
            )
        } else if self.seed != own.seed {
            format!(
                "its seed is {}, but this loader's is {}. Give the same seed",
                self.seed, own.seed
            )
        } else {
            return Ok(());
        };
        Err(Error::InvalidArgument(format!("cannot resume from this state, as {problem}")))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Position {
    pub epoch: u64,
    /// How many samples of the epoch the ranks have received between them.
    pub samples: u64,
    /// The order that a loaded state gives shards, for this epoch only.
    pub shard_order: Option<ShardOrder>,
}

/// Follows a loader from pass to pass.
#[derive(Debug, Default)]
pub(crate) struct Cursor {
    /// Where the next pass begins.
    next: Position,
    /// Where the latest pass is, unless it has ended.
    latest: Option<Position>,
    passes: u64,
}

impl Cursor {
    /// Starts a pass. Gives its number, and where it begins.
    pub fn begin(&mut self) -> (u64, Position) {
        let start = self.next;
        self.next = Position { epoch: start.epoch.wrapping_add(1), ..Position::default() };
        self.latest = Some(start);
        self.passes += 1;
        (self.passes, start)
    }

    /// Notes how far a pass has come, or with `None` that it has ended. Only the latest one counts.
    pub fn advance(&mut self, pass: u64, samples: Option<u64>) {
        if pass != self.passes {
            return;
        }
        match (&mut self.latest, samples) {
            (Some(latest), Some(samples)) => latest.samples = samples,
            _ => self.latest = None,
        }
    }

    /// Sets the next pass's epoch. A position that has been loaded for that same epoch is kept.
    pub fn set_epoch(&mut self, epoch: u64) {
        self.latest.take_if(|latest| latest.epoch != epoch);
        if self.next.epoch != epoch {
            self.next = Position { epoch, ..Position::default() };
        }
    }

    pub fn get(&self) -> Position {
        self.latest.unwrap_or(self.next)
    }

    pub fn set(&mut self, position: Position) {
        self.next = position;
        self.latest = None;
    }
}
