//! Photometric transforms, drawn as torchvision draws them.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::{
    arguments::{Numbers, check_probability, check_range, half, one, require},
    step::{ChainState, SimpleStep, WorksOn},
};
use crate::{
    Colour, Filter, ImageError, Op, Plan, Size,
    random::{shuffled, within},
};

const GRAY: Op = Op::Colour(Colour::Saturation(0.0));
const MAX_FACTOR: f64 = 1e6;

/// Changes brightness, contrast, saturation and hue by random amounts, in a random order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ColorJitter {
    brightness: Numbers<f64>,
    contrast: Numbers<f64>,
    saturation: Numbers<f64>,
    hue: Numbers<f64>,
    /// Python sets it where torchvision would work on a tensor.
    on_tensor: bool,
}

impl ColorJitter {
    /// It changes nothing until an amount is set.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// How far the factor may be from 1, or its `[least, most]`.
        brightness: Numbers<f64>,
        /// As for the brightness.
        contrast: Numbers<f64>,
        /// As for the brightness.
        saturation: Numbers<f64>,
        /// The greatest share of the circle to turn by, up to 0.5, or `[least, most]`.
        hue: Numbers<f64>,
    }
}

impl SimpleStep for ColorJitter {
    fn validate(&self, _: usize) -> Result<(), String> {
        self.brightness.check_spread("brightness", 1.0, 0.0..=MAX_FACTOR)?;
        self.contrast.check_spread("contrast", 1.0, 0.0..=MAX_FACTOR)?;
        self.saturation.check_spread("saturation", 1.0, 0.0..=MAX_FACTOR)?;
        self.hue.check_spread("hue", 0.0, -0.5..=0.5)
    }

    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
        let mut amount = |range: &Numbers<f64>, neutral: f64| {
            let range = range.spread(neutral);
            if range == [neutral; 2] { None } else { Some(within(range, rng)) }
        };
        let [contrast, saturation, hue]: [fn(f64) -> Colour; 3] = if self.on_tensor {
            [
                |factor| Colour::TensorContrast(factor as f32),
                |factor| Colour::TensorSaturation(factor as f32),
                |turns| Colour::TensorHue(turns as f32),
            ]
        } else {
            [
                |factor| Colour::Contrast(factor as f32),
                |factor| Colour::Saturation(factor as f32),
                |turns| Colour::Hue((turns * 255.0) as i32 as u8),
            ]
        };
        let changes = [
            amount(&self.brightness, 1.0).map(|factor| Colour::Brightness(factor as f32)),
            amount(&self.contrast, 1.0).map(contrast),
            amount(&self.saturation, 1.0).map(saturation),
            amount(&self.hue, 0.0).map(hue),
        ];
        plan.ops.extend(shuffled(changes, rng).into_iter().flatten().map(Op::Colour));
        Ok(())
    }

    fn works_on(&self) -> WorksOn {
        WorksOn::Colours
    }
}

/// Takes the colour out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grayscale {
    #[serde(default = "one")]
    num_output_channels: usize,
}

impl Grayscale {
    /// The result has one channel, or three equal ones.
    pub fn new(num_output_channels: usize) -> Self {
        Self { num_output_channels }
    }
}

impl SimpleStep for Grayscale {
    fn validate(&self, channels: usize) -> Result<(), String> {
        require([1, channels].contains(&self.num_output_channels), || {
            format!(
                "num_output_channels is {}, but must be 1, or 3 for a colour image",
                self.num_output_channels
            )
        })
    }

    fn draw(&self, plan: &mut Plan, _: &mut Rng) -> Result<(), ImageError> {
        plan.ops.push(GRAY);
        plan.output.is_gray = self.num_output_channels == 1;
        Ok(())
    }

    fn works_on(&self) -> WorksOn {
        WorksOn::Colours
    }

    fn update_state(&self, state: &mut ChainState) -> Result<(), String> {
        state.channels = self.num_output_channels;
        Ok(())
    }
}

/// Blurs with a Gaussian of random width, mirroring the image at its edges.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GaussianBlur {
    kernel_size: Numbers<usize>,
    #[serde(default = "default_sigma")]
    sigma: Numbers<f64>,
}

fn default_sigma() -> Numbers<f64> {
    [0.1, 2.0].into()
}

impl GaussianBlur {
    /// `kernel_size` is one odd number, or `[width, height]`.
    pub fn new(kernel_size: impl Into<Numbers<usize>>) -> Self {
        Self { kernel_size: kernel_size.into(), sigma: default_sigma() }
    }

    setters! {
        /// The standard deviation, or its `[least, most]`. The default is 0.1 to 2.
        sigma: Numbers<f64>,
    }
}

impl SimpleStep for GaussianBlur {
    fn validate(&self, _: usize) -> Result<(), String> {
        let sides = self.kernel_size.as_slice();
        let sigmas = self.sigma.as_slice();
        require(
            matches!(sides.len(), 1 | 2) && sides.iter().all(|side| side % 2 == 1 && *side < 1024),
            || format!("kernel_size is {sides:?}, but must be one or two odd numbers below 1024"),
        )?;
        require(matches!(sigmas.len(), 1 | 2), || {
            format!("sigma is {sigmas:?}, but must be one or two numbers")
        })?;
        check_range("sigma", self.sigma.cycled(), 1e-6..=1e6)
    }

    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
        let [width, height] = self.kernel_size.cycled();
        let image = plan.size();
        let reach = Size::new(height / 2, width / 2);
        if reach.height >= image.height || reach.width >= image.width {
            return Err(ImageError::Unfit(format!(
                "it is {image}, too small for GaussianBlur's kernel; resize it first"
            )));
        }
        plan.ops.push(Op::Filter(Filter::Blur {
            reach,
            sigma: within(self.sigma.cycled(), rng) as f32,
        }));
        Ok(())
    }

    fn works_on(&self) -> WorksOn {
        WorksOn::Colours
    }
}

fn tenth() -> f64 {
    0.1
}

/// A transform that adds one op with probability `p`, and has at most one more argument.
macro_rules! by_chance {
    ($(#[$doc:meta])* $name:ident($($argument:ident: $type:ty, $range:expr)?), $default:literal, $op:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($argument: $type,)?
            #[serde(default = $default)]
            p: f64,
        }

        impl $name {
            /// It is applied with probability `p`.
            pub fn new($($argument: $type,)? p: f64) -> Self {
                Self { $($argument,)? p }
            }
        }

        impl SimpleStep for $name {
            fn validate(&self, _: usize) -> Result<(), String> {
                $(require($range.contains(&self.$argument), || {
                    let name = stringify!($argument);
let range = $range;
                    format!("{name} is {}, but must be from {} to {}", self.$argument, range.start(), range.end())
                })?;)?
                check_probability("p", self.p)
            }

            fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
                $(let $argument = self.$argument;)?
                if rng.chance(self.p) {
                    plan.ops.push($op);
                }
                Ok(())
            }

            fn works_on(&self) -> WorksOn {
                WorksOn::Colours
            }
        }
    };
}

by_chance!(
    /// Takes the colour out, at random, and keeps the channels.
    RandomGrayscale(), "tenth", GRAY
);
by_chance!(
    /// Makes a negative, at random.
    RandomInvert(), "half", Op::Colour(Colour::Invert)
);
by_chance!(
    /// Keeps only the highest `bits` of each value, at random.
    RandomPosterize(bits: u8, 0..=8), "half", Op::Colour(Colour::Posterize(bits))
);
by_chance!(
    /// Inverts the values from `threshold` up, at random.
    RandomSolarize(threshold: f64, 0.0..=256.0), "half", Op::Colour(Colour::Solarize(threshold.ceil() as u16))
);
by_chance!(
    /// Sharpens, or below a factor of 1 blurs, at random.
    RandomAdjustSharpness(sharpness_factor: f64, 0.0..=MAX_FACTOR), "half",
    Op::Filter(Filter::Sharpness(sharpness_factor as f32))
);
by_chance!(
    /// Stretches each channel to the full range, at random.
    RandomAutocontrast(), "half", Op::Colour(Colour::AutoContrast)
);
by_chance!(
    /// Flattens each channel's histogram, at random.
    RandomEqualize(), "half", Op::Colour(Colour::Equalize)
);

/// A transform that puts the channels in another order.
macro_rules! reordering {
    ($(#[$doc:meta])* $name:ident, $order:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name {}

        impl $name {
            /// It has no arguments.
            pub fn new() -> Self {
                Self {}
            }
        }

        impl SimpleStep for $name {
            fn validate(&self, _: usize) -> Result<(), String> {
                Ok(())
            }

            fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
                let order: fn(&mut Rng) -> [u8; 3] = $order;
                plan.ops.push(Op::Colour(Colour::Permute(order(rng))));
                Ok(())
            }

            fn works_on(&self) -> WorksOn {
                WorksOn::Colours
            }
        }
    };
}

reordering!(
    /// Puts the channels in a random order.
    RandomChannelPermutation, |rng| shuffled([0, 1, 2], rng)
);
reordering!(
    /// Swaps red and blue, which gives OpenCV's order. Put it after changes of colour.
    ToBgr, |_| [2, 1, 0]
);
