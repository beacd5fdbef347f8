//! Fields of type `Videos`: clips of video files, or of folders of numbered frames.

use forkless_core::{BoxError, Sample};
use forkless_data::Place;
use forkless_video::Frames;
use serde::Deserialize;

use super::{
    Column, KindName,
    interface::{FieldKind, FromFile, Header, HeaderContext, OpenColumn, Properties, Role},
};
use crate::record::{files::Files, preview::DrawAs};

/// Seconds, one for each sample. `None` leaves that side of a video as it is.
pub(crate) type Seconds = Vec<Option<f64>>;

/// How [`Column::windows`] divides videos.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Windows {
    count: u32,
    step: Option<u32>,
    stride: Option<u32>,
}

impl Windows {
    /// Each has `count` frames.
    pub fn new(count: u32) -> Self {
        Self { count, step: None, stride: None }
    }

    /// How far apart a window's frames are. The default is 1.
    pub fn step(self, frames: u32) -> Self {
        Self { step: Some(frames), ..self }
    }

    /// How far apart the windows start. The default is `count * step`, so that they do not overlap.
    pub fn stride(self, frames: u32) -> Self {
        Self { stride: Some(frames), ..self }
    }

    /// The frames from a window's first to its last.
    pub(crate) fn span(self) -> u32 {
        (self.count - 1).saturating_mul(self.step.unwrap_or(1)).saturating_add(1)
    }

    pub(crate) fn stride_or_default(self) -> u32 {
        self.stride.unwrap_or(self.count.saturating_mul(self.step.unwrap_or(1)))
    }

    /// How many whole windows so many frames have.
    pub(crate) fn count_in(self, frames: u32) -> u64 {
        let room = frames.checked_sub(self.span());
        room.map_or(0, |room| 1 + u64::from(room / self.stride_or_default()))
    }
}

impl Column {
    /// A sample for each window of each video. `files` may also be one video's path.
    pub fn windows(name: &str, files: impl Into<Files>, windows: Windows) -> Self {
        Self { windows: Some(windows), ..Self::new(name, KindName::Videos, files) }
    }

    /// Clips of videos, or of folders of numbered frames.
    pub fn videos(name: &str, files: impl Into<Files>, frames: Frames) -> Self {
        Self { frames: Some(frames), ..Self::new(name, KindName::Videos, files) }
    }

    /// For videos: the second at which each sample starts. The rule for frames sees nothing before it.
    pub fn start(self, seconds: impl IntoIterator<Item = f64>) -> Self {
        Self { start: Some(seconds.into_iter().map(Some).collect()), ..self }
    }

    /// For videos: the second at which each sample ends.
    pub fn end(self, seconds: impl IntoIterator<Item = f64>) -> Self {
        Self { end: Some(seconds.into_iter().map(Some).collect()), ..self }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Videos {
    /// The rule that chooses each clip's frames.
    pub frames: Frames,
}

impl FieldKind for Videos {
    fn options() -> &'static [&'static str] {
        &["frames", "start", "end", "windows"]
    }

    fn new(column: &mut Column) -> Result<Self, String> {
        let frames = match (column.frames.take(), column.windows) {
            (Some(_), Some(_)) => return Err("give frames or windows, not both".into()),
            (None, Some(Windows { stride: Some(0), .. })) => {
                return Err("stride is 0, but must be at least 1".into());
            }
            (None, Some(Windows { count, step, .. })) => {
                Frames::window(count.into()).step(step.unwrap_or(1).into())
            }
            (frames, None) => frames.unwrap_or_default(),
        };
        frames.validate().map_err(|problem| format!("frames: {problem}"))?;
        Ok(Self { frames })
    }

    fn properties(&self) -> Properties<'_> {
        Properties { role: Role::Picture, draw_as: DrawAs::Picture, ..Properties::default() }
    }

    fn clip_count(&self, _: &[OpenColumn]) -> Option<usize> {
        self.frames.clip_count()
    }
}

impl FromFile for Videos {
    fn file_type(&self) -> forkless_data::Kind {
        forkless_data::Kind::Videos
    }

    fn read_header(
        &self,
        _: &Place,
        context: &HeaderContext<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Box<dyn Header + '_>, BoxError> {
        // Every video of a sample starts from the same random state, so that videos of one length
        // and one rule get the same frames.
        *sample.rng() = context.initial_rng.clone();
        Ok(Box::new(context.planner.open_video(
            context.reader,
            context.file,
            &self.frames,
            sample,
        )?))
    }
}
