//! The engine of forkless: the memory budget, the order of samples and the scheduler.
//!
//! Programs should depend on the `forkless` crate, which re-exports the supported part of this one.

mod address;
mod alone;
mod batch;
#[doc(hidden)]
pub mod bridge;
mod budget;
mod cache;
mod dataset;
mod engine;
mod error;
mod field;
mod forecast;
mod growth;
mod hooks;
mod loader;
mod locking;
mod monitor;
mod options;
mod order;
mod rng;
mod size;
mod state;
mod stats;
mod sys;

use address::as_text;
pub use batch::{Batch, Field};
pub use budget::{Budget, Buffer, Reservation};
pub use cache::{Cache, CacheContents, CachePolicy};
pub use dataset::{Dataset, Needs, Sample, Slot};
pub use error::{BoxError, BudgetError, Error, SampleError, SourceError};
pub use field::DType;
pub use loader::{Batches, DataLoader, DataLoaderBuilder};
pub use monitor::{Limit, SlowSample};
pub use options::{LoaderOptions, OnError, Unequal};
pub use rng::Rng;
pub use size::ByteSize;
pub use state::LoaderState;
pub use stats::{Stage, Stats};
pub use sys::machine;
