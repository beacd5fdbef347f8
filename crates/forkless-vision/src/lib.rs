//! Image decoding and transforms.
//!
//! An image takes three steps, each on plain data: [`probe`] reads a [`Header`], a [`Chain`] of
//! transforms draws a [`Plan`] for it, and [`execute`] runs the plan on only the pixels it needs.
//!
//! Programs should depend on the `forkless` crate, which re-exports the supported part of this one.

mod decode;
mod error;
mod execute;
mod geometry;
mod kernels;
mod plan;
mod program;
pub mod reference;
mod transform;

pub use decode::{Header, MAX_PIXELS, Source, probe};
pub use error::ImageError;
pub use execute::{Memory, execute, memory};
pub use geometry::{Rect, Size};
pub use plan::{Channels, Interpolation, Layout, Op, Output, Padding, PaddingMode, Plan, Tone};
pub use transform::{
    CenterCrop, Chain, CustomTransform, Image, ImageMut, Normalize, Pad, RandomCrop,
    RandomHorizontalFlip, RandomResizedCrop, RandomVerticalFlip, Resize, Segment, ToTensor,
    Transform,
};
