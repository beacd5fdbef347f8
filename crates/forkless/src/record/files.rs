//! The files of a column that has been opened: those of an index, or members of shards.

use std::{io, path::PathBuf, sync::Arc};

use forkless_core::dataset_api::ShardLayout;
use forkless_data::{Index, NO_LABEL, Place, Shards};

use super::{
    column::{Column, Values},
    table::Table,
};

/// One sample's.
pub(super) struct File {
    pub place: Place,
    pub label: i64,
}

impl Column {
    pub(crate) fn index(&self) -> Option<&Arc<Index>> {
        if let Values::Index(index) = &self.files.0 { Some(index) } else { None }
    }

    /// The name of each label, where its source gives names.
    #[doc(hidden)]
    pub fn classes(&self) -> &[String] {
        self.index().map_or(&[], |index| index.classes())
    }

    pub(crate) fn shards(&self) -> Option<&Shards> {
        if let Values::Member(shards, _) = &self.files.0 { Some(shards) } else { None }
    }

    /// How its samples lie in shards, if they do.
    #[doc(hidden)]
    pub fn shard_layout(&self) -> Option<ShardLayout<'_>> {
        self.shards().map(Shards::layout)
    }

    pub(crate) fn has_files(&self) -> bool {
        matches!(self.files.0, Values::Index(_) | Values::Member(..))
    }

    pub(super) fn len(&self) -> Option<u64> {
        self.index()
            .map(|index| index.len())
            .or(self.shards().map(Shards::len))
            .or(self.table().map(Table::len))
    }

    /// `None` if it is no column of files.
    pub(super) fn file(&self, index: u64) -> io::Result<Option<File>> {
        Ok(match &self.files.0 {
            Values::Index(files) => files
                .get(index)
                .map(|(path, label)| Some(File { place: Place::new(path), label }))?,
            Values::Member(shards, slot) => match shards.member(index, *slot)? {
                (place, true) => Some(File { place, label: NO_LABEL }),
                _ => {
                    return Err(io::Error::other(
                        "its shard has no such member; a sample's files must follow one another, as after `tar --sort=name`, and have no other dot in their name",
                    ));
                }
            },
            _ => None,
        })
    }

    /// What errors call a sample's file.
    pub(super) fn file_name(&self, index: u64) -> Option<PathBuf> {
        match &self.files.0 {
            Values::Member(shards, slot) => Some(shards.member(index, *slot).ok()?.0.name()),
            _ => Some(self.file(index).ok()??.place.name()),
        }
    }

    pub(super) fn fingerprint(&self) -> Option<u64> {
        self.index().map(|index| index.fingerprint()).or(self.shards().map(Shards::fingerprint))
    }

    /// The memory that its values take. Shards count with their first column.
    #[doc(hidden)]
    pub fn size_bytes(&self) -> u64 {
        match &self.files.0 {
            Values::Index(index) => index.charged_bytes(),
            Values::Member(shards, 0) => shards.charged_bytes(),
            Values::Table(table) => table.size_bytes(),
            _ => 0,
        }
    }
}
