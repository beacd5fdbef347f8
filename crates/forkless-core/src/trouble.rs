//! Tells trouble with the machine or the network from a bad file, and tries again while it may pass.
//! The engine, single samples and object stores all decide this here.
//!
//! A bad file may be skipped. Trouble never is, since it would drop good samples.

use std::{
    env, error, io, thread,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use crate::{BoxError, Error, error::ErrorInFile};

/// For how many seconds a server may be silent, or the machine be out of some resource.
const TIMEOUT: &str = "FORKLESS_STORE_TIMEOUT";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Why a file cannot be loaded although nothing is known to be wrong with it.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Trouble {
    kind: Kind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Kind {
    Passing,
    Change,
    Lasting,
}

impl Trouble {
    /// Trouble that may be over at the next try.
    pub fn passing(message: impl ToString) -> Self {
        Self { kind: Kind::Passing, message: message.to_string() }
    }

    /// Trouble that waiting does not end, or has not ended.
    pub fn lasting(message: impl ToString) -> Self {
        Self { kind: Kind::Lasting, message: message.to_string() }
    }

    /// The file has another stamp than a moment ago, or than when it was indexed.
    pub fn change() -> Self {
        let message = "it keeps changing while it is read; wait until it has been written".into();
        Self { kind: Kind::Change, message }
    }

    /// Whether it is of the kind that [`Self::change`] makes.
    pub fn is_a_change(&self) -> bool {
        self.kind == Kind::Change
    }

    /// Whether another try is of no use.
    pub fn is_lasting(&self) -> bool {
        self.kind == Kind::Lasting
    }

    /// The trouble that has caused `error`, unless its file is to blame.
    pub fn of(error: &(dyn error::Error + 'static)) -> Option<Self> {
        if let Some(trouble) = error.downcast_ref::<Self>() {
            return Some(trouble.clone());
        }
        if let Some(error) = error.downcast_ref::<ErrorInFile>() {
            return Self::of(&*error.cause);
        }
        let Some(error) = error.downcast_ref::<io::Error>() else {
            return Self::of(error.source()?);
        };
        match error.get_ref() {
            Some(inner) => Self::of(inner),
            None => Self::of_code(error.raw_os_error()?),
        }
    }

    /// The trouble that an `errno` stands for, if it says nothing about the file.
    pub fn of_code(code: i32) -> Option<Self> {
        use libc::*;
        let remedy = match code {
            EMFILE | ENFILE => "close the files that the program leaves open, or raise `ulimit -n`",
            EAGAIN | ENOMEM | ENOBUFS => "free some memory or threads, or raise their limits",
            EIO | EINTR | ESTALE | ETIMEDOUT | ENOTCONN | ECONNRESET | ECONNABORTED
            | ECONNREFUSED | EHOSTDOWN | EHOSTUNREACH | ENETDOWN | ENETRESET | ENETUNREACH
            | EREMOTEIO | ENODEV | ESHUTDOWN => "check the disk, the mount and the network",
            _ => return None,
        };
        Some(Self::passing(format!("{}; {remedy}", io::Error::from_raw_os_error(code))))
    }

    /// The error that ends a run, for trouble in loading `what`.
    pub fn into_error(self, what: impl std::fmt::Display) -> Error {
        Error::Unavailable(format!(
            "loading stops at {what}: {self}. The sample itself may be good, so on_error does not apply"
        ))
    }
}

impl From<Trouble> for io::Error {
    fn from(trouble: Trouble) -> Self {
        Self::other(trouble)
    }
}

/// The time that `FORKLESS_STORE_TIMEOUT` gives.
pub fn timeout() -> Result<Duration, Trouble> {
    let Ok(text) = env::var(TIMEOUT) else { return Ok(DEFAULT_TIMEOUT) };
    let time =
        text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| (1..1 << 32).contains(&time.as_millis()))
        .ok_or_else(|| Trouble::lasting(format!("{TIMEOUT} must be a number of seconds above 0")))
}

/// Paces the tries of one piece of work, and says when to give up.
///
/// It adds up pauses as they were asked for, and no try counts for more than its share. So a job
/// that is suspended, for however long, still has tries left when it goes on.
pub struct Retries {
    /// How many timeouts they may take.
    timeouts: u32,
    spent: Duration,
    pause: Duration,
    try_began: Instant,
}

impl Retries {
    /// Tries that go on for so many times the [`timeout`]. The first begins now.
    pub fn new(timeouts: u32) -> Self {
        Self { timeouts, spent: Duration::ZERO, pause: FIRST_PAUSE, try_began: Instant::now() }
    }

    /// Waits before the next try. The error is for trouble that lasts.
    pub fn pause_after(&mut self, trouble: Trouble) -> Result<(), Trouble> {
        if trouble.is_lasting() {
            return Err(trouble);
        }
        let allowed = timeout()? * self.timeouts;
        self.spent += self.try_began.elapsed().min(allowed / 4);
        if self.spent >= allowed {
            let seconds = allowed.as_secs_f64();
            return Err(Trouble::lasting(format!(
                "{trouble} (it was tried for {seconds} s; see {TIMEOUT})"
            )));
        }
        let pause = self.pause.min(allowed / 8);
        thread::sleep(pause);
        self.spent += pause;
        self.pause = (2 * self.pause).min(LONGEST_PAUSE);
        self.try_began = Instant::now();
        Ok(())
    }
}

/// The trouble in `result`, if it has any.
pub(crate) fn trouble_in<T>(result: &Result<T, BoxError>) -> Option<Trouble> {
    Trouble::of(&**result.as_ref().err()?)
}
