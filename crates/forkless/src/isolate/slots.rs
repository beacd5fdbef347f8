//! The budget's room for helper processes, one slot for each. A thread borrows a slot to decode.
//!
//! Where the user has asked for helpers, the first slot is always there. Spare ones are added as
//! threads want them, up to half of the budget. When a sample needs their memory they are evicted,
//! and are not added again.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};

use forkless_core::{
    Budget, Error, Reservation,
    dataset_api::{Evictable, lock},
};

use super::{process::Process, serve::KEPT_SCRATCH};

/// A helper at rest: its program, its libraries' data and the scratch that it keeps.
pub(crate) const HELPER_BYTES: u64 = (20 << 20) + KEPT_SCRATCH as u64;
const NAME: &str = "helper processes";

pub(super) struct HelperSlots {
    budget: Budget,
    state: Mutex<State>,
    returned: Condvar,
}

struct State {
    free: Vec<Slot>,
    count: u64,
    /// How many slots there may be.
    most: u64,
    /// The threads that are waiting for one.
    waiting: u64,
}

struct Slot {
    process: Option<Process>,
    _memory: Reservation,
    /// Whether it may be evicted.
    is_spare: bool,
}

impl HelperSlots {
    pub fn with_one_for_good(budget: &Budget) -> Result<Arc<Self>, Error> {
        let memory = budget.reserve(NAME, HELPER_BYTES)?;
        Ok(Self::new(budget, vec![Slot { process: None, _memory: memory, is_spare: false }]))
    }

    pub fn all_spare(budget: &Budget) -> Arc<Self> {
        Self::new(budget, Vec::new())
    }

    fn new(budget: &Budget, free: Vec<Slot>) -> Arc<Self> {
        let most = budget.limit_bytes() / 2 / HELPER_BYTES;
        let state = State { count: free.len() as u64, free, most, waiting: 0 };
        let slots = Arc::new(Self {
            budget: budget.clone(),
            state: state.into(),
            returned: Condvar::new(),
        });
        budget.register_evictable(Arc::downgrade(&slots) as Weak<dyn Evictable>);
        slots
    }

    /// It may wait, but only for a thread that is decoding, and those never wait for the budget.
    /// `None` if there is no slot, and no room for one.
    pub fn take(&self) -> Option<BorrowedSlot<'_>> {
        let mut state = self.lock();
        loop {
            if let Some(slot) = state.free.pop() {
                return Some(BorrowedSlot { slots: self, slot: Some(slot) });
            }
            if state.count < state.most
                && let Some(memory) = self.budget.try_spare(NAME, HELPER_BYTES)
            {
                state.count += 1;
                let slot = Slot { process: None, _memory: memory, is_spare: true };
                return Some(BorrowedSlot { slots: self, slot: Some(slot) });
            }
            if state.count == 0 {
                return None;
            }
            state.waiting += 1;
            state = self.returned.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.waiting -= 1;
        }
    }

    pub fn are_awaited(&self) -> bool {
        self.lock().waiting > 0
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl Evictable for HelperSlots {
    fn evict_one(&self) -> bool {
        let mut state = self.lock();
        let Some(at) = state.free.iter().position(|slot| slot.is_spare) else { return false };
        let slot = state.free.remove(at);
        state.count -= 1;
        state.most = state.count;
        drop(state);
        drop(slot);
        self.returned.notify_all();
        true
    }
}

/// A slot that one thread is using. It returns on drop.
pub(super) struct BorrowedSlot<'a> {
    slots: &'a HelperSlots,
    slot: Option<Slot>,
}

impl BorrowedSlot<'_> {
    pub fn process(&mut self) -> &mut Option<Process> {
        &mut self.slot.as_mut().expect("it is returned only on drop").process
    }
}

impl Drop for BorrowedSlot<'_> {
    fn drop(&mut self) {
        self.slots.lock().free.extend(self.slot.take());
        self.slots.returned.notify_one();
        self.slots.budget.announce_spare();
    }
}
