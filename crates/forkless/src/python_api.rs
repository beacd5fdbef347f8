//! The parts of a dataset, which the Python binding puts together itself. None of this is supported
//! for other programs.

pub use crate::{
    datasets::description::Description,
    isolate::{HelperLost, Helpers, serve, set_helper_command},
    job::Reader,
    probe::probe_with,
    record::{Recordset, joined::Joined, pictures::Planner, planned::Planned, table::Table},
    storage::Storage,
};
