//! One batch while its samples are being loaded: what is left to do, and what the error policy makes
//! of failures. Workers record their results in it, and the consumer finishes it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use super::{
    demand::Demand,
    extents::BatchExtents,
    pass::Pass,
    rows::{Row, Rows},
};
use crate::{
    Batch, Error, OnError, SampleError,
    field::{FieldSpecs, Fit, can_share_a_batch, describe},
    hooks::ReadAheadGuard,
    order::{BatchOrder, EpochKey},
    stats::StageTimes,
};

/// With half of a dataset unreadable, this many draws all fail once in 10^19 samples.
pub const MAX_REPLACEMENTS: u32 = 64;

/// Keeps the files of some batches that are read ahead together.
pub(super) type SharedGuard = Arc<Mutex<Option<ReadAheadGuard>>>;

/// One attempt at filling one row.
#[derive(Clone, Debug)]
pub(super) struct Job {
    pub row: usize,
    pub index: u64,
    /// 0 for the sample that the order put here, then counting its replacements.
    pub attempt: u32,
    /// Whether it has failed because of another sample.
    pub has_bad_partner: bool,
    /// What it asked for when it was last refused.
    pub refused: Option<Box<Demand>>,
    pub may_exceed_limit: bool,
}

impl Job {
    fn new(row: usize, index: u64, attempt: u32) -> Self {
        Self { row, index, attempt, has_bad_partner: false, refused: None, may_exceed_limit: false }
    }
}

/// How a job ended.
pub(super) enum Outcome {
    Loaded,
    /// It loaded, but has other shapes than the batch's buffers, so it was not kept.
    OtherShape(FieldSpecs),
    /// It was only planned, since the buffers would have no room for these fields.
    Measured(FieldSpecs),
    Failed(SampleError),
    /// The budget has no room for it now.
    Refused(Demand),
    /// The budget will never have room for it.
    TooLarge(Demand),
    Fatal(Error),
}

pub(super) struct PendingBatch {
    /// Changes when the batch starts over, so that results of earlier work are ignored.
    pub id: u64,
    pub order: BatchOrder,
    pub rows: Option<Arc<Rows>>,
    /// The shapes that the buffers must have, once an earlier try has shown them.
    pub settled_specs: Option<FieldSpecs>,
    /// What the buffers have room for, if the samples are unequal.
    pub extents: BatchExtents,
    /// The fields of unequal samples, by row.
    pub own_fields: BTreeMap<usize, FieldSpecs>,
    /// Present once its files are being read ahead.
    pub read_ahead: Option<SharedGuard>,
    pub times: StageTimes,
    pub requeues: u64,
    on_error: OnError,
    /// All of its samples were skipped, so replacements are being loaded.
    is_refill: bool,
    next_row: usize,
    unfinished: usize,
    queued: BTreeMap<usize, Job>,
    /// Only the rows that did not simply load.
    exceptions: BTreeMap<usize, Outcome>,
    replacements: BTreeMap<usize, u64>,
    /// The failures that were skipped or replaced, by row and attempt.
    tolerated: BTreeMap<(usize, u32), SampleError>,
}

impl PendingBatch {
    pub fn new(id: u64, order: BatchOrder, on_error: OnError) -> Self {
        Self {
            id,
            rows: None,
            settled_specs: None,
            read_ahead: None,
            extents: BatchExtents::default(),
            own_fields: BTreeMap::new(),
            times: StageTimes::default(),
            requeues: 0,
            on_error,
            is_refill: false,
            next_row: 0,
            unfinished: order.indices.len(),
            queued: BTreeMap::new(),
            exceptions: BTreeMap::new(),
            replacements: BTreeMap::new(),
            tolerated: BTreeMap::new(),
            order,
        }
    }

    /// Starts the batch over. It returns the old state, which is to be dropped outside the lock.
    pub fn restart(&mut self, id: u64) -> Self {
        let mut fresh = Self::new(id, self.order.clone(), self.on_error);
        fresh.settled_specs = self.settled_specs.clone();
        fresh.is_refill = self.is_refill;
        fresh.read_ahead = self.read_ahead.take();
        fresh.extents = std::mem::take(&mut self.extents);
        fresh.times = self.times;
        fresh.requeues = self.requeues + self.next_row as u64;
        std::mem::replace(self, fresh)
    }

    pub fn is_complete(&self) -> bool {
        self.unfinished == 0
    }

    pub fn unclaimed(&self) -> usize {
        self.queued.len() + self.order.indices.len() - self.next_row
    }

    /// The job that is next in line, if the budget has refused it before.
    pub fn refused_job(&mut self) -> Option<&mut Job> {
        self.queued.values_mut().next().filter(|job| job.refused.is_some())
    }

    pub fn claim(&mut self) -> Option<Job> {
        if let Some((_, job)) = self.queued.pop_first() {
            return Some(job);
        }
        let row = self.next_row;
        let index = *self.order.indices.get(row)?;
        self.next_row += 1;
        Some(Job::new(row, index, 0))
    }

    /// The rows that a sample with these fields must allocate: all, none, or one of its own.
    pub fn rows_to_allocate(&self, fields: &FieldSpecs) -> Allocation {
        match (&self.rows, &self.settled_specs) {
            (Some(rows), _) if rows.specs() == fields => Allocation::Nothing,
            (None, settled) if settled.as_ref().is_none_or(|specs| specs == fields) => {
                Allocation::Batch
            }
            _ => Allocation::OwnRow,
        }
    }

    /// The bytes that admitting `demand` would take now.
    pub fn cost_of(&self, demand: &Demand) -> u64 {
        let rows = self.rows_to_allocate(&demand.needs.fields).rows(self.order.capacity);
        demand.working_bytes() + demand.batch_bytes(rows)
    }

    /// Notes how a job ended, and queues it again if it was refused or is to be replaced.
    pub fn record(&mut self, job: Job, outcome: Outcome, key: EpochKey, dataset_len: u64) {
        let Job { row, attempt, .. } = job;
        match outcome {
            Outcome::Refused(demand) => {
                self.requeues += 1;
                self.queued.insert(row, Job { refused: Some(Box::new(demand)), ..job });
                return;
            }
            // The partner is listed when its own turn comes.
            Outcome::Failed(_)
                if job.has_bad_partner
                    && self.on_error != OnError::Raise
                    && attempt < MAX_REPLACEMENTS =>
            {
                self.queued.insert(row, Job::new(row, job.index, attempt + 1));
                return;
            }
            Outcome::Failed(error)
                if self.on_error == OnError::Replace && attempt < MAX_REPLACEMENTS =>
            {
                self.tolerated.insert((row, attempt), error);
                let attempt = attempt + 1;
                let index = self.order.replacement(key, row, attempt, dataset_len);
                self.replacements.insert(row, index);
                self.queued.insert(row, Job::new(row, index, attempt));
                return;
            }
            Outcome::Loaded => {}
            // The batch is lost, and each of its other samples might wait as long for the same error.
            fatal @ Outcome::Fatal(_) => {
                self.unfinished -= self.unclaimed();
                self.queued.clear();
                self.next_row = self.order.indices.len();
                self.exceptions.insert(row, fatal);
            }
            exception => drop(self.exceptions.insert(row, exception)),
        }
        self.unfinished -= 1;
    }

    /// Whether a complete batch must be loaded again, and if so prepares for that.
    pub fn needs_another_try(&mut self) -> bool {
        if self.fatal_error().is_some() {
            return false;
        }
        let mut has_grown = false;
        for (&row, outcome) in &self.exceptions {
            if let Outcome::Measured(fields) = outcome {
                self.extents.add(row, fields);
                has_grown = true;
                self.settled_specs = None;
                // Measuring a batch does not count towards `requeues`.
                self.next_row = 0;
            }
        }
        if has_grown {
            return true;
        }
        if self.exceptions.len() < self.order.indices.len() {
            return false;
        }
        if self.on_error == OnError::Skip
            && self.exceptions.values().all(|e| matches!(e, Outcome::Failed(_)))
        {
            // Even where they are not wanted, replacements show whether anything loads at all.
            self.on_error = OnError::Replace;
            self.is_refill = true;
            return true;
        }
        // The sample that happened to shape the buffers has failed. Which one that was depends on
        // timing, and the result must not.
        let other_shape = self.exceptions.iter().find_map(|(&row, outcome)| match outcome {
            Outcome::OtherShape(specs) if specs.iter().all(|spec| spec.fit == Fit::Exact) => {
                Some(specs.clone())
            }
            Outcome::OtherShape(own) => self.extents.batch_fields(row, own, self.order.capacity),
            _ => None,
        });
        let again = self.settled_specs.is_none() && other_shape.is_some();
        self.settled_specs = self.settled_specs.take().or(other_shape);
        again
    }

    /// Lends out the rows that have loaded. The batch counts as incomplete until `take_back`.
    pub fn lend_loaded(&mut self) -> Option<(FieldSpecs, Vec<Row>)> {
        let rows = self.rows.as_ref().filter(|_| self.fatal_error().is_none())?;
        let loaded = (0..self.order.indices.len()).filter(|row| !self.exceptions.contains_key(row));
        self.unfinished += 1;
        Some((rows.specs().clone(), loaded.map(|row| rows.lend(row)).collect()))
    }

    pub fn take_back(&mut self) {
        self.unfinished -= 1;
    }

    /// The batch or its error, and the failures that the policy has covered up, in order. There is
    /// no batch if all of its samples are skipped, and no other rank waits for it.
    pub fn finish(mut self, pass: &Pass) -> (Result<Option<Batch>, Error>, Vec<SampleError>) {
        let checked = self.check(pass);
        if self.is_refill
            && !pass.settings.keeps_step
            && matches!(checked, Ok(_) | Err(Error::UnequalSamples { .. }))
        {
            self.tolerated.retain(|&(_, attempt), _| attempt == 0);
            return (Ok(None), self.tolerated.into_values().collect());
        }
        let result = checked.map(|kept| {
            let rows = self.rows.take().and_then(Arc::into_inner);
            let own: Vec<_> = kept.iter().filter_map(|row| self.own_fields.remove(row)).collect();
            let (specs, buffers) =
                rows.expect("a loaded row's writer is gone").into_packed(&kept, &own);
            let indices = kept.iter().map(|&row| self.index_at(row)).collect();
            Batch::new(
                indices,
                &specs,
                &own,
                buffers,
                (!pass.settings.short_lived).then_some(&pass.engine.budget),
            )
        });
        (result.map(Some), self.tolerated.into_values().collect())
    }

    fn fatal_error(&self) -> Option<&Error> {
        self.exceptions.values().find_map(|outcome| {
            if let Outcome::Fatal(error) = outcome { Some(error) } else { None }
        })
    }

    fn index_at(&self, row: usize) -> u64 {
        self.replacements.get(&row).copied().unwrap_or(self.order.indices[row])
    }

    /// The rows to deliver.
    fn check(&mut self, pass: &Pass) -> Result<Vec<usize>, Error> {
        if let Some(error) = self.fatal_error() {
            return Err(error.clone());
        }
        let capacity = self.order.capacity;
        let too_large = self.exceptions.iter().filter_map(|(&row, outcome)| match outcome {
            Outcome::TooLarge(demand) => {
                Some(demand.error(pass, self.index_at(row), capacity, demand.batch_bytes(capacity)))
            }
            _ => None,
        });
        if let Some(error) = too_large.rev().max_by_key(|error| error.required_bytes()) {
            return Err(error.into());
        }
        for (&row, outcome) in &self.exceptions {
            match (outcome, self.on_error) {
                (Outcome::Failed(error), OnError::Raise) => {
                    return Err(Error::Sample(error.clone()));
                }
                (Outcome::Failed(error), OnError::Skip) => {
                    drop(self.tolerated.insert((row, 0), error.clone()))
                }
                (Outcome::Failed(error), OnError::Replace) => {
                    return Err(Error::TooManyErrors {
                        count: u64::from(MAX_REPLACEMENTS) + 1,
                        last: error.clone(),
                        remedy: "No replacement loads: check the dataset's root and its storage",
                    });
                }
                _ => {}
            }
        }
        let specs_at = |row: usize| match self.exceptions.get(&row) {
            None => self
                .rows
                .as_ref()
                .map(|rows| (row, self.own_fields.get(&row).unwrap_or(rows.specs()))),
            Some(Outcome::OtherShape(specs)) => Some((row, specs)),
            Some(_) => None,
        };
        let loaded = || (0..self.order.indices.len()).filter_map(specs_at);
        let has_other_shape = |outcome: &Outcome| matches!(outcome, Outcome::OtherShape(_));
        if self.exceptions.values().any(has_other_shape) {
            let named = |(row, specs): (usize, &FieldSpecs)| {
                format!("{} has {}", pass.name(self.index_at(row)), describe(specs))
            };
            let first = loaded().next().expect("a sample of another shape has loaded");
            let second = loaded()
                .find(|other| !can_share_a_batch(other.1, first.1))
                .map_or_else(|| "had other shapes a moment before".to_owned(), named);
            return Err(Error::UnequalSamples { first: named(first), second });
        }
        Ok(loaded().map(|(row, _)| row).collect())
    }
}

/// The buffers that a sample must allocate: none, the whole batch's, or a row of its own because
/// its shapes are not the batch's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Allocation {
    Nothing,
    Batch,
    OwnRow,
}

impl Allocation {
    pub fn rows(self, capacity: usize) -> usize {
        match self {
            Self::Nothing => 0,
            Self::Batch => capacity,
            Self::OwnRow => 1,
        }
    }
}
