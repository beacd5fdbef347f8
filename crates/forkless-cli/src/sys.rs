//! What the `forkless` program needs that is particular to Linux.

/// The file of the running program, even if another file has taken its name since it started.
pub const THIS_PROGRAM: &str = "/proc/self/exe";
