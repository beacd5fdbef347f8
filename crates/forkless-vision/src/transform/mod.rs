//! Transforms as users state them: torchvision's names, arguments and defaults.

mod arguments;
mod chain;
mod crop;
mod custom;
mod flip;
mod pad;
mod resize;
mod tone;

use std::{fmt, sync::Arc};

pub use chain::{Chain, Segment};
pub use crop::{CenterCrop, RandomCrop, RandomResizedCrop};
pub use custom::{CustomTransform, Image, ImageMut};
pub use flip::{RandomHorizontalFlip, RandomVerticalFlip};
use forkless_core::Rng;
pub use pad::Pad;
pub use resize::Resize;
use serde::{Deserialize, Serialize};
pub use tone::{Normalize, ToTensor};

use crate::{ImageError, Plan};

/// What every built-in transform does.
trait Draw {
    /// Says what is wrong with the arguments, for images of `channels` channels.
    fn validate(&self, channels: usize) -> Result<(), String>;

    /// Makes the random choices, and adds their result to `plan`.
    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError>;

    /// Whether it may fill pixels with a colour, which has no meaning after normalising.
    fn fills(&self) -> bool {
        false
    }
}

macro_rules! transforms {
    ($($name:ident),*) => {
        /// One step of a chain. Each built-in transform converts into it.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(tag = "type")]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum Transform {
            $($name($name),)*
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
            /// Its name and behaviour, or else the user's own code.
            fn built_in(&self) -> Result<(&'static str, &dyn Draw), &Arc<dyn CustomTransform>> {
                match self {
                    $(Self::$name(transform) => Ok((stringify!($name), transform)),)*
                    Self::Custom(custom) => Err(custom),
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
    RandomHorizontalFlip,
    RandomVerticalFlip,
    Pad,
    ToTensor,
    Normalize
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
