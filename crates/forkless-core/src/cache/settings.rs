//! A cache's settings, which the Rust builders, config files and Python all fill in.

use serde::Deserialize;

use crate::ByteSize;

/// What a full cache does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CachePolicy {
    /// It keeps what it has. In a shuffled or a fixed order, this hits as often as any can.
    #[default]
    Keep,
    /// It drops what has gone unused for longest, which suits samples that soon come again.
    Lru,
}

/// What a cache holds of an image, a mask or a depth map. Of other files it holds the bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CacheContents {
    /// Pixels if the transforms begin with a fixed resize or crop, and otherwise bytes.
    #[default]
    Auto,
    /// The pixels as they are before the first random transform.
    Pixels,
    /// The file's bytes.
    Bytes,
}

/// Keeps files or their pixels between epochs, within the budget. It never changes a result.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Cache {
    pub(super) size: ByteSize,
    #[serde(default)]
    pub(super) policy: CachePolicy,
    #[serde(default)]
    pub(super) shared: bool,
    #[serde(default)]
    pub(super) holds: CacheContents,
}

impl Cache {
    /// A cache of at most `bytes`.
    pub fn new(bytes: u64) -> Self {
        Self {
            size: ByteSize(bytes),
            policy: CachePolicy::default(),
            shared: false,
            holds: CacheContents::default(),
        }
    }

    /// The bytes that one rank is charged: all of its own cache, or its share of a shared one.
    #[doc(hidden)]
    pub fn own_bytes(&self) -> u64 {
        self.size.0.div_ceil(if self.shared { crate::machine::local_ranks() } else { 1 })
    }

    /// What it does when it is full. The default is to keep what it has.
    pub fn policy(self, policy: CachePolicy) -> Self {
        Self { policy, ..self }
    }

    /// Whether the ranks of a machine hold one copy between them. By default each has its own.
    pub fn shared(self, shared: bool) -> Self {
        Self { shared, ..self }
    }

    /// What it holds. The default depends on the transforms.
    pub fn holds(self, holds: CacheContents) -> Self {
        Self { holds, ..self }
    }
}
