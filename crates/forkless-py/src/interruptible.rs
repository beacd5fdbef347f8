//! Lets Ctrl-C end the wait for native work that may take minutes, such as making an index.

use std::{
    panic::resume_unwind,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use pyo3::prelude::*;

const BETWEEN_CHECKS: Duration = Duration::from_millis(50);

/// After an interrupt, `work` goes on by itself, and its result is dropped.
pub fn run<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let (sender, receiver) = mpsc::channel();
    let thread = thread::Builder::new().name("forkless-index".into());
    let thread = thread.spawn(move || drop(sender.send(work())))?;
    py.detach(move || {
        loop {
            match receiver.recv_timeout(BETWEEN_CHECKS) {
                Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())?,
                result => {
                    thread.join().unwrap_or_else(|panic| resume_unwind(panic));
                    return Ok(result.expect("a thread that has not panicked has sent its result"));
                }
            }
        }
    })
}
