//! Gets a planned sample its row of the batch and its working memory: both, or neither. A worker
//! calls it between planning a sample and executing it.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::{
    demand::{Demand, cost, row_requests},
    extents::pad,
    pass::Pass,
    pending::{Allocation, Outcome, PendingBatch},
    rows::{Row, Rows},
    worker::Claim,
};
use crate::{
    BoxError, DType, Needs, Slot, Unequal,
    budget::{Access, Buffers, Refusal, Request, kernel_refusal},
    field::{FieldSpecs, Fit},
};

/// The memory that a sample has been granted.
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

/// Applies the loader's `unequal` setting to the fields. If any of them may differ within the
/// batch, it returns a copy of all of them.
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

/// Grants the sample its memory, or gives the outcome that says why not.
///
/// `own` has the sample's fields if they may differ from other samples'. The fields in `demand`
/// are then replaced by those of the batch.
pub(super) fn admit(
    pass: &Arc<Pass>,
    claim: &mut Claim,
    demand: &mut Demand,
    own: Option<&FieldSpecs>,
) -> Result<Admission, Box<Outcome>> {
    let mut state = pass.state();
    let at = state.window.iter().position(|pending| pending.id == claim.batch);
    // The result of a batch that has been abandoned is never looked at.
    let at = at.ok_or_else(|| Box::new(Outcome::Loaded))?;
    let pending = &mut state.window[at];
    let row = claim.job.row;
    if let Some(own) = own {
        if claim.capacity == 1 && pending.rows.is_none() {
            pending.extents.add(row, own);
        }
        let fields = pending.extents.batch_fields(row, own, claim.capacity);
        demand.needs.fields = fields.ok_or_else(|| Box::new(Outcome::Measured(own.clone())))?;
        if pending.rows_to_allocate(&demand.needs.fields) == Allocation::OwnRow {
            return Err(Box::new(Outcome::OtherShape(own.clone())));
        }
        pending.own_fields.insert(row, own.clone());
    }
    let fields = &demand.needs.fields;
    let allocation = pending.rows_to_allocate(fields);
    let access = pass.access(&state, at, claim.job.may_exceed_limit);

    // Most samples join a batch that has its buffers, and need not hold two locks at once.
    if let Some(rows) = &state.window[at].rows
        && allocation == Allocation::Nothing
        && !claim.retrying
    {
        let row = rows.lend(row);
        drop(state);
        let working = match demand.working_bytes() {
            0 => Buffers::new(),
            _ => acquire(pass, claim, demand, &demand.working_requests(), access)?,
        };
        return Ok(Admission { row, working, fits: true });
    }

    let mut requests = match allocation {
        Allocation::Nothing => Default::default(),
        Allocation::Batch | Allocation::OwnRow => {
            row_requests(fields, allocation.rows(claim.capacity))
        }
    };
    if allocation == Allocation::Batch && demand.is_possible(pass, claim.capacity) {
        pass.minimum_bytes.store(cost(&requests) + demand.working_bytes(), Relaxed);
    }
    requests.insert_from_slice(0, &demand.working_requests());
    let mut granted = acquire(pass, claim, demand, &requests, access)?;

    let PendingBatch { rows, extents, .. } = &mut state.window[at];
    let mut new_rows = |count| {
        Rows::new(fields.clone(), granted.drain(2..).collect(), count, extents.bounds(fields))
    };
    let row = match allocation {
        Allocation::OwnRow => new_rows(1).lend(0),
        Allocation::Nothing | Allocation::Batch => {
            rows.get_or_insert_with(|| new_rows(claim.capacity)).lend(row)
        }
    };
    if std::mem::take(&mut claim.retrying) {
        state.retrying = false;
        pass.start_worker(&mut state);
    }
    Ok(Admission { row, working: granted, fits: allocation != Allocation::OwnRow })
}

fn acquire(
    pass: &Pass,
    claim: &Claim,
    demand: &Demand,
    requests: &[Request],
    access: Access<'_>,
) -> Result<Buffers, Box<Outcome>> {
    if !demand.is_possible(pass, claim.capacity) {
        return Err(Box::new(Outcome::TooLarge(demand.clone())));
    }
    pass.engine.budget.ledger().acquire(requests, access).map_err(|why| {
        Box::new(match why {
            Refusal::NoRoom => Outcome::Refused(demand.clone()),
            Refusal::Kernel(cause) => Outcome::Fatal(kernel_refusal(&cause)),
        })
    })
}
