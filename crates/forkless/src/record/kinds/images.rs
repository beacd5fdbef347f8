//! Fields of type `Images`: image files, to which all transforms apply.

use std::sync::Arc;

use forkless_core::{BoxError, Sample};
use forkless_data::Place;
use forkless_video::VideoIndex;
use forkless_vision::Size;

use super::{
    Column, KindName,
    interface::{
        FieldKind, FromFile, Header, HeaderContext, PlanContext, Properties, Requirement, Role,
        Sizing,
    },
};
use crate::record::{
    caching::PixelVariant, files::Files, filling::Planned, planning::OpenPictures, preview::DrawAs,
};

impl Column {
    /// Images, in the dataset's channels, type and layout.
    pub fn images(name: &str, files: impl Into<Files>) -> Self {
        Self::new(name, KindName::Images, files)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Images {
    /// How many times as large as the record's other pictures they are.
    scale: usize,
}

impl FieldKind for Images {
    fn options() -> &'static [&'static str] {
        &["scale"]
    }

    fn new(column: &mut Column) -> Result<Self, String> {
        let scale = column.scale.unwrap_or(1.0);
        if !(1.0..=64.0).contains(&scale) || scale.fract() != 0.0 {
            return Err(format!(
                "scale is {scale}, but for images must be a whole number from 1 to 64"
            ));
        }
        Ok(Self { scale: scale as usize })
    }

    fn properties(&self) -> Properties<'_> {
        let plain =
            Properties { role: Role::Picture, draw_as: DrawAs::Picture, ..Properties::default() };
        match self.scale {
            1 => plain,
            scale => Properties {
                sizing: Sizing::Times(scale),
                requires: &[Requirement::CommonSize],
                ..plain
            },
        }
    }
}

impl FromFile for Images {
    fn file_type(&self) -> forkless_data::Kind {
        forkless_data::Kind::Images
    }

    fn pixel_variant(&self) -> Option<PixelVariant> {
        (self.scale == 1).then_some(PixelVariant::IMAGE)
    }

    fn read_header(
        &self,
        place: &Place,
        context: &HeaderContext<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Box<dyn Header + '_>, BoxError> {
        let opened =
            context.planner.open_image(context.reader, place, self.pixel_variant(), sample)?;
        Ok(if self.scale == 1 { Box::new(opened) } else { Box::new(Enlarged(opened, self.scale)) })
    }
}

/// An image that is so many times as large as the one that the transforms are drawn for.
struct Enlarged(OpenPictures, usize);

impl Header for Enlarged {
    fn upright_size(&self) -> Option<Size> {
        Some(self.0.size())
    }

    fn plan(
        self: Box<Self>,
        context: &PlanContext<'_>,
        planned: &mut Planned,
        sample: &mut Sample<'_>,
    ) -> Result<(), BoxError> {
        let PlanContext { planner, reader, draws, pictures_before, .. } = *context;
        let draws = draws.enlarged(self.1, self.0.size());
        planner.plan_pictures(reader, self.0, &draws, pictures_before, planned, sample)
    }
}

/// Videos have this header too.
impl Header for OpenPictures {
    fn upright_size(&self) -> Option<Size> {
        Some(self.size())
    }

    fn clips(&self) -> &[Vec<u32>] {
        &self.clips
    }

    fn video(&self) -> Option<Arc<VideoIndex>> {
        OpenPictures::video(self)
    }

    fn plan(
        self: Box<Self>,
        context: &PlanContext<'_>,
        planned: &mut Planned,
        sample: &mut Sample<'_>,
    ) -> Result<(), BoxError> {
        let PlanContext { planner, reader, draws, pictures_before, .. } = *context;
        planner.plan_pictures(reader, *self, draws, pictures_before, planned, sample)
    }
}
