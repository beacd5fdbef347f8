//! The ledger's locks. Unit tests swap in shuttle's, to explore the interleavings.

#[cfg(not(test))]
pub(super) use std::sync::{Condvar, Mutex, MutexGuard};

#[cfg(test)]
pub(super) use shuttle::sync::{Condvar, Mutex, MutexGuard};

/// Ignores poisoning: no user's code runs under these locks, and reservations must return their
/// bytes during a panic.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Lets a thread outside the pool sleep until the ledger changes.
#[derive(Default)]
pub(super) struct Signal {
    raised: Mutex<bool>,
    changed: Condvar,
}

impl Signal {
    pub fn wait(&self) {
        let mut raised = lock(&self.raised);
        while !std::mem::take(&mut *raised) {
            raised = self.changed.wait(raised).unwrap_or_else(std::sync::PoisonError::into_inner);
        }
    }
}

impl super::Waiter for Signal {
    fn wake(self: std::sync::Arc<Self>) {
        *lock(&self.raised) = true;
        self.changed.notify_one();
    }
}
