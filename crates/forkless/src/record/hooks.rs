//! What records tell the engine: how to mix and shuffle them, and what to read ahead.

use forkless_core::{
    Budget, Error, Rng,
    dataset_api::{FieldRows, Hooks, ReadAheadGuard, ShardLayout},
};

use super::{
    Recordset,
    kinds::{LABEL, Loading, OpenColumn, Role},
};
use crate::storage::{AS_BYTES, Request};

impl Recordset {
    fn remote_shards(&self) -> Option<ShardLayout<'_>> {
        self.shards().filter(|shards| shards.is_remote)
    }

    /// The files to read ahead for the sample at `index`.
    pub(super) fn requests(&self, index: u64) -> impl Iterator<Item = Request> {
        self.columns.iter().filter_map(move |column| {
            let Loading::FromFile(kind) = column.kind.loading() else { return None };
            kind.reads_ahead().then_some(())?;
            let place = column.files.as_ref()?.file(index).ok()?.place;
            let as_pixels = kind
                .pixel_variant()
                .and_then(|pixels| self.planner.cache_variant(&self.reader.storage, pixels));
            Some(Request { place, variant: as_pixels.unwrap_or(AS_BYTES) })
        })
    }
}

impl Hooks for Recordset {
    fn combines(&self) -> bool {
        self.mix.is_some()
    }

    fn combine(&self, fields: Vec<FieldRows<'_>>, rng: &mut Rng) {
        let mut pictures = Vec::new();
        let mut labels = None;
        // Mixed records have no views, so each group is one field.
        for (group, field) in self.groups.iter().zip(fields) {
            let is_picture =
                |column: &OpenColumn| column.name == group.name && column.role() == Role::Picture;
            if self.columns.iter().any(is_picture) {
                pictures.push(field);
            } else if group.name == LABEL {
                labels = Some(field);
            }
        }
        if let (Some(mix), Some(labels)) = (&self.mix, labels) {
            mix.apply(pictures, labels, self.planner.chain.layout().is_channels_last(), rng);
        }
    }

    fn fingerprint(&self) -> u64 {
        let first_files = self.columns.iter().find_map(|column| column.files.as_ref());
        first_files.map_or(0, |files| files.fingerprint())
    }

    fn shards(&self) -> Option<ShardLayout<'_>> {
        self.columns.iter().find_map(OpenColumn::shard_layout)
    }

    fn reading_depth(&self) -> usize {
        let has_shards = self.columns.iter().any(OpenColumn::is_in_shards);
        // One block is read while the one before it is loaded.
        let blocks = self.remote_shards().map_or(0, |_| 2 * self.reading_block() as usize);
        self.reader.storage.depth(has_shards).max(blocks)
    }

    fn reading_block(&self) -> u64 {
        let Some(shards) = self.remote_shards() else { return 1 };
        let room = self.reader.storage.read_ahead_bytes() / shards.sample_bytes.max(1);
        // With less room, each request is for a part of a run.
        shards.dealt_block().min(1 << room.max(1).ilog2())
    }

    fn read_ahead(&self, indices: &[u64]) -> ReadAheadGuard {
        self.reader
            .storage
            .read_ahead(indices.iter().flat_map(|&index| self.requests(index)).collect())
    }

    fn picture_sizes(&self, budget: &Budget) -> Result<Vec<[u32; 2]>, Error> {
        self.read_sizes(budget)
    }

    fn cache_counts(&self) -> [u64; 2] {
        self.reader.storage.cache.as_ref().map_or([0; 2], |cache| cache.counts())
    }
}
