//! Transforms that move the second image of a pair against the first. The flow between the two is
//! changed to match.

use serde::{Deserialize, Serialize};

use super::{
    affine::{Sampling, check_degrees},
    arguments::{MAX_SIDE, Numbers, require},
    step::{ChainState, Context, PartialView, Step, WorksOn},
};
use crate::{ImageError, Interpolation, Op, Rect, Size, random::within};

/// Crops two images in opposite directions, which adds a random shift to their flow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomPairShift {
    pixels: usize,
}

impl RandomPairShift {
    /// Each axis is shifted by up to `pixels` either way, and loses as many.
    pub fn new(pixels: usize) -> Self {
        Self { pixels }
    }
}

impl Step for RandomPairShift {
    fn check(&self, state: &mut ChainState) -> Result<(), String> {
        require(self.pixels <= MAX_SIDE, || {
            format!("pixels is {}, but must be at most {MAX_SIDE}", self.pixels)
        })?;
        state.varies = true;
        state.check_order(WorksOn::Geometry)
    }

    fn extend(
        &self,
        partial: &mut PartialView,
        context: &mut Context<'_>,
    ) -> Result<Vec<PartialView>, ImageError> {
        let image = partial.plan.size();
        let most = self.pixels;
        if image.height.min(image.width) <= most {
            return Err(ImageError::Unfit(format!(
                "it is {image}, too small to shift by {most} pixels"
            )));
        }
        let [(top, height), (left, width)] = [image.height, image.width].map(|side| {
            let shift = context.rng.below(2 * most as u64 + 1) as isize - most as isize;
            let start = if context.position == 0 { shift } else { -shift };
            (start.max(0) as usize, side - shift.unsigned_abs())
        });
        partial.plan.ops.push(Op::Crop(Rect::new(top, left, Size::new(height, width))));
        Ok(Vec::new())
    }
}

/// Rotates two images by one random angle, and against each other by another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomPairRotation {
    degrees: Numbers<f64>,
    difference: Numbers<f64>,
    #[serde(default)]
    interpolation: Interpolation,
    #[serde(default)]
    fill: Numbers<u8>,
}

impl RandomPairRotation {
    /// Each is the most in either direction, or `[least, most]`. The first image turns by half of
    /// the difference less, and the second by half of it more.
    pub fn new(degrees: impl Into<Numbers<f64>>, difference: impl Into<Numbers<f64>>) -> Self {
        Self {
            degrees: degrees.into(),
            difference: difference.into(),
            interpolation: Interpolation::default(),
            fill: Numbers::default(),
        }
    }

    setters! {
        /// Nearest, bilinear, which is the default, or bicubic.
        interpolation: Interpolation,
        /// The colour outside the image. The default is black.
        fill: Numbers<u8>,
    }
}

impl Step for RandomPairRotation {
    fn check(&self, state: &mut ChainState) -> Result<(), String> {
        check_degrees("degrees", &self.degrees)?;
        check_degrees("difference", &self.difference)?;
        Sampling::check(self.interpolation, &self.fill, state.channels)?;
        state.varies = true;
        state.check_order(WorksOn::GeometryWithFill)
    }

    fn extend(
        &self,
        partial: &mut PartialView,
        context: &mut Context<'_>,
    ) -> Result<Vec<PartialView>, ImageError> {
        let [both, apart] =
            [&self.degrees, &self.difference].map(|range| within(range.spread(0.0), context.rng));
        let degrees = both + apart * if context.position == 0 { -0.5 } else { 0.5 };
        Sampling::new(self.interpolation, &self.fill).rotate(
            &mut partial.plan,
            degrees,
            false,
            None,
        );
        Ok(Vec::new())
    }
}
