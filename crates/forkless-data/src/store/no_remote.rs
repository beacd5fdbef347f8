//! Takes the place of `remote` in a build without the `s3` feature. Every call is an error.

use std::{io, ops::Range, path::Path};

use super::{Allocate, Version};

pub(super) fn head(_: &Path) -> io::Result<Version> {
    Err(io::Error::other(
        "this forkless was built without object stores; turn on the cargo feature `s3`",
    ))
}

pub(super) fn get<B>(
    url: &Path,
    _: Option<Range<u64>>,
    _: Allocate<'_, B>,
) -> io::Result<(Option<B>, Version)> {
    head(url).map(|version| (None, version))
}
