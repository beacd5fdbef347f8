//! Manifests as people save them.

use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt};

use forkless_core::{Budget, Error, Rng};
use forkless_data::*;

type Samples = Vec<(String, i64)>;

fn read_with(
    bytes: &[u8],
    files: &[&str],
    options: &ManifestOptions,
) -> Result<(Samples, Vec<String>), Error> {
    let folder = tempfile::tempdir().unwrap();
    let manifest = folder.path().join("list.csv");
    fs::write(&manifest, bytes).unwrap();
    files.iter().for_each(|name| fs::write(folder.path().join(name), "").unwrap());
    let index = read_manifest(&manifest, folder.path(), options, &Budget::new(1 << 30))?;
    let sample = |at| {
        let (path, label) = index.get(at).unwrap();
        (path.strip_prefix(folder.path()).unwrap_or(&path).to_string_lossy().into_owned(), label)
    };
    Ok(((0..index.len()).map(sample).collect(), index.classes().to_vec()))
}

fn read(text: impl AsRef<[u8]>) -> Vec<(String, i64)> {
    read_with(text.as_ref(), &[], &ManifestOptions::default())
        .unwrap_or_else(|error| panic!("{error}"))
        .0
}

fn rows(rows: &[(&str, i64)]) -> Vec<(String, i64)> {
    rows.iter().map(|(path, label)| (path.to_string(), *label)).collect()
}

#[test]
fn every_spelling_gives_the_same_samples() {
    let expected = rows(&[("a/café 1.jpg", 3), ("b/x, y.PNG", 0), ("c.jpg", 12)]);
    let clean = "a/café 1.jpg 3\nb/x, y.PNG 0\nc.jpg 12\n";
    for text in [
        clean,
        "a/café 1.jpg\t3\r\nb/x, y.PNG\t0\r\nc.jpg\t12",
        "\u{feff}a/café 1.jpg;3\rb/x, y.PNG;0\rc.jpg;12\r",
        "\"a/café 1.jpg\" 3\n\"b/x, y.PNG\" 0\nc.jpg 12\n",
        "Path,Label\na/café 1.jpg,3\n\"b/x, y.PNG\",0\nc.jpg,12\n",
        "Training set 2024\n\nLABEL , File Name\n3.0 , a/café 1.jpg\n0.0, \"b/x, y.PNG\"\n12.0,c.jpg\n,\n",
        "sep=;\nfile;class;;\na\\café 1.jpg;3,0;;\n;;;\nb\\x, y.PNG;0,0;;\nc.jpg;+12;;\n",
        ",path,label,note\n0,a/café 1.jpg,3,\"two\nlines\"\n1,\"b/x, y.PNG\",0,\n2,c.jpg,12,\"a \"\"b\"\"\"\n",
        "# made by hand\n  a/café 1.jpg   3  \n\n\nb/x, y.PNG \t 0\u{a0}\nc.jpg 012\n",
        "```\npath,label\n-,(#)\na/café 1.jpg,3\n\"b/x, y.PNG\",0\nc.jpg,12\n```",
        "3 a/café 1.jpg\n0 b/x, y.PNG\n12 c.jpg\n",
        "path|label\na/café 1.jpg|3\npath|label\nb/x, y.PNG|0\nc.jpg|12\n",
    ] {
        assert_eq!(read(text), expected, "{text:?}");
    }
    let utf16 = |mark: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("{mark}{clean}").encode_utf16().flat_map(bytes).collect()
    };
    let windows_1252: Vec<u8> = clean.chars().map(|c| c as u8).collect();
    for bytes in
        [utf16("\u{feff}", u16::to_le_bytes), utf16("\u{feff}", u16::to_be_bytes), windows_1252]
    {
        assert_eq!(read(&bytes), expected, "{bytes:?}");
    }
}

#[test]
fn text_in_no_known_encoding_is_an_error_with_the_remedy() {
    let utf16 = |bytes: fn(u16) -> [u8; 2]| "a.jpg 1\n".encode_utf16().flat_map(bytes).collect();
    let late_accent = ["a.jpg,cat\n".repeat(110_000).as_bytes(), b"b.jpg,caf\xe9\n"].concat();
    for (bytes, line) in [
        (utf16(u16::to_le_bytes), 1),
        (utf16(u16::to_be_bytes), 1),
        (late_accent, 110_001),
        (b"a.jpg,caf\xe9\nb.jpg,caf\xc3\xa9\n".to_vec(), 2),
        (b"a.jpg,1\n\x94\x4c\x82\xcc\x8e\xca\x90\x5e\x81\x41\x82\xa9\x82\xed\x82\xa2\x82\xa2.jpg,2".to_vec(), 2),
    ] {
        let result = read_with(&bytes, &[], &ManifestOptions::default());
        let Err(Error::Source(error)) = result else { panic!("line {line} gave {result:?}") };
        assert!(error.line == Some(line) && error.problem.contains("UTF-8"), "{error}");
    }
}

#[test]
fn names_that_are_not_utf8_on_disk_load() {
    let names: [&[u8]; 3] =
        ["é.jpg".as_bytes(), b"caf\xe9.jpg", b"\x94\x4c\x82\xcc\x81\x41\xff.jpg"];
    for listed in [&names[..], &names[1..], &names[1..2], &names[2..]] {
        let folder = tempfile::tempdir().unwrap();
        let paths: Vec<_> =
            listed.iter().map(|name| folder.path().join(OsStr::from_bytes(name))).collect();
        paths.iter().for_each(|path| fs::write(path, "").unwrap());
        let manifest = folder.path().join("list.txt");
        fs::write(&manifest, listed.join(&b'\n')).unwrap();
        let options = ManifestOptions::default();
        let index =
            read_manifest(&manifest, folder.path(), &options, &Budget::new(1 << 30)).unwrap();
        let found: Vec<_> = (0..index.len()).map(|at| index.get(at).unwrap().0).collect();
        assert_eq!(found, paths);
    }
}

#[test]
fn labels_may_be_names_or_absent() {
    let (samples, classes) =
        read_with(b"a.jpg,zebra\nb.jpg,sea lion\nc.jpg,zebra", &[], &ManifestOptions::default())
            .unwrap();
    assert_eq!(samples, rows(&[("a.jpg", 1), ("b.jpg", 0), ("c.jpg", 1)]));
    assert_eq!(classes, ["sea lion", "zebra"]);
    assert_eq!(
        read("a.jpg\nmy cat.jpg\n/b.jpg"),
        rows(&[("a.jpg", -1), ("my cat.jpg", -1), ("/b.jpg", -1)])
    );
    assert_eq!(read("id,file\n7,a.jpg"), rows(&[("a.jpg", -1)]));
    assert_eq!(
        read("a.jpg -1\n12\" pizza.jpg 9000000000"),
        rows(&[("a.jpg", -1), ("12\" pizza.jpg", 9_000_000_000)])
    );
}

#[test]
fn the_disk_settles_what_the_text_cannot() {
    let with = |text: &str, files: &[&str]| {
        read_with(text.as_bytes(), files, &ManifestOptions::default()).unwrap().0
    };
    assert_eq!(
        with("1 a.jpg\n2 b.jpg", &["1 a.jpg", "2 b.jpg"]),
        rows(&[("1 a.jpg", -1), ("2 b.jpg", -1)])
    );
    assert_eq!(with("1 a.jpg\n2 b.jpg", &["a.jpg", "b.jpg"]), rows(&[("a.jpg", 1), ("b.jpg", 2)]));
    assert_eq!(
        with("name,label\nab12,4\ncd34,5", &["ab12", "cd34"]),
        rows(&[("ab12", 4), ("cd34", 5)])
    );
    assert_eq!(
        with("e\u{301}.jpg é\nb.jpg e\u{301}", &["é.jpg"]),
        rows(&[("é.jpg", 0), ("b.jpg", 0)])
    );
    assert_eq!(with("a\\b.jpg 1", &["a\\b.jpg"]), rows(&[("a\\b.jpg", 1)]));
}

#[test]
fn what_is_ambiguous_names_the_line_and_the_option() {
    let long = format!("a.jpg 1\n{}", "x".repeat(70_000));
    for (text, line, hint) in [
        ("a.jpg,3,4\nb.jpg,5,6", 1, "label_column"),
        ("a.jpg 3 4\nb.jpg 5 6", 1, "label_column"),
        ("a.jpg,3\n\nb.jpg,n/a", 3, "class_names"),
        ("a.jpg,cat\r\nb.jpg,3", 2, "class_names"),
        ("a.jpg,cat\nb.jpg,Cat.", 2, "spelled another way"),
        ("path,label\na.jpg,", 2, "label_column"),
        ("a.jpg,0.5", 1, "whole number"),
        ("a.jpg;1\nb.jpg;1,000", 2, "whole number"),
        ("a.jpg,1\nb.jpg,\nc.jpg,2", 2, "no label"),
        ("a.jpg,1\nb,c.jpg,2\nd.jpg,3", 2, "quotes"),
        ("a.jpg,1\n\"b.jpg,2\nc.jpg,3", 2, "never closed"),
        ("PK\x03\x04\0\0", 1, "not a text file"),
        ("just some words", 1, "no line names a picture"),
        (&long, 2, "64 KiB"),
    ] {
        let result = read_with(text.as_bytes(), &[], &ManifestOptions::default());
        let Err(Error::Source(error)) = result else { panic!("{text:?} gave {result:?}") };
        assert!(error.line == Some(line) && error.problem.contains(hint), "{text:?}: {error}");
    }
}

#[test]
fn options_choose_columns_and_names() {
    let text = b"file,mask,age,kind\na.jpg,a.png,30,747\nb.jpg,b.png,4,glider";
    let options = |label: &str, class_names| ManifestOptions {
        path_column: Some("Mask".into()),
        label_column: Some(label.into()),
        class_names,
        ..ManifestOptions::default()
    };
    assert_eq!(
        read_with(text, &[], &options("3", false)).unwrap().0,
        rows(&[("a.png", 30), ("b.png", 4)])
    );
    assert_eq!(read_with(text, &[], &options("kind", true)).unwrap().1, ["747", "glider"]);
    assert!(
        read_with(text, &[], &options("colour", false))
            .unwrap_err()
            .to_string()
            .contains("no such column")
    );
}

#[test]
fn the_index_is_packed_and_a_refusal_states_its_whole_size() {
    let folder = tempfile::tempdir().unwrap();
    let manifest = folder.path().join("list.txt");
    let text: String = (0..50_000).map(|row| format!("class/{row}.jpg {}\n", row % 1000)).collect();
    fs::write(&manifest, &text).unwrap();
    let open = |budget: &Budget| {
        read_manifest(&manifest, folder.path(), &ManifestOptions::default(), budget)
    };

    let Err(Error::Budget(error)) = open(&Budget::new(100_000)) else { panic!("it fits") };
    assert!(error.required_bytes() <= text.len() as u64 + 12 * 50_000);
    assert!(open(&Budget::new(error.required_bytes() - 1)).is_err());
    let budget = Budget::new(error.required_bytes());
    let index = open(&budget).unwrap();
    assert_eq!((index.get(49_999).unwrap().1, budget.used_bytes()), (999, error.required_bytes()));
    drop(index);
    assert_eq!(budget.used_bytes(), 0);
}

#[test]
fn random_text_gives_samples_or_an_error() {
    let pieces: [&[u8]; 14] = [
        b"a.jpg",
        b"b c.png",
        b",",
        b";",
        b" ",
        b"\t",
        b"\"",
        b"\n",
        b"\r",
        b"3",
        b"label",
        b"\xe9",
        b"\\",
        b"\xc2\xa0",
    ];
    let mut rng = Rng::new(0);
    for _ in 0..3000 {
        let text: Vec<u8> =
            (0..rng.below(14)).flat_map(|_| pieces[rng.below(14) as usize]).copied().collect();
        match read_with(&text, &[], &ManifestOptions::default()) {
            Ok((samples, _)) => {
                assert!(!samples.is_empty(), "{:?}", String::from_utf8_lossy(&text))
            }
            Err(error) => assert!(matches!(error, Error::Source(_))),
        }
    }
}
