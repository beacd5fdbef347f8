//! What a budget grants: a `Reservation` of bytes, or a `Buffer` with memory behind it. Both
//! return their bytes on drop.

use std::{
    fmt, io, mem,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use super::{
    Budget,
    ledger::{Account, Ledger},
};
use crate::{
    Error,
    sys::{Pages, whole_pages},
};

/// Bytes set aside in a [`Budget`] for memory that their owner allocates. They return on drop.
#[must_use = "the bytes return to the budget when the reservation is dropped"]
pub struct Reservation {
    ledger: Arc<Ledger>,
    account: Account,
    bytes: u64,
}

impl Reservation {
    pub(super) fn new(ledger: Arc<Ledger>, account: Account, bytes: u64) -> Self {
        Self { ledger, account, bytes }
    }

    /// How many bytes are set aside.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn merge(&mut self, mut other: Self) {
        debug_assert!(self.account == other.account && Arc::ptr_eq(&self.ledger, &other.ledger));
        self.bytes += mem::take(&mut other.bytes);
    }

    pub(crate) fn shrink_to(&mut self, bytes: u64) {
        if bytes < self.bytes {
            self.ledger.release(self.account, mem::replace(&mut self.bytes, bytes) - bytes);
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reservation({} bytes for {})", self.bytes, self.account.name)
    }
}

/// Page-aligned bytes that are charged to a [`Budget`] for as long as they exist.
pub struct Buffer {
    pages: Pages,
    len: usize,
    reservation: Reservation,
}

impl Buffer {
    pub(super) fn new(pages: Pages, reservation: Reservation) -> Self {
        Self { pages, len: 0, reservation }
    }

    /// An empty buffer, which takes its bytes from `budget` under `name` as it is resized.
    pub fn empty(budget: &Budget, name: &'static str) -> Self {
        let reservation = Reservation::new(budget.ledger().clone(), super::fixed(name), 0);
        Self::new(Pages::default(), reservation)
    }

    /// What a buffer of `len` bytes takes from a budget.
    pub fn cost(len: usize) -> u64 {
        whole_pages(len) as u64
    }

    /// Changes the length without copying. `budget` is the one that the buffer was made with.
    pub fn resize(&mut self, budget: &Budget, len: usize) -> Result<(), Error> {
        assert!(Arc::ptr_eq(budget.ledger(), &self.reservation.ledger));
        let cost = Self::cost(len);
        if cost > self.reservation.bytes {
            let more =
                budget.reserve(self.reservation.account.name, cost - self.reservation.bytes)?;
            self.reservation.merge(more);
        }
        let resized = self.pages.resize(len);
        self.reservation.shrink_to(self.pages.len() as u64);
        resized.map_err(|cause| super::kernel_refusal(&cause))?;
        self.len = len;
        Ok(())
    }

    /// Backs the reservation with memory, unless a pooled buffer does already.
    pub(super) fn map(&mut self, len: usize) -> io::Result<()> {
        if self.pages.len() < len {
            self.pages.resize(len)?;
        }
        self.len = len;
        Ok(())
    }

    /// Page-locks the memory with `lock`, which gets its address and length, unless that was done
    /// on an earlier trip through the pool. What `lock` returns is dropped before it is unmapped.
    pub fn lock_pages_once<E>(
        &mut self,
        lock: impl FnOnce(usize, usize) -> Result<Box<dyn Send + Sync>, E>,
    ) -> Result<(), E> {
        if self.pages.lock.is_none() && self.pages.len() > 0 {
            self.pages.lock =
                Some(lock(self.pages.as_ptr().expose_provenance(), self.pages.len())?);
        }
        Ok(())
    }

    pub(crate) fn charged_bytes(&self) -> u64 {
        self.reservation.bytes
    }

    pub(crate) fn as_raw(&self) -> *mut u8 {
        self.pages.as_ptr()
    }

    pub(crate) fn move_to(&mut self, account: Account) {
        let Reservation { ledger, account: from, bytes } = &mut self.reservation;
        ledger.transfer(mem::replace(from, account), account, *bytes);
    }

    /// The reservation of a request that had no memory behind it.
    pub(crate) fn into_reservation(mut self) -> Reservation {
        debug_assert_eq!(self.pages.len(), 0);
        let Reservation { ledger, account, bytes } = &mut self.reservation;
        Reservation::new(ledger.clone(), *account, mem::take(bytes))
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Buffer").field(&self.reservation).finish()
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.pages.bytes()[..self.len]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.pages.bytes_mut()[..self.len]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.pages.len() > 0 {
            self.reservation.bytes -= self.pages.len() as u64;
            self.reservation.ledger.recycle(self.reservation.account, mem::take(&mut self.pages));
        }
    }
}
