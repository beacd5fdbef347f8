//! Every call that this crate makes to Linux or glibc, and every read of `/proc` and `/sys`.

mod heap;
pub mod machine;
mod pages;
mod shared_file;

pub use heap::{keep_freed_heap, release_freed_heap, trim_heap};
pub(crate) use pages::{Pages, whole_pages};
pub(crate) use shared_file::SharedFile;
