//! Shows on stderr that indexing goes on, once it has taken long enough for anyone to wonder. The
//! index builder calls it.

use std::{
    io::{Write, stderr},
    path::Path,
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};

const FIRST_REPORT_AFTER: Duration = Duration::from_secs(2);
const TERMINAL_INTERVAL: Duration = Duration::from_secs(1);
const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// How far the indexing of one source has come.
pub struct Progress {
    source: String,
    next_report: Instant,
    /// Made at the first report. It clears its line when it is dropped.
    bar: Option<ProgressBar>,
}

impl Progress {
    /// It shows nothing yet.
    pub fn new(source: &Path) -> Self {
        let source = format!("{:?}", crate::without_secrets(source));
        Self { source, next_report: Instant::now() + FIRST_REPORT_AFTER, bar: None }
    }

    /// A terminal gets one line that changes. A log gets a new line now and then.
    pub fn report(&mut self, samples: u64) {
        if Instant::now() < self.next_report {
            return;
        }
        let message = format!("forkless: indexing {}, {samples} samples so far", self.source);
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{msg}").expect("the template is valid");
            ProgressBar::no_length().with_style(style)
        });
        if bar.is_hidden() {
            let _ = writeln!(stderr(), "{message}");
            self.next_report = Instant::now() + LOG_INTERVAL;
        } else {
            bar.set_message(message);
            self.next_report = Instant::now() + TERMINAL_INTERVAL;
        }
    }
}
