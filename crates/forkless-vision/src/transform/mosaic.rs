//! Where the pictures of a mosaic go. The `forkless` crate splits a chain at this step, and joins
//! the samples.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::{
    arguments::{Numbers, check_probability, check_range, require},
    letterbox::{fitted, grey, opencv_linear},
    step::SimpleStep,
};
use crate::{
    ImageError, Interpolation, Op, Padding, PaddingMode, Plan, Rect, Size, random::within,
};

/// Joins each sample of a dataset with three others, which meet at a random point of one picture.
///
/// The transforms before it apply to each of the four, and those after it to the whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mosaic {
    size: Numbers<usize>,
    #[serde(default = "always")]
    p: f64,
    #[serde(default = "unscaled")]
    scale: [f64; 2],
    #[serde(default = "grey")]
    fill: Numbers<u8>,
    #[serde(default = "opencv_linear")]
    interpolation: Interpolation,
}

fn always() -> f64 {
    1.0
}

fn unscaled() -> [f64; 2] {
    [1.0; 2]
}

impl Mosaic {
    /// `size` is the result's: a square's side, or `[height, width]`. Each picture is first
    /// resized to fit it, so that the result shows a part of each.
    pub fn new(size: impl Into<Numbers<usize>>) -> Self {
        let size = size.into();
        Self { size, p: always(), scale: unscaled(), fill: grey(), interpolation: opencv_linear() }
    }

    setters! {
        /// The probability. Otherwise the sample is alone, in the middle. The default is 1.
        p: f64,
        /// The least and the greatest zoom about the middle. The default is none.
        scale: [f64; 2],
        /// The colour where there is no picture. The default is 114.
        fill: Numbers<u8>,
        /// The filter. The default is OpenCV's linear one.
        interpolation: Interpolation,
    }

    /// Says what is wrong with the arguments.
    #[doc(hidden)]
    pub fn check_arguments(&self, channels: usize) -> Result<(), String> {
        self.size.check_size()?;
        require(!self.size.as_slice().contains(&1), || "size must be at least 2".into())?;
        check_probability("p", self.p)?;
        check_range("scale", self.scale, 0.01..=100.0)?;
        self.fill.check_per_channel("fill", channels)
    }

    /// Makes its random choices for one sample.
    #[doc(hidden)]
    pub fn arrange(&self, rng: &mut Rng) -> Arrangement {
        let size = self.size.size();
        let zoom = within(self.scale, rng);
        let meeting = rng.chance(self.p).then(|| {
            [size.height, size.width].map(|side| {
                let at = side as f64 * (0.5 + zoom * rng.uniform(-0.5, 0.5));
                (at as usize).clamp(1, side - 1)
            })
        });
        Arrangement { size, fill: self.fill.cycled(), zoom, meeting, filter: self.interpolation }
    }
}

/// Only a mosaic that has not been split off is ever checked as a step.
impl SimpleStep for Mosaic {
    fn validate(&self, _: usize) -> Result<(), String> {
        Err("it may stand once among a dataset's transforms, and not inside another one".into())
    }

    fn draw(&self, _: &mut Plan, _: &mut Rng) -> Result<(), ImageError> {
        unreachable!("no chain has it")
    }
}

/// One draw of a [`Mosaic`].
#[derive(Clone, Debug)]
pub struct Arrangement {
    /// That of the result.
    pub size: Size,
    /// The colour where there is no picture.
    pub fill: [u8; 3],
    zoom: f64,
    /// The row and the column at which four pictures meet. `None` for a picture that is alone.
    meeting: Option<[usize; 2]>,
    filter: Interpolation,
}

impl Arrangement {
    /// How many pictures it has.
    pub fn count(&self) -> usize {
        if self.meeting.is_some() { 4 } else { 1 }
    }

    /// The ops that make of a picture its part of the result, and the place of that part. The
    /// pictures are numbered row by row.
    pub fn place(&self, number: usize, picture: Size) -> ([Op; 2], Rect) {
        let resized = fitted(picture, self.size, self.zoom);
        // The start of the visible part within the picture and within the result, and its length.
        let along = |axis: usize, is_second: bool, len: usize, room: usize| {
            let start = match self.meeting {
                None => (room as isize - len as isize).div_euclid(2),
                Some(meeting) if is_second => meeting[axis] as isize,
                Some(meeting) => meeting[axis] as isize - len as isize,
            };
            let (cut, place) = ((-start).max(0) as usize, start.max(0) as usize);
            (cut, place, (len - cut).min(room - place))
        };
        let (cut_above, top, height) = along(0, number >= 2, resized.height, self.size.height);
        let (cut_before, left, width) = along(1, number % 2 == 1, resized.width, self.size.width);
        let visible = Size::new(height, width);
        let crop = Op::Crop(Rect::new(cut_above, cut_before, visible));
        ([Op::Resize(resized, self.filter), crop], Rect::new(top, left, visible))
    }

    /// The op that puts a part at its `place`, for masks and boxes to follow.
    pub fn padding(&self, place: &Rect) -> Op {
        Op::Pad(Padding {
            left: place.columns.start,
            top: place.rows.start,
            right: self.size.width - place.columns.end,
            bottom: self.size.height - place.rows.end,
            mode: PaddingMode::Constant,
            fill: self.fill,
        })
    }
}
