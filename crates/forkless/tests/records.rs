//! Records from Rust and from configs.

use std::{fs, path::Path};

use forkless::{transforms::*, *};

fn write(folder: &Path, name: &str, bytes: &[u8]) {
    fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
    fs::write(folder.join(name), bytes).unwrap();
}

/// Every picture is 2 by 2.
fn data() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let flo = [b"PIEH".to_vec(), [2u32.to_le_bytes(); 2].concat(), vec![0; 32]].concat();
    let npy =
        b"\x93NUMPY\x01\x00\x37\x00{'descr': '|u1', 'fortran_order': False, 'shape': (3,)}abc";
    for stem in ["a", "b"] {
        for name in ["images/*.ppm", "clips/*/1.ppm", "clips/*/2.ppm", "images/lonely.ppm"] {
            write(folder.path(), &name.replace('*', stem), b"P6 2 2 255 abcdefghijkl");
        }
        write(folder.path(), &format!("dense/{stem}_mask.pgm"), b"P5 2 2 255 \x01\x02\x03\x04");
        write(folder.path(), &format!("dense/{stem}.flo"), &flo);
        write(folder.path(), &format!("dense/{stem}.npy"), npy);
    }
    write(folder.path(), "list.txt", b"images/a.ppm 2");
    folder
}

fn first_batch(config: &[u8]) -> Batch {
    let folder = data();
    write(folder.path(), "job.toml", config);
    let config = Config::from_file(folder.path().join("job.toml")).unwrap();
    config.open(&config.budget()).unwrap().build().unwrap().iter().next().unwrap().unwrap()
}

#[test]
fn version_1_opens_whole() {
    let batch = first_batch(include_bytes!("fixtures/config-v1-records.toml"));
    assert_eq!(batch.fields().len(), 9 * 17 + 6);
    assert_eq!(batch["spread.16"].shape(), [2, 1, 3, 6, 7]);
    assert_eq!((batch["valid.5"].shape(), batch["valid.5"].dtype()), (&[2, 8, 8][..], DType::Bool));
    assert_eq!(batch["array"].bytes(), b"abcabc");
    assert_eq!(batch["frames"].values::<i64>(), [0, 1, 0, 1]);

    let batch = first_batch(include_bytes!("fixtures/config-v1-mix.toml"));
    assert_eq!(batch["label"].values::<f32>(), [0.125, 0.125, 0.625, 0.125]);
}

#[test]
fn columns_from_rust_move_together() {
    let (folder, budget) = (data(), Budget::new(1 << 24));
    let columns = [
        Column::images("image", vec!["images/a.ppm".into(), "images/b.ppm".into()]),
        Column::masks("mask", "dense/*_mask.pgm").fill(9),
        Column::boxes("boxes", [vec![[0.0, 0.0, 1.0, 2.0], [5.0, 5.0, 1.0, 1.0]], vec![]])
            .format(BoxFormat::Xywh),
        Column::per_box("labels", [vec![7, 8], vec![]]),
        Column::keypoints("points", [[[0.0, 1.0, 2.0]]; 2]),
        Column::integers("whole", &[3, 4]),
        Column::floats("real", &[0.5, 1.5]),
        Column::text("text", ["one", "three"]),
    ];
    let builder =
        Records::builder(columns).root(folder.path()).transform(RandomHorizontalFlip::new(1.0));
    let records = builder.transform(Pad::new([1, 0, 0, 0])).open(&budget).unwrap();
    let batch = DataLoader::builder(records, &budget)
        .batch_size(2)
        .build()
        .unwrap()
        .iter()
        .next()
        .unwrap()
        .unwrap();

    assert_eq!(batch["mask"].values::<i64>()[..6], [9, 2, 1, 9, 4, 3]);
    assert_eq!(batch["boxes"].values::<f32>(), [2.0, 0.0, 1.0, 2.0]);
    assert_eq!(batch["boxes"].sample_shapes(), [[1, 4], [0, 4]]);
    assert_eq!(batch["labels"].values::<i64>(), [7]);
    assert_eq!(batch["points"].values::<f32>()[..3], [2.0, 1.0, 2.0]);
    assert_eq!(
        (batch["whole"].values::<i64>(), batch["real"].values::<f32>()),
        (&[3, 4][..], &[0.5, 1.5][..])
    );
    assert_eq!(
        (batch["text"].bytes(), batch["text"].sample_shapes()),
        (&b"onethree"[..], &[vec![3], vec![5]][..])
    );
}

#[test]
fn the_tasks_columns_from_rust() {
    let (folder, budget) = (data(), Budget::new(1 << 24));
    write(folder.path(), "labels/b.txt", b"4 0.25 0.5 0.5 1\n");
    write(folder.path(), "captions/a.txt", b"one\n");
    write(folder.path(), "captions/b.txt", b"three");
    let columns = [
        Column::images("image", "images"),
        Column::masks("mask", "dense/*_mask.pgm").remap([(1, 7)]),
        Column::yolo_boxes("boxes", "labels"),
        Column::yolo_classes("labels"),
        Column::texts("text", "captions"),
        Column::float_rows("targets", &[[0.0, 1.0], [1.0, 0.5]]),
    ];
    let records = Records::builder(columns).root(folder.path()).names(vec!["b".into(), "a".into()]);
    let loader = DataLoader::builder(records.open(&budget).unwrap(), &budget).batch_size(2);
    let batch = loader.build().unwrap().iter().next().unwrap().unwrap();

    assert_eq!(batch["mask"].values::<i64>()[..4], [7, 2, 3, 4]);
    assert_eq!(batch["boxes"].values::<f32>(), [0.0, 0.0, 1.0, 2.0]);
    assert_eq!(batch["boxes"].sample_shapes(), [[1, 4], [0, 4]]);
    assert_eq!(batch["labels"].values::<i64>(), [4]);
    assert_eq!(batch["text"].bytes(), b"threeone");
    assert_eq!(batch["targets"].shape(), [2, 2]);
}
