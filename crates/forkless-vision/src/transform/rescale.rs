//! Resizes by a random amount, for detection and segmentation, drawn as torchvision v2 draws them.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::{
    Resize,
    arguments::{MAX_SIDE, Numbers, check_range, require},
    step::SimpleStep,
};
use crate::{
    ImageError, Interpolation, Op, Plan, Size,
    random::{one_of, within},
};

/// Resizes the shorter side to a random length.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomResize {
    min_size: usize,
    max_size: usize,
    #[serde(default)]
    interpolation: Interpolation,
}

impl RandomResize {
    /// The length is from `min_size` up to, but without, `max_size`.
    pub fn new(min_size: usize, max_size: usize) -> Self {
        Self { min_size, max_size, interpolation: Interpolation::default() }
    }

    setters! {
        /// The filter. The default is bilinear.
        interpolation: Interpolation,
    }
}

impl SimpleStep for RandomResize {
    fn validate(&self, _: usize) -> Result<(), String> {
        let Self { min_size, max_size, .. } = *self;
        require(0 < min_size && min_size < max_size && max_size <= MAX_SIDE, || {
            format!(
                "its sizes are {min_size} and {max_size}, but must be from 1 to {MAX_SIDE}, the smaller first"
            )
        })
    }

    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
        let side = self.min_size + rng.below((self.max_size - self.min_size) as u64) as usize;
        Resize::new(side).interpolation(self.interpolation).draw(plan, rng)
    }
}

/// Resizes the shorter side to one of some lengths.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomShortestSize {
    min_size: Numbers<usize>,
    max_size: Option<usize>,
    #[serde(default)]
    interpolation: Interpolation,
}

impl RandomShortestSize {
    /// Each of the lengths is as likely.
    pub fn new(min_size: impl Into<Numbers<usize>>) -> Self {
        Self { min_size: min_size.into(), max_size: None, interpolation: Interpolation::default() }
    }

    /// Shrinks further if the longer side would exceed this.
    #[must_use]
    pub fn max_size(self, max_size: usize) -> Self {
        Self { max_size: Some(max_size), ..self }
    }

    setters! {
        /// The filter. The default is bilinear.
        interpolation: Interpolation,
    }
}

impl SimpleStep for RandomShortestSize {
    fn validate(&self, _: usize) -> Result<(), String> {
        let sides = self.min_size.as_slice();
        let are_in_range =
            sides.iter().chain(&self.max_size).all(|side| (1..=MAX_SIDE).contains(side));
        require(are_in_range && !sides.is_empty(), || {
            format!("min_size must have a length, and it and max_size must be from 1 to {MAX_SIDE}")
        })
    }

    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
        let Size { height, width } = plan.size();
        let mut factor = *one_of(self.min_size.as_slice(), rng) as f64 / height.min(width) as f64;
        if let Some(most) = self.max_size {
            factor = factor.min(most as f64 / height.max(width) as f64);
        }
        let [height, width] = [height, width].map(|side| ((side as f64 * factor) as usize).max(1));
        plan.ops.push(Op::Resize(Size::new(height, width), self.interpolation));
        Ok(())
    }
}

/// Resizes to fit a target, times a random factor: the "large scale jitter" of detection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScaleJitter {
    target_size: Numbers<usize>,
    #[serde(default = "default_scale_range")]
    scale_range: [f64; 2],
    #[serde(default)]
    interpolation: Interpolation,
}

fn default_scale_range() -> [f64; 2] {
    [0.1, 2.0]
}

impl ScaleJitter {
    /// `target_size` is a square's side or, as in torchvision's arithmetic, `[width, height]`.
    pub fn new(target_size: impl Into<Numbers<usize>>) -> Self {
        Self {
            target_size: target_size.into(),
            scale_range: default_scale_range(),
            interpolation: Interpolation::default(),
        }
    }

    setters! {
        /// The least and the greatest factor. The default is 0.1 to 2.
        scale_range: [f64; 2],
        /// The filter. The default is bilinear.
        interpolation: Interpolation,
    }
}

impl SimpleStep for ScaleJitter {
    fn validate(&self, _: usize) -> Result<(), String> {
        self.target_size.check_size()?;
        check_range("scale_range", self.scale_range, 0.0..=1e3)
    }

    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
        let [across, down] = self.target_size.cycled().map(|side| side as f64);
        let Size { height, width } = plan.size();
        let fitting = (down / height as f64).min(across / width as f64);
        // torchvision multiplies in single precision.
        let factor = fitting as f32 * within(self.scale_range, rng) as f32;
        let [height, width] = [height, width].map(|side| ((side as f32 * factor) as usize).max(1));
        plan.ops.push(Op::Resize(Size::new(height, width), self.interpolation));
        Ok(())
    }
}
