//! All the ledgers of a process.

use std::{
    process,
    sync::{Arc, Mutex, MutexGuard, Weak},
    thread,
};

use super::Ledger;

/// Each with its process, since a forked child must leave its parent's locks alone.
type Ledgers = Vec<(u32, Weak<Ledger>)>;

/// It gives up where the lock belongs to a thread that a fork has left behind.
fn ledgers() -> Option<MutexGuard<'static, Ledgers>> {
    static LEDGERS: Mutex<Ledgers> = Mutex::new(Vec::new());
    (0..1000).find_map(|_| LEDGERS.try_lock().map_err(|_| thread::yield_now()).ok())
}

pub(super) fn enrol(ledger: &Arc<Ledger>) {
    if let Some(mut all) = ledgers() {
        all.retain(|known| known.1.strong_count() > 0);
        all.push((process::id(), Arc::downgrade(ledger)));
    }
}

/// What they have charged between them.
pub(crate) fn total_charged() -> u64 {
    let (all, own) = (ledgers().map(|all| all.clone()).unwrap_or_default(), process::id());
    all.iter()
        .filter(|known| known.0 == own)
        .filter_map(|known| known.1.upgrade())
        .map(|ledger| ledger.usage().used)
        .sum()
}
