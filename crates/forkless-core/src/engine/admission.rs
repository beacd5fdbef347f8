//! Gets a planned sample its row of the batch and its working memory: both, or neither.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::{
    assembly::{Allocation, Assembly, Outcome},
    demand::{Demand, cost, row_wants},
    pass::Pass,
    rows::{Row, Rows},
    survey::pad,
    worker::Claim,
};
use crate::{
    BoxError, DType, Needs, Slot, Unequal,
    budget::{Access, Buffers, Refusal, Want, kernel_refusal},
    field::{FieldSpecs, Fit},
};

pub(super) struct Admission {
    row: Row,
    /// The scratch buffer, then the reservation for the heap.
    working: Buffers,
    /// Whether `row` is part of the batch.
    pub fits: bool,
}

impl Admission {
    /// Lets `execute` write a sample with its `own` fields, and pads those to the `batch`'s.
    pub fn fill(
        &mut self,
        own: Option<&FieldSpecs>,
        batch: &FieldSpecs,
        execute: impl FnOnce(Slot<'_>) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let scratch = self.working.first_mut().map_or(&mut [][..], |buffer| buffer);
        let Some(own) = own else { return execute(Slot { fields: self.row.fields(), scratch }) };
        let fields =
            self.row.fields().into_iter().zip(own).map(|(row, own)| &mut row[..own.bytes()]);
        execute(Slot { fields: fields.collect(), scratch })?;
        for ((row, own), batch) in self.row.fields().into_iter().zip(own).zip(batch) {
            if own.fit == Fit::Padded {
                let fill = if own.dtype == DType::I64 { own.fill } else { 0 }.to_ne_bytes();
                pad(row, &own.shape, &batch.shape, &fill[..own.dtype.size()]);
            }
        }
        Ok(())
    }
}

/// Applies the loader's setting, and gives the fields if any may differ within the batch.
pub(super) fn unequal_fields(needs: &mut Needs, unequal: Unequal) -> Option<FieldSpecs> {
    for field in
        needs.fields.iter_mut().filter(|field| field.fit == Fit::Exact && !field.is_free_to_keep)
    {
        field.fit = match unequal {
            Unequal::Raise => Fit::Exact,
            Unequal::Pad => Fit::Padded,
            Unequal::List => Fit::Listed,
        };
    }
    needs.fields.iter().any(|field| field.fit != Fit::Exact).then(|| needs.fields.clone())
}

/// If the sample has fields of its `own`, those of `demand` become the batch's.
pub(super) fn admit(
    pass: &Arc<Pass>,
    claim: &mut Claim,
    demand: &mut Demand,
    own: Option<&FieldSpecs>,
) -> Result<Admission, Box<Outcome>> {
    let mut state = pass.state();
    let at = state.window.iter().position(|assembly| assembly.id == claim.batch);
    // The result of a batch that has been abandoned is never looked at.
    let at = at.ok_or_else(|| Box::new(Outcome::Loaded))?;
    let (assembly, row) = (&mut state.window[at], claim.job.row);
    if let Some(own) = own {
        if claim.capacity == 1 && assembly.rows.is_none() {
            assembly.survey.add(row, own);
        }
        let fields = assembly.survey.batch_fields(row, own, claim.capacity);
        demand.needs.fields = fields.ok_or_else(|| Box::new(Outcome::Surveyed(own.clone())))?;
        if assembly.rows_to_allocate(&demand.needs.fields) == Allocation::OwnRow {
            return Err(Box::new(Outcome::Misfit(own.clone())));
        }
        assembly.own_fields.insert(row, own.clone());
    }
    let (fields, allocation) =
        (&demand.needs.fields, assembly.rows_to_allocate(&demand.needs.fields));
    let access = pass.access(&state, at, claim.job.overdraft);

    // Most samples join a batch that has its buffers, and need not hold two locks at once.
    if let Some(rows) = &state.window[at].rows
        && allocation == Allocation::Nothing
        && !claim.retrying
    {
        let row = rows.lend(row);
        drop(state);
        let working = match demand.working_bytes() {
            0 => Buffers::new(),
            _ => acquire(pass, claim, demand, &demand.working_wants(), access)?,
        };
        return Ok(Admission { row, working, fits: true });
    }

    let mut wants = match allocation {
        Allocation::Nothing => Default::default(),
        _ => row_wants(fields, allocation.rows(claim.capacity)),
    };
    if allocation == Allocation::Batch && demand.is_possible(pass, claim.capacity) {
        pass.floor.store(cost(&wants) + demand.working_bytes(), Relaxed);
    }
    wants.insert_from_slice(0, &demand.working_wants());
    let mut granted = acquire(pass, claim, demand, &wants, access)?;

    let Assembly { rows, survey, .. } = &mut state.window[at];
    let mut new_rows = |count| {
        Rows::new(fields.clone(), granted.drain(2..).collect(), count, survey.bounds(fields))
    };
    let row = match allocation {
        Allocation::OwnRow => new_rows(1).lend(0),
        _ => rows.get_or_insert_with(|| new_rows(claim.capacity)).lend(row),
    };
    if std::mem::take(&mut claim.retrying) {
        state.retrying = false;
        pass.staff(&mut state);
    }
    Ok(Admission { row, working: granted, fits: allocation != Allocation::OwnRow })
}

fn acquire(
    pass: &Pass,
    claim: &Claim,
    demand: &Demand,
    wants: &[Want],
    access: Access<'_>,
) -> Result<Buffers, Box<Outcome>> {
    if !demand.is_possible(pass, claim.capacity) {
        return Err(Box::new(Outcome::TooLarge(demand.clone())));
    }
    pass.engine.budget.ledger().acquire(wants, access).map_err(|why| {
        Box::new(match why {
            Refusal::NoRoom => Outcome::Refused(demand.clone()),
            Refusal::Kernel(cause) => Outcome::Fatal(kernel_refusal(&cause)),
        })
    })
}
