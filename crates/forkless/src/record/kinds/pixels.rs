//! Fields of type `Pixels`: decoded images in one array in memory, as torchvision holds CIFAR.

use std::{fmt, sync::Arc};

use forkless_core::{BoxError, dataset_api::Bytes};
use forkless_vision::{Memory, Size};

use super::{
    Column, Kind, LABEL, OpenColumn,
    interface::{FieldKind, PlanContext, Properties, Role, WithoutFile},
};
use crate::record::{filling::Planned, preview::DrawAs};

/// An array of 8-bit images, whose axes may lie in memory in any order.
#[derive(Clone)]
pub struct Pixels {
    bytes: Bytes,
    size: Size,
    channels: usize,
    /// The bytes from one image, row, column and channel to the next.
    strides: [usize; 4],
}

impl Pixels {
    /// The columns of the images and of their `labels`. `shape` has the height, the width and the
    /// channels. `None` if `bytes` end too early.
    pub fn with_labels(
        bytes: Bytes,
        shape: [usize; 3],
        strides: [usize; 4],
        labels: &[i64],
    ) -> Option<[OpenColumn; 2]> {
        let [height, width, channels] = shape;
        let mut axes = [labels.len(), height, width, channels].into_iter().zip(strides);
        let last = axes.try_fold(0_usize, |last, (len, stride)| {
            last.checked_add(len.checked_sub(1)?.checked_mul(stride)?)
        })?;
        (*bytes).as_ref().get(last)?;
        let pixels = Self { bytes, size: Size::new(height, width), channels, strides };
        let labels = Column::integers(LABEL, labels).take_kind().ok()?;
        let column = |name: &str, kind| OpenColumn { name: name.into(), kind, files: None };
        Some([column("image", Kind::Pixels(pixels)), column(LABEL, labels)])
    }

    fn interleaved(&self, index: usize) -> Vec<u8> {
        let [per_image, per_row, per_column, per_channel] = self.strides;
        let image = &(*self.bytes).as_ref()[index * per_image..];
        let row_len = self.size.width * self.channels;
        let mut pixels = Vec::with_capacity(self.size.height * row_len);
        for row in (0..self.size.height).map(|y| &image[y * per_row..]) {
            if per_column == self.channels && (per_channel == 1 || self.channels == 1) {
                pixels.extend_from_slice(&row[..row_len]);
                continue;
            }
            for x in 0..self.size.width {
                pixels.extend((0..self.channels).map(|at| row[x * per_column + at * per_channel]));
            }
        }
        pixels
    }
}

impl fmt::Debug for Pixels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pixels({})", self.size)
    }
}

impl FieldKind for Pixels {
    fn new(_: &mut Column) -> Result<Self, String> {
        Err("Pixels are given from Python, not in a config".into())
    }

    fn properties(&self) -> Properties<'_> {
        Properties {
            role: Role::Picture,
            size: Some(self.size),
            draw_as: DrawAs::Picture,
            ..Properties::default()
        }
    }
}

impl WithoutFile for Pixels {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        if context.planner.chain.channels().count() != self.channels {
            return Err("its channels are not those of the transforms".into());
        }
        let pixels = self.interleaved(context.index as usize);
        let own = Memory { scratch: 0, heap: pixels.len() as u64 };
        let views = context.draws.views(0, context.pictures_before).to_vec();
        context.planner.plan_views_of_pixels(Arc::new(pixels), own, views, planned);
        Ok(())
    }
}
