//! Makes a sample of each window of a column's videos. `fields` does that once the files are listed.

use std::{
    io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use forkless_core::{
    BoxError, Budget, Error, Needs, Rng, Sample,
    dataset_api::{Trouble, load_one_sample},
    machine::cores,
};
use forkless_data::try_map;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    job::Reader,
    probe::frames_of,
    record::{File, FileList, WindowPlace, Windows},
};

static LISTS: AtomicU64 = AtomicU64::new(0);

#[derive(Debug)]
pub(super) struct WindowList {
    files: Arc<dyn FileList>,
    /// For each file: the frame at which its first window starts, and the windows up to its end.
    spans: Vec<(u32, u64)>,
    windows: Windows,
    number: u64,
}

impl WindowList {
    /// Counts the frames of every file.
    pub fn new(files: Arc<dyn FileList>, windows: Windows, budget: &Budget) -> Result<Self, Error> {
        let count_windows = |&at: &u64| {
            let plan = |sample: &mut Sample<'_>| {
                let frames = frames_of(&Reader::default(), &files.file(at)?, sample)?;
                Ok::<_, BoxError>((frames, Needs::new()))
            };
            match load_one_sample(budget, &mut Rng::new(0), plan, |frames, _, _| Ok(frames))? {
                Ok(frames) => Ok((frames.start, windows.count_in(frames.len() as u32))),
                Err(cause) => match Trouble::of(&*cause) {
                    Some(trouble) => {
                        Err(trouble.into_error(format!("{:?}", files.name(at).unwrap_or_default())))
                    }
                    // It becomes one bad sample, to which `on_error` applies.
                    None => Ok((0, 1)),
                },
            }
        };
        let all: Vec<u64> = (0..files.len()).collect();
        let mut spans: Vec<(u32, u64)> = try_map(&all, cores(), count_windows)?;
        let mut too_short = (0..).zip(&spans).filter(|(_, span)| span.1 == 0);
        if let Some((first, _)) = too_short.next() {
            let (count, name) = (1 + too_short.count(), files.name(first).unwrap_or_default());
            let problem = format!(
                "{count} of {} videos, such as {name:?}, have fewer than the {} frames that a window spans",
                spans.len(),
                windows.span()
            );
            if count == spans.len() {
                return Err(Error::InvalidArgument(format!("{problem}. Lower count or step")));
            }
            tracing::warn!("{problem}, and are left out");
        }
        for at in 1..spans.len() {
            spans[at].1 += spans[at - 1].1;
        }
        Ok(Self { files, spans, windows, number: LISTS.fetch_add(1, Relaxed) })
    }

    fn file_of(&self, index: u64) -> usize {
        self.spans.partition_point(|&(_, end)| end <= index)
    }
}

impl FileList for WindowList {
    fn len(&self) -> u64 {
        self.spans.last().map_or(0, |span| span.1)
    }

    fn file(&self, index: u64) -> io::Result<File> {
        let at = self.file_of(index);
        let (first_frame, end) = self.spans[at];
        let before = at.checked_sub(1).map_or(0, |previous| self.spans[previous].1);
        let stride = self.windows.stride_or_default();
        let start_of = |index: u64| first_frame + (index - before) as u32 * stride;
        let window = WindowPlace {
            start: start_of(index),
            span: self.windows.span(),
            last_start: start_of(end - 1),
            stride,
            list: self.number,
        };
        Ok(File { window: Some(window), ..self.files.file(at as u64)? })
    }

    fn line_of(&self, index: u64) -> Option<(PathBuf, u64)> {
        self.files.line_of(self.file_of(index) as u64)
    }

    fn fingerprint(&self) -> u64 {
        let ends: Vec<u8> = self.spans.iter().flat_map(|span| span.1.to_le_bytes()).collect();
        xxh3_64_with_seed(&ends, self.files.fingerprint())
    }

    fn size_bytes(&self) -> u64 {
        self.files.size_bytes() + size_of_val(&*self.spans) as u64
    }

    fn classes(&self) -> &[String] {
        self.files.classes()
    }
}
