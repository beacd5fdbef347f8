//! The memory that a sample takes with `Sample::reserve` while it loads, beyond its stated `Needs`.

use std::sync::Arc;

use crate::{
    Reservation,
    budget::{Access, Account, Ledger, Request},
};

pub(crate) struct ExtraMemory<'a> {
    ledger: &'a Arc<Ledger>,
    access: Access<'a>,
    held: Option<Reservation>,
    /// What the sample has asked for and not given back.
    pub asked: u64,
    /// The most that `asked` has been in this step of the sample.
    pub peak: u64,
    pub refused: bool,
}

impl<'a> ExtraMemory<'a> {
    pub fn new(ledger: &'a Arc<Ledger>, access: Access<'a>, held: Option<Reservation>) -> Self {
        Self { ledger, access, held, asked: 0, peak: 0, refused: false }
    }

    pub fn held_bytes(&self) -> u64 {
        self.held.as_ref().map_or(0, Reservation::bytes)
    }

    pub fn ask(&mut self, bytes: u64) -> bool {
        self.asked = self.asked.saturating_add(bytes);
        self.peak = self.peak.max(self.asked);
        self.cover(self.asked)
    }

    /// Tries to hold `total` bytes.
    pub fn cover(&mut self, total: u64) -> bool {
        let missing = total.saturating_sub(self.held_bytes());
        if missing > 0 {
            match self.ledger.acquire(&[Request::count(Account::SAMPLES, missing)], self.access) {
                Ok(mut granted) => {
                    let mut more = granted.remove(0).into_reservation();
                    if let Some(held) = self.held.take() {
                        more.merge(held);
                    }
                    self.held = Some(more);
                }
                Err(_) => self.refused = true,
            }
        }
        !self.refused
    }

    /// Returns the most that planning took. Bytes that it has given back since go back to the
    /// budget, but at least `keep` bytes stay held.
    pub fn end_planning(&mut self, keep: u64) -> u64 {
        if let Some(held) = &mut self.held {
            held.shrink_to(keep.max(self.asked));
        }
        std::mem::replace(&mut self.peak, self.asked)
    }
}
