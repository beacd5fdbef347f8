//! The monitor's trace, in Chrome's JSON format, which Perfetto opens too. Each event is written to
//! the file as it happens.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    process,
    thread::{self, ThreadId},
    time::{Duration, Instant},
};

use serde_json::{Map, Value, json};

use crate::Error;

pub(super) struct Trace {
    path: PathBuf,
    /// The first error ends the writing.
    file: io::Result<BufWriter<File>>,
    start: Instant,
    threads: HashMap<ThreadId, usize>,
}

impl Trace {
    pub fn create(path: &Path, start: Instant) -> Result<Self, Error> {
        let mut file =
            BufWriter::new(File::create(path).map_err(|cause| unwritable(path, &cause))?);
        let first = json!({ "ph": "M", "name": "process_name", "pid": process::id(), "args": { "name": "forkless" } });
        let file = write!(file, "[{first}").map(|()| file);
        Ok(Self { path: path.into(), file, start, threads: HashMap::new() })
    }

    /// What this thread has just spent `time` on.
    pub fn span(&mut self, name: &str, time: Duration, details: Map<String, Value>) {
        let thread = thread::current();
        let pid = process::id();
        let known = self.threads.len();
        let tid = *self.threads.entry(thread.id()).or_insert(known);
        if tid == known {
            let args = json!({ "name": thread.name().unwrap_or("the program") });
            self.write(
                &json!({ "ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": args }),
            );
        }
        let end = self.start.elapsed();
        let [ts, dur] =
            [end.saturating_sub(time), time.min(end)].map(|time| time.as_micros() as u64);
        self.write(&json!({ "ph": "X", "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": details }));
    }

    fn write(&mut self, event: &Value) {
        if let Ok(file) = &mut self.file
            && let Err(cause) = write!(file, ",\n{event}")
        {
            self.file = Err(cause);
        }
    }

    pub fn finish(self) -> Result<(), Error> {
        let ended = self.file.and_then(|mut file| writeln!(file, "]").and_then(|()| file.flush()));
        ended.map_err(|cause| unwritable(&self.path, &cause))
    }
}

fn unwritable(path: &Path, cause: &io::Error) -> Error {
    Error::System(format!(
        "cannot write the trace {path:?} ({cause}). Check its folder and the room on its disk"
    ))
}
