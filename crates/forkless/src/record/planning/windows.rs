//! Fills a window of a long video from the stream that it shares with its neighbours, if they come
//! in order. `pictures` plans it.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use forkless_core::{BoxError, Sample, Stage, dataset_api::lock};
use forkless_vision::{Plan, Segment, Source};

use crate::{
    job::{FrameStream, Job, Picture, Reader, Render, Window},
    media::{Media, MediaHeader},
    record::{files::WindowPlace, filling::Task},
};

/// One stream makes no more frames, since they are listed beforehand. Another then takes over.
const MOST_FRAMES: usize = 1 << 16;
/// A sample up to so far behind the latest is taken to be late, and not to start a new pass.
const MOST_LATE: u64 = 64;

/// Held while a sample finds or starts its stream, so that two do not both start one.
static CHOOSING: Mutex<()> = Mutex::new(());

/// What the budget keeps for a column of windows, until it needs the memory or its loaders end.
struct Current {
    stream: Arc<FrameStream>,
    /// The stamp of the stream's file.
    file: u64,
    /// The index of the latest sample that it has served, unless that was the file's last.
    latest: Mutex<Option<u64>>,
}

#[derive(Debug)]
pub(super) struct FromStream {
    /// It makes the same clip without the stream.
    pub alone: Job,
    pub reader: Reader,
    pub media: Media,
    pub place: WindowPlace,
    pub frames: Vec<u32>,
    /// What the stream does to each frame, and a hash of that.
    pub prefix: Plan,
    pub prefix_id: u64,
    /// What is left to do, for each of `pictures`.
    pub renders: Vec<Render>,
    pub pictures: Vec<Picture>,
}

impl Task for FromStream {
    fn run(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<(), BoxError> {
        if let Some(window) = self.claim(sample)
            && self.read(&window, sample, scratch, fields)?
        {
            return Ok(());
        }
        self.alone.run(sample, scratch, fields)
    }
}

impl FromStream {
    fn claim(&self, sample: &mut Sample<'_>) -> Option<Window> {
        let MediaHeader::Video(video) = &self.media.header else { return None };
        let key_frame = video.key_frame_for(self.place.start);
        let (budget, index, file) = (sample.budget(), sample.index(), self.media.file.stamp.hash);
        let key = [self.place.list, self.prefix_id, 0, 0, 0, 1];
        let latest = (self.place.start < self.place.last_start).then_some(index);
        let _choosing = lock(&CHOOSING);
        if let Some(current) = budget.recall::<Current>(&key) {
            let served = *lock(&current.latest);
            let is_late =
                served.is_some_and(|served| served > index && served - index <= MOST_LATE);
            if current.file == file
                && let Some(window) = current.stream.window(&self.frames, key_frame)
            {
                if !is_late {
                    *lock(&current.latest) = latest;
                }
                return Some(window);
            }
            if is_late {
                return None;
            }
        }
        budget.forget(&key);
        if sample.was_refused() || latest.is_none() {
            return None;
        }
        let stream = Arc::new(self.start_stream(sample)?);
        let window = stream.window(&self.frames, key_frame);
        budget.remember(key, Arc::new(Current { stream, file, latest: latest.into() }), 0);
        window
    }

    fn start_stream(&self, sample: &Sample<'_>) -> Option<FrameStream> {
        let WindowPlace { start, last_start, stride, .. } = self.place;
        let mut all = BTreeSet::new();
        for shift in (0..=last_start - start).step_by(stride as usize) {
            all.extend(self.frames.iter().map(|frame| frame + shift));
            if all.len() >= MOST_FRAMES {
                break;
            }
        }
        // Later windows have frames between this one's, so they are counted in the middle.
        let middle = *all.iter().nth(all.len() / 2)?;
        let span = self.frames.last()? - start + 1;
        let [window, stride] = [span, stride].map(|len| {
            let count = |from: u32| all.range(from..from.saturating_add(len)).count();
            count(middle).max(count(middle.saturating_sub(len))).max(count(start)) + 1
        });
        let picture = |frame| Picture { frame, render: 0, field: 0, offset: 0 };
        let render = Render(vec![Segment { plan: self.prefix.clone(), then: None }]);
        let pictures = all.into_iter().map(picture).collect();
        let job = Job::new(&self.reader, self.media.clone(), vec![render], pictures);
        FrameStream::start(job, self.prefix.output_bytes(), [window, stride], sample.budget())
    }

    /// False if the stream has failed.
    fn read(
        &self,
        window: &Window,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<bool, BoxError> {
        let start = Instant::now();
        let mut transforming = Duration::ZERO;
        for &Picture { frame, render, field, offset } in &self.pictures {
            let transform = |pixels: &[u8]| {
                let start = Instant::now();
                self.renders[render].run(
                    Source::Pixels(pixels),
                    scratch,
                    &mut fields[field][offset..],
                )?;
                Ok::<_, BoxError>(start.elapsed())
            };
            let at = self.frames.partition_point(|&earlier| earlier < frame);
            let Some(time) = window.read(at, || sample.is_cancelled(), transform) else {
                return Ok(false);
            };
            transforming += time?;
        }
        sample.add_time(Stage::Decode, start.elapsed() - transforming);
        sample.add_time(Stage::Transform, transforming);
        Ok(true)
    }
}
