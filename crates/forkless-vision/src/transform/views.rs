//! Transforms that make several views of one image or clip, which is decoded only once.

use serde::{Deserialize, Serialize};

use super::{
    Transform,
    arguments::{Numbers, list, require},
    control::check_branches,
    crop::{middle, too_small},
    step::{ChainState, Context, PartialView, Step, WorksOn},
};
use crate::{ImageError, Op, Rect, Size};

/// No chain may make more.
const MAX_VIEWS: usize = 256;

impl ChainState {
    pub(super) fn multiply_views(&mut self, by: Option<usize>) -> Result<(), String> {
        let Some(by) = by else { return Ok(()) };
        let count = *self.views.insert(self.views.unwrap_or(1).saturating_mul(by));
        require((1..=MAX_VIEWS).contains(&count), || {
            format!("there would be {count} views, but there must be from 1 to {MAX_VIEWS}")
        })
    }
}

/// One view for each of some transforms, as for multi-crop training. What follows it is drawn for
/// each view by itself. View `k` of the field `image` is the field `image.k`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Views {
    transforms: Vec<Transform>,
}

impl Views {
    /// A view of several steps is a [`Compose`](crate::Compose).
    pub fn new(transforms: impl IntoIterator<Item: Into<Transform>>) -> Self {
        Self { transforms: list(transforms) }
    }
}

impl Step for Views {
    fn check(&self, state: &mut ChainState) -> Result<(), String> {
        let views = check_branches(self.transforms.chunks(1), state)?;
        state.multiply_views(Some(views.iter().map(|count| count.unwrap_or(1)).sum()))
    }

    fn extend(
        &self,
        partial: &mut PartialView,
        context: &mut Context<'_>,
    ) -> Result<Vec<PartialView>, ImageError> {
        let mut views = Vec::new();
        for branch in self.transforms.chunks(1) {
            let mut view = partial.clone();
            let more = branch.extend(&mut view, context)?;
            views.extend([view].into_iter().chain(more));
        }
        *partial = views.remove(0);
        Ok(views)
    }
}

/// Five views: the top left, top right, bottom left and bottom right corners, and the middle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FiveCrop {
    size: Numbers<usize>,
}

impl FiveCrop {
    /// `size` is a square's side, or `[height, width]`.
    pub fn new(size: impl Into<Numbers<usize>>) -> Self {
        Self { size: size.into() }
    }
}

impl Step for FiveCrop {
    fn check(&self, state: &mut ChainState) -> Result<(), String> {
        check_crops(&self.size, 5, state)
    }

    fn extend(
        &self,
        partial: &mut PartialView,
        _: &mut Context<'_>,
    ) -> Result<Vec<PartialView>, ImageError> {
        let places = five_places(room(partial, self.size.size(), "FiveCrop")?);
        Ok(crop_at(partial, self.size.size(), places.map(|place| (None, place))))
    }
}

/// Ten views: those of [`FiveCrop`], and those of the flipped image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TenCrop {
    size: Numbers<usize>,
    #[serde(default)]
    vertical_flip: bool,
}

impl TenCrop {
    /// `size` is a square's side, or `[height, width]`.
    pub fn new(size: impl Into<Numbers<usize>>) -> Self {
        Self { size: size.into(), vertical_flip: false }
    }

    setters! {
        /// Flips top and bottom, in place of left and right.
        vertical_flip: bool,
    }
}

impl Step for TenCrop {
    fn check(&self, state: &mut ChainState) -> Result<(), String> {
        check_crops(&self.size, 10, state)
    }

    fn extend(
        &self,
        partial: &mut PartialView,
        _: &mut Context<'_>,
    ) -> Result<Vec<PartialView>, ImageError> {
        let places = five_places(room(partial, self.size.size(), "TenCrop")?);
        let flip = if self.vertical_flip { Op::FlipVertical } else { Op::FlipHorizontal };
        let crops = [None, Some(flip)].map(|flip| places.map(|place| (flip.clone(), place)));
        Ok(crop_at(partial, self.size.size(), crops.into_iter().flatten()))
    }
}

/// Views at equal steps along the side that has more room, and in the middle of the other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SpreadCrops {
    size: Numbers<usize>,
    count: usize,
}

impl SpreadCrops {
    /// View `k` starts at `k * (room / (count - 1))`, in whole numbers. A single one is in the middle.
    pub fn new(size: impl Into<Numbers<usize>>, count: usize) -> Self {
        Self { size: size.into(), count }
    }
}

impl Step for SpreadCrops {
    fn check(&self, state: &mut ChainState) -> Result<(), String> {
        check_crops(&self.size, self.count, state)
    }

    fn extend(
        &self,
        partial: &mut PartialView,
        _: &mut Context<'_>,
    ) -> Result<Vec<PartialView>, ImageError> {
        let Size { height, width } = room(partial, self.size.size(), "SpreadCrops")?;
        let along = |room: usize, at: usize| {
            room.checked_div(self.count - 1).map_or(room / 2, |step| at * step)
        };
        let place = |at| {
            if height > width {
                (along(height, at), width / 2)
            } else {
                (height / 2, along(width, at))
            }
        };
        Ok(crop_at(partial, self.size.size(), (0..self.count).map(|at| (None, place(at)))))
    }
}

fn check_crops(size: &Numbers<usize>, count: usize, state: &mut ChainState) -> Result<(), String> {
    size.check_size()?;
    state.check_order(WorksOn::Geometry)?;
    state.multiply_views(Some(count))
}

/// How far a crop can move.
fn room(partial: &PartialView, crop: Size, name: &str) -> Result<Size, ImageError> {
    let image = partial.plan.size();
    let room = image.height.checked_sub(crop.height).zip(image.width.checked_sub(crop.width));
    room.map(|(height, width)| Size::new(height, width)).ok_or_else(|| too_small(image, name, crop))
}

fn five_places(Size { height, width }: Size) -> [(usize, usize); 5] {
    [(0, 0), (0, width), (height, 0), (height, width), (middle(height), middle(width))]
}

/// Makes a view for each of `crops`: an optional flip that comes first, and the top and left.
fn crop_at(
    partial: &mut PartialView,
    size: Size,
    crops: impl IntoIterator<Item = (Option<Op>, (usize, usize))>,
) -> Vec<PartialView> {
    let view = |(first, (top, left)): (Option<Op>, _)| {
        let mut view = partial.clone();
        view.plan.ops.extend(first.into_iter().chain([Op::Crop(Rect::new(top, left, size))]));
        view
    };
    let mut views: Vec<PartialView> = crops.into_iter().map(view).collect();
    *partial = views.remove(0);
    views
}
