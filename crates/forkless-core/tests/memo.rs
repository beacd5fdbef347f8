//! What a budget remembers stays within a share of it, is evicted, and goes with its last loader.

use std::sync::Arc;

use forkless_core::Budget;

const LIMIT: u64 = 16 << 20;

fn remembered(budget: &Budget) -> Vec<u64> {
    (0..100).filter_map(|key| budget.recall::<u64>(&[key; 6])).map(|value| *value).collect()
}

#[test]
fn the_least_recently_used_makes_room() {
    let budget = Budget::new(LIMIT);
    let _loader = budget.use_pool();
    for key in 0..100 {
        budget.remember([key; 6], Arc::new(key), 300 << 10);
        budget.recall::<u64>(&[0; 6]);
        assert!(budget.used_bytes() <= LIMIT / 16);
    }
    assert_eq!(remembered(&budget), [0, 98, 99]);
}

#[test]
fn it_gives_way_and_does_not_outlive_its_loaders() {
    let budget = Budget::new(LIMIT);
    let loader = budget.use_pool();
    budget.remember([1; 6], Arc::new(1u64), 1000);
    drop(budget.reserve("all of it", LIMIT).unwrap());
    budget.remember([2; 6], Arc::new(2u64), 1000);
    assert_eq!(remembered(&budget), [2]);
    drop(loader);
    budget.remember([3; 6], Arc::new(3u64), 1000);
    assert_eq!(budget.used_bytes(), 0);
}
