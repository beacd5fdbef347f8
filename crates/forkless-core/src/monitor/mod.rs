//! What a loader measures about itself as it runs: its waits, its slowest files, and growth of the
//! process's memory. Workers and the consumer report here, and the loader's stats read it.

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

pub use limit::{Limit, PythonWork};
use serde_json::json;
use trace::Trace;
use watch::MemoryWatch;

use crate::{Error, Stats, address::as_text, locking::lock, stats::StageTimes};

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
    consumer_times: Mutex<ConsumerTimes>,
    watch: Mutex<Option<MemoryWatch>>,
    slowest: Mutex<Vec<SlowSample>>,
    /// The nanoseconds that a sample must take to be among the slowest.
    slow_from: AtomicU64,
    trace: Mutex<Option<Trace>>,
    is_tracing: AtomicBool,
}

/// How the consumer's time divides between waiting for batches and working on them.
#[derive(Clone, Copy, Default)]
struct ConsumerTimes {
    batches: u64,
    /// The waits for the first batch of each pass, which nothing can have read ahead.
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

    /// Notes a delivered batch: how long the consumer waited for it, and how long it worked on the
    /// one before, if the pass had one. It may return a warning about memory.
    pub fn delivered(&self, waited: Duration, worked: Option<Duration>) -> Option<String> {
        let mut consumer_times = lock(&self.consumer_times);
        consumer_times.batches += 1;
        consumer_times.working += worked.unwrap_or_default();
        if worked.is_some() {
            consumer_times.waiting += waited;
        } else {
            consumer_times.starting += waited;
        }
        drop(consumer_times);
        self.span("wait for a batch", waited);
        lock(&self.watch).as_mut()?.after_batch()
    }

    /// Notes that a pass has ended or been dropped. It may return a warning about memory.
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
            let sample = SlowSample { index, path: path(), seconds: total.as_secs_f64() };
            let mut slowest = lock(&self.slowest);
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
        if self.is_tracing.load(Relaxed)
            && let Some(trace) = &mut *lock(&self.trace)
        {
            trace.span(name, time, Default::default());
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
        let consumer_times = *lock(&self.consumer_times);
        let limit = limit::find(consumer_times, &stats, python);
        let slowest = lock(&self.slowest).clone();
        let wait_seconds = (consumer_times.starting + consumer_times.waiting).as_secs_f64();
        Stats {
            limit,
            slowest,
            wait_seconds,
            consumer_seconds: consumer_times.working.as_secs_f64(),
            ..stats
        }
    }
}
