//! The `TimmAugment` transform. It parses one of timm's policy strings into a choice of `TimmOp`s.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::{
    Augmentation, tables,
    timm_op::{Name, Name::*, TimmOp},
};
use crate::{
    Compose, ImageError, Interpolation, RandomChoice,
    transform::{
        arguments::Numbers,
        step::{ChainState, Context, PartialView, Step},
    },
};

/// RandAugment's steps: each one's name, its name with `inc1`, and its weight with `tweights`.
const RAND: [(Name, Name, f64); 15] = [
    (AutoContrast, AutoContrast, 0.25),
    (Equalize, Equalize, 0.05),
    (Invert, Invert, 0.05),
    (Rotate, Rotate, 3.0),
    (Posterize, PosterizeIncreasing, 0.05),
    (Solarize, SolarizeIncreasing, 0.05),
    (SolarizeAdd, SolarizeAdd, 0.05),
    (Color, ColorIncreasing, 0.25),
    (Contrast, ContrastIncreasing, 0.05),
    (Brightness, BrightnessIncreasing, 0.05),
    (Sharpness, SharpnessIncreasing, 0.25),
    (ShearX, ShearX, 2.0),
    (ShearY, ShearY, 2.0),
    (TranslateXRel, TranslateXRel, 1.0),
    (TranslateYRel, TranslateYRel, 1.0),
];

/// timm's RandAugment or AutoAugment, from its policy string.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TimmAugment {
    policy: String,
    interpolation: Option<Interpolation>,
    #[serde(default = "grey")]
    fill: Numbers<u8>,
    #[serde(skip)]
    parsed: OnceLock<Result<RandomChoice, String>>,
}

fn grey() -> Numbers<u8> {
    128.into()
}

impl TimmAugment {
    /// `policy` is such as `rand-m9-mstd0.5-inc1`, `original`, `originalr`, `v0` or `v0r`.
    pub fn new(policy: impl Into<String>) -> Self {
        Self { policy: policy.into(), interpolation: None, fill: grey(), parsed: OnceLock::new() }
    }

    setters! {
        /// Nearest, bilinear or bicubic. By default each step draws one of the last two.
        interpolation: Interpolation,
        /// The colour outside a warped image. The default is 128.
        fill: Numbers<u8>,
    }

    fn parse(&self) -> Result<RandomChoice, String> {
        let either = || vec![Interpolation::Bilinear, Interpolation::Bicubic];
        let mut op = TimmOp {
            name: Invert,
            p: 0.5,
            magnitude: 10.0,
            magnitude_std: Some(0.0),
            magnitude_max: 10.0,
            interpolations: self.interpolation.map_or_else(either, |filter| vec![filter]),
            fill: self.fill.clone(),
            translate_const: None,
            translate_pct: 0.45,
        };
        let mut parts = self.policy.split('-');
        let family = parts.next().unwrap_or_default();
        let mut layers = 2;
        let mut increases = false;
        let mut is_weighted = false;
        for part in parts {
            let (key, value) =
                part.split_at(part.find(|c: char| c.is_ascii_digit()).unwrap_or(part.len()));
            match (family == "rand", key, value.parse::<f64>()) {
                (_, "mstd", Ok(std)) => op.magnitude_std = (std <= 100.0).then_some(std),
                (true, "m", Ok(magnitude)) => op.magnitude = magnitude,
                (true, "mmax", Ok(most)) => op.magnitude_max = most,
                (true, "p", Ok(p)) => op.p = p,
                (true, "n", Ok(count)) => layers = count as usize,
                (true, "inc", Ok(flag)) => increases = flag != 0.0,
                (true, "tweights", _) => is_weighted = true,
                _ => {
                    return Err(format!(
                        "the policy has the part {part:?}, but any takes mstd, and rand takes m, mmax, n, p, inc and tweights"
                    ));
                }
            }
        }
        let (table, posterize) = match family {
            "rand" => {
                let name = |step: &(Name, Name, f64)| {
                    if increases || is_weighted { step.1 } else { step.0 }
                };
                let choice = RandomChoice::new(
                    RAND.iter().map(|step| TimmOp { name: name(step), ..op.clone() }),
                )
                .count(layers);
                return Ok(if is_weighted {
                    choice.p(RAND.map(|step| step.2)).replace(false)
                } else {
                    choice
                });
            }
            "original" => (&tables::IMAGENET, PosterizeOriginal),
            "originalr" => (&tables::IMAGENET, PosterizeIncreasing),
            "v0" => (&tables::EFFICIENTNET, Posterize),
            "v0r" => (&tables::EFFICIENTNET, PosterizeIncreasing),
            _ => {
                return Err(format!(
                    "the policy starts with {family:?}, but must with rand, original, originalr, v0 or v0r"
                ));
            }
        };
        let step = |(kind, p, level): (Augmentation, f64, u8)| {
            // timm's name for a step starts with ours: `TranslateXRel` for `TranslateX`.
            let is_for_kind = |name: &Name| format!("{name:?}").starts_with(&format!("{kind:?}"));
            let name = if kind == Augmentation::Posterize {
                posterize
            } else {
                RAND.iter()
                    .map(|step| step.0)
                    .find(is_for_kind)
                    .expect("timm has every step of its tables")
            };
            TimmOp { name, p, magnitude: level.into(), ..op.clone() }
        };
        Ok(RandomChoice::new(table.map(|pair| Compose::new(pair.map(step)))))
    }

    fn choice(&self) -> Result<&RandomChoice, String> {
        self.parsed.get_or_init(|| self.parse()).as_ref().map_err(Clone::clone)
    }
}

impl Step for TimmAugment {
    fn check(&self, state: &mut ChainState) -> Result<(), String> {
        // An error names the steps that the policy stands for, which users have never seen.
        let last_part =
            |problem: String| problem.rsplit(": ").next().unwrap_or_default().to_owned();
        self.choice()?.check(state).map_err(last_part)
    }

    fn extend(
        &self,
        partial: &mut PartialView,
        context: &mut Context<'_>,
    ) -> Result<Vec<PartialView>, ImageError> {
        self.choice().map_err(ImageError::Unfit)?.extend(partial, context)
    }
}
