//! The scheduler under random sizes, delays, failures, budgets and early drops.

mod support;

use forkless_core::*;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use support::*;

#[derive(Clone, Debug)]
struct Case {
    scripts: Vec<Script>,
    batch_size: usize,
    threads: usize,
    on_error: OnError,
    /// Batches to take in the first of two epochs.
    taken: usize,
}

fn case() -> impl Strategy<Value = Case> {
    let sometimes = |most: usize| prop_oneof![3 => Just(0), 1 => 0..most];
    let faults = prop_oneof![12 => Just(Fault::None), 1 => Just(Fault::InPlan), 1 => Just(Fault::InExecute), 1 => Just(Fault::Panic)];
    let words = prop_oneof![40 => Just(512usize), 1 => Just(500)];
    let sizes = (
        prop_oneof![0..8 * KIB, 0..200 * KIB],
        sometimes(50 * KIB),
        sometimes(20 * KIB),
        sometimes(50 * KIB),
    );
    let script = (words, sizes, sometimes(400), faults).prop_map(
        |(words, (scratch, heap, early, late), micros, fault)| Script {
            words,
            scratch,
            heap: heap as u64,
            growth_in_plan: early as u64,
            growth_in_execute: late as u64,
            micros: micros as u64,
            fault,
        },
    );
    let policies = prop_oneof![Just(OnError::Raise), Just(OnError::Skip), Just(OnError::Replace)];
    (prop::collection::vec(script, 1..40), 1..7usize, 1..9usize, policies, 0..12usize).prop_map(
        |(scripts, batch_size, threads, on_error, taken)| Case {
            scripts,
            batch_size,
            threads,
            on_error,
            taken,
        },
    )
}

type Epochs = Vec<Result<Vec<(u64, u64)>, String>>;

impl Case {
    fn loader(&self, budget: &Budget, threads: usize) -> DataLoader {
        let builder =
            DataLoader::builder(scripted(self.scripts.clone()), budget).batch_size(self.batch_size);
        builder.shuffle(true).threads(threads).on_error(self.on_error).build().unwrap()
    }

    fn run(&self, budget: &Budget, threads: usize) -> Epochs {
        let loader = self.loader(budget, threads);
        loader.iter().take(self.taken).chain(loader.iter()).map(summary).collect()
    }

    /// Worked out here, not by the engine: one batch, the neediest sample, and a row for a misfit.
    fn least_budget(&self) -> u64 {
        let working =
            |s: &Script| Buffer::cost(s.scratch) + s.heap + s.growth_in_plan + s.growth_in_execute;
        let rows = |count: usize| Buffer::cost(count * 4 * KIB) + Buffer::cost(count * 8);
        let misfit =
            if self.scripts.iter().all(|script| script.words == 512) { 0 } else { rows(1) };
        rows(self.batch_size.min(self.scripts.len()))
            + misfit
            + self.scripts.iter().map(working).max().unwrap()
    }

    fn expected(&self) -> Epochs {
        self.run(&Budget::new(1 << 30), 1)
    }
}

fn summary(batch: Result<Batch, Error>) -> Result<Vec<(u64, u64)>, String> {
    batch.map(|batch| contents(&batch)).map_err(|error| error.to_string())
}

fn assert_balanced(budget: &Budget) {
    eventually("every byte returned", || budget.used_bytes() == 0);
    assert!(budget.peak_bytes() <= budget.limit_bytes());
}

fn slack() -> impl Strategy<Value = u64> {
    prop_oneof![Just(0), 0..100_000u64, 0..1_000_000u64]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..Config::default() })]

    #[test]
    fn output_is_the_same_for_any_threads_and_sufficient_budget(case in case(), slack in slack()) {
        without_hanging(move || {
            let budget = Budget::new(case.least_budget() + slack);
            assert_eq!(case.run(&budget, case.threads), case.expected());
            assert_balanced(&budget);
        });
    }

    #[test]
    fn any_budget_gives_right_batches_until_it_refuses(case in case(), limit in 0..300_000u64) {
        without_hanging(move || {
            let budget = Budget::new(limit);
            let found = case.run(&budget, case.threads);
            let is_refusal = |batch: &Result<_, String>| batch.as_ref().is_err_and(|e| e.contains("memory budget"));
            let (right, expected) = (found.iter().position(is_refusal), case.expected());
            assert_eq!(found[..right.unwrap_or(found.len())], expected[..right.unwrap_or(expected.len())]);
            assert_balanced(&budget);
        });
    }

    #[test]
    fn the_default_budget_refuses_nothing(case in case(), limit in 0..100_000u64) {
        without_hanging(move || {
            let budget = Budget::soft(limit);
            assert_eq!(case.run(&budget, case.threads), case.expected());
            eventually("every byte returned", || budget.used_bytes() == 0);
        });
    }

    #[test]
    fn two_live_iterators_share_a_budget_that_fits_one(a in case(), b in case(), turns in any::<u64>(), slack in slack()) {
        without_hanging(move || {
            let budget = Budget::new(a.least_budget().max(b.least_budget()) + slack);
            let cases = [a, b].map(|case| Case { taken: 0, ..case });
            let mut passes = cases.each_ref().map(|case| case.loader(&budget, case.threads).iter());
            let mut found: [Epochs; 2] = Default::default();
            for turn in (0..64).map(|bit| (turns >> bit & 1) as usize).chain([0, 1].repeat(40)) {
                found[turn].extend(passes[turn].next().map(summary));
            }
            assert_eq!(found, cases.each_ref().map(Case::expected));
            drop(passes);
            assert_balanced(&budget);
        });
    }

    #[test]
    fn consumers_on_several_threads_share_a_budget(cases in prop::array::uniform3(case()), slack in slack()) {
        without_hanging(move || {
            // Each of the other two consumers may be holding a batch.
            let held = 2 * Buffer::cost(6 * 4 * KIB);
            let budget = Budget::new(cases.iter().map(Case::least_budget).max().unwrap() + held + slack);
            std::thread::scope(|scope| {
                for case in &cases {
                    scope.spawn(|| assert_eq!(case.run(&budget, case.threads), case.expected()));
                }
            });
            assert_balanced(&budget);
        });
    }
}
