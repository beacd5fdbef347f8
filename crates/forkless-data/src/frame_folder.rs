//! Lists a video that is kept as a folder of numbered pictures. The `forkless` crate calls it each
//! time such a sample is loaded.

use std::{ffi::OsString, fs, os::unix::ffi::OsStrExt, path::Path};

use forkless_core::BoxError;

use crate::Kind;

/// Memory is reserved in steps of this size. The first step is not reserved: it is part of the
/// allowance that each thread has beside the budget.
const STEP_BYTES: u64 = 256 << 10;

/// The last number in the name of a picture.
pub(crate) fn frame_number(name: &[u8]) -> Option<u128> {
    if !Kind::Images.takes(name) {
        return None;
    }
    let stem = &name[..memchr::memrchr(b'.', name)?];
    let digits = stem.rsplit(|byte| !byte.is_ascii_digit()).find(|run| !run.is_empty())?;
    std::str::from_utf8(digits).ok()?.parse().ok()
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
        bytes += 128 + name.len() as u64;
        if bytes > STEP_BYTES {
            bytes -= STEP_BYTES;
            reserve(STEP_BYTES)?;
        }
        if let Some(number) = frame_number(name.as_bytes()) {
            frames.push((number, name));
        }
    }
    frames.sort_unstable();
    if let Some([(_, first), (_, second)]) = frames.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let remedy = "keep each sequence of frames in a folder of its own";
        return Err(
            format!("its frames {first:?} and {second:?} have the same number; {remedy}").into()
        );
    }
    if frames.is_empty() {
        return Err("it is a folder with no numbered pictures, such as 00001.jpg".into());
    }
    Ok(frames.into_iter().map(|(_, name)| name).collect())
}
