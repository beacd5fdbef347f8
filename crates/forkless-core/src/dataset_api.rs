//! What forkless's own datasets are built with, in `forkless-data`, `forkless-vision` and
//! `forkless`. None of this is supported for other programs.

pub use crate::{
    address::{Address, folder_of, is_address, join, without_secrets},
    budget::Evictable,
    cache::{Bytes, CacheStore},
    error::ErrorInFile,
    hooks::{FieldRows, Hooks, ReadAheadGuard},
    locking::lock,
    order::{BatchContext, PAGES_AT_ONCE, ShardLayout},
    single_sample::{load_one_sample, try_load_one_sample},
    sys::{keep_freed_heap, release_freed_heap, trim_heap},
    trouble::{Retries, Trouble, timeout},
};
