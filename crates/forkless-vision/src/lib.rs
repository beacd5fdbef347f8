//! Decoding and transforms of images, and of the masks, flow and boxes that go with them.
//!
//! An image takes three steps, each on plain data: [`probe`] reads a [`Header`], a [`Chain`] of
//! transforms draws a [`Plan`] for it, and [`execute`] runs the plan on only the pixels it needs.
//!
//! Programs should depend on the `forkless` crate, which re-exports the supported part of this one.

mod decode;
mod dense;
mod error;
mod execute;
mod geometry;
mod kernels;
mod mix;
mod op;
mod plan;
mod program;
mod random;
mod reduce;
pub mod reference;
mod transform;

pub use decode::{
    Header, MAX_PIXELS, Source, intact::Intact, npy::ArrayHeader, probe, raster::Raster,
};
pub use dense::{
    Dense, Geometry, Nearest, Remap,
    instances::MaskMap,
    points::{mirrors, move_box, move_point},
};
pub use error::ImageError;
pub use execute::{Memory, decode_part, execute, memory, part_memory};
pub use geometry::{Matrix, Rect, Size};
pub use mix::Mix;
pub use op::{Affine, Colour, Filter, Interpolation, Op, Padding, PaddingMode, Rescaling};
pub use plan::{Channels, Erasing, Layout, Output, Plan, Tone};
pub use reduce::reduce;
pub use transform::{Arrangement, Chain, Segment, Subject, public as transforms, public::*};
