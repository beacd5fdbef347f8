//! The types, checks and defaults that the transforms' arguments share. torchvision takes many of
//! them as one number or as several.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::Transform;
use crate::{Interpolation, Size};

/// No side that a transform is asked for may be longer.
pub(super) const MAX_SIDE: usize = 1 << 20;

/// One number, or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number in range, or a list of them")]
pub enum Numbers<T> {
    One(T),
    Many(Vec<T>),
}

impl<T: Default> Default for Numbers<T> {
    fn default() -> Self {
        Self::One(T::default())
    }
}

impl<T> From<T> for Numbers<T> {
    fn from(number: T) -> Self {
        Self::One(number)
    }
}

impl<T, const N: usize> From<[T; N]> for Numbers<T> {
    fn from(numbers: [T; N]) -> Self {
        Self::Many(numbers.into())
    }
}

impl<T: Copy + std::fmt::Debug> Numbers<T> {
    pub(super) fn as_slice(&self) -> &[T] {
        match self {
            Self::One(number) => std::slice::from_ref(number),
            Self::Many(numbers) => numbers,
        }
    }

    /// The numbers repeated to fill `N` places.
    pub(super) fn cycled<const N: usize>(&self) -> [T; N] {
        std::array::from_fn(|at| self.as_slice()[at % self.as_slice().len()])
    }

    pub(super) fn check_per_channel(&self, name: &str, channels: usize) -> Result<(), String> {
        let numbers = self.as_slice();
        require([1, channels].contains(&numbers.len()), || {
            format!(
                "{name} is {numbers:?}, but must be one number, or one for each of {channels} channels"
            )
        })
    }
}

impl Numbers<usize> {
    /// A square, or height then width.
    pub(super) fn size(&self) -> Size {
        let [height, width] = self.cycled();
        Size::new(height, width)
    }

    pub(super) fn check_size(&self) -> Result<(), String> {
        let sides = self.as_slice();
        require(
            matches!(sides.len(), 1 | 2) && sides.iter().all(|side| (1..=MAX_SIDE).contains(side)),
            || {
                format!(
                    "size is {sides:?}, but must be one number or [height, width], each from 1 to {MAX_SIDE}"
                )
            },
        )
    }
}

pub(crate) fn require(condition: bool, problem: impl FnOnce() -> String) -> Result<(), String> {
    if condition { Ok(()) } else { Err(problem()) }
}

impl Numbers<f64> {
    /// The range to draw from. It is given as `[least, most]`, or as one number that is the distance
    /// from `neutral` on either side. A range of factors is cut off at 0.
    pub(super) fn spread(&self, neutral: f64) -> [f64; 2] {
        match *self.as_slice() {
            [reach] if neutral > 0.0 => [(neutral - reach).max(0.0), neutral + reach],
            [reach] => [neutral - reach, neutral + reach],
            _ => self.cycled(),
        }
    }

    pub(super) fn check_spread(
        &self,
        name: &str,
        neutral: f64,
        bounds: RangeInclusive<f64>,
    ) -> Result<(), String> {
        let numbers = self.as_slice();
        require(numbers.len() == 2 || matches!(numbers, &[reach] if reach >= 0.0), || {
            format!("{name} is {numbers:?}, but must be one number from 0 up, or [least, most]")
        })?;
        check_range(name, self.spread(neutral), bounds)
    }
}

pub(super) fn check_range(
    name: &str,
    [least, most]: [f64; 2],
    bounds: RangeInclusive<f64>,
) -> Result<(), String> {
    require(least <= most && bounds.contains(&least) && bounds.contains(&most), || {
        let (low, high) = bounds.into_inner();
        format!(
            "{name} is from {least} to {most}, but must lie from {low} to {high}, the smaller first"
        )
    })
}

pub(crate) fn check_probability(name: &str, p: f64) -> Result<(), String> {
    require((0.0..=1.0).contains(&p), || format!("{name} is {p}, but must be from 0 to 1"))
}

pub(super) fn list(transforms: impl IntoIterator<Item: Into<Transform>>) -> Vec<Transform> {
    transforms.into_iter().map(Into::into).collect()
}

// Defaults, which serde takes from functions.

pub(super) fn half() -> f64 {
    0.5
}

pub(super) fn one() -> usize {
    1
}

pub(super) fn yes() -> bool {
    true
}

pub(super) fn nearest() -> Interpolation {
    Interpolation::Nearest
}
