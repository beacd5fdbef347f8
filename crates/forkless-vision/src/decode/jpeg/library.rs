//! The safe face of `shim.c`.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, c_char, c_int, c_uint, c_void},
    marker::PhantomData,
    ops::Range,
    ptr::NonNull,
};

// The shim calls the libjpeg inside this crate's library.
use turbojpeg_sys as _;

use crate::{ImageError, Size};

#[repr(C)]
struct Request {
    data: *const u8,
    len: usize,
    arena: *mut u8,
    arena_len: usize,
    width: c_uint,
    height: c_uint,
    components: c_uint,
    left: c_uint,
    columns: c_uint,
}

unsafe extern "C" {
    safe fn forkless_jpeg_new() -> *mut c_void;
    fn forkless_jpeg_start(decoder: *mut c_void, request: *const Request) -> c_int;
    fn forkless_jpeg_skip(decoder: *mut c_void, rows: c_uint) -> c_int;
    fn forkless_jpeg_read(
        decoder: *mut c_void,
        output: *mut u8,
        stride: usize,
        rows: c_uint,
    ) -> c_int;
    fn forkless_jpeg_finish(decoder: *mut c_void) -> c_int;
    fn forkless_jpeg_message(decoder: *mut c_void) -> *const c_char;
    fn forkless_jpeg_free(decoder: *mut c_void);
}

/// One image being decoded. No state carries over to the next, and none is used after an error.
pub(super) struct Decoder<'a> {
    raw: NonNull<c_void>,
    row_len: usize,
    borrowed: PhantomData<&'a mut [u8]>,
}

impl<'a> Decoder<'a> {
    /// Fails unless the file has the given size and components, and exactly `columns` can be had.
    pub fn start(
        data: &'a [u8],
        size: Size,
        components: usize,
        arena: &'a mut [u8],
        columns: Range<usize>,
    ) -> Result<Self, ImageError> {
        let raw = NonNull::new(forkless_jpeg_new());
        let raw = raw.ok_or_else(|| ImageError::Io(std::io::ErrorKind::OutOfMemory.into()))?;
        let decoder = Self { raw, row_len: columns.len() * components, borrowed: PhantomData };
        let request = Request {
            data: data.as_ptr(),
            len: data.len(),
            arena: arena.as_mut_ptr(),
            arena_len: arena.len(),
            width: size.width as c_uint,
            height: size.height as c_uint,
            components: components as c_uint,
            left: columns.start as c_uint,
            columns: columns.len() as c_uint,
        };
        // SAFETY: the decoder is new, and it borrows both slices for as long as it lives.
        decoder.check(unsafe { forkless_jpeg_start(raw.as_ptr(), &request) })?;
        Ok(decoder)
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
    pub fn finish(self) -> Result<(), ImageError> {
        // SAFETY: as in `skip`.
        self.check(unsafe { forkless_jpeg_finish(self.raw.as_ptr()) })
    }

    fn check(&self, status: c_int) -> Result<(), ImageError> {
        let message = || {
            // SAFETY: it is a terminated string inside the decoder, copied before that is freed.
            unsafe { CStr::from_ptr(forkless_jpeg_message(self.raw.as_ptr())) }.to_string_lossy()
        };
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
    }
}
