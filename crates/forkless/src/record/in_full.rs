//! Records whose every pixel and frame is decoded, for finding the files that are bad.

use std::path::PathBuf;

use forkless_core::{BoxError, Dataset, Error, Needs, Sample, Slot, dataset_api::Hooks};
use forkless_video::{Frames, MAX_FRAMES};
use forkless_vision::{Chain, Channels, Layout, transforms::Resize};

use super::{Recordset, pictures::Planner, planned::Planned};

/// Each sample is planned as it would be, and then all of its pixels and frames are decoded.
#[derive(Debug)]
pub struct InFull {
    own: Recordset,
    full: Recordset,
}

impl Recordset {
    /// The same files, for finding those that are bad.
    pub fn in_full(&self) -> Result<InFull, Error> {
        let chain = Chain::new(vec![Resize::new([8, 8]).into()], Channels::Rgb, None, Layout::Chw)?;
        let every_frame = Frames::custom(|count, _, _| {
            let wanted = count.min(MAX_FRAMES);
            Ok((1..=wanted).map(|at| (at * count / wanted - 1) as i64).collect())
        });
        let columns = self.with_frames(std::iter::repeat(Some(every_frame))).columns;
        let full =
            Self::new(columns, Planner { chain, reduced_decode: false, ..self.planner.clone() })?
                .read_by(&self.reader);
        Ok(InFull { own: self.clone(), full })
    }

    /// A sample's file and label, if the dataset is one folder or manifest.
    pub fn row(&self, index: u64) -> Option<(PathBuf, i64)> {
        let is_one_list = self.columns.iter().filter(|column| column.len().is_some()).count() == 1;
        self.files().filter(|_| is_one_list)?.get(index).ok()
    }
}

impl Dataset for InFull {
    type Plan = Planned;

    fn len(&self) -> u64 {
        self.full.len()
    }

    fn plan(&self, sample: &mut Sample<'_>) -> Result<(Planned, Needs), BoxError> {
        self.own.plan(sample).map(drop).and_then(|()| self.full.plan(sample))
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
