//! Decodes a long video once from front to back, for windows that come in order and overlap.
//!
//! A thread of its own runs one job into a ring of frames, from which the windows' samples read. It
//! takes only spare memory. A sample that it cannot serve decodes for itself, with the same result.

use std::{
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, RwLock},
    thread::{self, JoinHandle},
    time::Duration,
};

use forkless_core::{
    BoxError, Budget, Buffer, Reservation,
    dataset_api::{lock, release_freed_heap},
};
use forkless_video::Host;

use super::Job;

const OWNER: &str = "frames that windows share";
/// A frame is read only once so many more have come. One that is shown later may be its reference,
/// and turn out to be damaged.
const UNPROVEN_FRAMES: usize = 16;
/// How often a waiting thread looks for a reason to give up.
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// What the job's lists take for each frame.
const BYTES_PER_FRAME: u64 = 96;

/// Dropping it stops the decoding.
pub(crate) struct FrameStream {
    ring: Arc<Ring>,
    thread: Option<JoinHandle<()>>,
}

/// A place is a position in `frames`.
struct Ring {
    /// The numbers of the frames that are made, in ascending order.
    frames: Vec<u32>,
    /// Each holds every so-manieth place in turn.
    slots: Vec<RwLock<Buffer>>,
    frame_bytes: usize,
    /// So many places are kept before the latest window, for a sample that is a little late.
    kept_behind: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The places from `oldest` up to `made` are in the slots.
    oldest: usize,
    made: usize,
    /// No place from here on may be overwritten, nor one that a reader has yet to read.
    kept_from: usize,
    /// The first place of each window that is being read.
    readers: Vec<usize>,
    is_complete: bool,
    is_stopped: bool,
}

impl FrameStream {
    /// `job` makes one picture of `frame_bytes` for each of its frames. A window spans `window` of
    /// those, and the next starts `stride` later. `None` if the budget has no room to spare.
    pub fn start(
        job: Job,
        frame_bytes: usize,
        [window, stride]: [usize; 2],
        budget: &Budget,
    ) -> Option<Self> {
        let frames: Vec<u32> = job.pictures.iter().map(|picture| picture.frame).collect();
        let kept_behind = (2 * stride).min(32);
        let count = (kept_behind + window + UNPROVEN_FRAMES + stride.min(16)).min(frames.len());
        let memory = job.memory();
        let heap = memory.heap + BYTES_PER_FRAME * frames.len() as u64;
        let bytes = count as u64 * Buffer::cost(frame_bytes) + memory.scratch as u64 + heap;
        // Samples would otherwise evict it as soon as it has started.
        if bytes > budget.limit_bytes().saturating_sub(budget.used_bytes()) / 2 {
            return None;
        }
        let slot = |_| budget.try_spare_buffer(OWNER, frame_bytes).map(RwLock::new);
        let slots = (0..count).map(slot).collect::<Option<_>>()?;
        let mut scratch = budget.try_spare_buffer(OWNER, memory.scratch)?;
        let reservations = vec![budget.try_spare(OWNER, heap)?];
        let (state, changed) = Default::default();
        let ring = Arc::new(Ring { frames, slots, frame_bytes, kept_behind, state, changed });
        let mut host = StreamHost { ring: ring.clone(), budget: budget.clone(), reservations };
        let work = move || {
            let ring = host.ring.clone();
            let _stops = StopsOnDrop(&ring);
            let is_complete = ring.fill(&job, &mut host, &mut scratch).is_ok();
            drop(job);
            release_freed_heap(host.reservations.iter().map(Reservation::bytes).sum());
            ring.state().is_complete = is_complete;
        };
        let thread = thread::Builder::new().name("forkless-frames".into()).spawn(work).ok()?;
        Some(Self { ring, thread: Some(thread) })
    }

    /// Claims a window's frames, unless it will never have them. It refuses too if its decoding has
    /// not reached `key_frame`, from which a new stream could start, and is far from that.
    pub fn window(self: &Arc<Self>, frames: &[u32], key_frame: u32) -> Option<Window> {
        let ring = &*self.ring;
        let place = |frame: &u32| ring.frames.binary_search(frame).ok();
        let places: Vec<usize> = frames.iter().map(place).collect::<Option<_>>()?;
        let first = places[0];
        let mut state = ring.state();
        let is_far =
            ring.frames.get(state.made + ring.slots.len()).is_some_and(|&at| at < key_frame);
        if first < state.oldest || is_far || (state.is_stopped && !state.is_complete) {
            return None;
        }
        state.readers.push(first);
        state.kept_from = state.kept_from.max(first.saturating_sub(ring.kept_behind));
        ring.changed.notify_all();
        Some(Window { stream: self.clone(), places })
    }
}

impl Drop for FrameStream {
    fn drop(&mut self) {
        drop(StopsOnDrop(&self.ring));
        if let Some(thread) = self.thread.take() {
            // A panic in the decoding is met again by the sample that decodes for itself.
            let _ = thread.join();
        }
    }
}

struct StopsOnDrop<'a>(&'a Ring);

impl Drop for StopsOnDrop<'_> {
    fn drop(&mut self) {
        self.0.state().is_stopped = true;
        self.0.changed.notify_all();
    }
}

impl Ring {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn wait<'a>(&self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        self.changed.wait_timeout(state, LOOK_EVERY).unwrap_or_else(PoisonError::into_inner).0
    }

    fn fill(&self, job: &Job, host: &mut StreamHost, scratch: &mut [u8]) -> Result<(), BoxError> {
        let count = self.slots.len();
        job.decode(host, scratch, &mut |place, source, scratch| {
            let mut state = self.state();
            // After damage, the decoder goes through its frames a second time.
            state.is_stopped |= place != state.made;
            while !state.is_stopped
                && place >= count + state.readers.iter().fold(state.kept_from, |a, &b| a.min(b))
            {
                state = self.wait(state);
                // The sample that would free a slot may be waiting for this thread's helper.
                state.is_stopped |= job.reader.helpers.as_ref().is_some_and(|it| it.are_awaited());
            }
            if state.is_stopped {
                return Err("the stream has been stopped".into());
            }
            state.oldest = (place + 1).saturating_sub(count);
            drop(state);
            let mut slot =
                self.slots[place % count].write().unwrap_or_else(PoisonError::into_inner);
            job.renders[0].run(source, scratch, &mut slot)?;
            drop(slot);
            self.state().made = place + 1;
            self.changed.notify_all();
            Ok(())
        })?;
        Ok(())
    }
}

/// The stream, as its decoder sees it.
struct StreamHost {
    ring: Arc<Ring>,
    budget: Budget,
    reservations: Vec<Reservation>,
}

impl Host for StreamHost {
    fn reserve(&mut self, bytes: u64) -> bool {
        bytes == 0
            || self.budget.try_spare(OWNER, bytes).map(|it| self.reservations.push(it)).is_some()
    }

    fn proceed(&mut self) -> bool {
        !self.ring.state().is_stopped
    }
}

/// One sample's frames, which stay in the ring until it is dropped.
pub(crate) struct Window {
    stream: Arc<FrameStream>,
    places: Vec<usize>,
}

impl Window {
    /// Waits for the window's frame number `at`, and gives its pixels to `take`. `None` if the
    /// stream has stopped short of it, or the sample is cancelled.
    pub fn read<T>(
        &self,
        at: usize,
        is_cancelled: impl Fn() -> bool,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Option<T> {
        let (ring, place) = (&*self.stream.ring, self.places[at]);
        let mut state = ring.state();
        while !(state.is_complete || place + UNPROVEN_FRAMES < state.made) {
            if state.is_stopped || is_cancelled() {
                return None;
            }
            state = ring.wait(state);
        }
        drop(state);
        let slot =
            ring.slots[place % ring.slots.len()].read().unwrap_or_else(PoisonError::into_inner);
        Some(take(&slot[..ring.frame_bytes]))
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let ring = &self.stream.ring;
        let readers = &mut ring.state().readers;
        if let Some(at) = readers.iter().position(|&first| first == self.places[0]) {
            readers.swap_remove(at);
        }
        ring.changed.notify_all();
    }
}
