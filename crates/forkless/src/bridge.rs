//! The parts of an image dataset, for a language binding. None of this is supported for other programs.

pub use crate::images::{
    load::{ImageLoader, PlannedImage},
    mixed::MixedImages,
};
