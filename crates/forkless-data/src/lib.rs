//! Where samples are: folders and manifests, read into a packed index.
//!
//! Programs should depend on the `forkless` crate, which re-exports the supported part of this one.

mod encoding;
mod file;
mod folder;
mod frame_folder;
mod index;
mod kind;
mod manifest;
mod pairing;

pub use encoding::{as_utf8, text};
pub use file::open_regular;
pub use folder::scan_folder;
pub use frame_folder::list_frames;
pub use index::{Index, IndexBuilder, LABEL_BOUND, NO_LABEL};
pub use kind::Kind;
pub use manifest::{ManifestOptions, read_manifest};
pub use pairing::{can_be_paired, pair_files};
