//! What only the `forkless` command needs. None of this is supported for other programs.

pub use crate::{address::as_text, forecast::Forecast};
