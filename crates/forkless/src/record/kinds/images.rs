//! Fields of type `Images`: image files, to which all transforms apply.

use forkless_core::{BoxError, Sample};
use forkless_data::Place;
use forkless_vision::Size;

use super::{
    Column, KindName,
    interface::{FieldKind, FromFile, Header, HeaderContext, PlanContext, Properties, Role},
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
pub(crate) struct Images;

impl FieldKind for Images {
    fn new(_: &mut Column) -> Result<Self, String> {
        Ok(Self)
    }

    fn properties(&self) -> Properties<'_> {
        Properties { role: Role::Picture, draw_as: DrawAs::Picture, ..Properties::default() }
    }
}

impl FromFile for Images {
    fn file_type(&self) -> forkless_data::Kind {
        forkless_data::Kind::Images
    }

    fn pixel_variant(&self) -> Option<PixelVariant> {
        Some(PixelVariant::IMAGE)
    }

    fn read_header(
        &self,
        place: &Place,
        context: &HeaderContext<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Box<dyn Header + '_>, BoxError> {
        Ok(Box::new(context.planner.open_image(context.reader, place, sample)?))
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
