//! A dataset whose samples behave as a test tells them to.
#![allow(dead_code)]

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use forkless_core::*;

pub const KIB: usize = 1 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    InPlan,
    InExecute,
    Panic,
}

#[derive(Clone, Debug)]
pub struct Script {
    /// The length of the `data` field, in words of 8 bytes.
    pub words: usize,
    pub scratch: usize,
    pub heap: u64,
    pub growth_in_plan: u64,
    pub growth_in_execute: u64,
    pub micros: u64,
    pub fault: Fault,
}

impl Default for Script {
    fn default() -> Self {
        Self {
            words: 512,
            scratch: 0,
            heap: 0,
            growth_in_plan: 0,
            growth_in_execute: 0,
            micros: 0,
            fault: Fault::None,
        }
    }
}

pub struct Scripted {
    pub scripts: Vec<Script>,
    pub executed: AtomicUsize,
}

pub fn scripted(scripts: Vec<Script>) -> Arc<Scripted> {
    Arc::new(Scripted { scripts, executed: AtomicUsize::new(0) })
}

/// `len` samples of 4 KiB, after `change`.
pub fn dataset(len: usize, change: impl FnOnce(&mut [Script])) -> Arc<Scripted> {
    let mut scripts = vec![Script::default(); len];
    change(&mut scripts);
    scripted(scripts)
}

impl Dataset for Scripted {
    type Plan = u64;

    fn len(&self) -> u64 {
        self.scripts.len() as u64
    }

    fn plan(&self, sample: &mut Sample<'_>) -> Result<(u64, Needs), BoxError> {
        let script = &self.scripts[sample.index() as usize];
        sample.reserve(script.growth_in_plan)?;
        if script.fault == Fault::InPlan {
            return Err("bad header".into());
        }
        let needs =
            Needs::new().field("data", DType::I64, &[script.words]).field("label", DType::I64, &[]);
        Ok((sample.rng().next_u64(), needs.scratch(script.scratch).heap(script.heap)))
    }

    fn execute(
        &self,
        draw: u64,
        sample: &mut Sample<'_>,
        mut slot: Slot<'_>,
    ) -> Result<(), BoxError> {
        let script = &self.scripts[sample.index() as usize];
        self.executed.fetch_add(1, SeqCst);
        assert_eq!(slot.scratch.len(), script.scratch);
        slot.scratch.fill(draw as u8);
        slot.field(0).fill(draw);
        slot.field(1)[0] = sample.index();
        thread::sleep(Duration::from_micros(script.micros));
        sample.reserve(script.growth_in_execute)?;
        assert!(
            slot.scratch.iter().all(|&byte| byte == draw as u8),
            "another sample has this scratch"
        );
        match script.fault {
            Fault::InExecute => Err("bad pixels".into()),
            // Unlike `panic!`, this prints nothing.
            Fault::Panic => std::panic::resume_unwind(Box::new("a decoder's bug")),
            _ => Ok(()),
        }
    }

    fn path(&self, index: u64) -> Option<PathBuf> {
        Some(format!("file{index}.bin").into())
    }
}

/// Each sample's index and random draw, after checking that its rows are whole.
pub fn contents(batch: &Batch) -> Vec<(u64, u64)> {
    assert_eq!(batch["label"].values::<u64>(), batch.indices());
    let rows = batch["data"].values::<u64>().chunks(batch["data"].shape()[1]);
    let draws = rows.map(|row| {
        assert!(row.iter().all(|&word| word == row[0]));
        row[0]
    });
    batch.indices().iter().copied().zip(draws).collect()
}

pub fn indices(loader: &DataLoader) -> Vec<Vec<u64>> {
    loader
        .iter()
        .map(|batch| contents(&batch.unwrap()).iter().map(|sample| sample.0).collect())
        .collect()
}

pub fn budget_error(result: Option<Result<Batch, Error>>) -> BudgetError {
    match result {
        Some(Err(Error::Budget(error))) => error,
        other => panic!("expected a budget error, got {other:?}"),
    }
}

/// Long enough that only a hang exceeds it.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn eventually(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened that {what}");
        thread::sleep(Duration::from_micros(200));
    }
}

pub fn without_hanging<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(work()));
    receiver.recv_timeout(PATIENCE).expect("it hung or panicked")
}
