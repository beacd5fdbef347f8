//! The few calls of CUDA's driver that pinning needs. It is loaded at run time, so one wheel serves
//! machines with and without it.
#![allow(unsafe_code)]

use std::{
    ffi::{c_int, c_uint, c_void},
    sync::Mutex,
};

use forkless_core::dataset_api::lock;
use libloading::Library;

const NOT_READY: c_int = 600;
const RELAXED_CAPTURE: c_int = 2;
const PORTABLE: c_uint = 1;
const BLOCKING_SYNC_WITHOUT_TIMING: c_uint = 1 | 2;

/// A context or an event. The driver allows either to be used from any thread.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub struct Handle(usize);

macro_rules! functions {
    ($($field:ident = $name:literal($($argument:ty),*);)*) => {
        pub struct Driver {
            $($field: (&'static str, unsafe extern "C" fn($($argument),*) -> c_int),)*
            /// Absent before CUDA 12.5.
            record_context: Option<unsafe extern "C" fn(Handle, Handle) -> c_int>,
            /// The primary context of each device, once retained. They are never released.
            contexts: Mutex<Vec<(c_int, Handle)>>,
        }

        impl Driver {
            pub fn load(path: &str) -> Result<Self, String> {
                let failed = |error: libloading::Error| format!("CUDA's driver cannot be loaded: {error}");
                // SAFETY: the library is the driver, whose functions have these types in cuda.h.
                // It is leaked, so the pointers stay valid.
                unsafe {
                    let library = Box::leak(Box::new(Library::new(path).map_err(failed)?));
                    Ok(Self {
                        $($field: ($name, *library.get($name.as_bytes()).map_err(failed)?),)*
                        record_context: library.get(b"cuCtxRecordEvent").ok().map(|symbol| *symbol),
                        contexts: Mutex::default(),
                    })
                }
            }
        }
    };
}

functions! {
    init = "cuInit"(c_uint);
    device_count = "cuDeviceGetCount"(*mut c_int);
    device = "cuDeviceGet"(*mut c_int, c_int);
    context_state = "cuDevicePrimaryCtxGetState"(c_int, *mut c_uint, *mut c_int);
    retain_context = "cuDevicePrimaryCtxRetain"(*mut Handle, c_int);
    push_context = "cuCtxPushCurrent_v2"(Handle);
    pop_context = "cuCtxPopCurrent_v2"(*mut Handle);
    synchronize_context = "cuCtxSynchronize"();
    register = "cuMemHostRegister_v2"(*mut c_void, usize, c_uint);
    unregister = "cuMemHostUnregister"(*mut c_void);
    swap_capture_mode = "cuThreadExchangeStreamCaptureMode"(*mut c_int);
    create_event = "cuEventCreate"(*mut Handle, c_uint);
    query_event = "cuEventQuery"(Handle);
    synchronize_event = "cuEventSynchronize"(Handle);
    destroy_event = "cuEventDestroy_v2"(Handle);
}

macro_rules! call {
    ($function:expr $(, $argument:expr)*) => {
        // SAFETY: every handle came from this driver, and every pointer is to a live local of the
        // right type. Addresses of host memory are looked up, not read or written.
        check($function.0, unsafe { $function.1($($argument),*) })
    };
}

fn check(function: &str, status: c_int) -> Result<(), String> {
    match status {
        0 => Ok(()),
        code => Err(format!(
            "{function} failed with CUDA error {code}. Try without pin_memory and device"
        )),
    }
}

impl Driver {
    /// The contexts that a copy could be under way in: one for each device that is in use.
    pub fn active_contexts(&self) -> Result<Vec<Handle>, String> {
        let mut count = 0;
        let mut active = Vec::new();
        call!(self.init, 0)?;
        call!(self.device_count, &mut count)?;
        for ordinal in 0..count {
            let (mut device, mut flags, mut is_active) = (0, 0, 0);
            call!(self.device, &mut device, ordinal)?;
            call!(self.context_state, device, &mut flags, &mut is_active)?;
            if is_active != 0 {
                active.push(self.context(device)?);
            }
        }
        Ok(active)
    }

    fn context(&self, device: c_int) -> Result<Handle, String> {
        let mut contexts = lock(&self.contexts);
        if let Some(&(_, context)) = contexts.iter().find(|known| known.0 == device) {
            return Ok(context);
        }
        let mut context = Handle::default();
        call!(self.retain_context, &mut context, device)?;
        contexts.push((device, context));
        Ok(context)
    }

    fn within<T>(
        &self,
        context: Handle,
        work: impl FnOnce() -> Result<T, String>,
    ) -> Result<T, String> {
        call!(self.push_context, context)?;
        let result = work();
        call!(self.pop_context, &mut Handle::default()).and(result)
    }

    /// Page-locks host memory for every context.
    pub fn lock_pages(&self, context: Handle, address: usize, len: usize) -> Result<(), String> {
        self.within(context, || call!(self.register, address as *mut c_void, len, PORTABLE))
    }

    /// Any thread that evicts a buffer calls it, so it must not break a graph that another captures.
    pub fn unlock_pages(&self, context: Handle, address: usize) -> Result<(), String> {
        let mut mode = RELAXED_CAPTURE;
        call!(self.swap_capture_mode, &mut mode)?;
        let unlocked = self.within(context, || call!(self.unregister, address as *mut c_void));
        call!(self.swap_capture_mode, &mut mode).and(unlocked)
    }

    /// An event after all that has been queued on any stream of `context`. An older driver cannot
    /// record one, so this then waits for that work instead, and gives none.
    pub fn record(&self, context: Handle) -> Result<Option<Handle>, String> {
        self.within(context, || {
            let Some(record) = self.record_context else {
                return call!(self.synchronize_context).map(|()| None);
            };
            let mut event = Handle::default();
            call!(self.create_event, &mut event, BLOCKING_SYNC_WITHOUT_TIMING)?;
            let recorded = call!(("cuCtxRecordEvent", record), context, event);
            recorded
                .map(|()| Some(event))
                .or_else(|error| call!(self.destroy_event, event).and(Err(error)))
        })
    }

    /// Whether the event has happened. If so it is destroyed.
    pub fn finish(&self, event: Handle, wait: bool) -> Result<bool, String> {
        let (name, function) = if wait { self.synchronize_event } else { self.query_event };
        // SAFETY: the event came from `record` and has not been destroyed.
        match unsafe { function(event) } {
            NOT_READY => Ok(false),
            status => {
                check(name, status).and_then(|()| call!(self.destroy_event, event)).map(|()| true)
            }
        }
    }
}
