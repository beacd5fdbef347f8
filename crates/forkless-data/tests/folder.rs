//! Folders as they are found on real disks. The order is checked against torchvision elsewhere.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::Path,
};

use forkless_core::{Budget, Error};
use forkless_data::*;

fn tree(files: &[&str]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for path in files.iter().map(|file| root.path().join(file)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    root
}

fn scan(root: &Path) -> Result<Index, Error> {
    scan_folder(root, Kind::Images, &Budget::new(1 << 20))
}

fn listing(root: &Path) -> Vec<String> {
    let index = scan(root).unwrap();
    let line = |at| {
        let (path, label) = index.get(at).unwrap();
        format!("{} {label}", path.strip_prefix(root).unwrap().display())
    };
    (0..index.len()).map(line).collect()
}

#[test]
fn litter_is_ignored_and_an_empty_class_keeps_its_label() {
    let root = tree(&[
        "a/1.JPG",
        "a/._1.JPG",
        "a/Thumbs.db",
        "a/.ipynb_checkpoints/1-checkpoint.jpg",
        "a/deep/__MACOSX/3.jpg",
        ".thumbnails/1.jpg",
        ".DS_Store",
        ".git/config",
        ".ipynb_checkpoints/1.jpg",
        "b/notes.txt",
        "c/2.png",
    ]);
    assert_eq!(listing(root.path()), ["a/1.JPG 0", "c/2.png 2"]);
    assert_eq!(scan(root.path()).unwrap().classes(), ["a", "b", "c"]);
}

#[test]
fn links_are_followed_without_looping() {
    let root = tree(&["a/1.jpg", "a/deep/2.jpg"]);
    for (target, link) in
        [("a/deep", "b"), ("..", "a/up"), ("missing", "a/broken.jpg"), ("missing", "a/broken")]
    {
        symlink(target, root.path().join(link)).unwrap();
    }
    assert_eq!(
        listing(root.path()),
        ["a/1.jpg 0", "a/broken.jpg 0", "a/deep/2.jpg 0", "b/2.jpg 1"]
    );
}

#[test]
fn names_need_not_be_utf8() {
    let root = tree(&["a/x.txt"]);
    let path = root.path().join(OsStr::from_bytes(b"a/caf\xe9.jpg"));
    fs::write(&path, "").unwrap();
    assert_eq!(scan(root.path()).unwrap().get(0).unwrap().0, path);
}

#[test]
fn a_flat_folder_is_one_class() {
    assert_eq!(listing(tree(&["b.jpg", "a.jpg", "notes/x.txt"]).path()), ["a.jpg 0", "b.jpg 0"]);
}

#[test]
fn what_cannot_be_a_dataset_is_explained() {
    let problem = |root: &Path| scan(root).unwrap_err().to_string();
    let root = tree(&["a/x.txt"]);
    assert!(problem(root.path()).contains("no file ending in .jpg"));
    assert!(problem(&root.path().join("absent")).contains("absent\": the folder cannot be read"));
    assert!(problem(tree(&[&("d/".repeat(70) + "x.jpg")]).path()).contains("nested over 64"));
    assert!(
        open_regular(Path::new("/dev/zero"))
            .unwrap_err()
            .to_string()
            .contains("not a regular file")
    );
}
