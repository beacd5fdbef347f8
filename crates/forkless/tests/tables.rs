//! Tables from Rust and from configs. Their layouts are tested from Python, against `datasets`.

use std::fs;

use forkless::{transforms::*, *};

fn data() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("007.ppm"), b"P6 1 1 255 abc").unwrap();
    fs::write(folder.path().join("a.csv"), "id,cat,kg,text\n007,1,2.5,hello\n").unwrap();
    folder
}

fn first_batch(dataset: RecordsBuilder) -> Batch {
    let budget = Budget::new(32 << 20);
    let loader = DataLoader::builder(dataset.open(&budget).unwrap(), &budget).build().unwrap();
    loader.iter().next().unwrap().unwrap()
}

#[test]
fn the_builder_makes_fields_of_columns() {
    let folder = data();
    let path = folder.path().join("a.csv");
    let columns = [
        Column::images("image", "{id}.ppm"),
        Column::stacked("y", ["cat", "kg"]),
        Column::of_table("label", "cat"),
    ];
    let batch = first_batch(Records::builder(columns).table(&path).transform(Resize::new(1)));
    assert_eq!(batch["image"].values::<u8>(), b"abc");
    assert_eq!(batch["y"].values::<f32>(), [1.0, 2.5]);
    assert_eq!(batch["label"].values::<i64>(), [1]);

    let batch = first_batch(Records::table(&path).columns(["text"]));
    assert_eq!((batch.fields().len(), batch["text"].values::<u8>()), (1, &b"hello"[..]));
}

#[test]
fn a_key_that_would_have_no_effect_is_refused() {
    let folder = data();
    for (keys, message) in [
        ("folder = '.', columns = ['a']", "columns is for a table"),
        ("table = 'a.csv', episodes = [1]", "episodes is for lerobot"),
        ("table = 'a.csv', frames = { type = 'Segments', count = 2 }", "frames has no effect"),
        ("fields = [{ name = 'a', type = 'Columns', columns = 'a' }]", "Give `table`"),
    ] {
        fs::write(folder.path().join("job.toml"), format!("dataset = {{ {keys} }}")).unwrap();
        let config = Config::from_file(folder.path().join("job.toml")).unwrap();
        let error = config.open(&config.budget()).err().unwrap().to_string();
        assert!(error.contains(message), "{error}");
    }
}
