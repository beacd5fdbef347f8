//! Augmentation policies, which draw their steps from a table and give each a magnitude. This file
//! turns one such step into operations, for torchvision's policies and for timm's.

mod tables;
mod timm;
mod timm_op;
mod torchvision;

pub use timm::TimmAugment;
pub use timm_op::TimmOp;
pub use torchvision::{AutoAugment, AutoAugmentPolicy, RandAugment, TrivialAugmentWide};

use super::affine::Sampling;
use crate::{Colour, Filter, Matrix, Op, Plan};

/// What policies choose from.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Augmentation {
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
    Invert,
    SolarizeAdd,
}

impl Augmentation {
    /// `amount` is a slope, pixels, degrees, a factor, bits, a threshold or an increment.
    fn apply(self, amount: f64, sampling: Sampling, plan: &mut Plan) {
        let mut warp = |matrix| sampling.warp(plan, matrix, plan.size());
        let colour = match self {
            Self::Identity => return,
            Self::ShearX => return warp(Matrix([1.0, amount, 0.0, 0.0, 1.0, 0.0])),
            Self::ShearY => return warp(Matrix([1.0, 0.0, 0.0, amount, 1.0, 0.0])),
            Self::TranslateX => return warp(Matrix::shift(amount, 0.0)),
            Self::TranslateY => return warp(Matrix::shift(0.0, amount)),
            Self::Rotate => return sampling.rotate(plan, amount, false, None),
            Self::Sharpness => return plan.ops.push(Op::Filter(Filter::Sharpness(amount as f32))),
            Self::Brightness => Colour::Brightness(amount as f32),
            Self::Color => Colour::Saturation(amount as f32),
            Self::Contrast => Colour::Contrast(amount as f32),
            Self::Posterize => Colour::Posterize((amount as u8).min(8)),
            Self::Solarize => Colour::Solarize(amount.ceil() as u16),
            Self::AutoContrast => Colour::AutoContrast,
            Self::Equalize => Colour::Equalize,
            Self::Invert => Colour::Invert,
            Self::SolarizeAdd => Colour::SolarizeAdd((amount as u8).min(128)),
        };
        plan.ops.push(Op::Colour(colour));
    }
}
