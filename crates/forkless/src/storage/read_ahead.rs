//! Threads that read files ahead from slow storage, so that the threads which decode need not wait.
//! `Storage` starts the reads, and hands their results to samples.
//!
//! What has been read takes only spare room in the budget, and may be evicted. A sample then reads
//! its file by itself.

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

use forkless_core::{
    BoxError, Budget, Sample,
    dataset_api::{CacheStore, Evictable, Trouble, lock},
};
use forkless_data::Place;

use super::fetch::{Fetched, OWNER, Request, Run};
use crate::sys;

/// Samples to look ahead by: a quarter of a second's worth at 2,000 a second.
const DEPTH: usize = 512;
const MAX_BYTES: u64 = 512 << 20;
/// How many reads may be under way at once.
const SLOW_STORAGE_THREADS: usize = 256;
const FAST_STORAGE_THREADS: usize = 2;
/// What a reading thread is charged: its stack, and for a remote file a connection's buffers too.
const LOCAL_THREAD_BYTES: u64 = 32 << 10;
const REMOTE_THREAD_BYTES: u64 = 256 << 10;
/// A thread ends after this long without work.
const IDLE_LIFE: Duration = Duration::from_secs(2);
/// A file in the page cache opens in a hundredth of this.
const SLOW: Duration = Duration::from_millis(1);
/// Each slow file adds this much to `slowness`, and each quick one takes 1 away.
const SLOW_POINTS: u32 = 8;

pub(super) struct ReadAhead {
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
    /// One for each file that a batch wants, by its key.
    slots: HashMap<u128, Slot>,
    /// Reads that there has been no room or no thread for yet.
    waiting: VecDeque<Run>,
    /// Reads that have been given room, for the next thread that is free.
    started: VecDeque<Run>,
    reads: usize,
    idle_threads: usize,
    /// What has been read, and what is expected of the reads under way.
    bytes: u64,
    /// A running mean of the bytes in one read.
    usual_len: u64,
    /// How many requests there have been, which numbers the slots.
    count: u64,
}

struct Slot {
    status: Status,
    /// How many guards keep it.
    guards: u32,
    number: u64,
}

enum Status {
    Waiting,
    /// With the bytes that are expected.
    Reading(u64),
    Ready(Fetched),
    /// For a reason that another try would not change.
    Failed(Trouble),
    /// It is not read ahead, so the sample that wants it reads it.
    NotAhead,
}

impl Status {
    fn bytes(&self) -> u64 {
        match self {
            Self::Reading(bytes) => *bytes,
            Self::Ready(Fetched { blob: Some(blob), .. }) => blob.len(),
            Self::Ready(Fetched { blob: None, .. })
            | Self::Waiting
            | Self::Failed(_)
            | Self::NotAhead => 0,
        }
    }
}

/// Keeps the slots of one batch's files, until it is dropped.
pub(super) struct SlotGuard(Arc<ReadAhead>, Vec<u128>);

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

impl ReadAhead {
    pub fn new(budget: &Budget, cache: Option<Arc<CacheStore>>) -> Arc<Self> {
        let ahead = Arc::new(Self {
            budget: budget.clone(),
            cache,
            state: Mutex::default(),
            work: Condvar::new(),
            arrived: Condvar::new(),
            slowness: AtomicU32::new(0),
            is_slow: AtomicBool::new(false),
            has_slots: AtomicBool::new(false),
        });
        budget.register_evictable(Arc::downgrade(&ahead) as Weak<dyn Evictable>);
        ahead
    }

    pub fn depth(&self, has_shards: bool) -> usize {
        if self.is_slow.load(Relaxed) { DEPTH } else { usize::from(has_shards) }
    }

    /// Notes how long a file took. Storage counts as slow only after several slow files, because a
    /// thread may just have lost its core for a moment.
    pub fn note_wait(&self, place: &Place, wait: Duration) {
        let before = self.slowness.load(Relaxed);
        let after = if place.is_remote() {
            64 * SLOW_POINTS
        } else if wait > SLOW {
            (before + SLOW_POINTS).min(64 * SLOW_POINTS)
        } else {
            before.saturating_sub(1)
        };
        if after != before {
            self.slowness.store(after, Relaxed);
            if after == 0 || after >= 4 * SLOW_POINTS {
                self.is_slow.store(after > 0, Relaxed);
            }
        }
    }

    pub fn start(self: &Arc<Self>, mut requests: Vec<Request>) -> SlotGuard {
        let mut state = self.lock();
        let mut keys = Vec::new();
        requests.retain(|request| {
            keys.push(request.place.key(0));
            state.count += 1;
            let fresh = Slot { status: Status::NotAhead, guards: 0, number: state.count };
            let slot = state.slots.entry(request.place.key(0)).or_insert(fresh);
            slot.guards += 1;
            let is_new = matches!(slot.status, Status::NotAhead);
            if is_new {
                slot.status = Status::Waiting;
            }
            is_new
        });
        self.has_slots.store(true, Relaxed);
        state.waiting.extend(Run::group(requests));
        self.dispatch(&mut state);
        SlotGuard(self.clone(), keys)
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
        let key = place.key(0);
        let mut state = self.lock();
        loop {
            match state.status(key) {
                None | Some(Status::NotAhead) => return Ok(None),
                Some(Status::Ready(fetched)) => return Ok(Some(fetched.clone())),
                Some(Status::Failed(cause)) => return Err(cause.clone().into()),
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
                if state.slots.get(&key).is_some_and(|slot| slot.guards == 1) {
                    state.set(key, Status::NotAhead);
                }
            }
            self.dispatch(&mut state);
        }
    }

    pub fn most_bytes(&self) -> u64 {
        MAX_BYTES.min(self.budget.limit_bytes() / 4)
    }

    /// Starts as many reads as there is room for.
    fn dispatch(self: &Arc<Self>, state: &mut State) {
        let descriptors = || sys::open_file_limit().map_or(usize::MAX, |most| most as usize / 4);
        let mut threads = None;
        while let Some(run) = state.waiting.front() {
            let most_reads = *threads.get_or_insert_with(|| {
                let is_slow = self.is_slow.load(Relaxed);
                let threads = if is_slow { SLOW_STORAGE_THREADS } else { FAST_STORAGE_THREADS };
                threads.min(descriptors())
            });
            let is_wanted = run
                .0
                .iter()
                .any(|request| matches!(state.status(request.place.key(0)), Some(Status::Waiting)));
            if !is_wanted {
                state.waiting.pop_front();
                continue;
            }
            // Until a file has been seen, their size is unknown.
            let len = run.len().unwrap_or(if state.usual_len == 0 {
                self.most_bytes() / 16
            } else {
                state.usual_len
            });
            let is_full = state.bytes > 0 && state.bytes + len > self.most_bytes();
            if state.reads >= most_reads || is_full {
                return;
            }
            if state.idle_threads <= state.started.len() {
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
            let run = state.waiting.pop_front().expect("it has just been looked at");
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
        let place = &run.0[0].place;
        let start = Instant::now();
        let thread_bytes = if place.is_remote() { REMOTE_THREAD_BYTES } else { LOCAL_THREAD_BYTES };
        let working = self.budget.try_spare(OWNER, thread_bytes);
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
                // Trouble that lasts has had its retries. After any other failure the sample tries
                // for itself, and so finds out whether its own file is bad.
                Some(Err(cause)) => Trouble::of(cause)
                    .filter(Trouble::is_lasting)
                    .map_or(Status::NotAhead, Status::Failed),
                None => Status::NotAhead,
            };
            if matches!(state.status(key), Some(Status::Reading(_))) {
                state.set(key, status);
            }
        }
        drop(state);
        drop(result);
        self.arrived.notify_all();
        self.budget.announce_spare();
        self.lock()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl Evictable for ReadAhead {
    fn evict_one(&self) -> bool {
        let mut state = self.lock();
        let held = state.slots.iter().filter(|(_, slot)| {
            matches!(slot.status, Status::Ready(Fetched { blob: Some(_), .. }))
        });
        let Some((&newest, _)) = held.max_by_key(|(_, slot)| slot.number) else { return false };
        state.set(newest, Status::NotAhead);
        true
    }
}

impl Drop for SlotGuard {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        for &key in &self.1 {
            let Some(slot) = state.slots.get_mut(&key) else { continue };
            slot.guards -= 1;
            if slot.guards == 0 {
                state.set(key, Status::NotAhead);
                state.slots.remove(&key);
            }
        }
        self.0.has_slots.store(!state.slots.is_empty(), Relaxed);
        self.0.dispatch(&mut state);
    }
}

impl fmt::Debug for ReadAhead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReadAhead").field(&self.is_slow).finish()
    }
}
