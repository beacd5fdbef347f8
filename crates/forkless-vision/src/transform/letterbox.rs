//! The `Letterbox` transform, with the geometry that YOLO models are trained with.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::{
    arguments::Numbers,
    crop::round,
    pad::pad,
    step::{SimpleStep, WorksOn},
};
use crate::{ImageError, Interpolation, Op, PaddingMode, Plan, Size};

/// Resizes the image to fit inside a size, and pads it to that size on both sides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Letterbox {
    size: Numbers<usize>,
    #[serde(default = "grey")]
    fill: Numbers<u8>,
    #[serde(default = "opencv_linear")]
    interpolation: Interpolation,
}

pub(super) fn grey() -> Numbers<u8> {
    114.into()
}

pub(super) fn opencv_linear() -> Interpolation {
    Interpolation::OpencvLinear
}

impl Letterbox {
    /// `size` is a square's side, or `[height, width]`.
    pub fn new(size: impl Into<Numbers<usize>>) -> Self {
        Self { size: size.into(), fill: grey(), interpolation: opencv_linear() }
    }

    setters! {
        /// The colour of the padding. The default is 114.
        fill: Numbers<u8>,
        /// The filter. The default is OpenCV's linear one.
        interpolation: Interpolation,
    }
}

/// `image` at the size that fits inside `frame`, times `zoom`.
pub(super) fn fitted(image: Size, frame: Size, zoom: f64) -> Size {
    let factor = zoom
        * (frame.height as f64 / image.height as f64).min(frame.width as f64 / image.width as f64);
    let [height, width] =
        [image.height, image.width].map(|side| round(side as f64 * factor).max(1));
    Size::new(height, width)
}

impl SimpleStep for Letterbox {
    fn validate(&self, channels: usize) -> Result<(), String> {
        self.size.check_size().and(self.fill.check_per_channel("fill", channels))
    }

    fn draw(&self, plan: &mut Plan, _: &mut Rng) -> Result<(), ImageError> {
        let frame = self.size.size();
        let size = fitted(plan.size(), frame, 1.0);
        plan.ops.push(Op::Resize(size, self.interpolation));
        let (across, down) = (frame.width - size.width, frame.height - size.height);
        let sides = [across / 2, down / 2, across.div_ceil(2), down.div_ceil(2)];
        pad(plan, sides, PaddingMode::Constant, self.fill.cycled());
        Ok(())
    }

    fn works_on(&self) -> WorksOn {
        WorksOn::GeometryWithFill
    }
}
