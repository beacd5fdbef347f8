//! `ToTensor` and `Normalize`, which change values as they are written into the batch.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::{
    arguments::{Numbers, require},
    step::{ChainState, SimpleStep, WorksOn},
};
use crate::{ImageError, Plan, Tone};

/// Scales values to floats from 0 to 1. A resize that follows is still done on 8-bit pixels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToTensor {
    /// Round as `v2.ToDtype` does, which multiplies where `ToTensor` divides.
    #[serde(default)]
    v2: bool,
}

impl ToTensor {
    /// It has no arguments.
    pub fn new() -> Self {
        Self::default()
    }
}

impl SimpleStep for ToTensor {
    fn validate(&self, _: usize) -> Result<(), String> {
        Ok(())
    }

    fn draw(&self, plan: &mut Plan, _: &mut Rng) -> Result<(), ImageError> {
        plan.output.tones.push(if self.v2 {
            Tone::MultiplyByInverse255
        } else {
            Tone::DivideBy255
        });
        Ok(())
    }

    fn works_on(&self) -> WorksOn {
        WorksOn::Output
    }

    fn update_state(&self, state: &mut ChainState) -> Result<(), String> {
        require(!state.is_float, || "it may stand only once".into())?;
        state.is_float = true;
        Ok(())
    }
}

/// Subtracts a mean and divides by a standard deviation. It follows [`ToTensor`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Normalize {
    mean: Numbers<f32>,
    std: Numbers<f32>,
}

impl Normalize {
    /// Each is one number, or an array with one for each channel.
    pub fn new(mean: impl Into<Numbers<f32>>, std: impl Into<Numbers<f32>>) -> Self {
        Self { mean: mean.into(), std: std.into() }
    }
}

impl SimpleStep for Normalize {
    fn validate(&self, channels: usize) -> Result<(), String> {
        self.mean.check_per_channel("mean", channels)?;
        self.std.check_per_channel("std", channels)?;
        let mean = self.mean.as_slice();
        let std = self.std.as_slice();
        require(mean.iter().chain(std).all(|x| x.is_finite()) && !std.contains(&0.0), || {
            format!("mean is {mean:?} and std is {std:?}, but both must be finite, and std not 0")
        })
    }

    fn draw(&self, plan: &mut Plan, _: &mut Rng) -> Result<(), ImageError> {
        plan.output
            .tones
            .push(Tone::Normalize { mean: self.mean.cycled(), std: self.std.cycled() });
        Ok(())
    }

    fn works_on(&self) -> WorksOn {
        WorksOn::Output
    }

    fn update_state(&self, state: &mut ChainState) -> Result<(), String> {
        require(state.is_float, || "put ToTensor before it".into())
    }
}
