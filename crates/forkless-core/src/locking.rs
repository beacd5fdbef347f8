//! Locks that outlast a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No code of a user's runs under the loader's locks, and clean-up must go on during a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
