//! A safe wrapper around `shim.c`, which calls libjpeg. The rest of `jpeg` decodes through it.
#![allow(unsafe_code)]

use std::{
    cell::Cell,
    ffi::{CStr, c_char, c_int, c_uint, c_void},
    marker::PhantomData,
    ops::Range,
    ptr::NonNull,
};

// The shim calls the libjpeg inside this crate's library.
use turbojpeg_sys as _;

use super::{
    Frame,
    huffman::{Block, BlockCoding, Entropy},
    tables::Definition,
};
use crate::ImageError;

#[repr(C)]
struct Request {
    data: *const u8,
    len: usize,
    arena: *mut u8,
    arena_len: usize,
    width: c_uint,
    height: c_uint,
    components: c_uint,
    divisor: c_uint,
    left: c_uint,
    columns: c_uint,
}

#[repr(C)]
#[derive(Default)]
struct Scan<'a> {
    start: usize,
    blocks: c_uint,
    restart_interval: c_uint,
    mcus_across: c_uint,
    block: [ScanBlock<'a>; 10],
}

#[repr(C)]
#[derive(Default)]
struct ScanBlock<'a> {
    component: c_uint,
    is_one_pixel: c_uint,
    tables: [RawTable<'a>; 2],
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct RawTable<'a> {
    counts: Option<&'a [u8; 16]>,
    symbols: Option<&'a [u8; 256]>,
}

type NextMcu = unsafe extern "C" fn(*mut c_void, *mut Block, usize) -> bool;

unsafe extern "C" {
    fn forkless_jpeg_scan(decoder: *mut c_void, data: *const u8, scan: *mut Scan<'_>) -> bool;
    fn forkless_jpeg_use(decoder: *mut c_void, next: NextMcu, entropy: *mut c_void);
    safe fn forkless_jpeg_new() -> *mut c_void;
    fn forkless_jpeg_start(decoder: *mut c_void, request: *const Request) -> c_int;
    fn forkless_jpeg_skip(decoder: *mut c_void, rows: c_uint) -> c_int;
    fn forkless_jpeg_read(
        decoder: *mut c_void,
        output: *mut u8,
        stride: usize,
        rows: c_uint,
    ) -> c_int;
    fn forkless_jpeg_finish(decoder: *mut c_void, unread: usize) -> c_int;
    fn forkless_jpeg_message(decoder: *mut c_void) -> *const c_char;
    fn forkless_jpeg_free(decoder: *mut c_void);
}

/// One image being decoded. No state carries over to the next, and none is used after an error.
pub(super) struct Decoder<'a> {
    raw: NonNull<c_void>,
    row_len: usize,
    data: &'a [u8],
    /// An owned box, which the shim also points to.
    entropy: Option<NonNull<Entropy<'a>>>,
    has_given_up: Cell<bool>,
    arena: PhantomData<&'a mut [u8]>,
}

impl<'a> Decoder<'a> {
    /// Fails unless the file has the frame's size and components, and exactly `columns` can be had.
    pub fn start(
        data: &'a [u8],
        frame: &Frame,
        arena: &'a mut [u8],
        columns: Range<usize>,
    ) -> Result<Self, ImageError> {
        let size = frame.size;
        let components = frame.sampling.len();
        let raw = NonNull::new(forkless_jpeg_new());
        let raw = raw.ok_or_else(|| ImageError::Io(std::io::ErrorKind::OutOfMemory.into()))?;
        let decoder = Self {
            raw,
            row_len: columns.len() * components,
            data,
            entropy: None,
            has_given_up: Cell::new(false),
            arena: PhantomData,
        };
        let request = Request {
            data: data.as_ptr(),
            len: data.len(),
            arena: arena.as_mut_ptr(),
            arena_len: arena.len(),
            width: size.width as c_uint,
            height: size.height as c_uint,
            components: components as c_uint,
            divisor: frame.divisor as c_uint,
            left: columns.start as c_uint,
            columns: columns.len() as c_uint,
        };
        // SAFETY: the decoder is new, and it borrows both slices for as long as it lives.
        decoder.check(unsafe { forkless_jpeg_start(raw.as_ptr(), &request) })?;
        Ok(decoder)
    }

    /// Puts our entropy decoder in the place of libjpeg's, if the file is of a kind that it reads.
    /// Only the MCUs in `wanted` of each row get their coefficients.
    pub fn use_own_entropy_decoder(&mut self, wanted: Range<usize>) {
        let mut scan = Scan::default();
        // SAFETY: the decoder has started on `data`. The tables that it points `scan` to stay as
        // they are until it reads on, and `Entropy` keeps no reference to them.
        let is_plain =
            unsafe { forkless_jpeg_scan(self.raw.as_ptr(), self.data.as_ptr(), &mut scan) };
        if self.entropy.is_some() || !is_plain {
            return;
        }
        let blocks = scan.block[..scan.blocks as usize].iter().map(|block| {
            let [dc, ac] = block
                .tables
                .map(|table| Some(Definition { counts: table.counts?, symbols: table.symbols? }));
            Some(BlockCoding {
                component: block.component as usize,
                is_one_pixel: block.is_one_pixel != 0,
                dc: dc?,
                ac: ac?,
            })
        });
        let Some(blocks) = blocks.collect::<Option<Vec<_>>>() else { return };
        let interval = scan.restart_interval as usize;
        let across = scan.mcus_across as usize;
        let entropy = Entropy::new(&self.data[scan.start..], &blocks, interval, across, wanted);
        let entropy = *self.entropy.insert(NonNull::from(Box::leak(Box::new(entropy))));
        // SAFETY: the box lives until the decoder is freed, and is of the type that the function takes.
        unsafe {
            forkless_jpeg_use(self.raw.as_ptr(), fastest_next_mcu(), entropy.as_ptr().cast())
        };
    }

    /// Whether the last error is only that our entropy decoder met irregular data.
    pub fn has_given_up(&self) -> bool {
        self.has_given_up.get()
    }

    /// Returns `rows`.
    pub fn skip(&mut self, rows: usize) -> Result<usize, ImageError> {
        // SAFETY: the decoder is alive, and libjpeg checks its own state.
        self.check(unsafe { forkless_jpeg_skip(self.raw.as_ptr(), rows as c_uint) }).map(|()| rows)
    }

    pub fn read(
        &mut self,
        output: &mut [u8],
        stride: usize,
        rows: usize,
    ) -> Result<(), ImageError> {
        assert!(self.row_len <= stride && rows * stride <= output.len());
        // SAFETY: `start` made sure that a row has `row_len` bytes, and `output` holds all the rows.
        self.check(unsafe {
            forkless_jpeg_read(self.raw.as_ptr(), output.as_mut_ptr(), stride, rows as c_uint)
        })
    }

    /// Reads from the last row to the end marker, where more damage may lie.
    pub fn finish(&mut self) -> Result<(), ImageError> {
        // SAFETY: the shim uses the box only during a call, and none is under way.
        let unread =
            self.entropy.map_or(usize::MAX, |entropy| unsafe { entropy.as_ref() }.scan.rest.len());
        // SAFETY: as in `skip`.
        self.check(unsafe { forkless_jpeg_finish(self.raw.as_ptr(), unread) })
    }

    fn check(&self, status: c_int) -> Result<(), ImageError> {
        let message = || {
            // SAFETY: it is a terminated string inside the decoder, copied before that is freed.
            unsafe { CStr::from_ptr(forkless_jpeg_message(self.raw.as_ptr())) }.to_string_lossy()
        };
        self.has_given_up.set(status == 4);
        match status {
            0 => Ok(()),
            1 => Err(ImageError::Truncated),
            2 => Err(ImageError::Changed),
            _ => Err(ImageError::damaged("JPEG", message())),
        }
    }
}

impl Drop for Decoder<'_> {
    fn drop(&mut self) {
        // SAFETY: the decoder came from `forkless_jpeg_new` and is not used again.
        unsafe { forkless_jpeg_free(self.raw.as_ptr()) };
        // SAFETY: it is the box that was leaked, and the shim no longer points to it.
        drop(self.entropy.map(|entropy| unsafe { Box::from_raw(entropy.as_ptr()) }));
    }
}

fn fastest_next_mcu() -> NextMcu {
    /// Shifts by a variable count are much of the work, and are cheaper with BMI2.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "bmi1,bmi2")]
    unsafe extern "C" fn with_bmi2(entropy: *mut c_void, blocks: *mut Block, count: usize) -> bool {
        // SAFETY: the caller's promises are the same.
        unsafe { next_mcu(entropy, blocks, count) }
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("bmi2") {
        return with_bmi2;
    }
    next_mcu
}

#[inline(always)]
unsafe extern "C" fn next_mcu(entropy: *mut c_void, blocks: *mut Block, count: usize) -> bool {
    // SAFETY: the shim passes back the decoder's box, and either null or `count` blocks. Nothing
    // else uses either during the call.
    unsafe {
        let blocks =
            if blocks.is_null() { &mut [] } else { std::slice::from_raw_parts_mut(blocks, count) };
        (*entropy.cast::<Entropy<'_>>()).next_mcu(blocks)
    }
}
