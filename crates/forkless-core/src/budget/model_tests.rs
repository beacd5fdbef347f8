//! The ledger under shuttle, which tries thousands of interleavings and reports any deadlock.

use shuttle::{Runner, scheduler::RandomScheduler, thread};

use super::*;
use crate::sys::whole_pages;

fn explore(test: impl Fn() + Send + Sync + 'static) {
    Runner::new(RandomScheduler::new_from_seed(1, 3000), Default::default()).run(test);
}

/// Repeats a request as the scheduler does: only after the ledger has said that it is worth it.
fn acquire_when_told(ledger: &Arc<Ledger>, requests: &[Request]) -> Buffers {
    let signal = Arc::new(Signal::default());
    let waiter = Arc::downgrade(&signal) as Weak<dyn Waiter>;
    loop {
        match ledger.acquire(requests, Access { waiter: Some(&waiter), ..Access::default() }) {
            Ok(buffers) => return buffers,
            Err(_) => signal.wait(),
        }
    }
}

#[test]
fn no_wake_up_is_lost_and_the_limit_holds() {
    explore(|| {
        let page = whole_pages(1);
        let budget = Budget::new(4 * page as u64);
        budget.ledger().add_pool_user();
        let workers = [1, 2, 3].map(|pages| {
            let ledger = budget.ledger().clone();
            thread::spawn(move || {
                for pages in [pages, 4 - pages] {
                    let scratch = Request::scratch(Account::SAMPLES, pages * page);
                    let heap = Request::count(Account::SAMPLES, 100);
                    let granted = acquire_when_told(&ledger, &[scratch, heap]);
                    assert_eq!(granted[0].len(), pages * page);
                    assert!(ledger.usage().used <= ledger.limit);
                }
            })
        });
        workers.into_iter().for_each(|worker| worker.join().unwrap());
        assert!(budget.peak_bytes() <= budget.limit_bytes());
        budget.ledger().remove_pool_user();
        assert_eq!(budget.used_bytes(), 0);
    });
}

struct ReadAhead(Mutex<Vec<Buffers>>);

impl Evictable for ReadAhead {
    fn evict_one(&self) -> bool {
        let newest = lock(&self.0).pop();
        newest.is_some()
    }
    fn suspend(&self) {}
    fn idle_since(&self) -> Option<Instant> {
        None
    }
    fn minimum_bytes(&self) -> u64 {
        0
    }
}

#[test]
fn read_ahead_gives_way_to_competing_reservations() {
    explore(|| {
        let budget = Budget::new(100);
        let batch = || acquire_when_told(budget.ledger(), &[Request::count(Account::BATCHES, 30)]);
        let evictable = Arc::new(ReadAhead(Mutex::new(vec![batch(), batch()])));
        budget.register_evictable(Arc::downgrade(&evictable) as Weak<dyn Evictable>);
        let in_flight = batch();
        let finishing = thread::spawn(move || drop(in_flight));
        let reservers = [40, 50].map(|bytes| {
            let budget = budget.clone();
            thread::spawn(move || budget.reserve("index", bytes).unwrap())
        });
        let reservations = reservers.map(|reserver| reserver.join().unwrap());
        finishing.join().unwrap();
        assert_eq!((budget.used_bytes(), budget.peak_bytes() <= 100), (90, true));
        drop(reservations);
        assert_eq!(budget.used_bytes(), 0);
    });
}

#[test]
fn a_waiter_is_refused_when_the_bytes_it_waits_for_become_held() {
    explore(|| {
        let budget = Budget::new(100);
        let mut batch = acquire_when_told(budget.ledger(), &[Request::count(Account::BATCHES, 60)]);
        let delivery = thread::spawn(move || {
            batch[0].move_to(Account::HELD);
            batch
        });
        let Err(Error::Budget(error)) = budget.reserve("index", 50) else { panic!("granted") };
        assert_eq!(error.required_bytes(), 110);
        drop(delivery.join().unwrap());
    });
}
