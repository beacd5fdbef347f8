//! The part of a video that a sample is. Manifests keep one in the row of their index, after the path.

use std::fmt;

/// Stands between a row's path and its segment.
const SEPARATOR: u8 = 1;

/// From `start` up to `end`, in seconds after the video's first frame.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Segment {
    pub start: f64,
    pub end: f64,
}

impl Segment {
    /// Without `start` it begins with the video, and without `end` it lasts as long.
    pub fn new(start: Option<f64>, end: Option<f64>) -> Result<Self, String> {
        let segment = Self { start: start.unwrap_or(0.0), end: end.unwrap_or(f64::INFINITY) };
        if segment.start >= 0.0 && segment.start < segment.end {
            return Ok(segment);
        }
        Err(format!("the segment is {segment}, but must start at 0 or later, and before it ends"))
    }

    pub(crate) fn append_to(self, path: &mut Vec<u8>) {
        path.push(SEPARATOR);
        path.extend(format!("{} {}", self.start, self.end).bytes());
    }

    /// The path and the segment that `append_to` has joined.
    pub(crate) fn split_from(row: &[u8]) -> Option<(&[u8], Self)> {
        let at = memchr::memrchr(SEPARATOR, row)?;
        let (start, end) = str::from_utf8(&row[at + 1..]).ok()?.split_once(' ')?;
        Some((&row[..at], Self { start: start.parse().ok()?, end: end.parse().ok()? }))
    }
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.end.is_finite() {
            write!(f, "from {} s to {} s", self.start, self.end)
        } else {
            write!(f, "from {} s on", self.start)
        }
    }
}
