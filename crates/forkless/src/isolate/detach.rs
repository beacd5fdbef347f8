//! The system calls by which a helper leaves nothing behind.
#![allow(unsafe_code)]

/// Closes inherited files, gives up core dumps, and offers itself first to the out-of-memory killer.
pub(super) fn detach() {
    // SAFETY: this is the start of a helper's work, when none of its own files are open. Where a
    // kernel lacks one of the calls, nothing changes.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::prctl(libc::PR_SET_NAME, c"forkless-helper".as_ptr());
    }
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
}

/// Ends the process without the exit handlers, which a stuck decoder could hold up.
pub(super) fn exit_at_once() -> ! {
    // SAFETY: the call has no preconditions.
    unsafe { libc::_exit(0) }
}
