//! What this process may use of the machine: memory and cores, shared among local ranks. The default
//! budget, the default number of threads and the memory watch are worked out from these.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// 0 unless it has been stated.
static WORLD_SIZE: AtomicU64 = AtomicU64::new(0);

/// The process's peak resident memory by the kernel's count (`VmHWM`), in bytes.
pub fn peak_resident_bytes() -> Option<u64> {
    Some(figure(Path::new("/proc/self/status"), "VmHWM:")? << 10)
}

/// The process's resident memory by the kernel's count (`VmRSS`), in bytes.
pub fn resident_bytes() -> Option<u64> {
    Some(figure(Path::new("/proc/self/status"), "VmRSS:")? << 10)
}

/// A process's resident memory that no file backs, which the kernel therefore cannot reclaim.
/// `process` is its id, or `self`.
#[doc(hidden)]
pub fn anonymous_bytes(process: impl std::fmt::Display) -> Option<u64> {
    let pages = fs::read_to_string(format!("/proc/{process}/statm")).ok()?;
    let count = |column| pages.split(' ').nth(column)?.parse::<u64>().ok();
    let resident = count(1)?;
    let file_backed = count(2)?;
    Some(resident.saturating_sub(file_backed) * rustix::param::page_size() as u64)
}

/// The address space that `ulimit -v` leaves to this process, if it has such a limit.
pub(super) fn address_space_left() -> Option<u64> {
    let limit = rustix::process::getrlimit(rustix::process::Resource::As).current?;
    Some(limit.saturating_sub(figure(Path::new("/proc/self/status"), "VmSize:")? << 10))
}

/// The cores of this rank: those that affinity and quota allow, divided among local ranks.
pub fn cores() -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    let affinity = |process: String| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let mask = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed:"))?;
        Some(mask.chars().flat_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum::<u32>()
            as usize)
    };
    let own = affinity("thread-self".into()).unwrap_or(allowed);
    let launchers = affinity(std::os::unix::process::parent_id().to_string()).unwrap_or(own);
    share_of_cores(allowed, own, launchers, local_ranks() as usize)
}

/// `allowed` is the less of the quota and of `own`, which counts the cores that the rank may run on.
fn share_of_cores(allowed: usize, own: usize, launchers: usize, ranks: usize) -> usize {
    // A launcher that binds each rank to its own cores has divided them already. A quota is shared.
    let is_divided = allowed == own && own * ranks <= launchers;
    if is_divided { own } else { (allowed / ranks).max(1) }
}

/// States the ranks of the whole job, for one whose launcher sets no variables.
#[doc(hidden)]
pub fn set_world_size(ranks: u64) {
    WORLD_SIZE.store(ranks, Relaxed);
}

/// A quarter of the memory still available, divided among local ranks, or of the address space.
pub fn default_budget() -> u64 {
    const UNKNOWN_MACHINE: u64 = 4 << 30;
    let share = memory().map_or(UNKNOWN_MACHINE, |memory| memory.available) / local_ranks();
    share.min(address_space_left().unwrap_or(u64::MAX)) / 4
}

pub(crate) fn local_ranks() -> u64 {
    let gpus = || fs::read_dir("/proc/driver/nvidia/gpus").map_or(0, |gpus| gpus.count() as u64);
    let stated = |name: &str| (name == "WORLD_SIZE").then(|| WORLD_SIZE.load(Relaxed).to_string());
    ranks_from(|name| std::env::var(name).ok().or_else(|| stated(name)), gpus)
}

fn ranks_from(variable: impl Fn(&str) -> Option<String>, gpus: impl Fn() -> u64) -> u64 {
    // Slurm writes counts such as "4(x2),3".
    let count = |name| {
        let value = variable(name)?;
        value.trim().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok().filter(|&n| n > 0)
    };
    let tasks = [
        "SLURM_STEP_TASKS_PER_NODE",
        "SLURM_NTASKS_PER_NODE",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
        "MPI_LOCALNRANKS",
    ];
    let of_world = || {
        let nodes = ["SLURM_STEP_NUM_NODES", "SLURM_JOB_NUM_NODES", "SLURM_NNODES"]
            .into_iter()
            .find_map(count);
        let ranks = u64::div_ceil(count("WORLD_SIZE")?, nodes.unwrap_or(1));
        Some(if gpus() > 0 { ranks.min(gpus()) } else { ranks })
    };
    // A node's only task may start the ranks itself.
    let several_tasks = tasks.into_iter().find_map(count).filter(|&tasks| tasks > 1);
    count("LOCAL_WORLD_SIZE").or(several_tasks).or_else(of_world).unwrap_or(1)
}

/// The memory of the machine or of an enclosing cgroup.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Memory {
    pub limit: u64,
    /// Page cache counts as free.
    pub available: u64,
    pub is_cgroups: bool,
}

/// The memory of the machine or of the cgroup, whichever has the least left.
pub(crate) fn memory() -> Option<Memory> {
    tightest_memory(Path::new("/"))
}

fn tightest_memory(root: &Path) -> Option<Memory> {
    let bytes = |name| figure(&root.join("proc/meminfo"), name).map(|kib| kib << 10);
    let machine = bytes("MemAvailable:").map(|available| Memory {
        limit: bytes("MemTotal:").unwrap_or(available),
        available,
        is_cgroups: false,
    });
    let memberships = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let groups = memberships.lines().filter_map(|line| cgroup_memory(root, line));
    machine.into_iter().chain(groups).min_by_key(|memory| memory.available)
}

fn cgroup_memory(root: &Path, membership: &str) -> Option<Memory> {
    let (controllers, group) = membership.split_once(':')?.1.split_once(':')?;
    let (mount, limits, usage, prefix) = if controllers.is_empty() {
        ("sys/fs/cgroup", &["memory.max", "memory.high"][..], "memory.current", "")
    } else if controllers.split(',').any(|name| name == "memory") {
        ("sys/fs/cgroup/memory", &["memory.limit_in_bytes"][..], "memory.usage_in_bytes", "total_")
    } else {
        return None;
    };
    let number = |file: PathBuf| fs::read_to_string(file).ok()?.trim().parse::<u64>().ok();
    // In a container the group's own folder is often absent, and the mount's root stands for it.
    let rooms = Path::new(group.trim_start_matches('/')).ancestors().filter_map(|level| {
        let folder = root.join(mount).join(level);
        let stat = |name| figure(&folder.join("memory.stat"), &format!("{prefix}{name}"));
        let cache = stat("active_file").unwrap_or(0) + stat("inactive_file").unwrap_or(0);
        let used = number(folder.join(usage))?.saturating_sub(cache);
        // Above `memory.high` a job is not killed, but it crawls.
        let limit = limits.iter().filter_map(|name| number(folder.join(name))).min()?;
        Some(Memory { limit, available: limit.saturating_sub(used), is_cgroups: true })
    });
    rooms.min_by_key(|memory| memory.available)
}

/// The number after `name` in a file of `name number` lines.
fn figure(file: &Path, name: &str) -> Option<u64> {
    fs::read_to_string(file).ok()?.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        if words.next()? == name { words.next()?.parse().ok() } else { None }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn available(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [("proc/meminfo", "MemAvailable:  1000 kB")].iter().chain(files) {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        tightest_memory(root.path()).map(|memory| memory.available)
    }

    #[test]
    fn the_tightest_v2_ancestor_binds_and_page_cache_is_free() {
        let room = available(&[
            ("proc/self/cgroup", "0::/job/step"),
            ("sys/fs/cgroup/job/step/memory.max", "max"),
            ("sys/fs/cgroup/job/step/memory.current", "100"),
            ("sys/fs/cgroup/job/memory.max", "5000"),
            ("sys/fs/cgroup/job/memory.current", "4900"),
            ("sys/fs/cgroup/job/memory.stat", "anon 900\nactive_file 1000\ninactive_file 3000"),
        ]);
        assert_eq!(room, Some(4100));
    }

    #[test]
    fn a_v1_container_sees_its_limit_at_the_mount() {
        let room = available(&[
            ("proc/self/cgroup", "5:cpu:/docker/abc\n4:memory:/docker/abc"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "3000"),
            ("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 500"),
        ]);
        assert_eq!(room, Some(2500));
        assert_eq!(available(&[]), Some(1_024_000));
    }

    #[test]
    fn memory_high_binds_below_memory_max() {
        let room = available(&[
            ("proc/self/cgroup", "0::/"),
            ("sys/fs/cgroup/memory.max", "max"),
            ("sys/fs/cgroup/memory.high", "3000"),
            ("sys/fs/cgroup/memory.current", "1000"),
        ]);
        assert_eq!(room, Some(2000));
    }

    #[test]
    fn ranks_divide_a_quota_or_a_set_of_cores_that_they_share() {
        assert_eq!(share_of_cores(16, 128, 128, 4), 4);
        assert_eq!(share_of_cores(16, 16, 16, 4), 4);
        assert_eq!(share_of_cores(16, 16, 128, 4), 16);
        assert_eq!(share_of_cores(2, 2, 2, 8), 1);
    }

    #[test]
    fn local_ranks_follow_the_launcher() {
        let ranks = |set: &[(&str, &str)], gpus| {
            ranks_from(|name| set.iter().find(|v| v.0 == name).map(|v| v.1.to_owned()), || gpus)
        };
        assert_eq!(ranks(&[], 8), 1);
        assert_eq!(ranks(&[("LOCAL_WORLD_SIZE", "2"), ("WORLD_SIZE", "64")], 8), 2);
        assert_eq!(ranks(&[("SLURM_STEP_TASKS_PER_NODE", "4(x2),3")], 8), 4);
        assert_eq!(ranks(&[("OMPI_COMM_WORLD_LOCAL_SIZE", "3")], 8), 3);
        assert_eq!(ranks(&[("WORLD_SIZE", "64")], 8), 8);
        let one_task =
            |world| [("SLURM_NTASKS_PER_NODE", "1"), ("SLURM_NNODES", "2"), ("WORLD_SIZE", world)];
        assert_eq!((ranks(&one_task("8"), 8), ranks(&one_task("2"), 8)), (4, 1));
        assert_eq!(ranks(&[("WORLD_SIZE", "2"), ("LOCAL_WORLD_SIZE", "0")], 0), 2);
    }
}
