//! A data loader for training vision models. It loads on threads in your own process, within a memory
//! budget. A budget that you give is a hard limit; the default one slows loading down when it is full.
//!
//! ```
//! use forkless::{Budget, DataLoader, ImageDataset, transforms::*};
//!
//! # let folder = tempfile::tempdir()?;
//! # let root = folder.path();
//! # std::fs::write(root.join("dot.ppm"), b"P6 1 1 255 abc")?;
//! let budget: Budget = "512MiB".parse()?;
//! let dataset = ImageDataset::folder(root)
//!     .transform(RandomResizedCrop::new(224))
//!     .transform(RandomHorizontalFlip::default())
//!     .transform(ToTensor::new())
//!     .transform(Normalize::new([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
//!     .open(&budget)?;
//! let loader = DataLoader::builder(dataset, &budget).batch_size(64).shuffle(true).build()?;
//!
//! for batch in &loader {
//!     let batch = batch?;
//!     assert_eq!(batch["image"].shape()[1..], [3, 224, 224]);
//!     let labels: &[i64] = batch["label"].values();
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `forkless-tch` turns batches into tensors without a copy. Implement [`Dataset`] for data of your
//! own, or [`transforms::CustomTransform`] for a transform of your own.

#[doc(hidden)]
pub mod command_api;
mod config;
mod datasets;
mod isolate;
mod job;
mod media;
mod pillow;
mod probe;
#[doc(hidden)]
pub mod python_api;
mod record;
mod source;
mod storage;
mod sys;

pub use config::Config;
pub use datasets::{
    ImageDataset, ImageDatasetBuilder, Records, RecordsBuilder, VideoDataset, VideoDatasetBuilder,
};
pub use forkless_core::{
    Batch, Batches, BoxError, Budget, BudgetError, ByteSize, Cache, CacheContents, CachePolicy,
    DType, DataLoader, DataLoaderBuilder, Dataset, Error, Field, Limit, LoaderState, Needs,
    OnError, Reservation, Rng, Sample, SampleError, Slot, SlowSample, SourceError, Stage, Stats,
    Unequal,
};
pub use forkless_data::{Classes, Names};
pub use forkless_video::Frames;
pub use forkless_vision::{Channels, Layout, Mix};
pub use probe::{Header, probe};
pub use record::{BoxFormat, Column, Files, Info, Windows};

/// Image transforms, with torchvision's names, arguments and defaults.
pub mod transforms {
    pub use forkless_vision::transforms::*;
}
