//! Transforms as users write them, with torchvision's names, arguments and defaults. A [`Chain`]
//! checks them and draws plans from them.
//!
//! A new transform implements `SimpleStep` or `Step`, and is listed in `public` and in
//! `transforms!` below.

/// Methods that each set the field of their name.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty),* $(,)?) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, $name: impl Into<$type>) -> Self {
            self.$name = Into::<$type>::into($name).into();
            self
        }
    )*};
}

/// As `setters`, for a count. `Into<usize>` would refuse a plain `2`, which Rust takes for an `i32`.
macro_rules! count_setter {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, $name: impl TryInto<usize>) -> Self {
            self.$name = $name.try_into().unwrap_or(0);
            self
        }
    };
}

mod affine;
pub(crate) mod arguments;
mod chain;
mod colour;
mod control;
mod crop;
mod custom;
mod detection;
mod erase;
mod flip;
mod letterbox;
mod mosaic;
mod multi_scale;
mod pad;
mod pair;
mod policy;
mod rescale;
mod resize;
mod step;
mod tone;
mod views;

use std::{fmt, sync::Arc};

pub use chain::{Chain, Subject};
pub use mosaic::Arrangement;
use serde::{Deserialize, Serialize};
pub use step::Segment;
use step::Step;

/// The transforms, and what their arguments are made of.
pub mod public {
    pub use super::{
        Transform,
        affine::{RandomAffine, RandomRotation},
        colour::*,
        control::{Compose, EachFrame, RandomApply, RandomChoice},
        crop::{CenterCrop, RandomCrop, RandomResizedCrop},
        custom::{CustomTransform, Image, ImageMut},
        detection::{RandomIoUCrop, RandomZoomOut},
        erase::{ErasingMode, RandomErasing},
        flip::{RandomHorizontalFlip, RandomVerticalFlip},
        letterbox::Letterbox,
        mosaic::Mosaic,
        multi_scale::MultiScaleCrop,
        pad::Pad,
        pair::{RandomPairRotation, RandomPairShift},
        policy::{AutoAugment, AutoAugmentPolicy, RandAugment, TimmAugment, TrivialAugmentWide},
        rescale::{RandomResize, RandomShortestSize, ScaleJitter},
        resize::Resize,
        tone::{Normalize, ToTensor},
        views::{FiveCrop, SpreadCrops, TenCrop, Views},
    };
    pub use crate::{Interpolation, PaddingMode, Size};
}
use crop::Crop;
use policy::TimmOp;
use public::*;

macro_rules! transforms {
    ($($(#[$attribute:meta])* $name:ident),*) => {
        /// One step of a chain. Each built-in transform converts into it.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(tag = "type")]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum Transform {
            $($(#[$attribute])* $name($name),)*
            /// See [`Transform::custom`].
            #[serde(skip)]
            Custom(Arc<dyn CustomTransform>),
        }

        $(impl From<$name> for Transform {
            fn from(transform: $name) -> Self {
                Self::$name(transform)
            }
        })*

        impl Transform {
            /// Its name and behaviour.
            fn step(&self) -> (&'static str, &dyn Step) {
                match self {
                    $(Self::$name(transform) => (stringify!($name), transform),)*
                    Self::Custom(custom) => ("custom", custom),
                }
            }
        }
    };
}

transforms!(
    Resize,
    CenterCrop,
    RandomCrop,
    RandomResizedCrop,
    MultiScaleCrop,
    RandomResize,
    RandomShortestSize,
    ScaleJitter,
    RandomZoomOut,
    RandomIoUCrop,
    Letterbox,
    Mosaic,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    Pad,
    RandomAffine,
    RandomRotation,
    RandomPairShift,
    RandomPairRotation,
    ColorJitter,
    Grayscale,
    RandomGrayscale,
    GaussianBlur,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomChannelPermutation,
    ToBgr,
    RandAugment,
    TrivialAugmentWide,
    AutoAugment,
    TimmAugment,
    #[doc(hidden)]
    TimmOp,
    #[doc(hidden)]
    Crop,
    Compose,
    RandomApply,
    RandomChoice,
    EachFrame,
    Views,
    FiveCrop,
    TenCrop,
    SpreadCrops,
    ToTensor,
    Normalize,
    RandomErasing
);

impl Transform {
    /// A transform of your own. It may stand anywhere before [`ToTensor`].
    pub fn custom(transform: impl CustomTransform) -> Self {
        Self::Custom(Arc::new(transform))
    }
}

impl fmt::Debug for dyn CustomTransform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CustomTransform")
    }
}
