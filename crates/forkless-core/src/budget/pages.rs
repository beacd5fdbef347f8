//! Memory taken from the kernel and given straight back, which `malloc` does not promise.
#![allow(unsafe_code)]

use std::{io, ptr::NonNull, sync::LazyLock};

// SAFETY: `sysconf` has no preconditions.
static PAGE: LazyLock<usize> = LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as _);

/// Larger requests are cut to this, so that sums of them cannot overflow. No budget grants it.
const BEYOND_ANY_BUDGET: usize = 1 << 56;

/// What a mapping of `bytes` really occupies.
pub(crate) fn whole_pages(bytes: usize) -> usize {
    bytes.min(BEYOND_ANY_BUDGET).next_multiple_of(*PAGE)
}

/// A private anonymous mapping.
pub(crate) struct Pages {
    start: NonNull<u8>,
    len: usize,
    /// A driver's hold on the pages, which is dropped before they are unmapped.
    pub lock: Option<Box<dyn Send + Sync>>,
    /// Whether it was last used as working memory, of which any size may be asked next.
    pub is_scratch: bool,
}

// SAFETY: the mapping is owned like a `Box<[u8]>`.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Default for Pages {
    fn default() -> Self {
        Self { start: NonNull::<u128>::dangling().cast(), len: 0, lock: None, is_scratch: false }
    }
}

impl Pages {
    /// Changes the length to whole pages, keeping the contents. New bytes are zero.
    pub fn resize(&mut self, bytes: usize) -> io::Result<()> {
        let len = whole_pages(bytes);
        self.lock = None;
        if len == 0 {
            *self = Self::default();
            return Ok(());
        }
        // It does not see `mremap`, and takes the next use of an address that was left for a race.
        if cfg!(thread_sanitizer) && self.len > 0 {
            let (mut moved, kept) = (Self::default(), len.min(self.len));
            moved.resize(len)?;
            moved.bytes_mut()[..kept].copy_from_slice(&self.bytes()[..kept]);
            moved.is_scratch = self.is_scratch;
            *self = moved;
            return Ok(());
        }
        // SAFETY: a new mapping aliases nothing, and `&mut self` means that no slice of the old
        // one is alive when it moves.
        let start = unsafe {
            if self.len == 0 {
                let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
                libc::mmap(
                    std::ptr::null_mut(),
                    len,
                    libc::PROT_READ | libc::PROT_WRITE,
                    flags,
                    -1,
                    0,
                )
            } else {
                libc::mremap(self.start.as_ptr().cast(), self.len, len, libc::MREMAP_MAYMOVE)
            }
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        self.start = NonNull::new(start.cast()).expect("the kernel does not map address 0");
        self.len = len;
        // SAFETY: the range is ours, and this advice does not change its contents. A huge page
        // never reaches outside the mapping, so it stays within what was reserved.
        unsafe { libc::madvise(start, len, libc::MADV_HUGEPAGE) };
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `len` initialised bytes are mapped at `start` until `self` changes or drops.
        unsafe { std::slice::from_raw_parts(self.as_ptr(), self.len) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and `&mut self` makes the access exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.as_ptr(), self.len) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        self.lock = None;
        if self.len > 0 {
            // SAFETY: the mapping is ours and no slice of it outlives `self`.
            unsafe { libc::munmap(self.as_ptr().cast(), self.len) };
        }
    }
}

/// Gives the kernel up to `bytes` of the heap that this thread has just freed.
///
/// glibc keeps as much as 64 MiB at the top of each thread's arena, out of `malloc_trim`'s reach,
/// and the settings that prevent it would slow the whole process. So take the freed blocks again,
/// discard their pages, and free them untouched.
pub fn release_freed_heap(bytes: u64) {
    /// Below glibc's least `mmap` threshold, so that the blocks come from the arena.
    const BLOCK: usize = 120 << 10;
    /// The per-thread allowance covers this much, which keeps ordinary photos off this path.
    const NEGLIGIBLE: u64 = 256 << 10;
    const MOST_AN_ARENA_KEEPS: u64 = 128 << 20;
    if bytes <= NEGLIGIBLE {
        return;
    }
    let count = (bytes.min(MOST_AN_ARENA_KEEPS) as usize).div_ceil(BLOCK);
    let mut blocks: Vec<Vec<u8>> = (0..count).map(|_| Vec::with_capacity(BLOCK)).collect();
    for block in &mut blocks {
        let start = block.as_mut_ptr();
        let skipped = start.align_offset(*PAGE);
        let len = BLOCK.saturating_sub(skipped) / *PAGE * *PAGE;
        // SAFETY: the whole pages lie inside the block's spare capacity, whose contents are unused.
        unsafe { libc::madvise(start.wrapping_add(skipped).cast(), len, libc::MADV_DONTNEED) };
    }
}

/// Gives the kernel the freed pages that lie between blocks of the heap.
pub(crate) fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks what it changes.
    unsafe {
        libc::malloc_trim(0)
    };
}
