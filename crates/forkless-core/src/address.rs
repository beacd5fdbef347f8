//! Parses, joins and shows paths that may be the address (URL) of an object in a store. The crates
//! that list and read files call these, as do error messages.

use std::{
    fmt,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use url::Url;

/// An address of a form that forkless reads. It is shown without its query, which may be a secret.
#[derive(Clone)]
pub struct Address<'a> {
    written: &'a str,
    url: Url,
}

impl<'a> Address<'a> {
    /// `None` for a path on disk. The error says why an address cannot be read, and repeats none of it.
    pub fn parse(path: &'a Path) -> Result<Option<Self>, &'static str> {
        let Some(scheme) = scheme_of(path) else { return Ok(None) };
        if !["s3", "hf", "http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known)) {
            return Err(
                "only paths and s3://, hf://, http:// and https:// addresses can be read, and no \
                        command is run. Give one of those, or copy the data to a disk",
            );
        }
        let written = path.to_str().ok_or("the address is not UTF-8")?;
        let Some(rest) = written[scheme.len()..].strip_prefix("://") else {
            return Err(
                "the address has one slash after its scheme, as pathlib leaves it. Give it as text",
            );
        };
        let url = Url::parse(written).ok().filter(|url| url.has_host());
        let url =
            url.ok_or("the address has no valid host or bucket. Credentials cannot be part of it")?;
        // A secret key may hold a slash, and its start is then taken for a port.
        let has_key = url.scheme() == "s3"
            && rest.split('/').next().is_some_and(|bucket| bucket.contains(':'));
        if has_key || !url.username().is_empty() || url.password().is_some() {
            return Err(
                "a user, a password or a key cannot be part of an address. Give S3's keys in \
                        AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use a signed address",
            );
        }
        let address = Self { written, url };
        if address
            .bucket_and_key()
            .is_some_and(|(_, key)| key.starts_with('/') || key.contains("//"))
        {
            return Err(
                "an S3 key with two slashes in a row cannot be read. If the second is a slip, \
                        remove it; otherwise rename the object",
            );
        }
        Ok(Some(address))
    }

    /// All of it, secrets included, to be sent to the server.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// What follows `hf://`, if it is an address of the Hugging Face hub.
    pub fn hub_path(&self) -> Option<&'a str> {
        self.written.get("hf://".len()..).filter(|_| self.url.scheme() == "hf")
    }

    /// Those of an `s3://` address. The key is as it was written, since S3 resolves neither escapes
    /// nor dots.
    pub fn bucket_and_key(&self) -> Option<(&'a str, &'a str)> {
        let rest = self.written.get("s3://".len()..).filter(|_| self.url.scheme() == "s3")?;
        Some(rest.split_once('/').unwrap_or((rest, "")))
    }
}

/// As it was written, so that users recognise it.
impl fmt::Display for Address<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = if self.url.scheme() == "s3" {
            // Here a question mark is part of the key, unless it is followed by parameters.
            self.written.find('?').filter(|&at| self.written[at..].contains('='))
        } else {
            self.written.find(['?', '#'])
        };
        f.write_str(&self.written[..end.unwrap_or(self.written.len())])
    }
}

impl fmt::Debug for Address<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_string().fmt(f)
    }
}

/// The scheme of anything that is meant as an address, also in a form that only other loaders read.
fn scheme_of(path: &Path) -> Option<&str> {
    let bytes = path.as_os_str().as_bytes();
    let len =
        bytes.iter().position(|byte| !byte.is_ascii_alphanumeric() && !b"+-.".contains(byte))?;
    let (scheme, rest) = bytes.split_at(len);
    let rest = rest.strip_prefix(b":")?;
    let scheme = str::from_utf8(scheme).ok()?;
    let is_meant = match scheme {
        "pipe" => rest.iter().any(|byte| b" /".contains(byte)),
        "s3" | "hf" | "http" | "https" | "gs" | "az" => rest.starts_with(b"/"),
        // The second form is fsspec's, as in `simplecache::s3://`.
        _ => {
            len > 1
                && (rest.starts_with(b"//")
                    || (rest.starts_with(b":") && rest.windows(3).any(|part| part == b"://")))
        }
    };
    is_meant.then_some(scheme)
}

/// Whether `path` is meant as an address, even one that [`Address::parse`] refuses.
pub fn is_address(path: &Path) -> bool {
    scheme_of(path).is_some()
}

/// Like `root.join(path)`, but either may be an address. An address in `path` replaces `root`.
pub fn join(root: &Path, path: &Path) -> PathBuf {
    if is_address(path) {
        return path.into();
    }
    if !is_address(root) || path.is_absolute() {
        return root.join(path);
    }
    match (root.to_str(), path.to_str()) {
        // Two slashes are part of an S3 key, and one in their place would name another object.
        (Some(bucket), Some(name)) if bucket.starts_with("s3") && name.contains("//") => {
            root.join(path)
        }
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
    if is_address(file)
        && let Some(url) = file.to_str()
        && url.starts_with("http")
        && let Some((without_query, _)) = url.split_once('?')
    {
        file = Path::new(without_query);
    }
    file.parent().unwrap_or(Path::new(""))
}

/// The path as messages show it. Of an address that is refused, only the scheme is known to be safe.
pub fn without_secrets(path: &Path) -> PathBuf {
    match Address::parse(path) {
        Ok(None) => path.into(),
        Ok(Some(address)) => address.to_string().into(),
        Err(_) => format!("{}:...", scheme_of(path).unwrap_or_default()).into(),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_form_shows_its_secret() {
        for (text, is_read) in [
            ("https://host/a b.tar?sig=hush", true),
            ("HTTP://host/a.tar#hush", true),
            ("s3://bucket/a.tar?X-Amz-Signature=hush", true),
            ("https://user:hush@host/a.tar", false),
            ("https://hush@host/a.tar", false),
            ("https:/host/a.tar?sig=hush", false),
            ("s3://key:hush@bucket/a.tar", false),
            ("s3://key:12/hush@bucket/a.tar", false),
            ("s3://key:a/hush@bucket/a.tar", false),
            ("az://box/a.tar?sig=hush", false),
            ("simplecache::s3://key:hush@bucket/a.tar", false),
            ("pipe:curl -H 'Authorization: hush' host/a.tar", false),
        ] {
            let parsed = Address::parse(text.as_ref());
            assert_eq!(
                parsed.as_ref().map(Option::is_some).ok(),
                is_read.then_some(true),
                "{text}"
            );
            let shown = format!("{parsed:?} {:?}", without_secrets(text.as_ref()));
            assert!(!shown.contains("hush"), "{shown}");
        }
    }

    #[test]
    fn an_s3_key_is_as_written_or_refused() {
        for key in ["a b/é%20#1?.jpg", "a/../b.jpg", "me@2:30.jpg"] {
            let text = format!("s3://bucket/{key}");
            let address = Address::parse(text.as_ref()).unwrap().unwrap();
            assert_eq!(address.bucket_and_key(), Some(("bucket", key)));
            assert_eq!(address.to_string(), text);
        }
        assert!(Address::parse("s3://bucket//key".as_ref()).is_err());
        assert!(Address::parse(&join("s3://bucket".as_ref(), "a//b".as_ref())).is_err());
    }

    #[test]
    fn a_colon_does_not_make_an_address() {
        for text in ["12:30.jpg", "C:/photos/a.jpg", "kind:/a.jpg", "pipe:1.jpg", "./s3://a"] {
            assert!(!is_address(text.as_ref()), "{text}");
        }
    }
}
