//! Reads the binary formats of tables, with the `arrow` and `parquet` crates.
//!
//! Those read a whole batch or page into memory, which for pictures may be gigabytes. So they decode
//! the schemas, the small values and compressed pages, and the places of files are found here.

mod arrow;
mod byte_arrays;
mod layouts;
mod levels;
mod page;
mod page_header;
mod page_stream;
mod parquet;

pub(super) use arrow::{heading as arrow_heading, read as read_arrow};
pub use page::values_of_page;
pub(super) use parquet::{heading as parquet_heading, read as read_parquet};

/// The key of a schema's metadata under which `datasets` notes its features.
const FEATURES: &str = "huggingface";
