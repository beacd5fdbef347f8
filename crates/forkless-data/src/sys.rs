//! The Linux calls that this crate makes beyond the standard library. `store` opens samples with
//! them, and `index` guards its saved files.

use std::{
    fs::{File, OpenOptions},
    io,
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use rustix::fs::{FlockOperation, flock};

/// Opens a file for reading. Unlike `File::open`, it does not wait for a pipe to get a writer.
pub(crate) fn open_without_blocking(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Waits for an exclusive lock on `file`. It lasts until the file is closed or the process ends.
pub(crate) fn lock_exclusively(file: &File) -> io::Result<()> {
    Ok(rustix::io::retry_on_intr(|| flock(file, FlockOperation::LockExclusive))?)
}

/// The effective user id of this process.
pub(crate) fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}
