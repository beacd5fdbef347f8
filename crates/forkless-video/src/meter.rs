//! Counts memory as it is about to be allocated, and asks for what was not reserved beforehand.

use std::cell::{Cell, RefCell};

use crate::VideoError;

/// Whoever a video is read for.
pub trait Host {
    /// Asks for `bytes` more until the work ends. False stops it.
    fn reserve(&mut self, bytes: u64) -> bool;

    /// Called for each packet. False stops the work.
    fn proceed(&mut self) -> bool;
}

/// Hides the host's lifetime in a `RefCell`, where it could not be shortened.
trait SharedHost {
    fn ask(&self, question: &dyn Fn(&mut dyn Host) -> bool) -> bool;
}

impl SharedHost for RefCell<&mut dyn Host> {
    fn ask(&self, question: &dyn Fn(&mut dyn Host) -> bool) -> bool {
        question(*self.borrow_mut())
    }
}

/// It is shared with FFmpeg's callbacks, which can only say that they failed, so it keeps why.
pub(crate) struct Meter<'a> {
    host: Box<dyn SharedHost + 'a>,
    used: Cell<u64>,
    covered: Cell<u64>,
    stopped: Cell<bool>,
}

impl<'a> Meter<'a> {
    /// The first `covered` bytes need not be asked for.
    pub fn new(host: &'a mut dyn Host, covered: u64) -> Self {
        Self {
            host: Box::new(RefCell::new(host)),
            used: 0.into(),
            covered: covered.into(),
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

    pub fn charge(&'a self, bytes: u64) -> Result<Charge<'a>, VideoError> {
        let mut charge = Charge { meter: self, bytes: 0 };
        charge.raise_to(bytes).map(|()| charge)
    }
}

/// Bytes that count as used until it is dropped.
pub(crate) struct Charge<'a> {
    pub meter: &'a Meter<'a>,
    bytes: u64,
}

impl Charge<'_> {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn raise_to(&mut self, bytes: u64) -> Result<(), VideoError> {
        let Meter { used, covered, .. } = self.meter;
        used.set(used.get() + bytes.saturating_sub(self.bytes));
        self.bytes = self.bytes.max(bytes);
        if used.get() > covered.get() {
            // A refusal restarts the sample, so ask in steps that grow.
            let more = (used.get() - covered.get()).max(covered.get() / 8);
            self.meter.stop_unless(|host| host.reserve(more))?;
            covered.set(covered.get() + more);
        }
        Ok(())
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.meter.used.set(self.meter.used.get() - self.bytes);
    }
}
