//! What stands in for object stores in a build without them.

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
