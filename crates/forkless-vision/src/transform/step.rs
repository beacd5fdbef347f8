//! The traits that every transform implements. `Chain` calls them to check a transform's place in
//! the chain, and to make its random choices and add them to a plan.

use std::sync::Arc;

use forkless_core::Rng;

use super::{CustomTransform, Transform, arguments::require};
use crate::{ImageError, Plan};

/// No image that transforms produce may have more pixels.
const MAX_RESULT_PIXELS: usize = 1 << 32;

/// Built-in transforms as one plan, and the user's transform that takes their result, if any.
#[derive(Clone, Debug)]
pub struct Segment {
    /// The built-in part.
    pub plan: Plan,
    /// The user's transform and its random stream. The next segment starts from its output.
    pub then: Option<(Arc<dyn CustomTransform>, Rng)>,
}

/// What is known of an image at a point in a chain, whatever the random choices are.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct ChainState {
    pub channels: usize,
    pub is_float: bool,
    pub is_erased: bool,
    /// How many views there are, once a transform has made some.
    pub views: Option<usize>,
    /// Whether a frame's position in its clip changes what is drawn.
    pub varies: bool,
    pub moves_pixels: bool,
    pub needs_boxes: bool,
}

/// One view while its transforms are being drawn: the finished segments, and the plan that is still
/// being added to.
#[derive(Clone)]
pub(super) struct PartialView {
    pub done: Vec<Segment>,
    pub plan: Plan,
}

pub(super) struct Context<'a> {
    pub rng: &'a mut Rng,
    /// The frame's place in its clip, or the image's among those of its record.
    pub position: usize,
    /// As in `Subject`.
    pub boxes: &'a [[f64; 4]],
}

/// What a simple transform works on, which decides where in a chain it may stand.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WorksOn {
    /// It only moves pixels.
    Geometry,
    /// It moves pixels and may fill in a colour, which has no meaning after normalising.
    GeometryWithFill,
    /// It changes 8-bit values.
    Colours,
    /// It changes values as they are written into the batch.
    Output,
}

/// A transform that adds to one plan.
pub(super) trait SimpleStep {
    /// Says what is wrong with the arguments, for images of `channels` channels.
    fn validate(&self, channels: usize) -> Result<(), String>;

    /// Makes the random choices, and adds their result to `plan`.
    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError>;

    fn works_on(&self) -> WorksOn {
        WorksOn::Geometry
    }

    /// Records its effect in the state of the chain, or says why it cannot stand there.
    fn update_state(&self, _: &mut ChainState) -> Result<(), String> {
        Ok(())
    }
}

/// Any transform, including those that hold others or make views.
pub(super) trait Step {
    /// Checks its arguments and its place in the chain, and records its effect in `state`.
    fn check(&self, state: &mut ChainState) -> Result<(), String>;

    /// Makes its random choices and adds them to `partial`. If it makes views, `partial` becomes
    /// the first of them, and the rest are returned.
    fn extend(
        &self,
        partial: &mut PartialView,
        context: &mut Context<'_>,
    ) -> Result<Vec<PartialView>, ImageError>;
}

impl ChainState {
    /// Says whether a transform that works on `works` may follow the transforms so far.
    pub fn check_order(&mut self, works: WorksOn) -> Result<(), String> {
        self.moves_pixels |= matches!(works, WorksOn::Geometry | WorksOn::GeometryWithFill);
        require(works == WorksOn::Output || !self.is_erased, || {
            "put it before RandomErasing".into()
        })?;
        require(matches!(works, WorksOn::Geometry | WorksOn::Output) || !self.is_float, || {
            "it works on 8-bit pixels, so put it before ToTensor".into()
        })
    }
}

impl<T: SimpleStep> Step for T {
    fn check(&self, state: &mut ChainState) -> Result<(), String> {
        self.validate(state.channels)?;
        state.check_order(self.works_on())?;
        self.update_state(state)
    }

    fn extend(
        &self,
        partial: &mut PartialView,
        context: &mut Context<'_>,
    ) -> Result<Vec<PartialView>, ImageError> {
        self.draw(&mut partial.plan, context.rng).map(|()| Vec::new())
    }
}

impl Step for Arc<dyn CustomTransform> {
    fn check(&self, state: &mut ChainState) -> Result<(), String> {
        state.check_order(WorksOn::Colours)
    }

    fn extend(
        &self,
        partial: &mut PartialView,
        context: &mut Context<'_>,
    ) -> Result<Vec<PartialView>, ImageError> {
        let next = Plan::new(self.output_size(partial.plan.size()), partial.plan.output_channels());
        let then = Some((self.clone(), Rng::new(context.rng.next_u64())));
        partial.done.push(Segment { plan: std::mem::replace(&mut partial.plan, next), then });
        Ok(Vec::new())
    }
}

impl Step for [Transform] {
    fn check(&self, state: &mut ChainState) -> Result<(), String> {
        (1..).zip(self).try_for_each(|(number, transform)| {
            let (name, step) = transform.step();
            step.check(state).map_err(|problem| format!("transform {number}, {name}: {problem}"))
        })
    }

    fn extend(
        &self,
        partial: &mut PartialView,
        context: &mut Context<'_>,
    ) -> Result<Vec<PartialView>, ImageError> {
        for (at, transform) in self.iter().enumerate() {
            let views = transform.step().1.extend(partial, context)?;
            let size = partial.plan.size();
            if !(1..=MAX_RESULT_PIXELS).contains(&size.area()) {
                return Err(ImageError::Unfit(format!(
                    "the transforms would make it {size} pixels"
                )));
            }
            if views.is_empty() {
                continue;
            }
            // The remaining transforms are drawn separately for each view.
            let rest = &self[at + 1..];
            let mut others = rest.extend(partial, context)?;
            for mut view in views {
                let more = rest.extend(&mut view, context)?;
                others.push(view);
                others.extend(more);
            }
            return Ok(others);
        }
        Ok(Vec::new())
    }
}
