//! Compares the process's memory with the loaders' ledgers, and warns of growth that is not theirs.
//! The monitor calls it after each batch and each pass.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use super::trend::{Point, Rate, Trend, steady};
use crate::{ByteSize, budget::total_charged, machine};

/// Memory is read once in this many batches.
const EVERY: u64 = 5;
/// A reading takes some microseconds, so faster loaders repeat the last.
const PAUSE: Duration = Duration::from_micros(200);
/// How many ends of passes are compared, to find growth from epoch to epoch.
const PASSES: usize = 3;

/// When a loader that has warned last gave a batch. Another loader that was running by then sees
/// the same leak, and does not warn again.
static WARNER_RAN_AT: Mutex<Option<Instant>> = Mutex::new(None);

#[derive(Default)]
pub(super) struct MemoryWatch {
    start: Option<Instant>,
    batches: u64,
    latest: Point,
    /// How much a reading usually differs from the one before.
    jitter: f64,
    trend: Trend,
    pass_ends: Vec<Point>,
    has_warned: bool,
}

impl MemoryWatch {
    pub fn after_batch(&mut self) -> Option<String> {
        self.batches += 1;
        self.start.get_or_insert_with(Instant::now);
        if self.has_warned
            && let Ok(mut at) = WARNER_RAN_AT.try_lock()
        {
            *at = Some(Instant::now());
        }
        if self.has_warned || !self.batches.is_multiple_of(EVERY) {
            return None;
        }
        let point = self.read()?;
        // ExtraMemory itself is no jitter, so only falls count.
        self.jitter += ((self.latest.bytes - point.bytes).max(0) as f64 - self.jitter) / 8.0;
        self.latest = point;
        let rate = self.trend.add(point)?;
        self.warn(rate, format!("over the last {} batches", rate.batches))
    }

    pub fn after_pass(&mut self) -> Option<String> {
        let since = self.batches - self.pass_ends.last().map_or(0, |end| end.batch);
        // A pass of only a few batches is not an epoch.
        if self.has_warned || since < 4 {
            return None;
        }
        let point = self.read()?;
        self.pass_ends.drain(..self.pass_ends.len().saturating_sub(PASSES - 1));
        self.pass_ends.push(point);
        if self.pass_ends.len() < PASSES {
            return None;
        }
        let rate = steady(&self.pass_ends, 1.4, 0.7)?;
        let per_epoch = rate.per_batch * rate.batches as f64 / (PASSES - 1) as f64;
        if per_epoch > 8.0 * self.jitter {
            self.warn(rate, format!("{} an epoch", ByteSize(per_epoch as u64)))
        } else {
            None
        }
    }

    fn read(&mut self) -> Option<Point> {
        let seconds = self.start?.elapsed().as_secs_f64();
        if self.latest.batch > 0
            && seconds - self.latest.seconds < PAUSE.as_secs_f64()
            && !self.batches.is_multiple_of(4 * EVERY)
        {
            return Some(Point { batch: self.batches, ..self.latest });
        }
        Some(Point {
            batch: self.batches,
            bytes: machine::anonymous_bytes("self")? as i64 - total_charged() as i64,
            seconds,
        })
    }

    fn warn(&mut self, rate: Rate, span: String) -> Option<String> {
        self.has_warned = true;
        // After a fork the lock may belong to a thread that is gone.
        let mut earlier = WARNER_RAN_AT.try_lock().ok().filter(|at| **at < self.start)?;
        *earlier = Some(Instant::now());
        let process = machine::anonymous_bytes("self")?;
        let loaders = total_charged();
        let outlook = machine::memory().map_or_else(String::new, |memory| {
            // Every rank is likely to do the same.
            let room = (memory.available / machine::local_ranks()) as f64;
            let whose =
                if memory.is_cgroups { "the cgroup's limit" } else { "the machine's memory" };
            format!(
                " At this rate it reaches {whose} of {} in about {:.0} batches ({}).",
                ByteSize(memory.limit),
                room / rate.per_batch,
                duration(room / rate.per_second)
            )
        });
        Some(format!(
            "memory outside the loader is growing by {} a batch ({span}). The process has {}, of which loaders \
             hold {}.{outlook} The usual causes are a metric that keeps every sample's scores, and losses or \
             outputs that are kept with their graphs: use .item() or .detach(), and keep sums in place of lists",
            ByteSize(rate.per_batch as u64),
            ByteSize(process),
            ByteSize(loaders.min(process)),
        ))
    }
}

fn duration(seconds: f64) -> String {
    let units = [(86_400.0, "days"), (3600.0, "hours"), (60.0, "minutes")];
    let (size, unit) =
        units.into_iter().find(|unit| seconds >= 2.0 * unit.0).unwrap_or((1.0, "seconds"));
    format!("{:.0} {unit}", seconds / size)
}
