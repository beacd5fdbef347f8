//! What a sample asks of the budget, and the error when that can never be granted. Workers and the
//! memory forecast both measure samples by it.

use smallvec::SmallVec;

use super::pass::Pass;
use crate::{
    BudgetError, Needs,
    budget::{Account, Class, Request},
    field::{FieldSpec, describe},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Demand {
    pub needs: Needs,
    /// What it reserves with `Sample::reserve`, as far as earlier attempts have shown.
    pub extra: u64,
    /// The most that it reserves while it is planned, which may be given back before the rest.
    pub planning: u64,
}

impl Demand {
    pub fn working_requests(&self) -> [Request; 2] {
        let Needs { scratch, heap, .. } = self.needs;
        [Request::scratch(Account::SAMPLES, scratch), Request::count(Account::SAMPLES, heap)]
    }

    pub fn working_bytes(&self) -> u64 {
        let counted = |bytes| Request::count(Account::SAMPLES, bytes).cost();
        (cost(&self.working_requests()) + counted(self.extra)).max(counted(self.planning))
    }

    pub fn batch_bytes(&self, rows: usize) -> u64 {
        cost(&row_requests(&self.needs.fields, rows))
    }

    /// What stays charged after delivery: labels do not.
    fn held_bytes(&self, rows: usize) -> u64 {
        let charged = self.needs.fields.iter().filter(|field| !field.is_free_to_keep);
        charged.map(|field| row_request(field, rows).cost()).sum()
    }

    /// Whether the sample could load with the budget to itself, beside the batches that the
    /// program is expected to hold. It does not depend on what happens to be in flight.
    pub(super) fn is_possible(&self, pass: &Pass, rows: usize) -> bool {
        let held = pass.settings.held_batches * self.held_bytes(rows);
        let ledger = pass.engine.budget.ledger();
        let own = held + self.batch_bytes(rows) + self.working_bytes();
        pass.engine.budget.is_soft() || ledger.total(Class::Fixed) + own <= ledger.limit
    }

    /// `buffers` is the memory for the batch, which can exceed `batch_bytes` if shapes differ.
    pub(super) fn error(&self, pass: &Pass, index: u64, rows: usize, buffers: u64) -> BudgetError {
        let mut shortfall =
            pass.engine.budget.shortfall(pass.settings.held_batches, self.held_bytes(rows));
        shortfall.sample = Some(pass.name(index));
        shortfall.is_partial = self.needs.fields.is_empty() && self.planning > 0;
        let batch = format!("a batch of {rows} ({})", describe(&self.needs.fields));
        shortfall.parts.push((batch, buffers));
        shortfall.parts.push(("loading this sample".into(), self.working_bytes()));
        shortfall.into()
    }
}

fn row_request(field: &FieldSpec, rows: usize) -> Request {
    Request::buffer(Account::BATCHES, field.bytes().saturating_mul(rows))
}

pub(super) fn row_requests(fields: &[FieldSpec], rows: usize) -> SmallVec<[Request; 6]> {
    fields.iter().map(|field| row_request(field, rows)).collect()
}

pub(super) fn cost(requests: &[Request]) -> u64 {
    requests.iter().map(Request::cost).sum()
}
