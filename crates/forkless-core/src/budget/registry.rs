//! A list of all the ledgers in this process. The memory watch adds them up, to tell the loaders'
//! memory from the rest.

use std::{
    process,
    sync::{Arc, Mutex, MutexGuard, Weak},
    thread,
};

use super::Ledger;

/// Each ledger with the id of its process, since a forked child must not take its parent's locks.
type Ledgers = Vec<(u32, Weak<Ledger>)>;

/// `None` if the lock stays taken, as when a fork has copied it without the thread that held it.
fn ledgers() -> Option<MutexGuard<'static, Ledgers>> {
    static LEDGERS: Mutex<Ledgers> = Mutex::new(Vec::new());
    for _ in 0..1000 {
        if let Ok(ledgers) = LEDGERS.try_lock() {
            return Some(ledgers);
        }
        thread::yield_now();
    }
    None
}

pub(super) fn register(ledger: &Arc<Ledger>) {
    if let Some(mut all) = ledgers() {
        all.retain(|(_, known)| known.strong_count() > 0);
        all.push((process::id(), Arc::downgrade(ledger)));
    }
}

/// The bytes that are charged to all the ledgers of this process.
pub(crate) fn total_charged() -> u64 {
    let all = ledgers().map(|all| all.clone()).unwrap_or_default();
    let this_process = process::id();
    all.iter()
        .filter(|(process, _)| *process == this_process)
        .filter_map(|(_, ledger)| ledger.upgrade())
        .map(|ledger| ledger.usage().used)
        .sum()
}
