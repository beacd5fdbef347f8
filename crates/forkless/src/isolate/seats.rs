//! The budget's room for helpers. One is always there; the others come as threads want them, take
//! at most half of the budget, and give way for good when a sample needs their memory.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};

use forkless_core::dataset_api::lock;
use forkless_core::{Budget, Error, Reservation, dataset_api::Evictable};

use super::{process::Process, serve::KEPT_SCRATCH};

/// A helper at rest: its program, its libraries' data and the scratch that it keeps.
pub(crate) const HELPER_BYTES: u64 = (20 << 20) + KEPT_SCRATCH as u64;
const NAME: &str = "helper processes";

pub(super) struct Seats {
    budget: Budget,
    state: Mutex<State>,
    returned: Condvar,
}

struct State {
    free: Vec<Seat>,
    count: u64,
    most: u64,
}

struct Seat {
    process: Option<Process>,
    _memory: Reservation,
    is_spare: bool,
}

impl Seats {
    pub fn new(budget: &Budget) -> Result<Arc<Self>, Error> {
        let first =
            Seat { process: None, _memory: budget.reserve(NAME, HELPER_BYTES)?, is_spare: false };
        let state =
            State { free: vec![first], count: 1, most: budget.limit_bytes() / 2 / HELPER_BYTES };
        let seats = Arc::new(Self {
            budget: budget.clone(),
            state: state.into(),
            returned: Condvar::new(),
        });
        budget.register_evictable(Arc::downgrade(&seats) as Weak<dyn Evictable>);
        Ok(seats)
    }

    /// It may wait, but only for a thread that is decoding, and those never wait for the budget.
    pub fn take(&self) -> Lease<'_> {
        let mut state = self.lock();
        loop {
            if let Some(seat) = state.free.pop() {
                return Lease { seats: self, seat: Some(seat) };
            }
            if let Some(memory) = (state.count < state.most)
                .then(|| self.budget.try_spare(NAME, HELPER_BYTES))
                .flatten()
            {
                state.count += 1;
                return Lease {
                    seats: self,
                    seat: Some(Seat { process: None, _memory: memory, is_spare: true }),
                };
            }
            state = self.returned.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl Evictable for Seats {
    fn evict_one(&self) -> bool {
        let mut state = self.lock();
        let Some(at) = state.free.iter().position(|seat| seat.is_spare) else { return false };
        let seat = state.free.remove(at);
        state.count -= 1;
        state.most = state.count;
        drop(state);
        drop(seat);
        true
    }
}

/// A seat in one thread's hands.
pub(super) struct Lease<'a> {
    seats: &'a Seats,
    seat: Option<Seat>,
}

impl Lease<'_> {
    pub fn process(&mut self) -> &mut Option<Process> {
        &mut self.seat.as_mut().expect("it is returned only on drop").process
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.seats.lock().free.extend(self.seat.take());
        self.seats.returned.notify_one();
        self.seats.budget.announce_spare();
    }
}
