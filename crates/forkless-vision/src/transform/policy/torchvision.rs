//! torchvision's policies. A magnitude is the number of a bin, from the weakest to the strongest.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::{Augmentation, Augmentation::*, tables};
use crate::{
    ImageError, Interpolation, Plan,
    random::{one_of, signed},
    transform::{
        affine::Sampling,
        arguments::{Numbers, nearest, require},
        control::MAX_DRAWS,
        step::{SimpleStep, WorksOn},
    },
};

const AUGMENTATIONS: [Augmentation; 14] = [
    Identity,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Brightness,
    Color,
    Contrast,
    Sharpness,
    Posterize,
    Solarize,
    AutoContrast,
    Equalize,
];

/// The amount of each step in the last, strongest bin.
struct Magnitudes {
    slope: f64,
    /// The shift in pixels, given the length of the image's side.
    shift: fn(f64) -> f64,
    degrees: f64,
    enhancement: f64,
    bits: f64,
}

const USUAL: Magnitudes = Magnitudes {
    slope: 0.3,
    shift: |side| 150.0 / 331.0 * side,
    degrees: 30.0,
    enhancement: 0.9,
    bits: 4.0,
};
const WIDE: Magnitudes =
    Magnitudes { slope: 0.99, shift: |_| 32.0, degrees: 135.0, enhancement: 0.99, bits: 6.0 };

impl Magnitudes {
    fn apply(
        &self,
        kind: Augmentation,
        bin: usize,
        bins: usize,
        sampling: Sampling,
        plan: &mut Plan,
        rng: &mut Rng,
    ) {
        let size = plan.size();
        let part = |most: f64| linspace([0.0, most as f32], bin, bins);
        let amount = match kind {
            ShearX | ShearY => signed(part(self.slope), rng),
            TranslateX => signed(part((self.shift)(size.width as f64)).trunc(), rng),
            TranslateY => signed(part((self.shift)(size.height as f64)).trunc(), rng),
            Rotate => signed(part(self.degrees), rng),
            Brightness | Color | Contrast | Sharpness => 1.0 + signed(part(self.enhancement), rng),
            Posterize => 8.0 - (bin as f64 * self.bits / (bins - 1) as f64).round_ties_even(),
            Solarize => linspace([255.0, 0.0], bin, bins),
            Identity | AutoContrast | Equalize | Invert | SolarizeAdd => 0.0,
        };
        kind.apply(amount, sampling, plan);
    }
}

/// One value of torch's `linspace`, which counts from the nearer end and so rounds differently.
fn linspace([first, last]: [f32; 2], bin: usize, bins: usize) -> f64 {
    let step = (last - first) / (bins - 1) as f32;
    f64::from(if bin < bins / 2 {
        step.mul_add(bin as f32, first)
    } else {
        step.mul_add(bin as f32 - (bins - 1) as f32, last)
    })
}

fn check_bins(bins: usize) -> Result<(), String> {
    require(bins >= 2, || format!("num_magnitude_bins is {bins}, but must be at least 2"))
}

macro_rules! sampling_setters {
    () => {
        setters! {
            /// Nearest, which is the default, bilinear or bicubic.
            interpolation: Interpolation,
            /// The colour outside a warped image. The default is black.
            fill: Numbers<u8>,
        }
    };
}

/// A few steps, drawn from 14, all of one magnitude.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RandAugment {
    num_ops: usize,
    magnitude: usize,
    num_magnitude_bins: usize,
    interpolation: Interpolation,
    fill: Numbers<u8>,
}

impl Default for RandAugment {
    fn default() -> Self {
        Self::new(2, 9)
    }
}

impl RandAugment {
    /// The defaults are 2 and 9.
    pub fn new(num_ops: usize, magnitude: usize) -> Self {
        Self {
            num_ops,
            magnitude,
            num_magnitude_bins: 31,
            interpolation: nearest(),
            fill: Numbers::default(),
        }
    }

    count_setter! {
        /// How many magnitudes there are. The default is 31.
        num_magnitude_bins
    }
    sampling_setters!();
}

impl SimpleStep for RandAugment {
    fn validate(&self, channels: usize) -> Result<(), String> {
        let &Self { num_ops, magnitude, num_magnitude_bins: bins, .. } = self;
        check_bins(bins)?;
        require(magnitude < bins, || {
            format!("magnitude is {magnitude}, but must be below num_magnitude_bins, {bins}")
        })?;
        require(num_ops <= MAX_DRAWS, || {
            format!("num_ops is {num_ops}, but must be at most {MAX_DRAWS}")
        })?;
        Sampling::check(self.interpolation, &self.fill, channels)
    }

    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
        let sampling = Sampling::new(self.interpolation, &self.fill);
        for _ in 0..self.num_ops {
            let kind = *one_of(&AUGMENTATIONS, rng);
            USUAL.apply(kind, self.magnitude, self.num_magnitude_bins, sampling, plan, rng);
        }
        Ok(())
    }

    fn works_on(&self) -> WorksOn {
        WorksOn::GeometryWithFill
    }
}

/// One step, drawn from 14, of a random magnitude.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrivialAugmentWide {
    num_magnitude_bins: usize,
    interpolation: Interpolation,
    fill: Numbers<u8>,
}

impl Default for TrivialAugmentWide {
    fn default() -> Self {
        Self { num_magnitude_bins: 31, interpolation: nearest(), fill: Numbers::default() }
    }
}

impl TrivialAugmentWide {
    /// With the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    count_setter! {
        /// How many magnitudes there are. The default is 31.
        num_magnitude_bins
    }
    sampling_setters!();
}

impl SimpleStep for TrivialAugmentWide {
    fn validate(&self, channels: usize) -> Result<(), String> {
        check_bins(self.num_magnitude_bins).and(Sampling::check(
            self.interpolation,
            &self.fill,
            channels,
        ))
    }

    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
        let bins = self.num_magnitude_bins;
        let bin = rng.below(bins as u64) as usize;
        let kind = *one_of(&AUGMENTATIONS, rng);
        WIDE.apply(kind, bin, bins, Sampling::new(self.interpolation, &self.fill), plan, rng);
        Ok(())
    }

    fn works_on(&self) -> WorksOn {
        WorksOn::GeometryWithFill
    }
}

/// The dataset that an [`AutoAugment`] policy was learnt on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum AutoAugmentPolicy {
    #[default]
    ImageNet,
    Cifar10,
    Svhn,
}

/// One of 25 learnt pairs of steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AutoAugment {
    policy: AutoAugmentPolicy,
    interpolation: Interpolation,
    fill: Numbers<u8>,
}

impl Default for AutoAugment {
    fn default() -> Self {
        Self::new(AutoAugmentPolicy::default())
    }
}

impl AutoAugment {
    /// The default is ImageNet's.
    pub fn new(policy: AutoAugmentPolicy) -> Self {
        Self { policy, interpolation: nearest(), fill: Numbers::default() }
    }

    sampling_setters!();
}

impl SimpleStep for AutoAugment {
    fn validate(&self, channels: usize) -> Result<(), String> {
        Sampling::check(self.interpolation, &self.fill, channels)
    }

    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
        let table = match self.policy {
            AutoAugmentPolicy::ImageNet => &tables::IMAGENET,
            AutoAugmentPolicy::Cifar10 => &tables::CIFAR10,
            AutoAugmentPolicy::Svhn => &tables::SVHN,
        };
        for &(kind, p, bin) in one_of(table, rng) {
            if rng.chance(p) {
                USUAL.apply(
                    kind,
                    bin.into(),
                    10,
                    Sampling::new(self.interpolation, &self.fill),
                    plan,
                    rng,
                );
            }
        }
        Ok(())
    }

    fn works_on(&self) -> WorksOn {
        WorksOn::GeometryWithFill
    }
}
