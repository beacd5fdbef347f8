//! The engine taken apart, for a language binding that chooses each batch's samples itself and must
//! not block for long. None of this is supported for other programs.

pub use crate::{
    address::{as_text, folder_of, is_url, join, without_secrets},
    alone::load_alone,
    budget::{PoolUser, Tenant},
    cache::{Bytes, CacheStore},
    engine::{
        Consumer, Engine, Loadable, MAX_LISTED_ERRORS, MAX_REPLACEMENTS, PassSettings, Waited,
    },
    error::InFile,
    forecast::Forecast,
    hooks::{Hooks, Stack, Ticket},
    locking::lock,
    monitor::{Monitor, PythonWork},
    order::{BatchOrder, EpochKey, Order, Schedule, ShardLayout},
    sys::release_freed_heap,
};
