//! The `Resize` transform, to a given size or by the shorter side.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::{
    arguments::{Numbers, require},
    step::SimpleStep,
};
use crate::{ImageError, Interpolation, Op, Plan, Size};

/// Resizes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resize {
    size: Option<Numbers<usize>>,
    #[serde(default)]
    interpolation: Interpolation,
    max_size: Option<usize>,
    #[serde(default)]
    round: bool,
}

impl Resize {
    /// `size` is `[height, width]`, or one number for the shorter side, keeping the proportions.
    pub fn new(size: impl Into<Numbers<usize>>) -> Self {
        Self {
            size: Some(size.into()),
            interpolation: Interpolation::default(),
            max_size: None,
            round: false,
        }
    }

    /// Resizes the longer side to `max_size`, keeping the proportions.
    pub fn longer_side(max_size: usize) -> Self {
        Self { size: None, ..Self::new(0).max_size(max_size) }
    }

    /// The filter. The default is bilinear.
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self { interpolation, ..self }
    }

    /// Shrinks further if the longer side would exceed this. `size` must be one, smaller, number.
    pub fn max_size(self, max_size: usize) -> Self {
        Self { max_size: Some(max_size), ..self }
    }

    setters! {
        /// Rounds the longer side to the nearest, as mmcv does. By default it is truncated.
        round: bool,
    }

    fn output_size(&self, input: Size) -> Size {
        let divide = |a: usize, b: usize| (a + if self.round { b / 2 } else { 0 }) / b;
        let (mut short, mut long) = (input.height.min(input.width), input.height.max(input.width));
        if let Some(size) = &self.size {
            let &[wanted] = size.as_slice() else { return size.size() };
            (short, long) = (wanted, divide(wanted * long, short));
        }
        if let Some(most) = self.max_size.filter(|&most| long > most || self.size.is_none()) {
            (short, long) = (divide(most * short, long), most);
        }
        if input.width <= input.height { Size::new(long, short) } else { Size::new(short, long) }
    }
}

impl SimpleStep for Resize {
    fn validate(&self, _: usize) -> Result<(), String> {
        let Some(size) = &self.size else {
            return Numbers::One(self.max_size.ok_or("give a size, or a max_size")?).check_size();
        };
        size.check_size()?;
        let Some(most) = self.max_size else { return Ok(()) };
        require(matches!(size.as_slice(), &[short] if short < most), || {
            format!("max_size is {most}, so size must be one number below that")
        })
    }

    fn draw(&self, plan: &mut Plan, _: &mut Rng) -> Result<(), ImageError> {
        plan.ops.push(Op::Resize(self.output_size(plan.size()), self.interpolation));
        Ok(())
    }
}
