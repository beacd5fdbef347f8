//! Batches of unequal samples under random sizes, failures and budgets.

mod support;

use forkless_core::*;
use support::*;

/// Each sample's index and elements, or the batch's error.
type Epoch = Vec<Result<(Vec<usize>, Vec<u64>), String>>;

fn load(
    scripts: &[Script],
    (unequal, on_error): (Unequal, OnError),
    budget: u64,
    threads: usize,
) -> Epoch {
    let (scripts, budget) = (scripts.to_vec(), Budget::new(budget));
    let builder =
        DataLoader::builder(scripted(scripts.clone()), &budget).batch_size(4).shuffle(true);
    let loader = builder.unequal(unequal).on_error(on_error).threads(threads).build().unwrap();
    let check = move |batch: Batch| {
        let (data, own) = (&batch["data"], |index: &u64| scripts[*index as usize].words);
        assert_eq!(batch["label"].values::<u64>(), batch.indices());
        assert_eq!(
            data.sample_shapes().concat(),
            batch.indices().iter().map(own).collect::<Vec<_>>()
        );
        assert_eq!(data.is_list(), unequal == Unequal::List);
        let mut values = data.values::<u64>();
        for words in batch.indices().iter().map(own) {
            let row =
                values.split_off(..if data.is_list() { words } else { data.shape()[1] }).unwrap();
            assert!(row[..words].iter().all(|&word| word == row[0] && word != 0));
            assert!(row[words..].iter().all(|&word| word == 0));
        }
        assert!(values.is_empty());
        (data.shape().to_vec(), data.values().to_vec())
    };
    let epoch = without_hanging(move || {
        loader.iter().map(|batch| batch.map(&check).map_err(|error| error.to_string())).collect()
    });
    assert!(budget.peak_bytes() <= budget.limit_bytes());
    eventually("every byte has returned", || budget.used_bytes() == 0);
    epoch
}

#[test]
fn they_are_whole_and_do_not_depend_on_threads_or_the_budget() {
    let mut rng = Rng::new(0);
    for _ in 0..150 {
        let len = 1 + rng.below(30);
        let script = |_| Script {
            words: rng.below(5).min(1) as usize * rng.below(3000) as usize,
            scratch: rng.below(30) as usize * KIB,
            growth_in_execute: rng.below(2) * 9000,
            micros: rng.below(200),
            fault: [Fault::InPlan, Fault::InExecute]
                .get(rng.below(12) as usize)
                .copied()
                .unwrap_or_default(),
            ..Script::default()
        };
        let scripts: Vec<Script> = (0..len).map(script).collect();
        let on_error = [OnError::Raise, OnError::Skip, OnError::Replace][rng.below(3) as usize];
        let settings = ([Unequal::Pad, Unequal::List][rng.below(2) as usize], on_error);
        let alone = load(&scripts, settings, 1 << 30, 1);
        assert!(!format!("{alone:?}").contains("budget"));
        // There is room for one batch of the largest samples, and for loading one of them.
        assert_eq!(load(&scripts, settings, 150 * KIB as u64, 6), alone);
    }
}
