//! Names the files that are being decoded when a fatal signal arrives. The `Reader` lists each file
//! here while it decodes it in this process.
#![allow(unsafe_code)]

use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::{
        OnceLock,
        atomic::{
            AtomicBool, AtomicU8, AtomicU32, AtomicUsize,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
};

const SIGNALS: [(c_int, &str); 5] = [
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGABRT, "SIGABRT"),
];
/// Of a longer path, only this many bytes at the end are kept.
const PATH_BYTES: usize = 1024;

/// A handler may neither lock nor allocate, so paths are copied into these.
struct Entry {
    /// The thread that has it, or 0.
    thread: AtomicU32,
    len: AtomicUsize,
    path: [AtomicU8; PATH_BYTES],
}

static ENTRIES: [Entry; 512] = [const {
    Entry {
        thread: AtomicU32::new(0),
        len: AtomicUsize::new(0),
        path: [const { AtomicU8::new(0) }; _],
    }
}; _];
static EARLIER_HANDLERS: OnceLock<[libc::sigaction; SIGNALS.len()]> = OnceLock::new();

thread_local! {
    /// The entry that the thread had last, which is nearly always still free.
    static LAST_ENTRY: Cell<usize> = const { Cell::new(0) };
}

/// Lists a file until it is dropped.
pub(crate) struct InFlight(Option<&'static Entry>);

impl InFlight {
    pub fn enter(path: Option<&Path>) -> Self {
        static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
        if !IS_INSTALLED.load(Relaxed) && !IS_INSTALLED.swap(true, Relaxed) {
            install();
        }
        let Some(path) = path else { return Self(None) };
        let me = this_thread();
        let claim =
            |&at: &usize| ENTRIES[at].thread.compare_exchange(0, me, Acquire, Relaxed).is_ok();
        let Some(at) = [LAST_ENTRY.get()].into_iter().chain(0..ENTRIES.len()).find(claim) else {
            return Self(None);
        };
        LAST_ENTRY.set(at);
        let entry = &ENTRIES[at];
        let path = path.as_os_str().as_bytes();
        let path = &path[path.len().saturating_sub(PATH_BYTES)..];
        for (to, &byte) in entry.path.iter().zip(path) {
            to.store(if byte.is_ascii_control() { b'?' } else { byte }, Relaxed);
        }
        entry.len.store(path.len(), Release);
        Self(Some(entry))
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if let Some(entry) = self.0 {
            entry.len.store(0, Relaxed);
            entry.thread.store(0, Release);
        }
    }
}

fn this_thread() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

fn install() {
    // SAFETY: a zeroed action is valid, and `handle` has the signature that SA_SIGINFO asks for.
    // The earlier handlers are known before ours can run.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        EARLIER_HANDLERS.get_or_init(|| {
            SIGNALS.map(|(signal, _)| {
                let mut earlier = action;
                libc::sigaction(signal, std::ptr::null(), &mut earlier);
                earlier
            })
        });
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        for (signal, _) in SIGNALS {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(at) = SIGNALS.iter().position(|known| known.0 == signal) else { return };
    let Some(earlier) = EARLIER_HANDLERS.get().map(|handlers| &handlers[at]) else { return };
    report(SIGNALS[at].1);
    // SAFETY: the earlier handler is called as its flags say that it was written to be.
    unsafe {
        match earlier.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, earlier, std::ptr::null_mut());
                libc::raise(signal);
            }
            handler if earlier.sa_flags & libc::SA_SIGINFO != 0 => {
                type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
                std::mem::transmute::<usize, WithInfo>(handler)(signal, info, context);
            }
            handler => std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

fn report(signal: &str) {
    // A runtime such as Java's survives these signals, and may get many.
    static REPORTS: AtomicUsize = AtomicUsize::new(0);
    let listed = || ENTRIES.iter().filter(|entry| entry.len.load(Acquire) > 0);
    let is_mine = |entry: &Entry| entry.thread.load(Relaxed) == this_thread();
    let is_ours = listed().any(is_mine);
    if listed().next().is_none() || (REPORTS.fetch_add(1, Relaxed) > 0 && !is_ours) {
        return;
    }
    say(&[b"\nforkless: ", signal.as_bytes(), b" arrived while these files were being decoded:\n"]);
    for entry in listed() {
        let mut path = [0; PATH_BYTES];
        let len = entry.len.load(Acquire);
        path.iter_mut().zip(&entry.path).for_each(|(to, byte)| *to = byte.load(Relaxed));
        say(&[
            b"  ",
            &path[..len],
            if is_mine(entry) { b"  <- on the thread that crashed\n" } else { b"\n" },
        ]);
    }
    if !is_ours {
        say(&[b"It came to another thread, so the cause may lie outside forkless.\n"]);
    }
    say(&[b"Remove the file at fault, or turn on isolate, which makes a decoder's crash an error of that one sample.\n"]);
}

fn say(parts: &[&[u8]]) {
    for part in parts {
        // SAFETY: the pointer and the length are a slice's.
        unsafe { libc::write(libc::STDERR_FILENO, part.as_ptr().cast(), part.len()) };
    }
}
