//! Several datasets joined end to end, or a selection from them. Python gives these to the engine.

use std::{path::PathBuf, sync::Arc};

use forkless_core::{
    BoxError, Budget, Dataset, Error, Needs, Rng, Sample, Slot,
    dataset_api::{FieldRows, Hooks, ReadAheadGuard},
};

use super::{Recordset, filling::Planned, plan_sample::draw_candidate};
use crate::job::Reader;

/// A mosaic's partner is drawn so many times, to find one in the same part.
const PARTNER_TRIES: usize = 256;

/// What torch's `ConcatDataset` and `Subset` make of datasets.
#[derive(Clone, Debug)]
pub struct Joined {
    parts: Vec<Recordset>,
    /// Where each part ends.
    ends: Vec<u64>,
    selection: Option<Arc<[u64]>>,
}

impl Joined {
    /// `selection` numbers the samples of all parts in turn. `None` if a number is too high.
    pub fn new(parts: Vec<Recordset>, selection: Option<Arc<[u64]>>) -> Option<Self> {
        let mut total = 0;
        let mut ends = Vec::new();
        for part in &parts {
            total += part.len();
            ends.push(total);
        }
        if selection.as_deref().unwrap_or_default().iter().any(|&index| index >= total) {
            return None;
        }
        Some(Self { parts, ends, selection })
    }

    /// The same samples, decoded by `reader`.
    #[must_use]
    pub fn read_by(mut self, reader: &Reader) -> Self {
        self.parts.iter_mut().for_each(|part| part.reader = reader.clone());
        self
    }

    /// The number of a sample's part, and its index there.
    pub fn locate(&self, index: u64) -> (usize, u64) {
        let index = self.selection.as_ref().map_or(index, |selection| selection[index as usize]);
        let part = self.ends.partition_point(|&end| end <= index);
        (part, index + self.parts[part].len() - self.ends[part])
    }
}

impl Dataset for Joined {
    type Plan = Planned;

    fn len(&self) -> u64 {
        match &self.selection {
            Some(selection) => selection.len() as u64,
            None => self.ends.last().copied().unwrap_or(0),
        }
    }

    fn plan(&self, sample: &mut Sample<'_>) -> Result<(Planned, Needs), BoxError> {
        let (part, index) = self.locate(sample.index());
        let draw_partner = |sample: &mut Sample<'_>| {
            let mut drawn =
                (0..PARTNER_TRIES).map(|_| self.locate(draw_candidate(self.len(), sample)));
            drawn.find(|found| found.0 == part).map_or(index, |found| found.1)
        };
        self.parts[part].plan_among(index, &draw_partner, sample).map(Planned::with_needs)
    }

    fn execute(
        &self,
        planned: Planned,
        sample: &mut Sample<'_>,
        slot: Slot<'_>,
    ) -> Result<(), BoxError> {
        self.parts[self.locate(sample.index()).0].execute(planned, sample, slot)
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        let (part, index) = self.locate(index);
        self.parts[part].path(index)
    }

    fn hooks(&self) -> &dyn Hooks {
        if self.parts.is_empty() { &() } else { self }
    }
}

/// All parts have one reader, and are mixed alike.
impl Hooks for Joined {
    fn combines(&self) -> bool {
        self.parts[0].combines()
    }

    fn combine(&self, fields: Vec<FieldRows<'_>>, rng: &mut Rng) {
        self.parts[0].combine(fields, rng);
    }

    fn fingerprint(&self) -> u64 {
        let selection = self.selection.as_deref().unwrap_or_default();
        let chosen = selection.iter().copied().step_by(selection.len().div_ceil(256).max(1));
        let all = self.parts.iter().map(Hooks::fingerprint).chain(chosen);
        all.reduce(|hash, more| xxhash_rust::xxh3::xxh3_64_with_seed(&more.to_le_bytes(), hash))
            .unwrap_or(0)
    }

    fn picture_sizes(&self, budget: &Budget) -> Result<Vec<[u32; 2]>, Error> {
        let of_parts = self.parts.iter().map(|part| part.picture_sizes(budget));
        let of_parts = of_parts.collect::<Result<Vec<_>, _>>()?;
        let places = (0..self.len()).map(|index| self.locate(index));
        Ok(places.map(|(part, index)| of_parts[part][index as usize]).collect())
    }

    fn reading_depth(&self) -> usize {
        self.parts[0].reading_depth()
    }

    fn reading_block(&self) -> u64 {
        self.parts[0].reading_block()
    }

    fn read_ahead(&self, indices: &[u64]) -> ReadAheadGuard {
        let requests = indices
            .iter()
            .map(|&index| self.locate(index))
            .flat_map(|(part, index)| self.parts[part].requests(index));
        self.parts[0].reader.storage.read_ahead(requests.collect())
    }
}
