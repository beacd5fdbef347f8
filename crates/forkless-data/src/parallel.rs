//! Work that mostly waits for storage, on a few threads at once.

use std::{
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

/// The results in order, or the first error.
pub(crate) fn try_map<T: Sync, R: Send, E: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let mut results: Vec<Option<Result<R, E>>> = items.iter().map(|_| None).collect();
    let (left, has_failed) = (Mutex::new(items.iter().zip(&mut results)), AtomicBool::new(false));
    let next = || {
        left.lock()
            .unwrap_or_else(PoisonError::into_inner)
            .next()
            .filter(|_| !has_failed.load(Relaxed))
    };
    let serve = || {
        while let Some((item, result)) = next() {
            has_failed.fetch_or(result.insert(work(item)).is_err(), Relaxed);
        }
    };
    thread::scope(|scope| {
        // Without more threads this one does it all.
        (1..threads.min(items.len()))
            .for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, serve)));
        serve();
    });
    results.into_iter().flatten().collect()
}
