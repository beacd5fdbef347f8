//! Fields of type `FrameIndices`: the frames in each clip of the sample's first video.

use forkless_core::BoxError;

use super::{
    Column, Kind,
    interface::{FieldKind, OpenColumn, PlanContext, Properties, Requirement, WithoutFile},
};
use crate::record::filling::Planned;

#[derive(Clone, Debug)]
pub(crate) struct FrameIndices;

impl FieldKind for FrameIndices {
    fn new(_: &mut Column) -> Result<Self, String> {
        Ok(Self)
    }

    fn properties(&self) -> Properties<'_> {
        Properties { requires: &[Requirement::Videos], ..Properties::default() }
    }

    fn clip_count(&self, columns: &[OpenColumn]) -> Option<usize> {
        let videos = columns.iter().find(|column| matches!(column.kind, Kind::Videos(_)))?;
        videos.clip_count(columns)
    }
}

impl WithoutFile for FrameIndices {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        for frames in context.clips {
            planned.add_integers(&[frames.len()], frames.iter().map(|&frame| frame.into()));
        }
        Ok(())
    }
}
