//! One step of a timm policy, whose magnitude is a level from 0 to 10.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::Kind;
use crate::{
    ImageError, Interpolation, Plan,
    random::{normal, one_of, signed},
    transform::{
        affine::Sampling,
        arguments::{MAX_SIDE, Numbers, check_probability, require},
        draft::{Draw, WorksOn},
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

impl Draw for TimmOp {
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
        let (share, size) = (level.clamp(0.0, self.magnitude_max) / 10.0, plan.size());
        let either_way = signed(share, rng);
        let (factor, from_one) = (share * 1.8 + 0.1, (1.0 + either_way * 0.9).max(0.1));
        let (bits, threshold) = ((share * 4.0).trunc(), (share * 256.0).trunc().min(256.0));
        let pixels =
            self.translate_const.unwrap_or((size.height.min(size.width) as f64 * 0.45).trunc());
        let (kind, amount) = match self.name {
            Name::AutoContrast => (Kind::AutoContrast, 0.0),
            Name::Equalize => (Kind::Equalize, 0.0),
            Name::Invert => (Kind::Invert, 0.0),
            Name::Rotate => (Kind::Rotate, either_way * 30.0),
            Name::Posterize => (Kind::Posterize, bits),
            Name::PosterizeIncreasing => (Kind::Posterize, 4.0 - bits),
            Name::PosterizeOriginal => (Kind::Posterize, 4.0 + bits),
            Name::Solarize => (Kind::Solarize, threshold),
            Name::SolarizeIncreasing => (Kind::Solarize, 256.0 - threshold),
            Name::SolarizeAdd => (Kind::SolarizeAdd, share * 110.0),
            Name::Color => (Kind::Color, factor),
            Name::ColorIncreasing => (Kind::Color, from_one),
            Name::Contrast => (Kind::Contrast, factor),
            Name::ContrastIncreasing => (Kind::Contrast, from_one),
            Name::Brightness => (Kind::Brightness, factor),
            Name::BrightnessIncreasing => (Kind::Brightness, from_one),
            Name::Sharpness => (Kind::Sharpness, factor),
            Name::SharpnessIncreasing => (Kind::Sharpness, from_one),
            Name::ShearX => (Kind::ShearX, either_way * 0.3),
            Name::ShearY => (Kind::ShearY, either_way * 0.3),
            Name::TranslateX => (Kind::TranslateX, either_way * pixels),
            Name::TranslateY => (Kind::TranslateY, either_way * pixels),
            Name::TranslateXRel => {
                (Kind::TranslateX, either_way * self.translate_pct * size.width as f64)
            }
            Name::TranslateYRel => {
                (Kind::TranslateY, either_way * self.translate_pct * size.height as f64)
            }
        };
        kind.apply(amount, Sampling::new(*one_of(&self.interpolations, rng), &self.fill), plan);
        Ok(())
    }

    fn works(&self) -> WorksOn {
        WorksOn::PlacesWithFill
    }
}
