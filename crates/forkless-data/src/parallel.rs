//! A parallel loop for work that mostly waits for storage. Folders are listed with it, and shards
//! indexed.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::{ThreadBuilder, ThreadPoolBuilder, prelude::*};

/// Runs `work` on each item, on up to `threads` threads. Gives the results in the order of the
/// items, or the error of the first item that fails.
pub fn try_map<T: Sync, R: Send, E: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    // rayon would give whichever error came first in time. So the items before a failed one still
    // run, and only those after it are skipped.
    let first_failure = AtomicUsize::new(usize::MAX);
    let run_or_skip = |(position, item): (usize, &T)| {
        if position > first_failure.load(Relaxed) {
            return None;
        }
        let result = work(item);
        if result.is_err() {
            first_failure.fetch_min(position, Relaxed);
        }
        Some(result)
    };
    let run_all = || -> Vec<Result<R, E>> {
        items.par_iter().enumerate().with_max_len(1).filter_map(run_or_skip).collect()
    };

    let threads = threads.min(items.len());
    if threads > 1 {
        // Not the global pool: it has only a thread for each core, and none in a forked child.
        let pool = ThreadPoolBuilder::new().num_threads(threads);
        if let Ok(results) = pool.build_scoped(ThreadBuilder::run, |pool| pool.install(run_all)) {
            return results.into_iter().collect();
        }
    }
    // One thread is enough, or no more can be started.
    items.iter().map(&work).collect()
}

#[cfg(test)]
mod tests {
    use std::{sync::Barrier, thread, time::Duration};

    use super::*;

    #[test]
    fn all_threads_wait_at_once_and_results_keep_their_order() {
        let items: Vec<usize> = (0..16).collect();
        let barrier = Barrier::new(items.len());
        let meet = |&item: &usize| {
            barrier.wait();
            Ok::<_, ()>(item)
        };
        assert_eq!(try_map(&items, 16, meet).unwrap(), items);
    }

    #[test]
    fn the_first_error_in_order_wins_even_if_it_is_the_slowest() {
        let items: Vec<usize> = (0..100).collect();
        let fail_from_3 = |&item: &usize| {
            if item == 3 {
                thread::sleep(Duration::from_millis(50));
            }
            if item < 3 { Ok(item) } else { Err(item) }
        };
        for threads in [1, 8] {
            assert_eq!(try_map(&items, threads, fail_from_3), Err(3));
        }
    }
}
