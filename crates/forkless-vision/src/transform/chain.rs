//! A checked sequence of transforms, from which each image's plan is drawn.

use std::sync::Arc;

use forkless_core::{DType, Error, Rng};

use super::{CustomTransform, Transform, arguments::require};
use crate::{Channels, ImageError, Layout, Plan, Size};

/// No image that transforms produce may have more pixels.
const MAX_RESULT_PIXELS: usize = 1 << 32;

/// Transforms whose arguments and order are known to work, and the form of their result.
#[derive(Clone, Debug)]
pub struct Chain {
    transforms: Vec<Transform>,
    channels: Channels,
    dtype: DType,
    layout: Layout,
}

/// Built-in transforms as one plan, and the user's transform that takes their result, if any.
#[derive(Clone, Debug)]
pub struct Segment {
    /// The built-in part.
    pub plan: Plan,
    /// The user's transform and its random stream. The next segment starts from its output.
    pub then: Option<(Arc<dyn CustomTransform>, Rng)>,
}

impl Chain {
    /// `dtype` defaults to float32 after `ToTensor`, and otherwise to uint8.
    pub fn new(
        transforms: Vec<Transform>,
        channels: Channels,
        dtype: Option<DType>,
        layout: Layout,
    ) -> Result<Self, Error> {
        let mut is_float = false;
        for (number, transform) in (1..).zip(&transforms) {
            let name = transform.built_in().map_or("custom", |(name, _)| name);
            check(transform, channels, &mut is_float).map_err(|problem| {
                Error::InvalidArgument(format!("transform {number}, {name}: {problem}"))
            })?;
        }
        let dtype = dtype.unwrap_or(if is_float { DType::F32 } else { DType::U8 });
        let problem = match dtype {
            DType::F32 | DType::F16 | DType::BF16 => {
                return Ok(Self { transforms, channels, dtype, layout });
            }
            DType::U8 if !is_float => return Ok(Self { transforms, channels, dtype, layout }),
            DType::U8 => {
                "ToTensor gives fractions. Remove it, or choose float32, float16 or bfloat16"
            }
            _ => "images are uint8, float32, float16 or bfloat16",
        };
        Err(Error::InvalidArgument(format!("dtype is {dtype}, but {problem}")))
    }

    /// Makes every random choice for an image. There is one segment unless a transform is custom.
    pub fn draw(
        &self,
        source: Size,
        orientation: u8,
        rng: &mut Rng,
    ) -> Result<Vec<Segment>, ImageError> {
        let mut segments = Vec::with_capacity(1);
        let mut plan = Plan::new(source, self.channels);
        plan.orient(orientation);
        for transform in &self.transforms {
            match transform.built_in() {
                Ok((_, transform)) => transform.draw(&mut plan, rng)?,
                Err(custom) => {
                    let next = Plan::new(custom.output_size(plan.size()), self.channels);
                    let then = Some((custom.clone(), Rng::new(rng.next_u64())));
                    segments.push(Segment { plan: std::mem::replace(&mut plan, next), then });
                }
            }
            let size = plan.size();
            if !(1..=MAX_RESULT_PIXELS).contains(&size.area()) {
                return Err(ImageError::Unfit(format!(
                    "the transforms would make it {size} pixels"
                )));
            }
        }
        (plan.output.dtype, plan.output.layout) = (self.dtype, self.layout);
        segments.push(Segment { plan, then: None });
        Ok(segments)
    }
}

fn check(transform: &Transform, channels: Channels, is_float: &mut bool) -> Result<(), String> {
    let needs_bytes = match transform.built_in() {
        Ok((_, built_in)) => built_in.validate(channels.count()).map(|()| built_in.fills())?,
        Err(_) => true,
    };
    match transform {
        Transform::ToTensor(_) => {
            require(!std::mem::replace(is_float, true), || "it may stand only once".into())
        }
        Transform::Normalize(_) => require(*is_float, || "put ToTensor before it".into()),
        _ => require(!(needs_bytes && *is_float), || {
            "it works on 8-bit pixels, so put it before ToTensor".into()
        }),
    }
}
