//! The zoom and the crop with which SSD is trained, drawn as torchvision v2 draws them.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::{
    arguments::{Numbers, check_probability, check_range, half, require},
    pad::pad,
    step::{ChainState, Context, PartialView, SimpleStep, Step, WorksOn},
};
use crate::{
    ImageError, Op, PaddingMode, Plan, Rect, Size, move_box,
    random::{one_of, within},
};

/// Puts the image at a random place on a larger canvas.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RandomZoomOut {
    fill: Numbers<u8>,
    side_range: [f64; 2],
    p: f64,
}

impl Default for RandomZoomOut {
    fn default() -> Self {
        Self { fill: Numbers::default(), side_range: [1.0, 4.0], p: half() }
    }
}

impl RandomZoomOut {
    setters! {
        /// The canvas's colour. The default is black.
        fill: Numbers<u8>,
        /// The least and the greatest ratio of the canvas's sides to the image's. The default is 1 to 4.
        side_range: [f64; 2],
        /// The probability. The default is 0.5.
        p: f64,
    }
}

impl SimpleStep for RandomZoomOut {
    fn validate(&self, channels: usize) -> Result<(), String> {
        check_probability("p", self.p)?;
        check_range("side_range", self.side_range, 1.0..=1e3)?;
        self.fill.check_per_channel("fill", channels)
    }

    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
        if !rng.chance(self.p) {
            return Ok(());
        }
        let ratio = within(self.side_range, rng);
        let Size { height, width } = plan.size();
        let [[left, right], [top, bottom]] = [width, height].map(|side| {
            let room = (side as f64 * ratio) as usize - side;
            let before = rng.below(room as u64) as usize;
            [before, room - before]
        });
        pad(plan, [left, top, right, bottom], PaddingMode::Constant, self.fill.cycled());
        Ok(())
    }

    fn works_on(&self) -> WorksOn {
        WorksOn::GeometryWithFill
    }
}

/// Cuts out a random part that overlaps a box well enough, and drops the boxes whose centres it lacks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RandomIoUCrop {
    min_scale: f64,
    max_scale: f64,
    min_aspect_ratio: f64,
    max_aspect_ratio: f64,
    sampler_options: Vec<f64>,
    trials: usize,
}

impl Default for RandomIoUCrop {
    fn default() -> Self {
        Self {
            min_scale: 0.3,
            max_scale: 1.0,
            min_aspect_ratio: 0.5,
            max_aspect_ratio: 2.0,
            sampler_options: vec![0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0],
            trials: 40,
        }
    }
}

impl RandomIoUCrop {
    /// After so many overlaps that no trial reaches, the image stays whole. torchvision would hang.
    const MOST_ROUNDS: usize = 200;

    setters! {
        /// The least share of each side. The default is 0.3.
        min_scale: f64,
        /// The greatest. The default is 1.
        max_scale: f64,
        /// The least ratio of width to height. The default is 0.5.
        min_aspect_ratio: f64,
        /// The greatest. The default is 2.
        max_aspect_ratio: f64,
        /// The least intersections over union, of which one is drawn. At 1 the image stays whole.
        sampler_options: Vec<f64>,
    }
    count_setter! {
        /// How many crops are tried before another option is drawn. The default is 40.
        trials
    }

    fn choose(&self, image: Size, boxes: &[[f64; 4]], rng: &mut Rng) -> Option<Rect> {
        for _ in 0..Self::MOST_ROUNDS {
            let least = *one_of(&self.sampler_options, rng);
            if least >= 1.0 || boxes.is_empty() {
                return None;
            }
            let suits = |crop: &Rect| {
                let mut inside = boxes.iter().filter(|corners| crop.has_centre_of(corners));
                inside.any(|corners| intersection_over_union(crop, corners) >= least)
            };
            if let Some(crop) = (0..self.trials).filter_map(|_| self.trial(image, rng)).find(suits)
            {
                return Some(crop);
            }
        }
        None
    }

    fn trial(&self, image: Size, rng: &mut Rng) -> Option<Rect> {
        let [width, height] = [image.width, image.height]
            .map(|side| (side as f64 * rng.uniform(self.min_scale, self.max_scale)) as usize);
        let ratios = self.min_aspect_ratio..=self.max_aspect_ratio;
        if width * height == 0 || !ratios.contains(&(width as f64 / height as f64)) {
            return None;
        }
        let [left, top] = [image.width - width, image.height - height]
            .map(|room| rng.below(room as u64) as usize);
        Some(Rect::new(top, left, Size::new(height, width)))
    }
}

fn intersection_over_union(crop: &Rect, &[left, top, right, bottom]: &[f64; 4]) -> f64 {
    let across = right.min(crop.columns.end as f64) - left.max(crop.columns.start as f64);
    let down = bottom.min(crop.rows.end as f64) - top.max(crop.rows.start as f64);
    let shared = across.max(0.0) * down.max(0.0);
    shared / ((right - left) * (bottom - top) + crop.size().area() as f64 - shared)
}

impl Step for RandomIoUCrop {
    fn check(&self, state: &mut ChainState) -> Result<(), String> {
        check_range("the scale", [self.min_scale, self.max_scale], 0.0..=1.0)?;
        check_range("the aspect ratio", [self.min_aspect_ratio, self.max_aspect_ratio], 0.0..=1e6)?;
        require(!self.sampler_options.is_empty() && (1..=1000).contains(&self.trials), || {
            "sampler_options must not be empty, and trials must be from 1 to 1000".into()
        })?;
        state.needs_boxes = true;
        state.check_order(WorksOn::Geometry)
    }

    fn extend(
        &self,
        partial: &mut PartialView,
        context: &mut Context<'_>,
    ) -> Result<Vec<PartialView>, ImageError> {
        let plans = || partial.done.iter().map(|segment| &segment.plan).chain([&partial.plan]);
        let moved = |&corners: &[f64; 4]| {
            plans().try_fold(corners, |corners, plan| move_box(corners, &plan.ops, plan.source))
        };
        let boxes: Vec<[f64; 4]> = context.boxes.iter().filter_map(moved).collect();
        if let Some(crop) = self.choose(partial.plan.size(), &boxes, context.rng) {
            partial.plan.ops.extend([Op::KeepBoxesIn(crop.clone()), Op::Crop(crop)]);
        }
        Ok(Vec::new())
    }
}
