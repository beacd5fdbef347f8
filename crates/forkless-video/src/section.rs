//! Cuts a long video's index into sections of some seconds each, in which frames are found by their
//! time. The `forkless` crate saves them, so that a sample reads one and not the index of hours.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Timeline, VideoIndex, index::Codec};

/// From one section's start to the next one's. Like the two below, it is part of the saved format.
const SECONDS: f64 = 30.0;
/// How far a section reaches into the next, so that a clip which starts in it ends in it.
const OVERLAP_SECONDS: f64 = 10.0;
/// More than rounding to float32 moves a time, in a video of some weeks.
const MARGIN_SECONDS: f64 = 1.0;
/// If decoding would have to start further back than this, there is no section.
const MOST_FRAMES_BEFORE: u32 = 2048;

/// What finds and decodes the frames of some seconds, as the whole index would.
#[derive(Debug, Serialize, Deserialize)]
pub struct Section {
    /// It decodes by the frame numbers of the whole video, and has no timeline.
    pub index: VideoIndex,
    first_frame: u32,
    times: Vec<f64>,
    fps: Option<f64>,
}

impl Section {
    /// The section that has every frame within `tolerance` of any of `seconds`, if one does.
    pub fn number_for(seconds: &[f64], tolerance: f64) -> Option<usize> {
        let earliest = seconds.iter().copied().reduce(f64::min)? - tolerance;
        let latest = seconds.iter().copied().reduce(f64::max)? + tolerance;
        let number = (earliest / SECONDS) as usize;
        (latest <= span(number).end).then_some(number)
    }

    /// As [`Timeline::frame_at`]. Why there is none, only the whole index can say.
    pub fn frame_at(&self, second: f64, tolerance: f64) -> Option<u32> {
        let count = self.times.len() as u64;
        let timeline = Timeline { count, fps: self.fps, times: Some(&self.times) };
        timeline.frame_after(self.first_frame, second, tolerance).ok()
    }
}

fn span(number: usize) -> Range<f64> {
    let start = number as f64 * SECONDS;
    start..start + SECONDS + OVERLAP_SECONDS
}

impl VideoIndex {
    /// Its sections in order, with `None` for one that cannot be cut out.
    pub fn sections(&self) -> impl Iterator<Item = Option<Section>> {
        let count = (self.times.last().unwrap_or(&0.0) / SECONDS) as usize;
        // Timestamps may lie years apart.
        (0..=count.min(self.times.len())).map(|number| self.section(number))
    }

    fn section(&self, number: usize) -> Option<Section> {
        let Range { start, end } = span(number);
        let [first, after] = [start - MARGIN_SECONDS, end + MARGIN_SECONDS]
            .map(|time| self.times.partition_point(|&at| at < time) as u32);
        // In these two, a frame may need more than its key frame, and is then decoded from further back.
        let from = match self.stream.codec {
            Codec::H264 | Codec::Mpeg4 => self.clean_start_for(first)?,
            _ => self.start_point_for(first),
        };
        if first == after || first - from.frame > MOST_FRAMES_BEFORE {
            return None;
        }
        Some(Section {
            index: self.part_from(from, after - 1)?,
            first_frame: first,
            times: self.times[first as usize..after as usize].into(),
            fps: self.timeline().fps,
        })
    }
}
