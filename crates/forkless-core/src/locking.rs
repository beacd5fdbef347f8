//! Takes a mutex even after a panic has poisoned it. Every crate locks this way.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// That is safe because no user's code runs under the loader's locks, and clean-up must go on during a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
