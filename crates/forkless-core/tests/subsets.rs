//! Subsets and weighted sampling on the builder.

mod support;

use forkless_core::*;
use support::*;

fn builder(len: usize) -> DataLoaderBuilder {
    DataLoader::builder(dataset(len, |_| ()), &Budget::new(1 << 30)).threads(2)
}

#[test]
fn a_subset_comes_in_its_order_or_shuffled() {
    let in_order = builder(10).subset([7, 2, 2, 9, 0]).batch_size(2).build().unwrap();
    assert_eq!((in_order.len(), indices(&in_order)), (3, vec![vec![7, 2], vec![2, 9], vec![0]]));
    let evens = || (0..100).step_by(2);
    let mut shuffled =
        indices(&builder(100).subset(evens()).shuffle(true).build().unwrap()).concat();
    assert!(!shuffled.is_sorted());
    shuffled.sort_unstable();
    assert!(shuffled.into_iter().eq(evens()));
}

#[test]
fn samples_come_as_often_as_their_weights_say() {
    let weights = (0..4000).map(|at| [0.0, 1.0, 3.0, 0.0][at % 4]);
    let loader = builder(4000).weights(weights).batch_size(100).build().unwrap();
    let [first, second] = [0, 1].map(|_| indices(&loader).concat());
    assert_ne!(first, second);
    let counts = [0, 1, 2, 3].map(|kind| first.iter().filter(|&&at| at % 4 == kind).count());
    assert_eq!((counts[0], counts[3], first.len()), (0, 0, 4000));
    // Four standard deviations.
    assert!(counts[1].abs_diff(1000) < 110, "{counts:?}");
}

#[test]
fn a_bad_sample_is_replaced_only_by_one_that_could_be_drawn() {
    let data = dataset(50, |scripts| scripts[3].fault = Fault::InPlan);
    let builder = DataLoader::builder(data, &Budget::new(1 << 30)).on_error(OnError::Replace);
    let loader = builder.subset([3, 4, 5]).weights([9.0, 0.0, 1.0]).build().unwrap();
    for _ in 0..10 {
        assert_eq!(indices(&loader).concat(), [5, 5, 5]);
    }
}

#[test]
fn ranks_divide_the_draws_and_a_state_resumes_only_the_same_ones() {
    let weighted = |weight: f64| {
        builder(60).subset(10..50).weights((0..40).map(|at| weight + f64::from(at))).batch_size(4)
    };
    let whole = indices(&weighted(1.0).build().unwrap());
    for rank in 0..2 {
        let of_rank = indices(&weighted(1.0).rank(rank).world_size(2).build().unwrap());
        assert!(of_rank.iter().eq(whole.iter().skip(rank as usize).step_by(2)));
    }
    let [stopped, resumed, other] = [1.0, 1.0, 2.0].map(|at| weighted(at).build().unwrap());
    assert_eq!(stopped.iter().take(3).count(), 3);
    resumed.load_state_dict(&stopped.state_dict()).unwrap();
    assert_eq!(indices(&resumed), whole[3..]);
    assert!(other.load_state_dict(&stopped.state_dict()).is_err());
}

#[test]
fn wrong_subsets_and_weights_are_refused() {
    let message = builder(5).subset([5]).build().unwrap_err().to_string();
    assert!(message.contains("sample 5") && message.contains("only 5"), "{message}");
    for weights in [&[1.0][..], &[0.0, 0.0], &[1.0, -1.0], &[1.0, f64::NAN]] {
        let built = builder(2).weights(weights.iter().copied()).build();
        assert!(matches!(built, Err(Error::InvalidArgument(_))), "{weights:?}");
    }
}
