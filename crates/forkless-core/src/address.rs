//! Paths as they are shown, and the addresses of objects, which stand wherever paths do.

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

/// As `root.join(path)`, but an address stands by itself.
pub fn join(root: &Path, path: &Path) -> PathBuf {
    if is_url(path) {
        return path.into();
    }
    match root.to_str().filter(|_| is_url(root) && path.is_relative()).zip(path.to_str()) {
        None => root.join(path),
        // A key has no `.` or `..`, which on a disk would be resolved.
        Some((bucket, _)) if bucket.starts_with("s3") => {
            path.components().fold(root.into(), |mut key: PathBuf, part| {
                match part {
                    Component::ParentDir => drop(key.pop()),
                    Component::CurDir => {}
                    name => key.push(name),
                }
                key
            })
        }
        // A web server would take these characters of a name for part of the address.
        Some((root, name)) => {
            let (folder, query) = root.split_at(root.find('?').unwrap_or(root.len()));
            let name = name.replace('%', "%25").replace('#', "%23").replace('?', "%3F");
            Path::new(folder).join(name + query)
        }
    }
}

/// The folder of a file. An address's query is the file's own.
pub fn folder_of(file: &Path) -> &Path {
    let signed = file
        .to_str()
        .filter(|url| is_url(file) && url.starts_with("http"))
        .and_then(|url| url.split_once('?'));
    signed.map_or(file, |(file, _)| file.as_ref()).parent().unwrap_or(Path::new(""))
}

/// What errors show of a path: an address's password and query may be secrets.
pub fn without_secrets(path: &Path) -> PathBuf {
    let Some((scheme, rest)) =
        path.to_str().filter(|_| is_url(path)).and_then(|url| url.split_once("://"))
    else {
        return path.into();
    };
    let rest = if scheme == "s3" { rest } else { rest.split('?').next().unwrap_or(rest) };
    let password_end =
        rest.split('/').next().and_then(|host| host.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[password_end..]).into()
}

/// A path for JSON, which holds only Unicode. Any other byte is written as `\xE9`.
pub fn as_text(path: &Path) -> String {
    let chunks = path.as_os_str().as_bytes().utf8_chunks();
    let escaped =
        |bytes: &[u8]| bytes.iter().map(|byte| format!("\\x{byte:02X}")).collect::<String>();
    chunks.map(|chunk| chunk.valid().to_owned() + &escaped(chunk.invalid())).collect()
}
