//! The loops over pixels.

pub mod remap;
pub mod resize;
pub mod rows;
pub mod store;
