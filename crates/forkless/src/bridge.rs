//! The parts of a dataset, for a language binding. None of this is supported for other programs.

pub use crate::{
    datasets::description::Description,
    isolate::{HelperLost, Helpers, serve, set_helper_command},
    job::Reader,
    probe::probe_with,
    record::{
        Recordset, in_full::InFull, joined::Joined, look::Look, pictures::Planner,
        planned::Planned, schema::Group, table::Table,
    },
    storage::Storage,
};
