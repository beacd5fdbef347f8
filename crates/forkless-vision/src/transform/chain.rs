//! A checked sequence of transforms. The `forkless` crate makes one for a dataset, and draws each
//! image's plan from it.

use std::sync::Arc;

use forkless_core::{DType, Error, Rng};

use super::{
    Segment, Transform,
    step::{ChainState, Context, PartialView, Step},
};
use crate::{Channels, ImageError, Layout, Plan, Size};

/// Transforms whose arguments and order are known to work, and the form of their result.
#[derive(Clone, Debug)]
pub struct Chain {
    transforms: Arc<[Transform]>,
    channels: Channels,
    dtype: DType,
    layout: Layout,
    result: ChainState,
}

impl Chain {
    /// `dtype` defaults to float32 after `ToTensor`, and otherwise to uint8.
    pub fn new(
        transforms: Vec<Transform>,
        channels: Channels,
        dtype: Option<DType>,
        layout: Layout,
    ) -> Result<Self, Error> {
        let mut result = ChainState { channels: channels.count(), ..ChainState::default() };
        transforms[..].check(&mut result).map_err(Error::InvalidArgument)?;
        let dtype = dtype.unwrap_or(if result.is_float { DType::F32 } else { DType::U8 });
        let refuse =
            |problem| Err(Error::InvalidArgument(format!("dtype is {dtype}, but {problem}")));
        if ![DType::U8, DType::F32, DType::F16, DType::BF16].contains(&dtype) {
            return refuse("images are uint8, float32, float16 or bfloat16");
        }
        if dtype == DType::U8 && result.is_float {
            return refuse(
                "ToTensor gives fractions. Remove it, or choose float32, float16 or bfloat16",
            );
        }
        Ok(Self { transforms: transforms.into(), channels, dtype, layout, result })
    }

    /// How many views it makes of an image, if it makes views.
    pub fn views(&self) -> Option<usize> {
        self.result.views
    }

    /// Whether `position` changes what [`draw`](Self::draw) gives.
    pub fn varies(&self) -> bool {
        self.result.varies
    }

    /// Whether it may move pixels, and so the masks and boxes that go with them.
    pub fn moves_pixels(&self) -> bool {
        self.result.moves_pixels
    }

    /// The prefix: the leading transforms that make no random choice and give 8-bit pixels.
    fn fixed(&self) -> &[Transform] {
        use Transform::{CenterCrop, Grayscale, Pad, Resize, ToBgr};
        let is_fixed = |step: &&Transform| {
            matches!(step, Resize(_) | CenterCrop(_) | Pad(_) | Grayscale(_) | ToBgr(_))
        };
        &self.transforms[..self.transforms.iter().take_while(is_fixed).count()]
    }

    /// The ops that every draw for an upright image begins with.
    pub fn prefix(&self, source: Size) -> Result<Plan, ImageError> {
        let mut partial = PartialView { done: Vec::new(), plan: Plan::new(source, self.channels) };
        self.fixed().extend(&mut partial, &mut Context { rng: &mut Rng::new(0), position: 0 })?;
        Ok(Plan { ops: partial.plan.ops, ..Plan::new(source, self.channels) })
    }

    /// Whether the prefix resizes or crops.
    pub fn prefix_changes_size(&self) -> bool {
        self.fixed()
            .iter()
            .any(|step| matches!(step, Transform::Resize(_) | Transform::CenterCrop(_)))
    }

    /// Text that is different for every different prefix.
    pub fn describe_prefix(&self) -> String {
        format!("{:?} {:?}", self.fixed(), self.channels)
    }

    /// The channels that an image is decoded to.
    pub fn channels(&self) -> Channels {
        self.channels
    }

    /// The type of its results.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The order of their axes.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Makes every random choice for an upright image, and gives the segments of each view. There
    /// is one segment unless a transform is custom.
    ///
    /// `position` is a frame's place in its clip. Each frame is drawn from the same state of `rng`.
    pub fn draw(
        &self,
        source: Size,
        position: usize,
        rng: &mut Rng,
    ) -> Result<Vec<Vec<Segment>>, ImageError> {
        let mut first = PartialView { done: Vec::new(), plan: Plan::new(source, self.channels) };
        let others = self.transforms.extend(&mut first, &mut Context { rng, position })?;
        let finish = |PartialView { mut done, mut plan }| {
            plan.output.dtype = self.dtype;
            plan.output.layout = self.layout;
            done.reserve_exact(1);
            done.push(Segment { plan, then: None });
            done
        };
        Ok([first].into_iter().chain(others).map(finish).collect())
    }
}
