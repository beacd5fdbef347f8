//! Collects Rust's warnings, for Python to give through `warnings`.

use std::{
    io,
    sync::{Mutex, Once},
};

use forkless_core::dataset_api::lock;
use pyo3::prelude::*;

static PENDING: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Collector;

impl io::Write for Collector {
    /// It is given one whole event at a time.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let message = String::from_utf8_lossy(event).trim().to_owned();
        lock(&PENDING).push(message);
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Not done on import, because the command prints its warnings itself.
pub fn collect() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let format = tracing_subscriber::fmt().without_time().with_target(false).with_level(false);
        let format = format.with_max_level(tracing_subscriber::filter::LevelFilter::WARN);
        let _ = format.with_writer(|| Collector).try_init();
    });
}

#[pyfunction]
pub fn take_warnings() -> Vec<String> {
    // After a fork the lock may belong to a thread that is gone.
    PENDING.try_lock().map(|mut pending| std::mem::take(&mut *pending)).unwrap_or_default()
}
