//! What transforms have in common: how they are checked, and how they add to a plan.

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

/// What is known of an image at a point in a chain, whatever is drawn.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct State {
    pub channels: usize,
    pub is_float: bool,
    pub is_erased: bool,
    /// How many views there are, once a transform has made some.
    pub views: Option<usize>,
    /// Whether a frame's position in its clip changes what is drawn.
    pub varies: bool,
    pub moves_pixels: bool,
}

/// One view, while it is drawn.
#[derive(Clone)]
pub(super) struct Draft {
    pub done: Vec<Segment>,
    pub plan: Plan,
}

pub(super) struct Context<'a> {
    pub rng: &'a mut Rng,
    /// The frame's place in its clip, or the image's among those of its record.
    pub position: usize,
}

/// What a simple transform works on, which decides where in a chain it may stand.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WorksOn {
    /// It only moves pixels.
    Places,
    /// It moves pixels and may fill in a colour, which has no meaning after normalising.
    PlacesWithFill,
    Bytes,
    Result,
}

/// A transform that adds to one plan.
pub(super) trait Draw {
    /// Says what is wrong with the arguments, for images of `channels` channels.
    fn validate(&self, channels: usize) -> Result<(), String>;

    /// Makes the random choices, and adds their result to `plan`.
    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError>;

    fn works(&self) -> WorksOn {
        WorksOn::Places
    }

    /// Notes what it makes of the image.
    fn advance(&self, _: &mut State) -> Result<(), String> {
        Ok(())
    }
}

/// Any transform, including those that hold others or make views.
pub(super) trait Step {
    fn check(&self, state: &mut State) -> Result<(), String>;

    /// Goes on with `draft`. If it makes views, `draft` becomes the first and the rest are returned.
    fn extend(
        &self,
        draft: &mut Draft,
        context: &mut Context<'_>,
    ) -> Result<Vec<Draft>, ImageError>;
}

impl State {
    pub fn admit(&mut self, works: WorksOn) -> Result<(), String> {
        self.moves_pixels |= matches!(works, WorksOn::Places | WorksOn::PlacesWithFill);
        require(works == WorksOn::Result || !self.is_erased, || {
            "put it before RandomErasing".into()
        })?;
        require(matches!(works, WorksOn::Places | WorksOn::Result) || !self.is_float, || {
            "it works on 8-bit pixels, so put it before ToTensor".into()
        })
    }
}

impl<T: Draw> Step for T {
    fn check(&self, state: &mut State) -> Result<(), String> {
        self.validate(state.channels)?;
        state.admit(self.works())?;
        self.advance(state)
    }

    fn extend(
        &self,
        draft: &mut Draft,
        context: &mut Context<'_>,
    ) -> Result<Vec<Draft>, ImageError> {
        self.draw(&mut draft.plan, context.rng).map(|()| Vec::new())
    }
}

impl Step for Arc<dyn CustomTransform> {
    fn check(&self, state: &mut State) -> Result<(), String> {
        state.admit(WorksOn::Bytes)
    }

    fn extend(
        &self,
        draft: &mut Draft,
        context: &mut Context<'_>,
    ) -> Result<Vec<Draft>, ImageError> {
        let next = Plan::new(self.output_size(draft.plan.size()), draft.plan.output_channels());
        let then = Some((self.clone(), Rng::new(context.rng.next_u64())));
        draft.done.push(Segment { plan: std::mem::replace(&mut draft.plan, next), then });
        Ok(Vec::new())
    }
}

impl Step for [Transform] {
    fn check(&self, state: &mut State) -> Result<(), String> {
        (1..).zip(self).try_for_each(|(number, transform)| {
            let (name, step) = transform.step();
            step.check(state).map_err(|problem| format!("transform {number}, {name}: {problem}"))
        })
    }

    fn extend(
        &self,
        draft: &mut Draft,
        context: &mut Context<'_>,
    ) -> Result<Vec<Draft>, ImageError> {
        for (at, transform) in self.iter().enumerate() {
            let views = transform.step().1.extend(draft, context)?;
            let size = draft.plan.size();
            if !(1..=MAX_RESULT_PIXELS).contains(&size.area()) {
                return Err(ImageError::Unfit(format!(
                    "the transforms would make it {size} pixels"
                )));
            }
            if views.is_empty() {
                continue;
            }
            // What follows is drawn for each view by itself.
            let rest = &self[at + 1..];
            let mut others = rest.extend(draft, context)?;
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
