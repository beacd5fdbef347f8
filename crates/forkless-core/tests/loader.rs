//! Order, epochs and error policies.

mod support;

use std::sync::Arc;

use forkless_core::*;
use support::*;

fn builder(data: Arc<Scripted>) -> DataLoaderBuilder {
    DataLoader::builder(data, &Budget::new(1 << 30)).threads(4)
}

fn epoch(loader: &DataLoader) -> Vec<(u64, u64)> {
    loader.iter().flat_map(|batch| contents(&batch.unwrap())).collect()
}

#[test]
fn batches_come_in_order_whatever_is_slow() {
    let data = || dataset(7, |s| s[0].micros = 20_000);
    assert_eq!(
        indices(&builder(data()).batch_size(3).build().unwrap()),
        [vec![0, 1, 2], vec![3, 4, 5], vec![6]]
    );
    let loader = builder(data()).batch_size(3).drop_last(true).build().unwrap();
    assert_eq!((loader.len(), indices(&loader).len()), (2, 2));
    assert!(builder(dataset(0, |_| ())).shuffle(true).build().unwrap().iter().next().is_none());
}

#[test]
fn every_sample_comes_once_an_epoch_with_a_fresh_order_and_stream() {
    let loader = builder(dataset(101, |_| ())).batch_size(8).shuffle(true).build().unwrap();
    let [mut first, mut second] = [epoch(&loader), epoch(&loader)];
    assert!(!first.iter().map(|s| s.0).eq(second.iter().map(|s| s.0)));
    first.sort_unstable();
    second.sort_unstable();
    assert!(first.iter().map(|s| s.0).eq(0..101) && second.iter().map(|s| s.0).eq(0..101));
    let draws: std::collections::HashSet<u64> = first.iter().chain(&second).map(|s| s.1).collect();
    assert_eq!(draws.len(), 202);
    assert_eq!(loader.stats().samples, 202);
}

#[test]
fn the_epoch_is_read_at_the_first_batch_and_advances_on_unfinished_passes() {
    let new = || builder(dataset(20, |_| ())).batch_size(20).shuffle(true).seed(5).build().unwrap();
    let reference = new();
    let epochs = [(); 4].map(|()| epoch(&reference));

    let loader = new();
    drop(loader.iter());
    loader.iter().next();
    assert_eq!(epoch(&loader), epochs[1]);
    let mut started_early = loader.iter();
    loader.set_epoch(3);
    assert_eq!(contents(&started_early.next().unwrap().unwrap()), epochs[3]);
}

/// A release's order and draws are what its users' seeds and checkpoints mean.
#[test]
fn a_seed_means_the_same_in_every_release() {
    let samples = epoch(&builder(dataset(10, |_| ())).shuffle(true).seed(42).build().unwrap());
    assert_eq!(
        samples[..3],
        [(9, 545749716695108873), (2, 3326020945409847777), (7, 3845353524104526973)]
    );
}

#[test]
fn raise_names_the_first_bad_file_at_its_batch_and_goes_on() {
    let data = dataset(6, |s| {
        (s[2].fault, s[2].micros, s[3].fault) = (Fault::Panic, 10_000, Fault::InPlan)
    });
    let results: Vec<_> = builder(data).batch_size(2).build().unwrap().iter().collect();
    let [Ok(_), Err(Error::Sample(error)), Ok(last)] = &results[..] else { panic!("{results:?}") };
    assert_eq!((error.index(), error.path().unwrap().to_str()), (2, Some("file2.bin")));
    assert!(error.to_string().contains("panicked: a decoder's bug"), "{error}");
    assert_eq!(last.indices(), [4, 5]);
}

#[test]
fn skip_shortens_a_batch_and_refills_an_empty_one_only_on_ranks() {
    let skipping = || {
        let data =
            dataset(9, |s| [0, 3, 4, 5].into_iter().for_each(|at| s[at].fault = Fault::InExecute));
        builder(data).batch_size(3).on_error(OnError::Skip)
    };
    let alone = skipping().max_errors(4).build().unwrap();
    assert_eq!(indices(&alone), [&[1, 2][..], &[6, 7, 8]]);
    assert!(alone.errors().iter().map(SampleError::index).eq([0, 3, 4, 5]));
    alone.iter().take(2).for_each(drop);
    assert_eq!(alone.state_dict().position, 9);

    let second_rank = || skipping().rank(1).world_size(3);
    assert!(indices(&second_rank().exact(true).build().unwrap()).is_empty());
    let refilled = &indices(&second_rank().build().unwrap())[0];
    assert!(refilled.len() == 3 && refilled.iter().all(|index| [1, 2, 6, 7, 8].contains(index)));
}

#[test]
fn replace_changes_only_the_bad_positions() {
    let clean = epoch(&builder(dataset(50, |_| ())).batch_size(8).build().unwrap());
    let data = dataset(50, |s| s.iter_mut().step_by(5).for_each(|s| s.fault = Fault::InPlan));
    let replaced = epoch(&builder(data).batch_size(8).on_error(OnError::Replace).build().unwrap());
    assert_eq!(replaced.len(), 50);
    for (clean, replaced) in clean.iter().zip(&replaced) {
        assert_eq!(clean == replaced, clean.0 % 5 != 0);
        assert_ne!(replaced.0 % 5, 0);
    }
}

#[test]
fn too_many_errors_end_the_pass() {
    let data = dataset(20, |s| s.iter_mut().step_by(4).for_each(|s| s.fault = Fault::InPlan));
    let loader = builder(data).batch_size(4).on_error(OnError::Skip).max_errors(2).build().unwrap();
    for _ in 0..2 {
        let results: Vec<_> = loader.iter().collect();
        assert!(matches!(results[..], [Ok(_), Ok(_), Err(Error::TooManyErrors { count: 3, .. })]));
    }
    let all_bad = dataset(20, |s| s.iter_mut().for_each(|s| s.fault = Fault::InPlan));
    let results: Vec<_> =
        builder(all_bad).on_error(OnError::Skip).build().unwrap().iter().collect();
    assert!(matches!(results[..], [Err(Error::TooManyErrors { .. })]));
}

#[test]
fn unequal_samples_name_both_files_and_sizes() {
    let data = dataset(4, |s| (s[0].fault, s[0].words, s[3].words) = (Fault::InExecute, 9, 7));
    let error = builder(data).batch_size(4).on_error(OnError::Skip).build().unwrap().iter().next();
    let message = error.unwrap().unwrap_err().to_string();
    let parts = [
        "file1.bin\" (sample 1) has data int64 [512]",
        "file3.bin\" (sample 3) has data int64 [7]",
        "resize",
    ];
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn a_skipped_sample_s_shape_does_not_matter() {
    let data = dataset(3, |s| (s[0].fault, s[0].words) = (Fault::InExecute, 9));
    assert_eq!(
        indices(&builder(data).threads(1).batch_size(3).on_error(OnError::Skip).build().unwrap()),
        [[1, 2]]
    );
}

#[test]
fn two_passes_of_one_loader_share_its_one_thread() {
    let loader = builder(dataset(100_000, |s| s.iter_mut().for_each(|s| s.micros = 200)))
        .threads(1)
        .build()
        .unwrap();
    let done = std::sync::atomic::AtomicBool::new(false);
    std::thread::scope(|scope| {
        let busy = scope.spawn(|| {
            loader.iter().take_while(|_| !done.load(std::sync::atomic::Ordering::SeqCst)).count()
        });
        eventually("the first pass was under way", || loader.stats().samples > 5);
        assert_eq!(loader.iter().take(20).count(), 20);
        done.store(true, std::sync::atomic::Ordering::SeqCst);
        assert!(busy.join().unwrap() < 100_000);
    });
}

#[test]
fn bad_settings_are_refused_with_their_value() {
    let error = builder(dataset(1, |_| ())).batch_size(0).build().unwrap_err();
    assert!(error.to_string().starts_with("batch_size is 0"), "{error}");
}
