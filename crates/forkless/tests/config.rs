//! Config files.

use std::fs;

use forkless::{Config, DType};

fn problem(text: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("job.toml");
    fs::write(&path, text).unwrap();
    let opened = Config::from_file(&path).and_then(|config| config.open(&config.budget())?.build());
    opened.unwrap_err().to_string()
}

#[test]
fn version_1_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    write("job.toml", include_bytes!("fixtures/config-v1.toml"));
    write("list.csv", b"file,kind\na.ppm,747\nmissing.ppm,747\na.ppm,747");
    write("a.ppm", b"P6 2 1 255 abcdef");

    let config = Config::from_file(folder.path().join("job.toml")).unwrap();
    let loader = config.open(&config.budget()).unwrap().build().unwrap();
    for _ in 0..4 {
        let [batch] = &loader.iter().collect::<Result<Vec<_>, _>>().unwrap()[..] else {
            panic!("drop_last")
        };
        assert_eq!(
            (batch["image"].shape(), batch["image"].dtype()),
            (&[2, 6, 8, 3][..], DType::BF16)
        );
        assert_eq!(batch["label"].values::<i64>(), [0, 0]);
    }
    let stats = loader.stats();
    assert_eq!((stats.threads, stats.budget_bytes, loader.errors().len()), (3, 64 << 20, 1));
}

#[test]
fn a_mistyped_name_gets_its_line_and_the_right_one() {
    for (text, line, meant) in [
        ("memory_buget = 1", 1, "memory_budget"),
        ("[datset]", 1, "dataset"),
        ("[loader]\nshuffle = true\nbatchsize = 3", 3, "batch_size"),
        ("[loader]\nnum_workers = 3", 2, "threads"),
        ("[loader]\non_error = 'skipp'", 2, "skip"),
        ("[dataset]\ntransforms = [\n{ type = 'centre_crop', size = 3 }]", 3, "CenterCrop"),
        ("[dataset]\ntransforms = [\n{ type = 'Resize', sise = 3 }]", 3, "size"),
        (
            "[[dataset.transforms]]\ntype = 'Resize'\nsize = 3\ninterpolation = 'BICUBIC'",
            4,
            "bicubic",
        ),
    ] {
        let problem = problem(text);
        assert!(problem.contains(&format!("job.toml\", line {line}:")), "{problem}");
        assert!(problem.ends_with(&format!("Did you mean `{meant}`?")), "{problem}");
    }
    assert!(!problem("zzz = 1").contains("Did you mean"));
}

#[test]
fn a_bad_value_is_shown_with_its_remedy() {
    let transforms = |list: &str| format!("[dataset]\nfolder = '.'\ntransforms = [{list}]");
    for (text, hint) in [
        ("version = 2\nnew_key = 1".into(), "has version 2, but this forkless reads version 1"),
        ("memory_budget = 'lots'".into(), "\"lots\" is not a size"),
        (String::new(), "either a folder or a manifest"),
        (transforms("{ type = 'Resize', size = 0 }"), "transform 1, Resize: size is [0]"),
        (transforms("{ type = 'RandomHorizontalFlip', p = 50 }"), "p is 50"),
        (transforms("{ type = 'Normalize', mean = 0, std = 1 }"), "put ToTensor before it"),
        (
            transforms("{ type = 'ToTensor' }, { type = 'Normalize', mean = [0, 0], std = 1 }"),
            "each of 3 channels",
        ),
        (
            transforms("{ type = 'ToTensor' }, { type = 'Pad', padding = 1 }"),
            "put it before ToTensor",
        ),
        (transforms("{ type = 'ToTensor' }") + "\ndtype = 'uint8'", "ToTensor gives fractions"),
        (format!("a = {}", "[".repeat(100_000)), "line 1"),
    ] {
        assert!(problem(&text).contains(hint), "{}", problem(&text));
    }
}

#[test]
fn a_field_is_told_what_its_kind_takes() {
    for (field, expected) in [
        ("type = 'Images', files = '.', fill = 1", "fill is for [Masks], not for Images"),
        ("type = 'Masks', scale = 2", "scale is for [Images, Depths, Flows], not for Masks"),
        ("type = 'Index', per_box = true", "per_box is for [Keypoints], not for Index"),
        ("type = 'Depths', files = '.', scale = inf", "scale must be a finite number"),
        ("type = 'Flows'", "Flows need `files`"),
        ("type = 'Path', files = '.'", "Path takes no files"),
        (
            "type = 'Boxes', files = '.'",
            "Boxes are given from Rust or Python. A config can have them only from YOLO's files",
        ),
    ] {
        for shards in ["", "shards = 'missing.tar'"] {
            let text = format!("[dataset]\n{shards}\nfields = [{{ name = 'x', {field} }}]");
            assert_eq!(problem(&text), format!("field \"x\": {expected}"));
        }
    }
    for (field, meant) in [("type = 'Mask'", "Masks"), ("type = 'Masks', fil = 1", "fill")] {
        let problem = problem(&format!("[dataset]\nfields = [\n{{ name = 'x', {field} }}]"));
        assert!(problem.contains("line 3:"), "{problem}");
        assert!(problem.ends_with(&format!("Did you mean `{meant}`?")), "{problem}");
    }
}

#[test]
fn sources_that_do_not_go_together_are_refused() {
    for (keys, hint) in [
        ("folder = '.', manifest = 'a'", "either a folder or a manifest"),
        ("folder = '.', fields = []", "each one names its own files"),
        ("manifest = 'a', coco = 'b'", "each one names its own files"),
        ("folder = '.', fields = [], shards = 'a'", "each one names its own files"),
        ("coco = 'a', fields = []", "either coco or fields"),
        ("folder = '.', shards = 'a'", "shards need fields"),
        ("coco = 'a', shards = 'b'", "shards need fields"),
    ] {
        let problem = problem(&format!("dataset = {{ {keys} }}"));
        assert!(problem.contains(hint), "{keys}: {problem}");
    }
}

#[test]
fn the_shipped_configs_load() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.ppm"), b"P6 2 1 255 abcdef").unwrap();
    for name in ["imagenet-train", "imagenet-val"] {
        let path = format!("{}/../../configs/{name}.toml", env!("CARGO_MANIFEST_DIR"));
        let config = Config::from_file(path).unwrap().with_data(folder.path());
        let batch =
            config.open(&config.budget()).unwrap().build().unwrap().iter().next().unwrap().unwrap();
        assert_eq!(
            (batch["image"].shape(), batch["image"].dtype()),
            (&[1, 3, 224, 224][..], DType::F32)
        );
    }
}
