//! What records tell the engine: how to mix and shuffle them, and what to read ahead.

use forkless_core::{
    Rng,
    dataset_api::{FieldRows, Hooks, ReadAheadGuard, ShardLayout},
};

use super::{Recordset, column::Column, schema::LABEL};
use crate::storage::{AS_BYTES, Request};

impl Recordset {
    /// The files of the sample at `index`.
    pub(super) fn requests(&self, index: u64) -> impl Iterator<Item = Request> {
        self.columns.iter().filter_map(move |column| {
            let variant =
                self.planner.variant(&self.reader.storage, Some(column)).unwrap_or(AS_BYTES);
            Some(Request { place: column.file(index).ok()??.place, variant })
        })
    }
}

impl Hooks for Recordset {
    fn combines(&self) -> bool {
        self.mix.is_some()
    }

    fn combine(&self, fields: Vec<FieldRows<'_>>, rng: &mut Rng) {
        let (mut pictures, mut labels) = (Vec::new(), None);
        // What is mixed has no views, so each group is one field.
        for (group, field) in self.groups.iter().zip(fields) {
            match self.columns.iter().find(|column| column.name == group.name) {
                Some(column) if column.kind.is_picture() => pictures.push(field),
                Some(column) if column.name == LABEL => labels = Some(field),
                _ => {}
            }
        }
        if let Some((mix, labels)) = self.mix.as_ref().zip(labels) {
            mix.apply(pictures, labels, self.planner.chain.layout().is_channels_last(), rng);
        }
    }

    fn fingerprint(&self) -> u64 {
        self.columns.iter().find_map(Column::fingerprint).unwrap_or(0)
    }

    fn shards(&self) -> Option<ShardLayout<'_>> {
        self.columns.iter().find_map(Column::shard_layout)
    }

    fn reading_depth(&self) -> usize {
        self.reader.storage.depth(self.columns.iter().any(|column| column.shards().is_some()))
    }

    fn read_ahead(&self, indices: &[u64]) -> ReadAheadGuard {
        self.reader
            .storage
            .read_ahead(indices.iter().flat_map(|&index| self.requests(index)).collect())
    }

    fn cache_counts(&self) -> [u64; 2] {
        self.reader.storage.cache.as_ref().map_or([0; 2], |cache| cache.counts())
    }
}
