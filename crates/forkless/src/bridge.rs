//! The parts of a dataset, for a language binding. None of this is supported for other programs.

pub use crate::{
    isolate::{HelperLost, Helpers, serve, set_helper_command},
    job::Reader,
    labelled::{
        Labelled,
        description::Description,
        load::{Loader, Planned},
        mixed::Mixed,
    },
    probe::probe_with,
};
