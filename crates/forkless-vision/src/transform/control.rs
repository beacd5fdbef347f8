//! Transforms that hold others, and decide whether and how often those are applied.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::{
    Transform,
    arguments::{check_probability, half, list, one, require, yes},
    step::{ChainState, Context, PartialView, Step},
};
use crate::{ImageError, random::weighted};

/// No transform may draw more steps.
pub(super) const MAX_DRAWS: usize = 64;

/// Transforms one after another, as one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Compose {
    transforms: Vec<Transform>,
}

impl Compose {
    /// With none, it changes nothing.
    pub fn new(transforms: impl IntoIterator<Item: Into<Transform>>) -> Self {
        Self { transforms: list(transforms) }
    }
}

impl Step for Compose {
    fn check(&self, state: &mut ChainState) -> Result<(), String> {
        self.transforms[..].check(state)
    }

    fn extend(
        &self,
        partial: &mut PartialView,
        context: &mut Context<'_>,
    ) -> Result<Vec<PartialView>, ImageError> {
        self.transforms[..].extend(partial, context)
    }
}

/// All of some transforms, or none of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomApply {
    transforms: Vec<Transform>,
    #[serde(default = "half")]
    p: f64,
}

impl RandomApply {
    /// Applies them with probability `p`.
    pub fn new(transforms: impl IntoIterator<Item: Into<Transform>>, p: f64) -> Self {
        Self { transforms: list(transforms), p }
    }
}

impl Step for RandomApply {
    fn check(&self, state: &mut ChainState) -> Result<(), String> {
        check_probability("p", self.p)?;
        check_alternatives([&self.transforms[..], &[]].into_iter(), state)
    }

    fn extend(
        &self,
        partial: &mut PartialView,
        context: &mut Context<'_>,
    ) -> Result<Vec<PartialView>, ImageError> {
        let chosen = if context.rng.chance(self.p) { &self.transforms[..] } else { &[] };
        chosen.extend(partial, context)
    }
}

/// One of some transforms, or several of them in turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomChoice {
    transforms: Vec<Transform>,
    p: Option<Vec<f64>>,
    #[serde(default = "one")]
    count: usize,
    #[serde(default = "yes")]
    replace: bool,
}

impl RandomChoice {
    /// One of them, each as likely.
    pub fn new(transforms: impl IntoIterator<Item: Into<Transform>>) -> Self {
        Self { transforms: list(transforms), p: None, count: 1, replace: true }
    }

    count_setter! {
        /// How many are drawn and applied. The default is 1.
        count
    }
    setters! {
        /// Each transform's weight.
        p: Vec<f64>,
        /// Whether one may be drawn again. By default it may.
        replace: bool,
    }

    fn weights(&self) -> Vec<f64> {
        self.p.clone().unwrap_or_else(|| vec![1.0; self.transforms.len()])
    }
}

impl Step for RandomChoice {
    fn check(&self, state: &mut ChainState) -> Result<(), String> {
        let weights = self.weights();
        let len = self.transforms.len();
        let possible = weights.iter().filter(|&&weight| weight > 0.0).count();
        require(len > 0, || "it has no transforms to choose from".into())?;
        require(
            weights.len() == len
                && possible > 0
                && weights.iter().all(|w| (0.0..1e300).contains(w)),
            || format!("p is {weights:?}, but must be {len} weights from 0 up, not all 0"),
        )?;
        let most = if self.replace { MAX_DRAWS } else { possible };
        require(self.count <= most, || {
            format!("count is {}, but must be at most {most}", self.count)
        })?;
        let alternatives = || self.transforms.chunks(1);
        match self.count {
            1 => check_alternatives(alternatives(), state),
            // Checking twice finds any transform that may not follow another of them.
            _ => {
                (0..2).try_for_each(|_| check_alternatives(alternatives().chain([&[][..]]), state))
            }
        }
    }

    fn extend(
        &self,
        partial: &mut PartialView,
        context: &mut Context<'_>,
    ) -> Result<Vec<PartialView>, ImageError> {
        let mut weights = self.weights();
        let mut views = Vec::new();
        for _ in 0..self.count {
            let at = weighted(&weights, context.rng);
            if !self.replace {
                weights[at] = 0.0;
            }
            views = self.transforms[at..=at].extend(partial, context)?;
        }
        Ok(views)
    }
}

/// Transforms that are drawn afresh for each frame of a clip, or for each image of a record.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EachFrame {
    transforms: Vec<Transform>,
}

impl EachFrame {
    /// Masks and boxes follow the first frame's draw.
    pub fn new(transforms: impl IntoIterator<Item: Into<Transform>>) -> Self {
        Self { transforms: list(transforms) }
    }
}

impl Step for EachFrame {
    fn check(&self, state: &mut ChainState) -> Result<(), String> {
        state.varies = true;
        self.transforms[..].check(state)
    }

    fn extend(
        &self,
        partial: &mut PartialView,
        context: &mut Context<'_>,
    ) -> Result<Vec<PartialView>, ImageError> {
        let position = context.position;
        let rng = &mut Rng::new(context.rng.next_u64().wrapping_add(position as u64));
        self.transforms[..].extend(partial, &mut Context { rng, position, boxes: context.boxes })
    }
}

/// Checks chains of which one is chosen at random. All must give a sample the same fields.
fn check_alternatives<'a>(
    alternatives: impl Iterator<Item = &'a [Transform]>,
    state: &mut ChainState,
) -> Result<(), String> {
    let views = check_branches(alternatives, state)?;
    require(views.iter().all(|count| *count == views[0]), || {
        "the number of views may not be left to chance".into()
    })?;
    state.multiply_views(views[0])
}

/// Checks chains that each start from `state`, and returns how many views each makes.
pub(super) fn check_branches<'a>(
    branches: impl Iterator<Item = &'a [Transform]>,
    state: &mut ChainState,
) -> Result<Vec<Option<usize>>, String> {
    let start = ChainState { views: None, ..state.clone() };
    let mut views = Vec::new();
    for branch in branches {
        let mut end = start.clone();
        branch.check(&mut end)?;
        require(
            views.is_empty() || (end.channels, end.is_float) == (state.channels, state.is_float),
            || {
                "its results would differ in type or channels; put ToTensor and Grayscale after it"
                    .into()
            },
        )?;
        (state.channels, state.is_float) = (end.channels, end.is_float);
        state.is_erased |= end.is_erased;
        state.varies |= end.varies;
        state.moves_pixels |= end.moves_pixels;
        state.needs_boxes |= end.needs_boxes;
        views.push(end.views);
    }
    Ok(views)
}
