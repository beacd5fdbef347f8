//! What a sample asks of the budget, and the error when that can never be granted.

use smallvec::SmallVec;

use super::pass::Pass;
use crate::{
    BudgetError, Needs,
    budget::{Account, Class, Want},
    field::{FieldSpec, describe},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Demand {
    pub needs: Needs,
    /// What it reserves as it goes, as far as earlier attempts have shown.
    pub growth: u64,
    /// The most that it reserves while it is planned, which may be given back before the rest.
    pub planning: u64,
}

impl Demand {
    pub fn working_wants(&self) -> [Want; 2] {
        let Needs { scratch, heap, .. } = self.needs;
        [Want::scratch(Account::SAMPLES, scratch), Want::count(Account::SAMPLES, heap)]
    }

    pub fn working_bytes(&self) -> u64 {
        let counted = |bytes| Want::count(Account::SAMPLES, bytes).cost();
        (cost(&self.working_wants()) + counted(self.growth)).max(counted(self.planning))
    }

    pub fn batch_bytes(&self, rows: usize) -> u64 {
        cost(&row_wants(&self.needs.fields, rows))
    }

    /// What stays charged after delivery: labels do not.
    fn held_bytes(&self, rows: usize) -> u64 {
        let charged = self.needs.fields.iter().filter(|field| !field.is_free_to_keep);
        charged.map(|field| row_want(field, rows).cost()).sum()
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

fn row_want(field: &FieldSpec, rows: usize) -> Want {
    Want::buffer(Account::BATCHES, field.bytes().saturating_mul(rows))
}

pub(super) fn row_wants(fields: &[FieldSpec], rows: usize) -> SmallVec<[Want; 6]> {
    fields.iter().map(|field| row_want(field, rows)).collect()
}

pub(super) fn cost(wants: &[Want]) -> u64 {
    wants.iter().map(Want::cost).sum()
}
