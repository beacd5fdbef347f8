//! Crops, drawn as torchvision draws them.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::{
    arguments::{Numbers, require},
    pad::{self, pad},
    step::{SimpleStep, WorksOn},
};
use crate::{ImageError, Interpolation, Op, PaddingMode, Plan, Rect, Size};

/// Cuts out the middle, after padding a smaller image with black.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CenterCrop {
    size: Numbers<usize>,
    #[serde(default)]
    floor: bool,
}

impl CenterCrop {
    /// `size` is a square's side, or `[height, width]`.
    pub fn new(size: impl Into<Numbers<usize>>) -> Self {
        Self { size: size.into(), floor: false }
    }

    setters! {
        /// Rounds the offsets down, as mmcv does. By default a half goes to the even number.
        floor: bool,
    }
}

impl SimpleStep for CenterCrop {
    fn validate(&self, _: usize) -> Result<(), String> {
        self.size.check_size()
    }

    fn draw(&self, plan: &mut Plan, _: &mut Rng) -> Result<(), ImageError> {
        let crop = self.size.size();
        let image = plan.size();
        let [across, down] = missing(crop, image);
        if across + down > 0 && !plan.output.tones.is_empty() {
            let problem =
                format!("it is {image}, so CenterCrop must pad it; put CenterCrop before ToTensor");
            return Err(ImageError::Unfit(problem));
        }
        pad(
            plan,
            [across / 2, down / 2, across.div_ceil(2), down.div_ceil(2)],
            PaddingMode::Constant,
            [0; 3],
        );
        let offset = |image: usize, crop: usize| {
            let room = image.saturating_sub(crop);
            if self.floor { room / 2 } else { middle(room) }
        };
        plan.ops.push(Op::Crop(Rect::new(
            offset(image.height, crop.height),
            offset(image.width, crop.width),
            crop,
        )));
        Ok(())
    }
}

/// Cuts out a given part, for Python's stand-in for Pillow's `crop`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Crop {
    top: u32,
    left: u32,
    size: Numbers<usize>,
}

impl SimpleStep for Crop {
    fn validate(&self, _: usize) -> Result<(), String> {
        self.size.check_size()
    }

    fn draw(&self, plan: &mut Plan, _: &mut Rng) -> Result<(), ImageError> {
        let part = Rect::new(self.top as usize, self.left as usize, self.size.size());
        let image = plan.size();
        if part.rows.end > image.height || part.columns.end > image.width {
            return Err(ImageError::Unfit(format!("it is {image}, which the crop reaches beyond")));
        }
        plan.ops.push(Op::Crop(part));
        Ok(())
    }
}

/// Cuts out a part at a random place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomCrop {
    size: Numbers<usize>,
    #[serde(default)]
    padding: Numbers<usize>,
    #[serde(default)]
    pad_if_needed: bool,
    #[serde(default)]
    fill: Numbers<u8>,
    #[serde(default)]
    padding_mode: PaddingMode,
}

impl RandomCrop {
    /// `size` is a square's side, or `[height, width]`.
    pub fn new(size: impl Into<Numbers<usize>>) -> Self {
        Self {
            size: size.into(),
            padding: Numbers::default(),
            pad_if_needed: false,
            fill: Numbers::default(),
            padding_mode: PaddingMode::default(),
        }
    }

    /// Pads first, as [`Pad`](crate::Pad) does. The default is none.
    pub fn padding(self, padding: impl Into<Numbers<usize>>) -> Self {
        Self { padding: padding.into(), ..self }
    }

    /// Pads an image that is smaller than the crop. By default such an image is an error.
    pub fn pad_if_needed(self, pad_if_needed: bool) -> Self {
        Self { pad_if_needed, ..self }
    }

    /// As for [`Pad`](crate::Pad).
    pub fn fill(self, fill: impl Into<Numbers<u8>>) -> Self {
        Self { fill: fill.into(), ..self }
    }

    /// As for [`Pad`](crate::Pad).
    pub fn padding_mode(self, padding_mode: PaddingMode) -> Self {
        Self { padding_mode, ..self }
    }
}

impl SimpleStep for RandomCrop {
    fn validate(&self, channels: usize) -> Result<(), String> {
        self.size.check_size().and(pad::validate(&self.padding, &self.fill, channels))
    }

    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
        let crop = self.size.size();
        let fill = self.fill.cycled();
        pad(plan, self.padding.cycled(), self.padding_mode, fill);
        let [across, down] = missing(crop, plan.size());
        if across + down > 0 && !self.pad_if_needed {
            return Err(ImageError::Unfit(format!(
                "it is {}, smaller than the RandomCrop of {crop}; resize it first, or set pad_if_needed",
                plan.size()
            )));
        }
        pad(plan, [across, down, across, down], self.padding_mode, fill);
        plan.ops.push(Op::Crop(place_at_random(crop, plan.size(), rng)));
        Ok(())
    }

    fn works_on(&self) -> WorksOn {
        let pads = self.pad_if_needed || self.padding.cycled() != [0; 4];
        if pads && self.padding_mode == PaddingMode::Constant {
            WorksOn::GeometryWithFill
        } else {
            WorksOn::Geometry
        }
    }
}

/// Cuts out a part of random area and proportions, and resizes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomResizedCrop {
    size: Numbers<usize>,
    #[serde(default = "default_scale")]
    scale: [f64; 2],
    #[serde(default = "default_ratio")]
    ratio: [f64; 2],
    #[serde(default)]
    interpolation: Interpolation,
}

fn default_scale() -> [f64; 2] {
    [0.08, 1.0]
}

fn default_ratio() -> [f64; 2] {
    [3.0 / 4.0, 4.0 / 3.0]
}

impl RandomResizedCrop {
    const ATTEMPTS: usize = 10;

    /// `size` is the result's: a square's side, or `[height, width]`.
    pub fn new(size: impl Into<Numbers<usize>>) -> Self {
        Self {
            size: size.into(),
            scale: default_scale(),
            ratio: default_ratio(),
            interpolation: Interpolation::default(),
        }
    }

    /// The least and the greatest share of the image's area. The default is 0.08 to 1.
    pub fn scale(self, least: f64, most: f64) -> Self {
        Self { scale: [least, most], ..self }
    }

    /// The least and the greatest ratio of width to height. The default is 3/4 to 4/3.
    pub fn ratio(self, least: f64, most: f64) -> Self {
        Self { ratio: [least, most], ..self }
    }

    /// The filter. The default is bilinear.
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self { interpolation, ..self }
    }

    fn choose(&self, image: Size, rng: &mut Rng) -> Rect {
        let [narrowest, widest] = self.ratio;
        for _ in 0..Self::ATTEMPTS {
            let area = image.area() as f64 * rng.uniform(self.scale[0], self.scale[1]);
            let ratio = rng.uniform(narrowest.ln(), widest.ln()).exp();
            let crop = Size::new(round((area / ratio).sqrt()), round((area * ratio).sqrt()));
            if crop.area() > 0 && missing(crop, image) == [0, 0] {
                return place_at_random(crop, image, rng);
            }
        }
        // The largest middle part with allowed proportions.
        let (height, width) = (image.height as f64, image.width as f64);
        let crop = match width / height {
            ratio if ratio < narrowest => Size::new(round(width / narrowest).max(1), image.width),
            ratio if ratio > widest => Size::new(image.height, round(height * widest).max(1)),
            _ => image,
        };
        Rect::new((image.height - crop.height) / 2, (image.width - crop.width) / 2, crop)
    }
}

impl SimpleStep for RandomResizedCrop {
    fn validate(&self, _: usize) -> Result<(), String> {
        let range = |name: &str, [least, most]: [f64; 2], may_be_zero: bool| {
            require(
                (least > 0.0 || may_be_zero && least == 0.0) && least <= most && most.is_finite(),
                || {
                    format!(
                        "{name} is {:?}, but must be two positive numbers, the smaller first",
                        [least, most]
                    )
                },
            )
        };
        self.size
            .check_size()
            .and(range("scale", self.scale, true))
            .and(range("ratio", self.ratio, false))
    }

    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
        let crop = self.choose(plan.size(), rng);
        plan.ops.extend([Op::Crop(crop), Op::Resize(self.size.size(), self.interpolation)]);
        Ok(())
    }
}

/// The columns and rows that `image` lacks to hold `crop`.
fn missing(crop: Size, image: Size) -> [usize; 2] {
    [crop.width.saturating_sub(image.width), crop.height.saturating_sub(image.height)]
}

pub(super) fn too_small(image: Size, name: &str, crop: Size) -> ImageError {
    ImageError::Unfit(format!("it is {image}, smaller than the {name} of {crop}; resize it first"))
}

/// torchvision's offset of a centred crop.
pub(super) fn middle(room: usize) -> usize {
    round(room as f64 / 2.0)
}

pub(super) fn place_at_random(crop: Size, image: Size, rng: &mut Rng) -> Rect {
    let mut offset = |room: usize| rng.below(room as u64 + 1) as usize;
    Rect::new(offset(image.height - crop.height), offset(image.width - crop.width), crop)
}

/// As Python rounds.
pub(super) fn round(value: f64) -> usize {
    value.round_ties_even() as usize
}
