//! Fields of type `Videos`: clips of video files, or of folders of numbered frames.

use forkless_core::{BoxError, Sample};
use forkless_data::Place;
use forkless_video::Frames;

use super::{
    Column, KindName,
    interface::{FieldKind, FromFile, Header, HeaderContext, OpenColumn, Properties, Role},
};
use crate::record::{files::Files, preview::DrawAs};

/// Seconds, one for each sample. `None` leaves that side of a video as it is.
pub(crate) type Seconds = Vec<Option<f64>>;

impl Column {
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
        &["frames", "start", "end"]
    }

    fn new(column: &mut Column) -> Result<Self, String> {
        let frames = column.frames.take().unwrap_or_default();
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
        place: &Place,
        context: &HeaderContext<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Box<dyn Header + '_>, BoxError> {
        // Every video of a sample starts from the same random state, so that videos of one length
        // and one rule get the same frames.
        *sample.rng() = context.initial_rng.clone();
        Ok(Box::new(context.planner.open_video(
            context.reader,
            place,
            context.segment,
            &self.frames,
            sample,
        )?))
    }
}
