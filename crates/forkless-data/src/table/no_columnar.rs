//! Takes the place of `columnar` in a build without the `tables` feature. Every call is an error.

use std::io;

use forkless_core::{BoxError, Budget, Error};

use super::{given::Heading, indexing::unreadable, input::Input, rows::Rows};
use crate::{Blob, PageCell};

fn not_built() -> io::Error {
    io::Error::other(
        "this forkless was built without Parquet and Arrow. Turn on the cargo feature `tables`",
    )
}

pub(super) fn arrow_heading(_: &Input) -> io::Result<Heading> {
    Err(not_built())
}

pub(super) fn parquet_heading(_: &Input) -> io::Result<Heading> {
    Err(not_built())
}

pub(super) fn read_arrow(_: &[Input], _: u32, _: &mut Rows<'_>) -> io::Result<()> {
    Err(not_built())
}

pub(super) fn read_parquet(
    inputs: &[Input],
    source: u32,
    _: &Budget,
    _: &mut Rows<'_>,
) -> Result<(), Error> {
    Err(unreadable(&inputs[source as usize].path, &not_built()))
}

/// No page has been indexed in this build.
pub fn values_of_page(
    _: Blob,
    _: PageCell,
    _: &mut dyn FnMut(u64) -> Result<(), BoxError>,
) -> Result<Vec<Vec<u8>>, BoxError> {
    Err(not_built().into())
}
