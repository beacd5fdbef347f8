//! Fields of type `Masks`: a class for each pixel, which moves with the pictures.

use forkless_core::{BoxError, Sample};
use forkless_data::Place;
use forkless_vision::{Dense, Size};

use super::{
    Column, KindName,
    interface::{FieldKind, FromFile, Header, HeaderContext, PlanContext, Properties, Role},
};
use crate::record::{
    caching::PixelVariant,
    files::Files,
    filling::Planned,
    planning::{OpenRaster, RasterOutput},
    preview::DrawAs,
};

impl Column {
    /// Each pixel's class, as int64 `[H, W]`.
    pub fn masks(name: &str, files: impl Into<Files>) -> Self {
        Self::new(name, KindName::Masks, files)
    }

    /// For masks: the class wherever a transform or a batch pads them. The default is 0.
    pub fn fill(self, class: i64) -> Self {
        Self { fill: Some(class), ..self }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Masks {
    /// The class that the user has given for padding.
    fill: Option<i64>,
    /// The class that transforms pad it with if there is none.
    pub transforms_fill: i64,
}

impl Masks {
    fn fill_in_transforms(&self) -> i64 {
        self.fill.unwrap_or(self.transforms_fill)
    }
}

impl FieldKind for Masks {
    fn options() -> &'static [&'static str] {
        &["fill"]
    }

    fn new(column: &mut Column) -> Result<Self, String> {
        Ok(Self { fill: column.fill, transforms_fill: 0 })
    }

    fn properties(&self) -> Properties<'_> {
        Properties { role: Role::Raster, draw_as: DrawAs::Mask, ..Properties::default() }
    }
}

impl FromFile for Masks {
    fn file_type(&self) -> forkless_data::Kind {
        forkless_data::Kind::Rasters
    }

    fn pixel_variant(&self) -> Option<PixelVariant> {
        let fill = self.fill_in_transforms();
        // The cache keeps a mask in single precision, which must hold the fill exactly.
        if fill.unsigned_abs() >= 1 << 24 {
            return None;
        }
        Some(PixelVariant { kind: KindName::Masks as i64, fill })
    }

    fn read_header(
        &self,
        place: &Place,
        context: &HeaderContext<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Box<dyn Header + '_>, BoxError> {
        let output = RasterOutput {
            dense: Dense::Mask { fill: self.fill_in_transforms() },
            fill: self.fill.unwrap_or(0),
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

/// Depths and flows have this header too.
impl Header for OpenRaster {
    fn upright_size(&self) -> Option<Size> {
        Some(self.upright)
    }

    fn plan(
        self: Box<Self>,
        context: &PlanContext<'_>,
        planned: &mut Planned,
        _: &mut Sample<'_>,
    ) -> Result<(), BoxError> {
        context.planner.plan_raster(*self, context.views, planned)
    }
}
