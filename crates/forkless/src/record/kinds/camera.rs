//! Fields of type `Camera`: what one of a robot's cameras has seen at some times. Unlike other
//! pictures, each camera has a size and a draw of the transforms to itself.

use std::{mem, sync::Arc};

use forkless_core::{BoxError, Sample};
use forkless_data::Place;
use forkless_vision::{Size, Subject};

use super::{
    Column, KindName,
    interface::{
        FieldKind, FromFile, Header, HeaderContext, PlanContext, Properties, Role, Sizing,
    },
};
use crate::record::{
    files::{CameraList, ColumnData, Files, Shots},
    filling::Planned,
    planning::{Draws, OpenPictures},
    preview::DrawAs,
};

impl Column {
    pub(crate) fn camera(name: &str, list: impl CameraList + 'static) -> Self {
        Self::new(name, KindName::Camera, Files(ColumnData::Camera(Arc::new(list))))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Camera(Arc<dyn CameraList>);

struct OpenCamera(OpenPictures);

impl Camera {
    pub fn is_video(&self) -> bool {
        self.0.is_video()
    }
}

impl FieldKind for Camera {
    fn new(column: &mut Column) -> Result<Self, String> {
        let ColumnData::Camera(list) = mem::take(&mut column.files.0) else {
            return Err("cameras are those of `lerobot`, which makes its own fields".into());
        };
        column.files = Files::opened(list.clone());
        Ok(Self(list))
    }

    fn properties(&self) -> Properties<'_> {
        Properties {
            role: Role::Picture,
            sizing: Sizing::Own,
            draw_as: DrawAs::Picture,
            ..Properties::default()
        }
    }
}

impl FromFile for Camera {
    fn file_type(&self) -> forkless_data::Kind {
        if self.is_video() { forkless_data::Kind::Videos } else { forkless_data::Kind::Images }
    }

    /// A sample has a few frames of a video.
    fn reads_ahead(&self) -> bool {
        !self.is_video()
    }

    fn read_header(
        &self,
        place: &Place,
        context: &HeaderContext<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Box<dyn Header + '_>, BoxError> {
        let HeaderContext { planner, reader, index, .. } = *context;
        let opened = match self.0.shots(index)? {
            Shots::Times { seconds, tolerance } => {
                planner.open_frames_at(reader, place, &seconds, tolerance, sample)?
            }
            Shots::Image => planner.open_image(reader, place, None, sample)?,
            Shots::Images(places) => planner.open_images(reader, &places, sample)?,
        };
        Ok(Box::new(OpenCamera(opened)))
    }
}

impl Header for OpenCamera {
    fn plan(
        self: Box<Self>,
        context: &PlanContext<'_>,
        planned: &mut Planned,
        sample: &mut Sample<'_>,
    ) -> Result<(), BoxError> {
        let PlanContext { planner, reader, .. } = *context;
        let bucket = sample.batch().bucket.map(|[height, width]| Size::new(height, width));
        let subject = Subject { size: self.0.size(), boxes: &[], bucket };
        let positions = self.0.clips.first().map_or(1, Vec::len);
        let draws = Draws::new(&planner.chain, subject, 1, positions, sample.rng())?;
        planner.plan_pictures(reader, self.0, &draws, 0, planned, sample)
    }
}
