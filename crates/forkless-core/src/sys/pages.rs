//! Memory that is mapped from the kernel and unmapped on drop. It backs the budget's buffers,
//! because `malloc` does not promise to return freed memory to the kernel.
#![allow(unsafe_code)]

use std::{io, ptr::NonNull, sync::LazyLock};

use super::machine::address_space_left;

pub(super) static PAGE_BYTES: LazyLock<usize> = LazyLock::new(rustix::param::page_size);

/// Larger requests are cut to this, so that sums of them cannot overflow. No budget grants it.
const BEYOND_ANY_BUDGET: usize = 1 << 56;

/// Of the address space under `ulimit -v`. A refused mapping is an error, but a refused `malloc` aborts.
const LEFT_FOR_THE_HEAP: u64 = 32 << 20;

/// What a mapping of `bytes` really occupies.
pub(crate) fn whole_pages(bytes: usize) -> usize {
    bytes.min(BEYOND_ANY_BUDGET).next_multiple_of(*PAGE_BYTES)
}

/// A private anonymous mapping.
pub(crate) struct Pages {
    start: NonNull<u8>,
    len: usize,
    /// Keeps the pages locked for a GPU's driver. It is dropped before they are unmapped.
    pub lock: Option<Box<dyn Send + Sync>>,
    /// Whether it was last used as working memory. The pool reuses those for requests of any size.
    pub is_scratch: bool,
}

// SAFETY: the mapping is owned like a `Box<[u8]>`.
unsafe impl Send for Pages {}
// SAFETY: as with a `Box<[u8]>`, a shared reference gives only shared slices.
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
        let needed = len.saturating_sub(self.len) as u64 + LEFT_FOR_THE_HEAP;
        if len > self.len && address_space_left().is_some_and(|left| left < needed) {
            return Err(io::Error::from_raw_os_error(libc::ENOMEM));
        }
        // ThreadSanitizer does not see `mremap`, and would report the next use of the old address
        // as a race. So under it the contents are copied to a new mapping.
        if cfg!(thread_sanitizer) && self.len > 0 {
            let kept = len.min(self.len);
            let mut moved = Self::default();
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
