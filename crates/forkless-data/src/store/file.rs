//! Opens a sample's file on disk and takes its stamp, for [`Place`](super::Place).

use std::{
    fs::{File, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use xxhash_rust::xxh3::xxh3_64;

use super::Stamp;
use crate::sys;

/// Opens a regular file. A pipe or device is refused, as it could hang.
pub fn open_regular(path: &Path) -> io::Result<(File, Metadata)> {
    let file = sys::open_without_blocking(path)?;
    let metadata = file.metadata()?;
    match metadata.file_type() {
        kind if kind.is_file() => Ok((file, metadata)),
        kind if kind.is_dir() => Err(io::Error::other("it is a folder, not a file")),
        _ => Err(io::Error::other("it is a pipe or a device, not a regular file")),
    }
}

pub(super) fn stamp(file: &Metadata) -> Stamp {
    /// File times come from a clock that ticks at least this often.
    const TICK: Duration = Duration::from_millis(10);
    let times = [
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec(),
        file.ino() as i64,
        file.len() as i64,
    ];
    let changed =
        UNIX_EPOCH + Duration::new(file.ctime().clamp(0, 1 << 40) as u64, file.ctime_nsec() as u32);
    Stamp {
        hash: xxh3_64(bytemuck::cast_slice(&times)),
        is_young: changed.elapsed().is_ok_and(|age| age <= TICK),
    }
}
