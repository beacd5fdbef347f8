//! Keeps FFmpeg's messages off the terminal during `scan` and `decoding`, and saves its first error
//! for our own message.
//!
//! FFmpeg has one log callback for the whole process. Messages from its other users are passed on
//! to its default output.

use std::{
    cell::{Cell, RefCell},
    ffi::{CStr, c_char, c_int, c_void},
    io,
    marker::PhantomData,
};

use ffmpeg_next::ffi;

use crate::VideoError;

#[cfg(target_arch = "x86_64")]
type Arguments = *mut ffi::__va_list_tag;
#[cfg(not(target_arch = "x86_64"))]
type Arguments = ffi::va_list;

thread_local! {
    /// The first error since it was last taken, while a `Log` exists.
    static FIRST_ERROR: RefCell<Option<String>> = const { RefCell::new(None) };
    static HAS_CONCEALED: Cell<bool> = const { Cell::new(false) };
}

/// Captures FFmpeg's messages on this thread until it is dropped.
pub(crate) struct Log(PhantomData<*const ()>);

impl Log {
    /// Runs `work`, which calls FFmpeg on this thread.
    pub fn during<T>(work: impl FnOnce() -> Result<T, VideoError>) -> Result<T, VideoError> {
        let _log = Self::capture();
        // SAFETY: it is this thread's `errno`.
        unsafe { *libc::__errno_location() = 0 };
        work().map_err(|error| {
            // FFmpeg reports most allocations that fail as damage, which would drop a good video.
            let cause = io::Error::last_os_error();
            let is_memory = cause.raw_os_error() == Some(libc::ENOMEM);
            match error {
                VideoError::Damaged(_) | VideoError::NoFrames if is_memory => VideoError::Io(cause),
                other => other,
            }
        })
    }

    fn capture() -> Self {
        // It is set each time, since another library may have replaced it, and FFmpeg reports some
        // damage only in its log.
        // SAFETY: `log_callback` has the callback's signature, and may be called on any thread.
        unsafe { ffi::av_log_set_callback(Some(log_callback)) };
        FIRST_ERROR.set(Some(String::new()));
        HAS_CONCEALED.set(false);
        Self(PhantomData)
    }

    pub fn take_error() -> Option<String> {
        FIRST_ERROR
            .with_borrow_mut(|error| error.as_mut().map(std::mem::take))
            .filter(|text| !text.is_empty())
    }

    /// Whether FFmpeg 4 has concealed damage since this was last asked. Later ones mark the frame.
    pub fn take_concealment() -> bool {
        HAS_CONCEALED.take()
    }

    /// An error with FFmpeg's logged message, or with `otherwise` if it has logged none.
    pub fn damage(otherwise: impl ToString) -> VideoError {
        VideoError::Damaged(Self::take_error().unwrap_or_else(|| otherwise.to_string()))
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        FIRST_ERROR.set(None);
    }
}

unsafe extern "C" fn log_callback(
    from: *mut c_void,
    level: c_int,
    format: *const c_char,
    values: Arguments,
) {
    // SAFETY: the format is a C string.
    let text = unsafe { CStr::from_ptr(format) };
    if cfg!(not(ffmpeg_5_0)) && text.to_bytes().starts_with(b"concealing") {
        HAS_CONCEALED.set(true);
    }
    let is_first = FIRST_ERROR.try_with(|error| error.borrow().as_ref().map(String::is_empty));
    match is_first {
        Ok(Some(true)) if level & 0xff <= ffi::AV_LOG_ERROR => {
            let mut line = [0u8; 200];
            let mut with_prefix = 0;
            // SAFETY: the arguments are FFmpeg's own, and it writes no more than the given length.
            unsafe {
                let start = line.as_mut_ptr().cast();
                let len = line.len() as c_int;
                ffi::av_log_format_line2(from, level, format, values, start, len, &mut with_prefix);
            }
            let text = CStr::from_bytes_until_nul(&line).unwrap_or_default().to_string_lossy();
            FIRST_ERROR.set(Some(text.trim().trim_end_matches('.').replace(char::is_control, " ")));
        }
        Ok(Some(_)) => {}
        // SAFETY: the arguments are passed on as they came.
        _ => unsafe { ffi::av_log_default_callback(from, level, format, values) },
    }
}
