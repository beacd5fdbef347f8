//! A checked sequence of transforms. The `forkless` crate makes one for a dataset, and draws each
//! image's plan from it.

use std::sync::Arc;

use forkless_core::{DType, Error, Rng};

use super::{
    Segment, Transform,
    crop::{place_at_random, round},
    step::{ChainState, Context, PartialView, Step},
};
use crate::{Channels, ImageError, Interpolation, Layout, Op, Plan, Size};

/// What a chain is drawn for.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    /// That of the upright image.
    pub size: Size,
    /// The left, top, right and bottom of its boxes, if the chain needs them.
    pub boxes: &'a [[f64; 4]],
    /// A size that it is first resized to cover, and then cropped to at a random place.
    pub bucket: Option<Size>,
}

impl From<Size> for Subject<'_> {
    fn from(size: Size) -> Self {
        Self { size, boxes: &[], bucket: None }
    }
}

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

    /// Whether what it draws depends on the image's boxes.
    pub fn needs_boxes(&self) -> bool {
        self.result.needs_boxes
    }

    /// Whether it gives one picture of 8-bit pixels in its own channels, to which ops may be added.
    pub fn can_be_continued(&self) -> bool {
        let ChainState { channels, is_float, is_erased, views, .. } = self.result;
        channels == self.channels.count() && !is_float && !is_erased && views.is_none()
    }

    /// The prefix: the leading transforms that make no random choice and give 8-bit pixels.
    fn fixed(&self) -> &[Transform] {
        use Transform::{CenterCrop, Grayscale, Letterbox, Pad, Resize, ToBgr};
        let is_fixed = |step: &&Transform| {
            matches!(
                step,
                Resize(_) | CenterCrop(_) | Letterbox(_) | Pad(_) | Grayscale(_) | ToBgr(_)
            )
        };
        &self.transforms[..self.transforms.iter().take_while(is_fixed).count()]
    }

    /// The ops that every draw for an upright image begins with.
    pub fn prefix(&self, source: Size) -> Result<Plan, ImageError> {
        let mut partial = PartialView { done: Vec::new(), plan: Plan::new(source, self.channels) };
        self.fixed().extend(
            &mut partial,
            &mut Context { rng: &mut Rng::new(0), position: 0, boxes: &[] },
        )?;
        Ok(Plan { ops: partial.plan.ops, ..Plan::new(source, self.channels) })
    }

    /// Whether the prefix resizes or crops.
    pub fn prefix_changes_size(&self) -> bool {
        self.fixed().iter().any(|step| {
            matches!(
                step,
                Transform::Resize(_) | Transform::CenterCrop(_) | Transform::Letterbox(_)
            )
        })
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
    pub fn draw<'a>(
        &self,
        subject: impl Into<Subject<'a>>,
        position: usize,
        rng: &mut Rng,
    ) -> Result<Vec<Vec<Segment>>, ImageError> {
        let Subject { size, boxes, bucket } = subject.into();
        let mut first = PartialView { done: Vec::new(), plan: Plan::new(size, self.channels) };
        if let Some(bucket) = bucket {
            first.plan.ops.extend(cover(size, bucket, rng));
        }
        let others = self.transforms.extend(&mut first, &mut Context { rng, position, boxes })?;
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

fn cover(image: Size, bucket: Size, rng: &mut Rng) -> [Op; 2] {
    let factor =
        (bucket.height as f64 / image.height as f64).max(bucket.width as f64 / image.width as f64);
    let [height, width] = [image.height, image.width].map(|side| round(side as f64 * factor));
    let resized = Size::new(height, width);
    [Op::Resize(resized, Interpolation::Bilinear), Op::Crop(place_at_random(bucket, resized, rng))]
}
