//! The loops over pixels. `program` chooses them for a plan, and `execute` runs them.

pub mod colour;
pub mod erase;
pub mod filter;
pub mod remap;
pub mod resize;
pub mod rows;
pub mod simd;
pub mod store;
pub mod warp;
