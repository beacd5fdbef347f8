//! Lists a video that is kept as a folder of numbered pictures. The `forkless` crate calls it each
//! time such a sample is loaded.

use std::{ffi::OsString, fs, os::unix::ffi::OsStrExt, path::Path};

use forkless_core::BoxError;

use crate::{Kind, frame_order};

/// Memory is reserved in steps of this size. The first step is not reserved: it is part of the
/// allowance that each thread has beside the budget.
const STEP_BYTES: u64 = 256 << 10;

/// Whether a file is a picture with a number in its name.
pub(crate) fn is_frame(name: &[u8]) -> bool {
    let stem = &name[..memchr::memrchr(b'.', name).unwrap_or(0)];
    Kind::Images.takes(name) && stem.iter().any(u8::is_ascii_digit)
}

/// The names of the frames in `folder`, of which there is at least one, in the order of their numbers.
pub fn list_frames(
    folder: &Path,
    reserve: &mut dyn FnMut(u64) -> Result<(), BoxError>,
) -> Result<Vec<OsString>, BoxError> {
    let mut frames = Vec::new();
    let mut bytes = 0;
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        bytes += 192 + name.len() as u64;
        if bytes > STEP_BYTES {
            bytes -= STEP_BYTES;
            reserve(STEP_BYTES)?;
        }
        if is_frame(name.as_bytes()) {
            frames.push(name);
        }
    }
    if frames.is_empty() {
        return Err("it is a folder with no numbered pictures, such as 00001.jpg".into());
    }
    Ok(frame_order::sort(frames)?)
}
