//! Says that indexing goes on, once it has taken long enough for anyone to wonder.

use std::{
    io::{IsTerminal, Write, stderr},
    path::Path,
    time::{Duration, Instant},
};

pub(crate) struct Progress {
    source: String,
    next: Instant,
    is_shown: bool,
}

impl Progress {
    pub fn new(source: &Path) -> Self {
        let source = format!("{:?}", crate::without_secrets(source));
        Self { source, next: Instant::now() + Duration::from_secs(2), is_shown: false }
    }

    /// A terminal has one line that changes. A log has a line now and then.
    pub fn report(&mut self, samples: u64) {
        if Instant::now() < self.next {
            return;
        }
        self.is_shown = stderr().is_terminal();
        self.next = Instant::now() + Duration::from_secs(if self.is_shown { 1 } else { 60 });
        let (start, end) = if self.is_shown { ("\r", "") } else { ("", "\n") };
        let _ = write!(
            stderr(),
            "{start}forkless: indexing {}, {samples} samples so far{end}",
            self.source
        );
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_shown {
            let _ = write!(stderr(), "\r\x1b[K");
        }
    }
}
