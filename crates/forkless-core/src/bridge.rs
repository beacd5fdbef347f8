//! The engine taken apart, for a language binding that chooses each batch's samples itself and must
//! not block for long. None of this is supported for other programs.

pub use crate::{
    alone::load_alone,
    budget::{PoolUser, Tenant, release_freed_heap},
    dataset::{Combine, Stack},
    engine::{
        Consumer, Engine, Loadable, MAX_LISTED_ERRORS, MAX_REPLACEMENTS, PassSettings, Waited,
    },
    error::InFile,
    order::{BatchOrder, EpochKey, Permutation},
};
