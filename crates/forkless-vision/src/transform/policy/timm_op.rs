//! One step of a timm policy, whose magnitude is a level from 0 to 10.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::Augmentation;
use crate::{
    ImageError, Interpolation, Plan,
    random::{normal, one_of, signed},
    transform::{
        affine::Sampling,
        arguments::{MAX_SIDE, Numbers, check_probability, require},
        step::{SimpleStep, WorksOn},
    },
};

/// timm's names.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Name {
    AutoContrast,
    Equalize,
    Invert,
    Rotate,
    Posterize,
    PosterizeIncreasing,
    PosterizeOriginal,
    Solarize,
    SolarizeIncreasing,
    SolarizeAdd,
    Color,
    ColorIncreasing,
    Contrast,
    ContrastIncreasing,
    Brightness,
    BrightnessIncreasing,
    Sharpness,
    SharpnessIncreasing,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    TranslateXRel,
    TranslateYRel,
}

/// What Python makes of timm's `AugmentOp`. It is not supported for other programs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TimmOp {
    pub(super) name: Name,
    pub(super) p: f64,
    pub(super) magnitude: f64,
    /// With none, the level is uniform from 0 to the magnitude.
    pub(super) magnitude_std: Option<f64>,
    pub(super) magnitude_max: f64,
    /// One of them is drawn.
    pub(super) interpolations: Vec<Interpolation>,
    pub(super) fill: Numbers<u8>,
    /// The shift at level 10, if not 0.45 of the shorter side.
    pub(super) translate_const: Option<f64>,
    pub(super) translate_pct: f64,
}

impl SimpleStep for TimmOp {
    fn validate(&self, channels: usize) -> Result<(), String> {
        check_probability("p", self.p)?;
        let levels = [
            self.magnitude,
            self.magnitude_std.unwrap_or(0.0),
            self.magnitude_max,
            self.translate_pct,
        ];
        require(levels.iter().all(|level| (0.0..=100.0).contains(level)), || {
            "magnitudes must be from 0 to 100".into()
        })?;
        require(self.translate_const.is_none_or(|pixels| pixels.abs() <= MAX_SIDE as f64), || {
            "the shift is too large".into()
        })?;
        require(!self.interpolations.is_empty(), || "it has no interpolation".into())?;
        self.interpolations
            .iter()
            .try_for_each(|&filter| Sampling::check(filter, &self.fill, channels))
    }

    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
        if !rng.chance(self.p) {
            return Ok(());
        }
        let level = match self.magnitude_std {
            Some(std) => self.magnitude + std * normal(rng),
            None => rng.uniform(0.0, self.magnitude),
        };
        let share = level.clamp(0.0, self.magnitude_max) / 10.0;
        let size = plan.size();
        let either_way = signed(share, rng);
        let factor = share * 1.8 + 0.1;
        let from_one = (1.0 + either_way * 0.9).max(0.1);
        let bits = (share * 4.0).trunc();
        let threshold = (share * 256.0).trunc().min(256.0);
        let pixels =
            self.translate_const.unwrap_or((size.height.min(size.width) as f64 * 0.45).trunc());
        let (kind, amount) = match self.name {
            Name::AutoContrast => (Augmentation::AutoContrast, 0.0),
            Name::Equalize => (Augmentation::Equalize, 0.0),
            Name::Invert => (Augmentation::Invert, 0.0),
            Name::Rotate => (Augmentation::Rotate, either_way * 30.0),
            Name::Posterize => (Augmentation::Posterize, bits),
            Name::PosterizeIncreasing => (Augmentation::Posterize, 4.0 - bits),
            Name::PosterizeOriginal => (Augmentation::Posterize, 4.0 + bits),
            Name::Solarize => (Augmentation::Solarize, threshold),
            Name::SolarizeIncreasing => (Augmentation::Solarize, 256.0 - threshold),
            Name::SolarizeAdd => (Augmentation::SolarizeAdd, share * 110.0),
            Name::Color => (Augmentation::Color, factor),
            Name::ColorIncreasing => (Augmentation::Color, from_one),
            Name::Contrast => (Augmentation::Contrast, factor),
            Name::ContrastIncreasing => (Augmentation::Contrast, from_one),
            Name::Brightness => (Augmentation::Brightness, factor),
            Name::BrightnessIncreasing => (Augmentation::Brightness, from_one),
            Name::Sharpness => (Augmentation::Sharpness, factor),
            Name::SharpnessIncreasing => (Augmentation::Sharpness, from_one),
            Name::ShearX => (Augmentation::ShearX, either_way * 0.3),
            Name::ShearY => (Augmentation::ShearY, either_way * 0.3),
            Name::TranslateX => (Augmentation::TranslateX, either_way * pixels),
            Name::TranslateY => (Augmentation::TranslateY, either_way * pixels),
            Name::TranslateXRel => {
                (Augmentation::TranslateX, either_way * self.translate_pct * size.width as f64)
            }
            Name::TranslateYRel => {
                (Augmentation::TranslateY, either_way * self.translate_pct * size.height as f64)
            }
        };
        kind.apply(amount, Sampling::new(*one_of(&self.interpolations, rng), &self.fill), plan);
        Ok(())
    }

    fn works_on(&self) -> WorksOn {
        WorksOn::GeometryWithFill
    }
}
