//! The engine of forkless: the memory budget, the order of samples and the scheduler.
//!
//! Programs should depend on the `forkless` crate, which re-exports the supported part of this one.

mod address;
mod batch;
mod budget;
mod cache;
#[doc(hidden)]
pub mod command_api;
mod dataset;
#[doc(hidden)]
pub mod dataset_api;
mod engine;
mod error;
mod extra_memory;
mod field;
mod forecast;
mod hooks;
mod loader;
mod locking;
mod monitor;
mod options;
mod order;
#[doc(hidden)]
pub mod python_api;
mod rng;
mod single_sample;
mod size;
mod state;
mod stats;
mod sys;
mod trouble;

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
