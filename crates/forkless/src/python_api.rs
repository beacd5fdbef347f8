//! The parts of a dataset, which the Python binding puts together itself. None of this is supported
//! for other programs.

pub use crate::{
    isolate::{HelperLost, Helpers, serve, set_helper_command},
    job::Reader,
    pillow::set_pillow_command,
    probe::probe_with,
    record::{ColumnData, Joined, OpenColumn, Planned, Planner, Recordset, Values},
    source::Description,
    storage::Storage,
};
