//! The budget's rules, one at a time.

mod support;

use std::sync::atomic::Ordering::SeqCst;

use forkless_core::*;
use support::*;

fn page() -> u64 {
    Buffer::cost(1)
}

#[test]
fn reservations_add_up_and_return() {
    let budget = Budget::new(100);
    let first = budget.reserve("first", 60).unwrap();
    let Err(Error::Budget(error)) = budget.reserve("second", 41) else { panic!("granted") };
    assert_eq!(error.required_bytes(), 101);
    assert!(error.to_string().contains("60 B for first, 41 B for second"), "{error}");
    let second = budget.reserve("second", 40).unwrap();
    assert_eq!(budget.used_bytes(), 100);
    drop((first, second));
    assert_eq!((budget.used_bytes(), budget.peak_bytes()), (0, 100));
}

#[test]
fn the_stated_smallest_budget_loads_the_sample_and_one_byte_less_does_not() {
    for (held, on_error) in [(0, OnError::Raise), (1, OnError::Skip), (2, OnError::Replace)] {
        let run = |limit| -> Result<usize, BudgetError> {
            let budget = Budget::new(limit);
            let _index = budget.reserve("the index", 1000).unwrap();
            let data = dataset(40, |s| (s[21].scratch, s[21].heap) = (900_001, 77));
            let builder =
                DataLoader::builder(data, &budget).batch_size(4).threads(8).on_error(on_error);
            let mut kept = std::collections::VecDeque::new();
            let mut samples = 0;
            for batch in &builder.held_batches(held).build().unwrap() {
                kept.push_back(batch.map_err(|error| budget_error(Some(Err(error))))?);
                samples += 4;
                kept.drain(..kept.len().saturating_sub(held as usize));
            }
            Ok(samples)
        };
        let error = run(500_000).unwrap_err();
        assert_eq!((error.index(), error.held_batches()), (Some(21), held));
        assert!(error.to_string().contains("file21.bin"), "{error}");
        assert_eq!(run(error.required_bytes()).unwrap(), 40);
        assert_eq!(
            run(error.required_bytes() - 1).unwrap_err().required_bytes(),
            error.required_bytes()
        );
    }
}

#[test]
fn hoarded_batches_are_counted_never_overwritten_and_cost_no_samples() {
    let budget = Budget::new(11 * page());
    let loader = DataLoader::builder(
        dataset(30, |s| s.iter_mut().for_each(|s| s.words = page() as usize / 8)),
        &budget,
    );
    let mut batches = loader.batch_size(2).threads(4).build().unwrap().iter();
    let hoard: Vec<Batch> = batches.by_ref().take(5).map(Result::unwrap).collect();
    let before: Vec<_> = hoard.iter().map(contents).collect();

    let error = budget_error(batches.next());
    assert_eq!((error.held_batches(), error.required_bytes()), (5, 13 * page()));
    assert!(
        error.to_string().contains(&format!("{} for 5 delivered batches", ByteSize(10 * page()))),
        "{error}"
    );
    assert_eq!(hoard.iter().map(contents).collect::<Vec<_>>(), before);

    drop(hoard);
    assert_eq!(batches.next().unwrap().unwrap().indices(), [10, 11]);
}

#[test]
fn ignoring_a_refusal_ends_the_pass() {
    let loader =
        DataLoader::builder(dataset(30, |_| ()), &Budget::new(4 * page())).build().unwrap();
    let results: Vec<_> = loader.iter().collect();
    assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, true, true, false]);
}

#[test]
fn keeping_labels_keeps_no_pixels() {
    let loader =
        DataLoader::builder(dataset(500, |_| ()), &Budget::new(2 * page())).build().unwrap();
    let labels: Vec<Field> =
        loader.iter().map(|batch| batch.unwrap().into_fields().remove(1)).collect();
    assert!(labels.iter().map(|label| label.values::<u64>()[0]).eq(0..500));
}

#[test]
fn a_large_budget_is_not_a_target() {
    let (data, budget) = (dataset(1000, |_| ()), Budget::new(1 << 40));
    let loader =
        DataLoader::builder(data.clone(), &budget).batch_size(10).threads(2).build().unwrap();
    let mut batches = loader.iter();
    assert_eq!(budget.used_bytes(), 0, "work starts at the first `next`");
    batches.next();
    eventually("two batches were read ahead", || data.executed.load(SeqCst) == 30);
    std::thread::sleep(std::time::Duration::from_millis(50));
    assert_eq!(data.executed.load(SeqCst), 30);
}

#[test]
fn a_dropped_iterator_stops_and_returns_its_bytes() {
    let data =
        dataset(100_000, |s| s.iter_mut().for_each(|s| (s.micros, s.scratch) = (300, 10 * KIB)));
    let budget = Budget::new(1 << 20);
    let loader =
        DataLoader::builder(data.clone(), &budget).batch_size(8).threads(3).build().unwrap();
    for _ in 0..50 {
        loader.iter().next().unwrap().unwrap();
    }
    eventually("only idle buffers were left", || {
        loader.stats().bytes_by_owner.iter().all(|o| o.0 == "idle buffers")
    });
    assert!(data.executed.load(SeqCst) <= 50 * 24);
    drop(loader);
    eventually("the pool was emptied", || budget.used_bytes() == 0);
}

#[test]
fn an_idle_loader_s_read_ahead_gives_way_and_is_loaded_again() {
    let budget = Budget::new(64 * page());
    let loader = |data| {
        DataLoader::builder(data, &budget)
            .batch_size(4)
            .threads(2)
            .prefetch_batches(100)
            .build()
            .unwrap()
    };
    let (train, validation) =
        (loader(dataset(400, |_| ())), loader(dataset(40, |s| s[0].heap = 50 * page())));
    let mut training = train.iter();
    training.next();
    eventually("training filled the budget", || budget.used_bytes() > 50 * page());

    drop(budget.reserve("a new index", 60 * page()).unwrap());
    assert_eq!(indices(&validation).concat(), Vec::from_iter(0..40));
    assert!(training.flat_map(|batch| batch.unwrap().indices().to_vec()).eq(4..400));
    assert!(train.stats().requeued > 0);
}

#[test]
fn the_default_budget_is_one_and_lets_everything_be_kept() {
    let held = Budget::default().reserve("mine", 12_345).unwrap();
    assert_eq!(Budget::default().used_bytes(), held.bytes());

    let budget = Budget::soft(3 * page());
    let loader = DataLoader::builder(dataset(100, |_| ()), &budget)
        .batch_size(2)
        .threads(4)
        .build()
        .unwrap();
    assert_eq!(loader.iter().collect::<Result<Vec<_>, _>>().unwrap().len(), 50);
}

#[test]
fn an_absurd_shape_is_refused_without_overflow() {
    let data =
        dataset(4, |s| (s[0].words, s[0].heap, s[0].scratch) = (usize::MAX, u64::MAX, usize::MAX));
    let loader = DataLoader::builder(data, &Budget::new(u64::MAX))
        .batch_size(4)
        .held_batches(2)
        .build()
        .unwrap();
    assert_eq!(budget_error(loader.iter().next()).index(), Some(0));
}

/// As a cache does with a file's bytes, it keeps a spare buffer from its plan to its end.
struct TakesSpareRoom;

impl Dataset for TakesSpareRoom {
    type Plan = Option<Buffer>;

    fn len(&self) -> u64 {
        3
    }

    fn plan(&self, sample: &mut Sample<'_>) -> Result<(Self::Plan, Needs), BoxError> {
        let needs = Needs::new().field("data", DType::U8, &[8]).scratch(600 << 10);
        Ok((sample.try_spare_buffer("a cache", 600 << 10), needs))
    }

    fn execute(&self, _: Self::Plan, _: &mut Sample<'_>, _: Slot<'_>) -> Result<(), BoxError> {
        Ok(())
    }
}

#[test]
fn a_spare_buffer_never_keeps_its_own_sample_from_loading() {
    let budget = Budget::new(1 << 20);
    let loader = DataLoader::builder(std::sync::Arc::new(TakesSpareRoom), &budget).build().unwrap();
    assert_eq!(loader.iter().map(Result::unwrap).count(), 3);
}
