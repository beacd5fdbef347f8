//! The engine in parts, for the Python binding. Python chooses each batch's samples itself and must
//! not block for long, so it cannot use `DataLoader`. None of this is supported for other programs.

pub use crate::{
    budget::PoolUser,
    engine::{Consumer, Engine, MAX_LISTED_ERRORS, MAX_REPLACEMENTS, PassSettings, WaitOutcome},
    monitor::{Monitor, PythonWork},
    order::{BatchOrder, Buckets, EpochKey, Grouping, Order, Schedule, ShardOrder},
    sys::{release_freed_heap, trim_heap},
};
