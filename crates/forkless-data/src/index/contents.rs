//! An index as plain data, which a pickled Python dataset carries to another process.

use std::path::PathBuf;

use forkless_core::{Budget, Error};

use super::{Index, Packed, Rows};

/// All that an index in memory holds.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct IndexContents {
    pub root: PathBuf,
    /// Each is its path, NUL and 7 bytes of label, as in a saved index.
    pub rows: Vec<u8>,
    pub has_segments: bool,
    pub classes: Vec<String>,
    pub new_labels: Vec<i64>,
}

impl Index {
    /// `None` if it is so large that it is in a file.
    pub fn contents(&self) -> Option<IndexContents> {
        let Rows::Packed(packed) = &self.rows else { return None };
        let mut rows = Vec::new();
        for (path, label) in (0..self.len()).map(|index| packed.get(index)) {
            rows.extend_from_slice(path);
            rows.extend_from_slice(&(label << 8).to_le_bytes());
        }
        Some(IndexContents {
            root: self.root.clone(),
            rows,
            has_segments: self.has_segments,
            classes: self.classes().to_vec(),
            new_labels: self.new_labels.clone(),
        })
    }

    /// The index that gave these `contents`.
    pub fn of_contents(contents: IndexContents, budget: &Budget) -> Result<Self, Error> {
        let (mut packed, mut left) = (Packed::new(budget), &contents.rows[..]);
        while !left.is_empty() {
            let (path, label) = super::saved::take_row(&mut left)
                .ok_or_else(|| Error::InvalidArgument("the list of samples is cut short".into()))?;
            packed.push(path, label);
        }
        let index =
            Self { has_segments: contents.has_segments, ..Self::new(&contents.root, packed)? };
        Ok(index.renumbered(contents.new_labels, contents.classes))
    }
}
