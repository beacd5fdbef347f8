//! System calls about this process: its limit on open files, for reading ahead, and the calls by
//! which a helper process leaves nothing behind.
#![allow(unsafe_code)]

use std::{os::unix::process::parent_id, thread, time::Duration};

use rustix::process::{Resource, Signal, getrlimit, set_parent_process_death_signal};

/// How many files this process may have open, if there is a limit.
pub(crate) fn open_file_limit() -> Option<u64> {
    getrlimit(Resource::Nofile).current
}

/// Closes inherited files, turns core dumps off, and makes this process the out-of-memory killer's
/// first choice. A helper calls it before it opens any file.
pub(crate) fn detach() {
    // SAFETY: this is the start of a helper's work, when none of its own files are open. Where a
    // kernel lacks one of the calls, nothing changes.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::prctl(libc::PR_SET_NAME, c"forkless-helper".as_ptr());
    }
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
}

/// Starts a thread that ends this process once its parent has ended.
///
/// A helper cannot rely on the end of its socket for that. It does not read the socket while it is
/// busy, and a child that the parent has forked may keep the socket open.
pub(crate) fn exit_with_parent() {
    let parent = parent_id();
    // SIGCONT wakes a stopped helper, so that it can notice. SIGKILL would be wrong, because the
    // signal also comes when only the thread that started the helper ends.
    let _ = set_parent_process_death_signal(Some(Signal::CONT));
    thread::spawn(move || {
        while parent_id() == parent {
            thread::sleep(Duration::from_millis(500));
        }
        exit_at_once();
    });
}

/// Ends the process without the exit handlers, which a stuck decoder could hold up.
fn exit_at_once() -> ! {
    // SAFETY: the call has no preconditions.
    unsafe { libc::_exit(0) }
}
