//! What the `forkless` command needs beyond the public interface. None of this is supported for
//! other programs.

pub use crate::{
    config::{config_for_data, split_config},
    isolate::{serve, set_helper_command},
    record::{DrawAs, Recordset},
    source::Description,
};
