//! Takes the place of `remote` in a build without the `s3` feature. Every call is an error.

use std::{io, ops::Range, path::PathBuf};

use forkless_core::dataset_api::{Address, Trouble};

use super::{Allocate, Version};

pub(super) fn head(_: &Address<'_>) -> io::Result<Version> {
    Err(Trouble::lasting(
        "this forkless was built without object stores; turn on the cargo feature `s3`",
    )
    .into())
}

pub(super) fn list_hub(address: &Address<'_>) -> io::Result<Vec<PathBuf>> {
    head(address).map(|_| Vec::new())
}

pub(super) fn get<B>(
    address: &Address<'_>,
    _: Option<Range<u64>>,
    _: Allocate<'_, B>,
) -> io::Result<(Option<B>, Version)> {
    head(address).map(|version| (None, version))
}
