//! Addresses of objects, which stand wherever paths do.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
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
    let web = root.to_str().filter(|root| is_url(root.as_ref()) && root.starts_with("http"));
    match web.zip(path.to_str()) {
        // A web server would take these characters of a name for part of the address.
        Some((root, name)) => {
            let signed = root.split_once('?').and_then(|(file, _)| Path::new(file).parent());
            let name = name.replace('%', "%25").replace('#', "%23").replace('?', "%3F");
            signed.unwrap_or(root.as_ref()).join(name)
        }
        None => root.join(path),
    }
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
