//! The `MultiScaleCrop` transform, from temporal segment networks.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::{
    arguments::{Numbers, one, require},
    step::SimpleStep,
};
use crate::{ImageError, Interpolation, Op, Plan, Rect, Size, random::one_of};

/// Cuts out a corner or the middle, with a height and a width from a few scales, and resizes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MultiScaleCrop {
    size: Numbers<usize>,
    #[serde(default = "default_scales")]
    scales: Vec<f64>,
    #[serde(default = "one")]
    max_gap: usize,
    #[serde(default)]
    interpolation: Interpolation,
}

fn default_scales() -> Vec<f64> {
    vec![1.0, 0.875, 0.75, 0.66]
}

impl MultiScaleCrop {
    /// `size` is the result's: a square's side, or `[height, width]`.
    pub fn new(size: impl Into<Numbers<usize>>) -> Self {
        Self {
            size: size.into(),
            scales: default_scales(),
            max_gap: 1,
            interpolation: Interpolation::default(),
        }
    }

    count_setter! {
        /// How many places apart in `scales` the height and the width may be. The default is 1.
        max_gap
    }
    setters! {
        /// The sides, as shares of the image's shorter one. The default is 1, 0.875, 0.75 and 0.66.
        scales: Vec<f64>,
        /// The filter. The default is bilinear.
        interpolation: Interpolation,
    }
}

impl SimpleStep for MultiScaleCrop {
    fn validate(&self, _: usize) -> Result<(), String> {
        self.size.check_size()?;
        let are_shares = self.scales.iter().all(|&scale| scale > 0.0 && scale <= 1.0);
        require(are_shares && (1..=64).contains(&self.scales.len()), || {
            format!(
                "scales is {:?}, but must be 1 to 64 numbers above 0 and at most 1",
                self.scales
            )
        })
    }

    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
        let image = plan.size();
        let places = 0..self.scales.len();
        let side =
            |at: usize| ((image.height.min(image.width) as f64 * self.scales[at]) as usize).max(1);
        let pairs =
            places.clone().flat_map(|down| places.clone().map(move |across| (down, across)));
        let pairs: Vec<_> =
            pairs.filter(|(down, across)| down.abs_diff(*across) <= self.max_gap).collect();
        let &(down, across) = one_of(&pairs, rng);
        let crop = Size::new(side(down), side(across));
        let (bottom, right) = (image.height - crop.height, image.width - crop.width);
        let &(top, left) = one_of(
            &[(0, 0), (0, right), (bottom, 0), (bottom, right), (bottom / 2, right / 2)],
            rng,
        );
        plan.ops.extend([
            Op::Crop(Rect::new(top, left, crop)),
            Op::Resize(self.size.size(), self.interpolation),
        ]);
        Ok(())
    }
}
