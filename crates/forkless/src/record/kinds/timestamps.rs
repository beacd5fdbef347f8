//! Fields of type `Timestamps`: the second at which each frame of the sample's first video is shown.

use forkless_core::{BoxError, DType};

use super::{
    Column,
    frame_indices::FrameIndices,
    interface::{FieldKind, OpenColumn, PlanContext, Properties, WithoutFile},
};
use crate::record::filling::Planned;

#[derive(Clone, Debug)]
pub(crate) struct Timestamps;

impl FieldKind for Timestamps {
    fn new(_: &mut Column) -> Result<Self, String> {
        Ok(Self)
    }

    fn properties(&self) -> Properties<'_> {
        FrameIndices.properties()
    }

    fn clip_count(&self, columns: &[OpenColumn]) -> Option<usize> {
        FrameIndices.clip_count(columns)
    }
}

impl WithoutFile for Timestamps {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        let times =
            context.times.ok_or("a folder of frames has no times; leave out the timestamps")?;
        for frames in context.clips {
            let bytes = frames.iter().flat_map(|&frame| times[frame as usize].to_ne_bytes());
            planned.add_known(DType::F64, &[frames.len()], bytes.collect());
        }
        Ok(())
    }
}
