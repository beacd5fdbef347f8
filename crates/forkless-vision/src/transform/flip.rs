//! The transforms that flip an image at random.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::{arguments::check_probability, step::SimpleStep};
use crate::{ImageError, Op, Plan};

macro_rules! flip {
    ($(#[$doc:meta])* $name:ident, $op:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            p: f64,
        }

        impl $name {
            /// Flips with probability `p`. The default is 0.5.
            pub fn new(p: f64) -> Self {
                Self { p }
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::new(0.5)
            }
        }

        impl SimpleStep for $name {
            fn validate(&self, _: usize) -> Result<(), String> {
                check_probability("p", self.p)
            }

            fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
                if rng.chance(self.p) {
                    plan.ops.push($op);
                }
                Ok(())
            }
        }
    };
}

flip!(
    /// Swaps left and right, at random.
    RandomHorizontalFlip,
    Op::FlipHorizontal
);
flip!(
    /// Swaps top and bottom, at random.
    RandomVerticalFlip,
    Op::FlipVertical
);
