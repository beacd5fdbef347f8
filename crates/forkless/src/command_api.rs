//! What the `forkless` command needs beyond the public interface. None of this is supported for
//! other programs.

pub use crate::{
    datasets::description::Description,
    isolate::{serve, set_helper_command},
    record::{Recordset, look::Look},
};
