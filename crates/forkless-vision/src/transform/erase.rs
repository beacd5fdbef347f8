//! Random erasing, as torchvision and timm draw it.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::{
    arguments::{Numbers, check_probability, check_range, require},
    control::MAX_DRAWS,
    crop::{place_at_random, round},
    step::{ChainState, SimpleStep, WorksOn},
};
use crate::{
    Erasing, ImageError, Plan, Size,
    random::{normal, within},
};

/// What an erased box shows. The names are timm's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErasingMode {
    /// The given value.
    #[default]
    Const,
    /// One colour, from the standard normal distribution.
    Rand,
    /// Standard normal noise.
    Pixel,
}

/// Overwrites a random box. Only `ToTensor` and `Normalize` may follow it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RandomErasing {
    p: f64,
    scale: [f64; 2],
    ratio: [f64; 2],
    value: Numbers<f32>,
    mode: ErasingMode,
    count: Numbers<usize>,
}

impl Default for RandomErasing {
    fn default() -> Self {
        Self::new(0.5)
    }
}

impl RandomErasing {
    const ATTEMPTS: usize = 10;

    /// Erases with probability `p`. The default is 0.5.
    pub fn new(p: f64) -> Self {
        Self {
            p,
            scale: [0.02, 0.33],
            ratio: [0.3, 3.3],
            value: Numbers::default(),
            mode: ErasingMode::default(),
            count: 1.into(),
        }
    }

    setters! {
        /// The least and the greatest share of the image's area. The default is 0.02 to 0.33.
        scale: [f64; 2],
        /// The least and the greatest ratio of height to width. The default is 0.3 to 3.3.
        ratio: [f64; 2],
        /// One value, or one for each channel. The default is 0.
        value: Numbers<f32>,
        /// What the box shows. The default is the value.
        mode: ErasingMode,
        /// How many boxes share the area, or the `[least, most]`. The default is 1.
        count: Numbers<usize>,
    }
}

impl SimpleStep for RandomErasing {
    fn validate(&self, channels: usize) -> Result<(), String> {
        check_probability("p", self.p)?;
        check_range("scale", self.scale, 0.0..=1.0)?;
        check_range("ratio", self.ratio, 1e-6..=1e6)?;
        let counts = self.count.as_slice();
        require(matches!(counts.len(), 1 | 2), || {
            format!("count is {counts:?}, but must be one or two numbers")
        })?;
        check_range(
            "count",
            self.count.cycled().map(|count| count as f64),
            1.0..=MAX_DRAWS as f64,
        )?;
        self.value.check_per_channel("value", channels)
    }

    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
        if !rng.chance(self.p) {
            return Ok(());
        }
        let image = plan.size();
        let [least, most] = self.count.cycled();
        let count = least as u64 + rng.below((most - least + 1) as u64);
        for _ in 0..count {
            let mut sizes = (0..Self::ATTEMPTS).map(|_| {
                let area = image.area() as f64 * within(self.scale, rng) / count as f64;
                let ratio = within(self.ratio.map(f64::ln), rng).exp();
                Size::new(round((area * ratio).sqrt()), round((area / ratio).sqrt()))
            });
            let Some(size) =
                sizes.find(|size| size.height < image.height && size.width < image.width)
            else {
                continue;
            };
            let (values, noise) = match self.mode {
                ErasingMode::Const => (self.value.cycled(), None),
                ErasingMode::Rand => ([0; 3].map(|_| normal(rng) as f32), None),
                ErasingMode::Pixel => ([0.0; 3], Some(rng.next_u64())),
            };
            let rect = place_at_random(size, image, rng);
            let tones_before = plan.output.tones.len();
            plan.output.erasings.push(Erasing { rect, values, noise, tones_before });
        }
        Ok(())
    }

    fn works_on(&self) -> WorksOn {
        WorksOn::Output
    }

    fn update_state(&self, state: &mut ChainState) -> Result<(), String> {
        state.is_erased = true;
        require(state.is_float || self.mode == ErasingMode::Const, || {
            "its noise needs ToTensor before it".into()
        })
    }
}
