//! Counts memory just before `scan`, `decoding` or FFmpeg's callbacks allocate it, and asks the
//! [`Host`] for whatever was not reserved beforehand.

use std::{
    cell::{Cell, RefCell},
    io,
};

use crate::VideoError;

/// The caller for whom a video is read. It grants memory, and may stop the work.
pub trait Host {
    /// Asks for `bytes` more until the work ends. False stops it.
    fn reserve(&mut self, bytes: u64) -> bool;

    /// Called for each packet. False stops the work.
    fn proceed(&mut self) -> bool;
}

/// A `RefCell<&mut dyn Host>` is invariant in its lifetime. Behind this trait, the lifetime can be
/// shortened.
trait SharedHost {
    fn ask(&self, question: &dyn Fn(&mut dyn Host) -> bool) -> bool;
}

impl SharedHost for RefCell<&mut dyn Host> {
    fn ask(&self, question: &dyn Fn(&mut dyn Host) -> bool) -> bool {
        question(*self.borrow_mut())
    }
}

/// The memory that one scan or decode uses. FFmpeg's callbacks share it. They can only tell FFmpeg
/// that they failed, so this also remembers whether the host stopped the work.
pub(crate) struct MemoryAccount<'a> {
    host: Box<dyn SharedHost + 'a>,
    used: Cell<u64>,
    reserved: Cell<u64>,
    /// What the host has been asked for, whether it has granted that or not.
    asked: Cell<u64>,
    stopped: Cell<bool>,
}

impl<'a> MemoryAccount<'a> {
    /// The host is asked only for what goes beyond `reserved` bytes.
    pub fn new(host: &'a mut dyn Host, reserved: u64) -> Self {
        Self {
            host: Box::new(RefCell::new(host)),
            used: 0.into(),
            reserved: reserved.into(),
            asked: reserved.into(),
            stopped: false.into(),
        }
    }

    pub fn proceed(&self) -> Result<(), VideoError> {
        self.stop_unless(|host| host.proceed())
    }

    /// An error if the host has stopped the work.
    pub fn check(&self) -> Result<(), VideoError> {
        self.stop_unless(|_| true)
    }

    fn stop_unless(&self, ask: impl Fn(&mut dyn Host) -> bool) -> Result<(), VideoError> {
        self.stopped.set(self.stopped.get() || !self.host.ask(&ask));
        if self.stopped.get() { Err(VideoError::Stopped) } else { Ok(()) }
    }

    /// Asks at once for what later charges will need, so that a refusal states all of it.
    pub fn expect(&'a self, bytes: u64) -> Result<(), VideoError> {
        self.charge(bytes).map(drop)
    }

    /// Lets work go on after the host has refused memory, within what it has granted.
    pub fn resume(&self) -> Result<(), VideoError> {
        self.stopped.set(false);
        self.proceed()
    }

    /// After a refusal, tells the host what the next attempt will ask for in all. In that attempt the
    /// bytes in use will grow little by little to `gradual`, and then at once to `last`.
    pub fn state_need(&self, gradual: u64, last: u64) -> VideoError {
        let mut total = self.reserved.get();
        while total < gradual {
            total += step(total, total + 1);
        }
        if total < last {
            total += step(total, last);
        }
        self.host.ask(&|host| host.reserve(total.saturating_sub(self.asked.get())));
        VideoError::Stopped
    }

    pub fn charge(&'a self, bytes: u64) -> Result<Charge<'a>, VideoError> {
        let mut charge = Charge { account: self, bytes: 0 };
        charge.raise_to(bytes).map(|()| charge)
    }
}

/// A buffer that has been charged for. The kernel may still refuse it, as under `ulimit -v`.
pub(crate) fn zeros(len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| io::Error::from_raw_os_error(libc::ENOMEM))?;
    bytes.resize(len, 0);
    Ok(bytes)
}

/// How much more to ask for. A refusal restarts the sample, so the steps grow.
fn step(reserved: u64, needed: u64) -> u64 {
    (needed - reserved).max(reserved / 8)
}

/// Bytes that count as used until it is dropped.
pub(crate) struct Charge<'a> {
    pub account: &'a MemoryAccount<'a>,
    bytes: u64,
}

impl Charge<'_> {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn release(&mut self) {
        self.account.used.set(self.account.used.get() - std::mem::take(&mut self.bytes));
    }

    pub fn raise_to(&mut self, bytes: u64) -> Result<(), VideoError> {
        let MemoryAccount { used, reserved, asked, .. } = self.account;
        used.set(used.get() + bytes.saturating_sub(self.bytes));
        self.bytes = self.bytes.max(bytes);
        if used.get() > reserved.get() {
            let more = step(reserved.get(), used.get());
            asked.set(asked.get() + more);
            self.account.stop_unless(|host| host.reserve(more))?;
            reserved.set(reserved.get() + more);
        }
        Ok(())
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.release();
    }
}
