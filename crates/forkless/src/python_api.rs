//! The parts of a dataset, which the Python binding puts together itself. None of this is supported
//! for other programs.

pub use crate::{
    isolate::{HelperLost, Helpers, serve, set_helper_command},
    job::Reader,
    pillow::set_pillow_command,
    probe::{plain_video, probe_with},
    record::{ColumnData, Input, Joined, OpenColumn, Pixels, Planned, Planner, Recordset, Values},
    source::Description,
    storage::Storage,
};
