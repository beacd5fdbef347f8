//! Threads that wait for slow storage, so that those which decode need not. What they have read
//! takes only spare room in the budget, and gives way: a sample then reads its file by itself.

use std::{
    collections::{HashMap, VecDeque},
    fmt,
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use forkless_core::dataset_api::lock;
use forkless_core::{
    BoxError, Budget, Sample,
    dataset_api::{CacheStore, Evictable},
};
use forkless_data::Place;

use super::fetch::{Fetched, OWNER, Request, Run};
use crate::sys;

/// Samples to look ahead by: a quarter of a second's worth at 2,000 a second.
const DEPTH: usize = 512;
const MAX_BYTES: u64 = 512 << 20;
/// Reads at once from slow storage, and from fast.
const THREADS: [usize; 2] = [256, 2];
/// A thread's stack, and with it a connection's buffers.
const THREAD_BYTES: [u64; 2] = [32 << 10, 256 << 10];
const IDLE_LIFE: Duration = Duration::from_secs(2);
/// A file in the page cache opens in a hundredth of this.
const SLOW: Duration = Duration::from_millis(1);
/// Each slow file counts this much, and each quick one counts 1 off.
const SLOW_POINTS: u32 = 8;

pub(super) struct Ahead {
    budget: Budget,
    cache: Option<Arc<CacheStore>>,
    state: Mutex<State>,
    work: Condvar,
    arrived: Condvar,
    slowness: AtomicU32,
    is_slow: AtomicBool,
    /// Lets samples pass by without the lock.
    has_slots: AtomicBool,
}

#[derive(Default)]
struct State {
    slots: HashMap<u128, Slot>,
    waiting: VecDeque<Run>,
    /// For the next thread that is free.
    started: VecDeque<Run>,
    reads: usize,
    idle_threads: usize,
    /// What has been read, and what is expected of the reads under way.
    bytes: u64,
    usual_len: u64,
    count: u64,
}

struct Slot {
    status: Status,
    tickets: u32,
    number: u64,
}

enum Status {
    Waiting,
    /// With the bytes that are expected.
    Reading(u64),
    Ready(Fetched),
    Failed(String),
    /// Whoever wants it reads it.
    Left,
}

impl Status {
    fn bytes(&self) -> u64 {
        match self {
            Self::Reading(bytes) => *bytes,
            Self::Ready(Fetched { blob: Some(blob), .. }) => blob.len(),
            _ => 0,
        }
    }
}

/// Keeps slots open.
pub(super) struct Ticket(Arc<Ahead>, Vec<u128>);

impl State {
    fn set(&mut self, key: u128, status: Status) {
        if let Some(slot) = self.slots.get_mut(&key) {
            self.bytes = self.bytes + status.bytes() - slot.status.bytes();
            slot.status = status;
        }
    }

    fn status(&self, key: u128) -> Option<&Status> {
        self.slots.get(&key).map(|slot| &slot.status)
    }
}

impl Ahead {
    pub fn new(budget: &Budget, cache: Option<Arc<CacheStore>>) -> Arc<Self> {
        let (state, work, arrived, slowness, is_slow, has_slots) = Default::default();
        let ahead = Arc::new(Self {
            budget: budget.clone(),
            cache,
            state,
            work,
            arrived,
            slowness,
            is_slow,
            has_slots,
        });
        budget.register_evictable(Arc::downgrade(&ahead) as Weak<dyn Evictable>);
        ahead
    }

    pub fn depth(&self, has_shards: bool) -> usize {
        if self.is_slow.load(Relaxed) { DEPTH } else { usize::from(has_shards) }
    }

    /// A thread that loses its core for a moment must not make storage count as slow.
    pub fn note_wait(&self, place: &Place, wait: Duration) {
        let before = self.slowness.load(Relaxed);
        let after = match (place.is_remote(), wait > SLOW) {
            (true, _) => 64 * SLOW_POINTS,
            (_, true) => (before + SLOW_POINTS).min(64 * SLOW_POINTS),
            _ => before.saturating_sub(1),
        };
        if after != before {
            self.slowness.store(after, Relaxed);
            if after == 0 || after >= 4 * SLOW_POINTS {
                self.is_slow.store(after > 0, Relaxed);
            }
        }
    }

    pub fn start(self: &Arc<Self>, mut requests: Vec<Request>) -> Ticket {
        let (mut state, mut keys) = (self.lock(), Vec::new());
        requests.retain(|request| {
            keys.push(request.place.key(0));
            state.count += 1;
            let fresh = Slot { status: Status::Left, tickets: 0, number: state.count };
            let slot = state.slots.entry(request.place.key(0)).or_insert(fresh);
            slot.tickets += 1;
            let is_new = matches!(slot.status, Status::Left);
            if is_new {
                slot.status = Status::Waiting;
            }
            is_new
        });
        self.has_slots.store(true, Relaxed);
        state.waiting.extend(Run::group(requests));
        self.dispatch(&mut state);
        Ticket(self.clone(), keys)
    }

    /// What has been read of `place`. `None` if the caller is to read it.
    pub fn wait_for(
        &self,
        place: &Place,
        sample: &Sample<'_>,
    ) -> Result<Option<Fetched>, BoxError> {
        if !self.has_slots.load(Relaxed) {
            return Ok(None);
        }
        let (key, mut state) = (place.key(0), self.lock());
        loop {
            match state.status(key) {
                None | Some(Status::Left) => return Ok(None),
                Some(Status::Ready(fetched)) => return Ok(Some(fetched.clone())),
                Some(Status::Failed(cause)) => return Err(cause.as_str().into()),
                Some(_) if sample.is_cancelled() => return Err("loading was stopped".into()),
                Some(Status::Reading(_)) => {
                    state = self
                        .arrived
                        .wait_timeout(state, Duration::from_millis(100))
                        .unwrap_or_else(PoisonError::into_inner)
                        .0;
                }
                // Its neighbours are wanted soon too, so this thread reads the whole run.
                Some(Status::Waiting) => {
                    let at = state
                        .waiting
                        .iter()
                        .position(|run| run.0.iter().any(|request| request.place.key(0) == key));
                    let Some(run) = at.and_then(|at| state.waiting.remove(at)) else {
                        return Ok(None);
                    };
                    Self::begin(&mut state, &run);
                    drop(state);
                    state = self.read(&run);
                }
            }
        }
    }

    /// Frees what no other sample is waiting for.
    pub fn release(self: &Arc<Self>, keys: &[u128]) {
        if self.has_slots.load(Relaxed) {
            let mut state = self.lock();
            for &key in keys {
                if state.slots.get(&key).is_some_and(|slot| slot.tickets == 1) {
                    state.set(key, Status::Left);
                }
            }
            self.dispatch(&mut state);
        }
    }

    fn most_bytes(&self) -> u64 {
        MAX_BYTES.min(self.budget.limit_bytes() / 4)
    }

    /// Starts as many reads as there is room for.
    fn dispatch(self: &Arc<Self>, state: &mut State) {
        let descriptors = || sys::open_file_limit().map_or(usize::MAX, |most| most as usize / 4);
        let mut threads = None;
        while let Some(run) = state.waiting.front() {
            let most_reads = *threads.get_or_insert_with(|| {
                THREADS[usize::from(!self.is_slow.load(Relaxed))].min(descriptors())
            });
            let is_wanted = run
                .0
                .iter()
                .any(|request| matches!(state.status(request.place.key(0)), Some(Status::Waiting)));
            // Until a file has been seen, their size is unknown.
            let len = run.len().unwrap_or(if state.usual_len == 0 {
                self.most_bytes() / 16
            } else {
                state.usual_len
            });
            if is_wanted
                && (state.reads >= most_reads
                    || (state.bytes > 0 && state.bytes + len > self.most_bytes()))
            {
                return;
            }
            if is_wanted && state.idle_threads <= state.started.len() {
                let ahead = self.clone();
                if thread::Builder::new()
                    .name("forkless-read".into())
                    .stack_size(1 << 20)
                    .spawn(move || ahead.serve())
                    .is_err()
                {
                    return;
                }
                state.idle_threads += 1;
            }
            let Some(run) = state.waiting.pop_front().filter(|_| is_wanted) else { continue };
            Self::begin(state, &run);
            state.started.push_back(run);
            self.work.notify_one();
        }
    }

    fn begin(state: &mut State, run: &Run) {
        let each = run.len().map_or(state.usual_len, |len| len / run.0.len() as u64);
        for key in run.0.iter().map(|request| request.place.key(0)) {
            if matches!(state.status(key), Some(Status::Waiting)) {
                state.set(key, Status::Reading(each));
            }
        }
        state.reads += 1;
    }

    fn serve(self: Arc<Self>) {
        let mut state = self.lock();
        loop {
            let has_none = |state: &mut State| state.started.is_empty();
            state = self
                .work
                .wait_timeout_while(state, IDLE_LIFE, has_none)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
            state.idle_threads -= 1;
            let Some(run) = state.started.pop_front() else { return };
            drop(state);
            state = self.read(&run);
            state.idle_threads += 1;
            self.dispatch(&mut state);
        }
    }

    fn read(&self, run: &Run) -> MutexGuard<'_, State> {
        let (place, start) = (&run.0[0].place, Instant::now());
        let working = self.budget.try_spare(OWNER, THREAD_BYTES[usize::from(place.is_remote())]);
        let result =
            working.map(|_held| run.fetch(&self.budget, self.cache.as_deref(), self.most_bytes()));
        let len: u64 = result
            .iter()
            .flatten()
            .flatten()
            .filter_map(|fetched| Some(fetched.blob.as_ref()?.len()))
            .sum();
        // Copying from the page cache takes about a nanosecond a byte.
        self.note_wait(place, start.elapsed().saturating_sub(Duration::from_nanos(len)));

        let mut state = self.lock();
        state.reads -= 1;
        state.usual_len =
            if state.usual_len == 0 { len } else { (15 * state.usual_len + len) / 16 }.max(1);
        for (at, key) in run.0.iter().map(|request| request.place.key(0)).enumerate() {
            let status = match &result {
                Some(Ok(fetched)) => Status::Ready(fetched[at].clone()),
                // It has been tried for long enough. A file on disk may only have lacked a descriptor.
                Some(Err(cause)) if place.is_remote() => Status::Failed(cause.to_string()),
                _ => Status::Left,
            };
            if matches!(state.status(key), Some(Status::Reading(_))) {
                state.set(key, status);
            }
        }
        drop((state, result));
        self.arrived.notify_all();
        self.budget.announce_spare();
        self.lock()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl Evictable for Ahead {
    fn evict_one(&self) -> bool {
        let mut state = self.lock();
        let held = state.slots.iter().filter(|(_, slot)| {
            matches!(slot.status, Status::Ready(Fetched { blob: Some(_), .. }))
        });
        let newest = held.max_by_key(|(_, slot)| slot.number).map(|(&key, _)| key);
        newest.map(|key| state.set(key, Status::Left)).is_some()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        for &key in &self.1 {
            let Some(slot) = state.slots.get_mut(&key) else { continue };
            slot.tickets -= 1;
            if slot.tickets == 0 {
                state.set(key, Status::Left);
                state.slots.remove(&key);
            }
        }
        self.0.has_slots.store(!state.slots.is_empty(), Relaxed);
        self.0.dispatch(&mut state);
    }
}

impl fmt::Debug for Ahead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ahead").field(&self.is_slow).finish()
    }
}
