//! Records whose every pixel and frame is decoded, with which `forkless check` finds the bad files.

use std::path::PathBuf;

use forkless_core::{BoxError, Dataset, Error, Needs, Sample, Slot, dataset_api::Hooks};
use forkless_video::{Frames, MAX_FRAMES};
use forkless_vision::{Chain, Channels, Layout, transforms::Resize};

use super::{Recordset, filling::Planned, planning::Planner};

/// Each sample is planned as it would be for training, and then all of its pixels and frames are decoded.
#[derive(Debug)]
pub struct FullDecode {
    own: Recordset,
    full: Recordset,
}

impl Recordset {
    /// The same files, for finding those that are bad.
    pub fn full_decode(&self) -> Result<FullDecode, Error> {
        let chain = Chain::new(vec![Resize::new([8, 8]).into()], Channels::Rgb, None, Layout::Chw)?;
        let every_frame = Frames::custom(|count, _, _| {
            let wanted = count.min(MAX_FRAMES);
            Ok((1..=wanted).map(|at| (at * count / wanted - 1) as i64).collect())
        });
        let columns = self.with_frames(std::iter::repeat(Some(every_frame))).columns;
        let planner =
            Planner { chain, reduced_decode: false, tiling: None, ..self.planner.clone() };
        let full = Self::new(columns, planner)?.read_by(&self.reader);
        Ok(FullDecode { own: self.clone(), full })
    }
}

impl Dataset for FullDecode {
    type Plan = Planned;

    fn len(&self) -> u64 {
        self.full.len()
    }

    fn plan(&self, sample: &mut Sample<'_>) -> Result<(Planned, Needs), BoxError> {
        // A mosaic is made of the sample alone, so that it is not blamed for another.
        self.own.plan_among(sample.index(), &|sample| sample.index(), sample)?;
        self.full.plan(sample)
    }

    fn execute(
        &self,
        planned: Planned,
        sample: &mut Sample<'_>,
        slot: Slot<'_>,
    ) -> Result<(), BoxError> {
        self.full.execute(planned, sample, slot)
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        self.full.path(index)
    }

    fn hooks(&self) -> &dyn Hooks {
        &self.full
    }
}
