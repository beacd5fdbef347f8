//! Shards, a cache, ranks and a saved state, from a config.

use std::{fs, path::Path};

use forkless::{Batch, Config, DataLoader, Error, LoaderState};

fn shards() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for shard in 0..2 {
        let mut archive = tar::Builder::new(Vec::new());
        for at in 10 * shard..10 * shard + 10 {
            for (extension, data) in
                [("ppm", format!("P6 2 1 255 ab{at:02}ef")), ("cls", at.to_string())]
            {
                let mut header = tar::Header::new_ustar();
                header.set_size(data.len() as u64);
                archive
                    .append_data(&mut header, format!("{at}.{extension}"), data.as_bytes())
                    .unwrap();
            }
        }
        fs::write(folder.path().join(format!("part-{shard}.tar")), archive.into_inner().unwrap())
            .unwrap();
    }
    fs::write(folder.path().join("job.toml"), include_str!("fixtures/config-v1-shards.toml"))
        .unwrap();
    folder
}

fn loader(folder: &Path, rank: u64, ranks: u64) -> DataLoader {
    let config = Config::from_file(folder.join("job.toml")).unwrap();
    config.open(&config.budget()).unwrap().rank(rank).world_size(ranks).build().unwrap()
}

fn samples(batches: impl IntoIterator<Item = Result<Batch, Error>>) -> Vec<(i64, Vec<u8>)> {
    let of_batch = |batch: Batch| -> Vec<_> {
        let images = batch["image"].values::<u8>().chunks(12).map(Vec::from);
        batch["label"].values::<i64>().iter().copied().zip(images).collect()
    };
    batches.into_iter().map(Result::unwrap).flat_map(of_batch).collect()
}

#[test]
fn two_ranks_and_then_three_get_the_samples_of_one() {
    let folder = shards();
    let alone = loader(folder.path(), 0, 1);
    let (mut whole, mut seen, mut states) = (samples(&alone), Vec::new(), Vec::new());
    assert_eq!((alone.state_dict().epoch, alone.state_dict().position), (1, 0));
    for rank in (0..2).map(|rank| loader(folder.path(), rank, 2)) {
        seen.extend(samples(rank.iter().take(1)));
        states.push(rank.state_dict());
    }
    assert_eq!(states[0], states[1]);
    for rank in (0..3).map(|rank| loader(folder.path(), rank, 3)) {
        rank.load_state_dict(&states[0]).unwrap();
        seen.extend(samples(&rank));
        assert_eq!(rank.stats().cache_misses, 0, "the ranks share what the first has loaded");
    }
    seen.sort();
    whole.sort();
    assert_eq!((seen.len(), seen), (20, whole));
}

#[test]
fn version_1_of_the_state_opens_whole() {
    let (folder, text) = (shards(), include_str!("fixtures/state-v1.json"));
    let loader = loader(folder.path(), 0, 1);
    let state: LoaderState = serde_json::from_str(text).unwrap();
    loader.load_state_dict(&state).unwrap();
    assert!(samples(&loader).iter().map(|sample| sample.0).eq([17, 12, 14, 11, 19, 7, 10, 6]));
    let other: LoaderState = serde_json::from_str(&text.replace(r#""5""#, r#""6""#)).unwrap();
    assert!(loader.load_state_dict(&other).unwrap_err().to_string().contains("its seed is 6"));
}

#[test]
fn a_state_keeps_the_order_of_its_epoch_and_the_next_is_a_true_shuffle() {
    let folder = shards();
    let [resumed, again, fresh] = [(); 3].map(|()| loader(folder.path(), 0, 1));
    resumed
        .load_state_dict(&serde_json::from_str(include_str!("fixtures/state-v1.json")).unwrap())
        .unwrap();
    let mut batches = resumed.iter();
    batches.next();
    again.load_state_dict(&resumed.state_dict()).unwrap();
    assert_eq!(samples(&again), samples(batches));
    fresh.set_epoch(4);
    assert_eq!(resumed.state_dict(), fresh.state_dict());
    assert_eq!(samples(&resumed), samples(&fresh));
}
