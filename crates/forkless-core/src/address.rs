//! Joins and shows paths. A path may also be the address (URL) of an object in a store. The crates
//! that list and read files call these, as do error messages.
//!
//! Addresses are kept as they were written, and not parsed with the `url` crate. That would
//! normalise them, which changes S3 keys, the names in errors and the names of saved indexes.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

/// Whether `path` is the address of an object.
pub fn is_url(path: &Path) -> bool {
    ["s3://", "http://", "https://"]
        .iter()
        .any(|scheme| path.as_os_str().as_bytes().starts_with(scheme.as_bytes()))
}

/// Like `root.join(path)`, but either may be an address. An address in `path` replaces `root`.
pub fn join(root: &Path, path: &Path) -> PathBuf {
    if is_url(path) {
        return path.into();
    }
    if !is_url(root) || path.is_absolute() {
        return root.join(path);
    }
    match (root.to_str(), path.to_str()) {
        (Some(bucket), Some(_)) if bucket.starts_with("s3") => join_s3(root, path),
        (Some(folder), Some(name)) => join_http(folder, name),
        _ => root.join(path),
    }
}

/// S3 does not resolve `.` and `..` as a disk would, so that is done here.
fn join_s3(root: &Path, path: &Path) -> PathBuf {
    let mut key = root.to_owned();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(key.pop()),
            Component::CurDir => {}
            name => key.push(name),
        }
    }
    key
}

/// Keeps the query of `root` at the end, and escapes the characters of `name` that a web server
/// would take for part of the address.
fn join_http(root: &str, name: &str) -> PathBuf {
    let (folder, query) = root.split_at(root.find('?').unwrap_or(root.len()));
    let name = name.replace('%', "%25").replace('#', "%23").replace('?', "%3F");
    Path::new(folder).join(name + query)
}

/// The folder of a file. An HTTP address loses its query, which belongs to that one file.
pub fn folder_of(mut file: &Path) -> &Path {
    if is_url(file)
        && let Some(url) = file.to_str()
        && url.starts_with("http")
        && let Some((without_query, _)) = url.split_once('?')
    {
        file = Path::new(without_query);
    }
    file.parent().unwrap_or(Path::new(""))
}

/// The path as errors show it. An address loses its password and query, which may be secrets.
pub fn without_secrets(path: &Path) -> PathBuf {
    if !is_url(path) {
        return path.into();
    }
    let Some((scheme, rest)) = path.to_str().and_then(|url| url.split_once("://")) else {
        return path.into();
    };
    let rest = if scheme == "s3" { rest } else { rest.split('?').next().unwrap_or(rest) };
    let password_end =
        rest.split('/').next().and_then(|host| host.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[password_end..]).into()
}

/// A path for JSON, which holds only Unicode. Any other byte is written as `\xE9`.
pub fn as_text(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")));
    }
    text
}
