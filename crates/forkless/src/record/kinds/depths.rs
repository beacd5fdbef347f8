//! Fields of type `Depths`: a distance for each pixel, which moves with the pictures.

use forkless_core::{BoxError, Sample};
use forkless_data::Place;
use forkless_vision::Dense;

use super::{
    Column, KindName,
    interface::{FieldKind, FromFile, Header, HeaderContext, Properties, Role},
};
use crate::record::{caching::PixelVariant, files::Files, planning::RasterOutput, preview::DrawAs};

impl Column {
    /// Each pixel's depth, as float32 `[H, W]`.
    pub fn depths(name: &str, files: impl Into<Files>) -> Self {
        Self::new(name, KindName::Depths, files)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Depths {
    scale: f32,
}

impl FieldKind for Depths {
    fn options() -> &'static [&'static str] {
        &["scale"]
    }

    fn new(column: &mut Column) -> Result<Self, String> {
        Ok(Self { scale: column.checked_scale()? })
    }

    fn properties(&self) -> Properties<'_> {
        Properties { role: Role::Raster, draw_as: DrawAs::Depth, ..Properties::default() }
    }
}

impl FromFile for Depths {
    fn file_type(&self) -> forkless_data::Kind {
        forkless_data::Kind::Rasters
    }

    fn pixel_variant(&self) -> Option<PixelVariant> {
        Some(PixelVariant { kind: KindName::Depths as i64, fill: 0 })
    }

    fn read_header(
        &self,
        place: &Place,
        context: &HeaderContext<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Box<dyn Header + '_>, BoxError> {
        let output = RasterOutput {
            dense: Dense::Depth { scale: self.scale },
            fill: 0,
            has_validity: false,
        };
        let storage = &context.reader.storage;
        Ok(Box::new(context.planner.open_raster(
            storage,
            place,
            self.pixel_variant(),
            output,
            sample,
        )?))
    }
}
