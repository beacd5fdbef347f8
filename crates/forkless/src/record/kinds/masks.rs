//! Fields of type `Masks`: a class for each pixel, which moves with the pictures.

use std::{collections::BTreeMap, sync::Arc};

use forkless_core::{BoxError, Sample};
use forkless_data::Place;
use forkless_vision::{Dense, Geometry, Op, Remap, Size};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Column, KindName,
    interface::{
        FieldKind, FromFile, Header, HeaderContext, PlanContext, Properties, Requirement, Role,
        Sizing,
    },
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

    /// For masks: pairs of a stored class and the class that it becomes. Others stay as they are.
    pub fn remap(self, pairs: impl IntoIterator<Item = (i64, i64)>) -> Self {
        let remap = pairs.into_iter().map(|(from, to)| (from.to_string(), to)).collect();
        Self { remap: Some(remap), ..self }
    }

    /// For masks: whether they are resized and padded with the images. By default they are. For
    /// evaluation at their own size, turn it off.
    pub fn resize(self, resize: bool) -> Self {
        Self { resize: Some(resize), ..self }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Masks {
    /// The class that the user has given for padding.
    fill: Option<i64>,
    /// The class that transforms pad it with if there is none.
    pub transforms_fill: i64,
    remap: Option<Arc<Remap>>,
    /// What tells its pixels in a cache from those of another kind or another remap.
    variant: i64,
    is_resized: bool,
}

impl Masks {
    fn fill_in_transforms(&self) -> i64 {
        self.fill.unwrap_or(self.transforms_fill)
    }
}

impl FieldKind for Masks {
    fn options() -> &'static [&'static str] {
        &["fill", "remap", "resize"]
    }

    fn new(column: &mut Column) -> Result<Self, String> {
        let mut pairs = BTreeMap::new();
        for (from, &to) in column.remap.iter().flatten() {
            pairs.insert(
                from.parse()
                    .map_err(|_| format!("remap has {from:?}, which is no class number"))?,
                to,
            );
        }
        let remap = if pairs.is_empty() { None } else { Some(Arc::new(Remap::new(pairs)?)) };
        let hash =
            remap.as_ref().map_or(0, |remap| xxh3_64(bytemuck::cast_slice(&remap.numbers())));
        let (variant, is_resized) =
            (KindName::Masks as i64 ^ hash as i64, column.resize != Some(false));
        Ok(Self { fill: column.fill, transforms_fill: 0, remap, variant, is_resized })
    }

    fn properties(&self) -> Properties<'_> {
        let plain =
            Properties { role: Role::Raster, draw_as: DrawAs::Mask, ..Properties::default() };
        if self.is_resized {
            plain
        } else {
            Properties { sizing: Sizing::Own, requires: &[Requirement::CommonSize], ..plain }
        }
    }
}

impl FromFile for Masks {
    fn file_type(&self) -> forkless_data::Kind {
        forkless_data::Kind::Rasters
    }

    fn pixel_variant(&self) -> Option<PixelVariant> {
        let fill = self.fill_in_transforms();
        // The cache keeps a mask in single precision, which must hold the fill exactly.
        if fill.unsigned_abs() >= 1 << 24 || !self.is_resized {
            return None;
        }
        Some(PixelVariant { kind: self.variant, fill })
    }

    fn read_header(
        &self,
        place: &Place,
        context: &HeaderContext<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Box<dyn Header + '_>, BoxError> {
        let output = RasterOutput {
            dense: Dense::Mask {
                fill: self.fill_in_transforms(),
                remap: self.remap.clone(),
                nearest: context.planner.nearest_for_masks,
            },
            fill: self.fill.unwrap_or(0),
            has_validity: false,
        };
        let storage = &context.reader.storage;
        let opened =
            context.planner.open_raster(storage, place, self.pixel_variant(), output, sample)?;
        Ok(if self.is_resized { Box::new(opened) } else { Box::new(AtOwnSize(opened)) })
    }
}

/// A mask that follows only the flips of its image.
struct AtOwnSize(OpenRaster);

impl Header for AtOwnSize {
    fn plan(
        self: Box<Self>,
        context: &PlanContext<'_>,
        planned: &mut Planned,
        _: &mut Sample<'_>,
    ) -> Result<(), BoxError> {
        let mut views = Vec::new();
        for view in context.views {
            if view.cuts_or_warps(context.size) {
                return Err(
                    "it is not resized, so it cannot follow its image's crop or warp; remove that \
                            transform, or let the mask be resized"
                        .into(),
                );
            }
            let is_a_flip = |op: &&Op| matches!(op, Op::FlipHorizontal | Op::FlipVertical);
            views.push(Geometry {
                ops: view.ops.iter().filter(is_a_flip).cloned().collect(),
                second: None,
            });
        }
        context.planner.plan_raster(self.0, &views, false, planned)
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
        context.planner.plan_raster(*self, context.views, context.overlays, planned)
    }
}
