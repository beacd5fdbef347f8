//! What a loader notices about itself as it runs: its pace, its slowest files, and memory that grows.

mod limit;
mod trace;
mod trend;
mod watch;

use std::{
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use crate::locking::lock;
pub use limit::{Limit, PythonWork};
use serde_json::json;
use trace::Trace;
use watch::Watch;

use crate::{Error, Stats, as_text, stats::StageTimes};

const SLOWEST_KEPT: usize = 10;

/// A sample that took long to load.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SlowSample {
    /// Its index in the dataset.
    pub index: u64,
    /// Its file, if it has one.
    pub path: Option<PathBuf>,
    /// How long it took one thread.
    pub seconds: f64,
}

/// One for each loader, which its threads and its consumer report to.
#[derive(Default)]
pub struct Monitor {
    pace: Mutex<Pace>,
    watch: Mutex<Option<Watch>>,
    slowest: Mutex<Vec<SlowSample>>,
    /// The nanoseconds that a sample must take to join them.
    slow_from: AtomicU64,
    trace: Mutex<Option<Trace>>,
    is_tracing: AtomicBool,
}

#[derive(Clone, Copy, Default)]
struct Pace {
    batches: u64,
    /// For the first batch of each pass, which nothing can have read ahead.
    starting: Duration,
    waiting: Duration,
    working: Duration,
}

impl Monitor {
    /// Turns the watch on the process's memory on or off.
    pub fn watch_memory(&self, is_on: bool) {
        let mut watch = lock(&self.watch);
        *watch = is_on.then(|| watch.take().unwrap_or_default());
    }

    /// The consumer has waited for a batch, after working on the one before if the pass had one.
    /// The result is a warning about memory.
    pub fn delivered(&self, waited: Duration, worked: Option<Duration>) -> Option<String> {
        let mut pace = lock(&self.pace);
        pace.batches += 1;
        pace.working += worked.unwrap_or_default();
        *(if worked.is_some() { &mut pace.waiting } else { &mut pace.starting }) += waited;
        drop(pace);
        self.span("wait for a batch", waited);
        lock(&self.watch).as_mut()?.after_batch()
    }

    /// A pass has ended or been dropped. The result is a warning about memory.
    pub fn pass_ended(&self) -> Option<String> {
        lock(&self.watch).as_mut()?.after_pass()
    }

    pub(crate) fn loaded(
        &self,
        index: u64,
        times: &StageTimes,
        path: impl Fn() -> Option<PathBuf>,
    ) {
        let total = times.total();
        if total.as_nanos() as u64 > self.slow_from.load(Relaxed) {
            let (sample, mut slowest) = (
                SlowSample { index, path: path(), seconds: total.as_secs_f64() },
                lock(&self.slowest),
            );
            slowest.retain(|known| known.index != index);
            slowest.push(sample);
            slowest.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
            slowest.truncate(SLOWEST_KEPT);
            let least = slowest.get(SLOWEST_KEPT - 1).map_or(0.0, |last| last.seconds);
            self.slow_from.store((least * 1e9) as u64, Relaxed);
        }
        if self.is_tracing.load(Relaxed) {
            let name = path().map_or_else(|| format!("sample {index}"), |path| as_text(&path));
            let stages = times
                .seconds()
                .into_iter()
                .map(|(stage, seconds)| (format!("{stage}, ms"), json!(seconds * 1e3)));
            let details = stages.chain([("index".into(), json!(index))]).collect();
            if let Some(trace) = &mut *lock(&self.trace) {
                trace.span(&name, total, details);
            }
        }
    }

    /// Adds to the trace what this thread has just spent `time` on.
    pub fn span(&self, name: &str, time: Duration) {
        if self.is_tracing.load(Relaxed) {
            lock(&self.trace)
                .iter_mut()
                .for_each(|trace| trace.span(name, time, Default::default()));
        }
    }

    /// Finishes any trace, and starts one at `path` if that is given.
    pub fn trace_to(&self, path: Option<&Path>) -> Result<(), Error> {
        let mut trace = lock(&self.trace);
        self.is_tracing.store(false, Relaxed);
        trace.take().map(Trace::finish).transpose()?;
        *trace = path.map(|path| Trace::create(path, Instant::now())).transpose()?;
        self.is_tracing.store(trace.is_some(), Relaxed);
        Ok(())
    }

    /// Adds what it knows to the engine's figures.
    pub fn complete(&self, stats: Stats, python: &PythonWork) -> Stats {
        let pace = *lock(&self.pace);
        let (limit, slowest) = (limit::find(pace, &stats, python), lock(&self.slowest).clone());
        let wait_seconds = (pace.starting + pace.waiting).as_secs_f64();
        Stats {
            limit,
            slowest,
            wait_seconds,
            consumer_seconds: pace.working.as_secs_f64(),
            ..stats
        }
    }
}
