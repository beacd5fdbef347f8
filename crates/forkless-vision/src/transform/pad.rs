//! The `Pad` transform. The crops in `crop` also pad through it.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::{
    arguments::{MAX_SIDE, Numbers, require},
    step::{SimpleStep, WorksOn},
};
use crate::{ImageError, Op, Padding, PaddingMode, Plan};

/// Adds pixels around the image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pad {
    padding: Numbers<usize>,
    #[serde(default)]
    fill: Numbers<u8>,
    #[serde(default)]
    padding_mode: PaddingMode,
}

impl Pad {
    /// `padding` is one number for all sides, `[left and right, top and bottom]`, or
    /// `[left, top, right, bottom]`.
    pub fn new(padding: impl Into<Numbers<usize>>) -> Self {
        Self {
            padding: padding.into(),
            fill: Numbers::default(),
            padding_mode: PaddingMode::default(),
        }
    }

    /// The colour of constant padding: one value, or one for each channel. The default is black.
    pub fn fill(self, fill: impl Into<Numbers<u8>>) -> Self {
        Self { fill: fill.into(), ..self }
    }

    /// What the new pixels show. The default is the constant colour.
    pub fn padding_mode(self, padding_mode: PaddingMode) -> Self {
        Self { padding_mode, ..self }
    }
}

impl SimpleStep for Pad {
    fn validate(&self, channels: usize) -> Result<(), String> {
        validate(&self.padding, &self.fill, channels)
    }

    fn draw(&self, plan: &mut Plan, _: &mut Rng) -> Result<(), ImageError> {
        pad(plan, self.padding.cycled(), self.padding_mode, self.fill.cycled());
        Ok(())
    }

    fn works_on(&self) -> WorksOn {
        if self.padding_mode == PaddingMode::Constant {
            WorksOn::GeometryWithFill
        } else {
            WorksOn::Geometry
        }
    }
}

pub(super) fn validate(
    padding: &Numbers<usize>,
    fill: &Numbers<u8>,
    channels: usize,
) -> Result<(), String> {
    let sides = padding.as_slice();
    require(
        matches!(sides.len(), 1 | 2 | 4) && sides.iter().all(|&side| side <= MAX_SIDE),
        || format!("padding is {sides:?}, but must be 1, 2 or 4 numbers, each at most {MAX_SIDE}"),
    )?;
    fill.check_per_channel("fill", channels)
}

pub(super) fn pad(plan: &mut Plan, sides: [usize; 4], mode: PaddingMode, fill: [u8; 3]) {
    let [left, top, right, bottom] = sides;
    if sides != [0; 4] {
        plan.ops.push(Op::Pad(Padding { left, top, right, bottom, mode, fill }));
    }
}
