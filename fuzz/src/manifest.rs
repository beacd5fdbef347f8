//! Tables, JSON Lines and JSON arrays.

#![no_main]

use forkless_core::Budget;
use forkless_data::{ManifestOptions, read_manifest};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let ((_file, path), root, budget) =
        (forkless_fuzz::file_of(bytes), "/nowhere".as_ref(), Budget::new(1 << 30));
    let column = |number: &str| Some(number.to_owned());
    let stated = ManifestOptions {
        path_column: column("2"),
        label_column: column("1"),
        class_names: true,
        ..Default::default()
    };
    for options in [ManifestOptions::default(), stated] {
        if let Ok(index) = read_manifest(&path, root, &options, &budget) {
            (0..index.len()).for_each(|at| drop(index.get(at).unwrap()));
        }
    }
    assert_eq!(budget.used_bytes(), 0);
});
