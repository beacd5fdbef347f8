//! Keeps FFmpeg's messages off the terminal while it works for us, and the first error for ours.
//! It has one callback a process, so other users of the same FFmpeg get its default output.

use std::{
    cell::RefCell,
    ffi::{CStr, c_char, c_int, c_void},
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
    static HEARD: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Listens on this thread until it is dropped.
pub(crate) struct Log(PhantomData<*const ()>);

impl Log {
    pub fn listen() -> Self {
        // Each time, since another library may have replaced it, and some damage is only logged.
        // SAFETY: `hear` has the callback's signature, and may be called on any thread.
        unsafe { ffi::av_log_set_callback(Some(hear)) };
        HEARD.set(Some(String::new()));
        Self(PhantomData)
    }

    pub fn take_error() -> Option<String> {
        HEARD
            .with_borrow_mut(|heard| heard.as_mut().map(std::mem::take))
            .filter(|text| !text.is_empty())
    }

    /// The error in FFmpeg's words, or if it has said nothing, in these.
    pub fn damage(otherwise: impl ToString) -> VideoError {
        VideoError::Damaged(Self::take_error().unwrap_or_else(|| otherwise.to_string()))
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        HEARD.set(None);
    }
}

unsafe extern "C" fn hear(
    from: *mut c_void,
    level: c_int,
    format: *const c_char,
    values: Arguments,
) {
    let is_first = HEARD.try_with(|heard| heard.borrow().as_ref().map(String::is_empty));
    match is_first {
        Ok(Some(true)) if level & 0xff <= ffi::AV_LOG_ERROR => {
            let (mut line, mut with_prefix) = ([0u8; 200], 0);
            // SAFETY: the arguments are FFmpeg's own, and it writes no more than the given length.
            unsafe {
                let (start, len) = (line.as_mut_ptr().cast(), line.len() as c_int);
                ffi::av_log_format_line2(from, level, format, values, start, len, &mut with_prefix);
            }
            let text = CStr::from_bytes_until_nul(&line).unwrap_or_default().to_string_lossy();
            HEARD.set(Some(text.trim().trim_end_matches('.').replace(char::is_control, " ")));
        }
        Ok(Some(_)) => {}
        // SAFETY: the arguments are passed on as they came.
        _ => unsafe { ffi::av_log_default_callback(from, level, format, values) },
    }
}
