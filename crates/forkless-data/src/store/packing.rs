//! How a table's cell is held in the bytes that its [`Place`](super::Place) names. The `forkless`
//! crate unpacks it when a sample opens it.

use std::io;

use serde::{Deserialize, Serialize};

use super::snappy;

/// What must be done to a member's stored bytes to get its contents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Packing {
    /// Nothing.
    #[default]
    Plain,
    /// They are some blocks of a Snappy stream.
    Snappy(SnappyPart),
    /// They are a page of Parquet, which can only be decoded whole.
    Page(PageCell),
}

/// The part of some Snappy blocks that is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct SnappyPart {
    pub skip: u32,
    pub len: u32,
}

/// One value of a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PageCell {
    /// The page's compression, by Parquet's number for it.
    pub(crate) codec: u8,
    /// The definition level of a value that is not null.
    pub(crate) level: u8,
    /// Its number among the page's values that are not null.
    pub ordinal: u32,
    /// How many pages a shuffled pass has in use at one time.
    pub pages_in_use: u32,
}

impl Packing {
    /// Tells it from the other cells that the same bytes hold.
    pub(super) fn number(self) -> u64 {
        match self {
            Self::Plain => 0,
            Self::Snappy(part) => part.skip.into(),
            Self::Page(cell) => cell.ordinal.into(),
        }
    }
}

impl SnappyPart {
    /// The memory that [`Self::unpack`] takes.
    pub fn unpacked_len(self) -> u64 {
        u64::from(self.skip) + u64::from(self.len)
    }

    /// The contents, after `skip` other bytes.
    pub fn unpack(self, stored: &[u8]) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.unpacked_len() as usize];
        snappy::decode(stored, &mut bytes, drop)
            .ok_or_else(|| io::Error::other("its compressed bytes are damaged"))?;
        Ok(bytes)
    }
}
