//! Fields of type `Flows`: optical flow, whose vectors are moved, scaled and turned with the pictures.

use forkless_core::{BoxError, Sample};
use forkless_data::Place;
use forkless_vision::Dense;

use super::{
    Column, KindName,
    interface::{FieldKind, FromFile, Header, HeaderContext, Properties, Role},
};
use crate::record::{files::Files, planning::RasterOutput, preview::DrawAs};

impl Column {
    /// The optical flow from the record's first image to its second, as float32 `[2, H, W]`.
    pub fn flows(name: &str, files: impl Into<Files>) -> Self {
        Self::new(name, KindName::Flows, files)
    }

    /// For flows: adds a field of this name, which says where there is a vector.
    pub fn valid(self, name: &str) -> Self {
        Self { valid: Some(name.into()), ..self }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Flows {
    scale: f32,
    /// The name of the field that says where there is a vector, if that is wanted.
    valid: Option<String>,
}

impl FieldKind for Flows {
    fn options() -> &'static [&'static str] {
        &["scale", "valid"]
    }

    fn new(column: &mut Column) -> Result<Self, String> {
        Ok(Self { scale: column.checked_scale()?, valid: column.valid.take() })
    }

    fn properties(&self) -> Properties<'_> {
        Properties {
            role: Role::Raster,
            draw_as: DrawAs::Flow { scale: self.scale },
            extra_field: self.valid.as_deref().map(|name| (name, DrawAs::Validity)),
            ..Properties::default()
        }
    }
}

impl FromFile for Flows {
    fn file_type(&self) -> forkless_data::Kind {
        forkless_data::Kind::Rasters
    }

    fn read_header(
        &self,
        place: &Place,
        context: &HeaderContext<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Box<dyn Header + '_>, BoxError> {
        let output = RasterOutput {
            dense: Dense::Flow { scale: self.scale },
            fill: 0,
            has_validity: self.valid.is_some(),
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
