//! Returns freed heap memory to the kernel, which glibc would otherwise keep. The engine calls this
//! after each sample, and the cache after it has dropped entries.
#![allow(unsafe_code)]

use super::{machine::address_space_left, pages::PAGE_BYTES};

/// Gives the kernel up to `bytes` of the heap that this thread has just freed.
///
/// glibc keeps as much as 64 MiB at the top of each thread's arena, out of `malloc_trim`'s reach,
/// and the settings that prevent it would slow the whole process. So take the freed blocks again,
/// discard their pages, and free them untouched.
pub fn release_freed_heap(bytes: u64) {
    /// Below glibc's least `mmap` threshold, so that the blocks come from the arena.
    const BLOCK: usize = 120 << 10;
    /// The per-thread allowance covers this much, which keeps ordinary JPEGs and PNGs off this path.
    const NEGLIGIBLE: u64 = 384 << 10;
    const MOST_AN_ARENA_KEEPS: u64 = 128 << 20;
    if bytes <= NEGLIGIBLE {
        return;
    }
    // The blocks may be new memory, and other threads abort if they find none left.
    let spare = address_space_left().map_or(u64::MAX, |left| left / 8);
    let count = (bytes.min(MOST_AN_ARENA_KEEPS).min(spare) as usize).div_ceil(BLOCK);
    let take = |_| {
        let mut block = Vec::<u8>::new();
        block.try_reserve_exact(BLOCK).is_ok().then_some(block)
    };
    let mut blocks: Vec<_> = (0..count).map_while(take).collect();
    for block in &mut blocks {
        let start = block.as_mut_ptr();
        let skipped = start.align_offset(*PAGE_BYTES);
        let len = BLOCK.saturating_sub(skipped) / *PAGE_BYTES * *PAGE_BYTES;
        // SAFETY: the whole pages lie inside the block's spare capacity, whose contents are unused.
        unsafe { libc::madvise(start.wrapping_add(skipped).cast(), len, libc::MADV_DONTNEED) };
    }
}

/// Makes glibc keep up to `bytes` of freed heap for the next allocations, whose pages then need no
/// faults. It holds for the whole process, and so is for helper processes only.
pub fn keep_freed_heap(bytes: u64) {
    #[cfg(target_env = "gnu")]
    for setting in [libc::M_TRIM_THRESHOLD, libc::M_MMAP_THRESHOLD] {
        // SAFETY: it takes no pointer, and locks what it changes.
        unsafe { libc::mallopt(setting, bytes as libc::c_int) };
    }
}

/// Gives the kernel the freed pages that lie between blocks of the heap.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks what it changes.
    unsafe {
        libc::malloc_trim(0)
    };
}
