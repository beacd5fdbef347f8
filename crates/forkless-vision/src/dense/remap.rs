//! Gives a mask's classes other numbers.

use std::collections::BTreeMap;

use super::MAX_CLASS;

/// Classes below this are looked up in a table.
const TABLE_LEN: usize = 1 << 12;

/// A new number for some classes. Any other keeps its own.
#[derive(Debug)]
pub struct Remap {
    table: Vec<i64>,
    pairs: BTreeMap<i64, i64>,
}

impl Remap {
    /// `pairs` lead from the stored number to the new one.
    pub fn new(pairs: BTreeMap<i64, i64>) -> Result<Self, String> {
        if let Some(class) = pairs.values().find(|class| class.unsigned_abs() >= MAX_CLASS as u64) {
            return Err(format!("remap gives {class}, but classes must be below {MAX_CLASS}"));
        }
        let table = (0..TABLE_LEN as i64).map(|class| *pairs.get(&class).unwrap_or(&class));
        Ok(Self { table: table.collect(), pairs })
    }

    /// The pairs, one after another.
    pub fn numbers(&self) -> Vec<i64> {
        self.pairs.iter().flat_map(|(&from, &to)| [from, to]).collect()
    }

    #[inline]
    pub(super) fn get(&self, class: i64) -> i64 {
        *self.table.get(class as usize).or_else(|| self.pairs.get(&class)).unwrap_or(&class)
    }
}
