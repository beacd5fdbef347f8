//! Records as the command looks at them: decoded in full, or to be shown.

use std::path::PathBuf;

use forkless_core::{BoxError, Dataset, Error, Needs, Rng, Sample, Slot, bridge::Hooks};
use forkless_video::{Frames, MAX_FRAMES};
use forkless_vision::{Chain, Channels, Layout, Size, transforms::Resize};

use super::{
    Recordset,
    column::{BoxFormat, Kind},
    pictures::Loader,
    planned::Planned,
};

/// Each sample is planned as it would be, and then all of its pixels and frames are decoded.
#[derive(Debug)]
pub struct InFull {
    own: Recordset,
    full: Recordset,
}

/// What a group of fields is, to the eye.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Look {
    Picture,
    Mask,
    Depth,
    Flow,
    /// Where the flow before it has a vector.
    Validity,
    Boxes(BoxFormat),
    Keypoints,
    Other,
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
            Self::new(columns, Loader { chain, ..self.loader.clone() })?.read_by(&self.reader);
        Ok(InFull { own: self.clone(), full })
    }

    /// A sample's file and label, if the dataset is one folder or manifest.
    pub fn row(&self, index: u64) -> Option<(PathBuf, i64)> {
        let is_one_list = self.columns.iter().filter(|column| column.len().is_some()).count() == 1;
        self.files().filter(|_| is_one_list)?.get(index).ok()
    }

    /// The name of each label, where the source gives names.
    pub fn classes(&self) -> &[String] {
        self.files().map_or(&[], |files| files.classes())
    }

    /// That of each of `groups`.
    pub fn looks(&self) -> Vec<Look> {
        let look = |name: &String| match self.columns.iter().find(|column| column.name == *name) {
            None => Look::Validity,
            Some(column) => match column.kind {
                Kind::Images | Kind::Videos => Look::Picture,
                Kind::Masks => Look::Mask,
                Kind::Depths => Look::Depth,
                Kind::Flows => Look::Flow,
                Kind::Boxes => Look::Boxes(column.format.unwrap_or_default()),
                Kind::Keypoints => Look::Keypoints,
                _ => Look::Other,
            },
        };
        self.groups.iter().map(|group| look(&group.name)).collect()
    }

    /// What each channel's black and white have become in a batch.
    pub fn black_and_white(&self) -> [[f32; 2]; 3] {
        // Any size that the crops fit in will do.
        let views = self
            .loader
            .chain
            .draw(Size::new(1 << 13, 1 << 13), 0, &mut Rng::new(0))
            .unwrap_or_default();
        let tones = views
            .first()
            .and_then(|view| view.last())
            .map(|last| &last.plan.output.tones[..])
            .unwrap_or_default();
        [0, 1, 2].map(|channel| {
            [0.0, 255.0]
                .map(|value| tones.iter().fold(value, |value, tone| tone.apply(value, channel)))
        })
    }

    /// What the flow of the group `name` has been multiplied by.
    pub fn scale_of(&self, name: &str) -> f32 {
        self.columns
            .iter()
            .find(|column| column.name == name)
            .and_then(|column| column.scale)
            .unwrap_or(1.0)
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
