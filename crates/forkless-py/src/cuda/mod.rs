//! Page-locked batches, for a loader with `pin_memory` or `device`.
//!
//! torch's events guard only memory that torch itself has pinned. So when Python drops a batch, its
//! buffers wait here, and return to the pool only once every copy that could be reading them has ended.

mod driver;

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, OnceLock},
};

use driver::{Driver, Handle};
use forkless::Field;
use forkless_core::{Buffer, dataset_api::lock};
use pyo3::prelude::*;

use crate::{errors, process::ProcessLocal};

/// One for the process, since one loader may need the room that another's batches take.
static FENCES: OnceLock<ProcessLocal<Arc<Fences>>> = OnceLock::new();

/// Holds dropped buffers until the GPU has finished with them.
pub struct Fences {
    driver: Arc<Driver>,
    /// Buffers that Python has dropped since events were last recorded.
    released: Mutex<Vec<Field>>,
    /// Oldest first: the events still to happen, and the buffers that wait for them.
    fenced: Mutex<VecDeque<(Vec<Handle>, Vec<Field>)>>,
}

/// Unlocks a buffer's pages on drop.
struct PageLock {
    driver: Arc<Driver>,
    context: Handle,
    address: usize,
}

impl Drop for PageLock {
    fn drop(&mut self) {
        // This fails only once the driver has shut down, which unlocks everything.
        let _ = self.driver.unlock_pages(self.context, self.address);
    }
}

impl Fences {
    pub fn of_process() -> Option<Arc<Self>> {
        FENCES
            .get()
            .filter(|fences| !fences.is_inherited())
            .map(|fences| fences.even_if_inherited().clone())
    }

    pub fn pin(&self, buffer: &mut Buffer) -> Result<(), String> {
        buffer.lock_pages_once(|address, len| {
            let context = *self.driver.active_contexts()?.first().ok_or("no GPU is in use")?;
            self.driver.lock_pages(context, address, len)?;
            Ok(Box::new(PageLock { driver: self.driver.clone(), context, address }))
        })
    }

    /// It calls no driver, since a tensor can be freed anywhere, even while a graph is captured.
    pub fn release(&self, field: Field) {
        lock(&self.released).push(field);
    }

    /// Returns to the pool the buffers whose copies have ended, and says whether there were any.
    /// With `wait`, that is all of them.
    pub fn reclaim(&self, wait: bool) -> Result<bool, String> {
        let mut fenced = lock(&self.fenced);
        let mut released = std::mem::take(&mut *lock(&self.released));
        if !released.is_empty() {
            match self.record() {
                Ok(events) => fenced.push_back((events, released)),
                Err(error) => {
                    lock(&self.released).append(&mut released);
                    return Err(error);
                }
            }
        }
        let before = fenced.len();
        while let Some((events, _)) = fenced.front_mut() {
            match events.last() {
                Some(&event) if self.driver.finish(event, wait)? => drop(events.pop()),
                Some(_) => break,
                None => drop(fenced.pop_front()),
            }
        }
        Ok(fenced.len() < before)
    }

    fn record(&self) -> Result<Vec<Handle>, String> {
        let contexts = self.driver.active_contexts()?;
        contexts.into_iter().filter_map(|context| self.driver.record(context).transpose()).collect()
    }
}

#[pyclass(frozen, module = "forkless._native")]
pub struct Pinning(pub Arc<Fences>);

#[pymethods]
impl Pinning {
    /// The first call of a process decides the driver's library.
    #[new]
    fn new(library: &str) -> PyResult<Self> {
        if FENCES.get().is_none() {
            let driver = Arc::new(Driver::load(library).map_err(errors::general)?);
            let fences = Fences { driver, released: Mutex::default(), fenced: Mutex::default() };
            FENCES.get_or_init(|| ProcessLocal::new(Arc::new(fences)));
        }
        let forked = || {
            errors::general(
                "CUDA cannot be used after a fork. Use the spawn start method, or no pin_memory",
            )
        };
        Fences::of_process().map(Self).ok_or_else(forked)
    }

    /// Waits for the copies out of batches that have been dropped, and frees their room.
    fn drain(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| Fences::of_process().map_or(Ok(false), |fences| fences.reclaim(true)))
            .map(drop)
            .map_err(errors::general)
    }
}
