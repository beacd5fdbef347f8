//! Several image datasets joined end to end, or a selection from them.

use std::{path::PathBuf, sync::Arc};

use forkless_core::{BoxError, Dataset, Needs, Sample, Slot};

use super::{ImageDataset, load::PlannedImage};

/// What torch's `ConcatDataset` and `Subset` make of image datasets.
#[derive(Debug)]
pub struct MixedImages {
    parts: Vec<Arc<ImageDataset>>,
    /// Where each part ends.
    ends: Vec<u64>,
    selection: Option<Vec<u64>>,
}

impl MixedImages {
    /// `selection` numbers the samples of all parts in turn. `None` if a number is too high.
    pub fn new(parts: Vec<Arc<ImageDataset>>, selection: Option<Vec<u64>>) -> Option<Self> {
        let mut total = 0;
        let ends = parts.iter().map(|part| {
            total += part.len();
            total
        });
        let ends = ends.collect();
        selection.iter().flatten().all(|&index| index < total).then_some(Self {
            parts,
            ends,
            selection,
        })
    }

    /// The number of a sample's part, and its index there.
    pub fn locate(&self, index: u64) -> (usize, u64) {
        let index = self.selection.as_ref().map_or(index, |selection| selection[index as usize]);
        let part = self.ends.partition_point(|&end| end <= index);
        (part, index + self.parts[part].len() - self.ends[part])
    }
}

impl Dataset for MixedImages {
    type Plan = PlannedImage;

    fn len(&self) -> u64 {
        self.selection
            .as_ref()
            .map_or(self.ends.last().copied().unwrap_or(0), |selection| selection.len() as u64)
    }

    fn plan(&self, sample: &mut Sample<'_>) -> Result<(PlannedImage, Needs), BoxError> {
        let (part, index) = self.locate(sample.index());
        self.parts[part].plan_at(index, sample)
    }

    fn execute(
        &self,
        image: PlannedImage,
        sample: &mut Sample<'_>,
        slot: Slot<'_>,
    ) -> Result<(), BoxError> {
        let (part, index) = self.locate(sample.index());
        self.parts[part].execute_at(index, &image, sample, slot)
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        let (part, index) = self.locate(index);
        self.parts[part].path(index)
    }
}
