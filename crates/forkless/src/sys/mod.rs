//! Every call that this crate makes to Linux beyond the standard library's, and all of its `unsafe`.

mod crash;
mod process;

pub(crate) use crash::InFlight;
pub(crate) use process::{detach, exit_with_parent, open_file_limit};
