//! Where a loader is in its epochs, for resuming.

use serde::{Deserialize, Serialize};

use crate::Error;

const VERSION: u32 = 1;

/// What [`DataLoader::state_dict`](crate::DataLoader::state_dict) gives. Store it with serde; as
/// JSON it is under 200 bytes, and the same on every rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoaderState {
    version: u32,
    /// The epoch that it is in.
    pub epoch: u64,
    /// How many samples of that epoch the ranks have received between them.
    pub position: u64,
    /// Text, since many readers of JSON round large numbers.
    seed: String,
    order: String,
    len: u64,
    fingerprint: String,
}

impl LoaderState {
    pub(crate) fn new(
        [epoch, position]: [u64; 2],
        seed: u64,
        shuffle: bool,
        [len, fingerprint]: [u64; 2],
    ) -> Self {
        let order = if shuffle { "shuffled" } else { "sequential" }.into();
        Self {
            version: VERSION,
            epoch,
            position,
            seed: seed.to_string(),
            order,
            len,
            fingerprint: format!("{fingerprint:016x}"),
        }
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
        } else if self.fingerprint != own.fingerprint {
            "it is from other data: the files' names, labels or order differ. Start a new epoch instead".into()
        } else if self.order != own.order {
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

/// Epochs and positions.
#[derive(Debug, Default)]
pub(crate) struct Cursor {
    /// Where the next pass begins.
    next: [u64; 2],
    /// Where the latest pass is, unless it has ended.
    latest: Option<[u64; 2]>,
    passes: u64,
}

impl Cursor {
    /// Gives the pass's number, and where it begins.
    pub fn begin(&mut self) -> (u64, [u64; 2]) {
        let start = self.next;
        (self.next, self.latest, self.passes) =
            ([start[0].wrapping_add(1), 0], Some(start), self.passes + 1);
        (self.passes, start)
    }

    /// With no position, the pass has ended.
    pub fn advance(&mut self, pass: u64, position: Option<u64>) {
        if pass == self.passes {
            self.latest = self.latest.zip(position).map(|([epoch, _], position)| [epoch, position]);
        }
    }

    /// A state that has been loaded for this epoch still holds.
    pub fn set_epoch(&mut self, epoch: u64) {
        self.latest.take_if(|latest| latest[0] != epoch);
        if self.next[0] != epoch {
            self.next = [epoch, 0];
        }
    }

    pub fn get(&self) -> [u64; 2] {
        self.latest.unwrap_or(self.next)
    }

    pub fn set(&mut self, place: [u64; 2]) {
        (self.next, self.latest) = (place, None);
    }
}
