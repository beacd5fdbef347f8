//! Gives `decoder` the memory for its frames. That comes from the sample's scratch, which is
//! already mapped. If a stream holds more frames than its headers said, the budget is asked for
//! each.

use std::{
    ffi::{c_int, c_void},
    marker::PhantomData,
    ptr::{self, NonNull},
    sync::atomic::{AtomicBool, Ordering},
};

use ffmpeg_next::ffi;

use crate::accounting::{Charge, zeros};

/// For the widest vectors, which may also run this far past a plane.
const ALIGNMENT: usize = 64;

struct Slot {
    start: *mut u8,
    len: usize,
    /// Boxed, since FFmpeg has its address.
    is_lent: Box<AtomicBool>,
    _memory: Vec<u8>,
}

pub(super) struct FramePool<'a> {
    slots: Vec<Slot>,
    unused: NonNull<[u8]>,
    scratch: PhantomData<&'a mut [u8]>,
    extra: Charge<'a>,
    /// What the decoder allocates by itself beside each frame.
    table_bytes: u64,
}

impl<'a> FramePool<'a> {
    pub fn new(scratch: &'a mut [u8], extra: Charge<'a>, table_bytes: u64) -> Self {
        Self { slots: Vec::new(), unused: scratch.into(), scratch: PhantomData, extra, table_bytes }
    }

    fn lend(&mut self, len: usize) -> Option<&Slot> {
        let is_free = |slot: &Slot| slot.len >= len && !slot.is_lent.load(Ordering::Acquire);
        let at = match self.slots.iter().position(is_free) {
            Some(at) => at,
            None => self.add(len)?,
        };
        self.slots[at].is_lent.store(true, Ordering::Relaxed);
        Some(&self.slots[at])
    }

    /// A new slot is zeroed, so that unseen damage cannot show an earlier sample's pixels.
    fn add(&mut self, len: usize) -> Option<usize> {
        let with_slack = len + ALIGNMENT;
        let mut memory = Vec::new();
        let start = if with_slack <= self.unused.len() {
            // SAFETY: this part of the scratch has not been lent, and is left out of what remains.
            let (taken, rest) = unsafe { self.unused.as_mut() }.split_at_mut(with_slack);
            self.unused = rest.into();
            taken.fill(0);
            taken.as_mut_ptr()
        } else {
            self.extra.raise_to(self.extra.bytes() + with_slack as u64 + self.table_bytes).ok()?;
            memory = zeros(with_slack).ok()?;
            memory.as_mut_ptr()
        };
        let start = start.wrapping_add(start.align_offset(ALIGNMENT));
        self.slots.push(Slot { start, len, is_lent: Box::default(), _memory: memory });
        Some(self.slots.len() - 1)
    }
}

/// A codec context's `get_buffer2`.
///
/// # Safety
/// The context's `opaque` is a `FramePool` that outlives every frame, and it decodes on one thread.
pub(super) unsafe extern "C" fn get_buffer(
    context: *mut ffi::AVCodecContext,
    frame: *mut ffi::AVFrame,
    _flags: c_int,
) -> c_int {
    // SAFETY: FFmpeg passes a live context and a frame of its format, and the rest is promised.
    unsafe {
        let slots = &mut *(*context).opaque.cast::<FramePool<'_>>();
        let frame = &mut *frame;
        let Some((strides, lens)) = layout(context, frame) else { return ffi::AVERROR_INVALIDDATA };
        let Some(slot) = slots.lend(lens.iter().sum()) else { return ffi::AVERROR_EXIT };
        let is_lent = ptr::from_ref(&*slot.is_lent).cast_mut().cast();
        frame.buf[0] =
            ffi::av_buffer_create(slot.start, slot.len as _, Some(give_back), is_lent, 0);
        if frame.buf[0].is_null() {
            return ffi::AVERROR_EXIT;
        }
        let mut start = slot.start;
        for plane in (0..4).filter(|&plane| lens[plane] > 0) {
            (frame.data[plane], frame.linesize[plane]) = (start, strides[plane]);
            start = start.add(lens[plane]);
        }
        frame.extended_data = frame.data.as_mut_ptr();
        0
    }
}

/// Each plane's stride and length, padded as the codec asks.
///
/// # Safety
/// `context` is live.
unsafe fn layout(
    context: *mut ffi::AVCodecContext,
    frame: &ffi::AVFrame,
) -> Option<([c_int; 4], [usize; 4])> {
    let mut width = frame.width;
    let mut height = frame.height;
    let mut strides = [0; 4];
    let mut lens = [0; 4];
    let mut alignments = [0; 8];
    // SAFETY: the arrays have the lengths that these functions fill.
    unsafe {
        let format = Some((*context).pix_fmt).filter(|&format| format as c_int == frame.format)?;
        ffi::avcodec_align_dimensions2(context, &mut width, &mut height, alignments.as_mut_ptr());
        // Aligning the width, not each stride, keeps the ratios of strides that decoders rely on.
        let subsampling = ffi::av_pix_fmt_desc_get(format).as_ref()?.log2_chroma_w;
        let width = (width as usize).next_multiple_of(ALIGNMENT << subsampling) as c_int;
        let filled = ffi::av_image_fill_linesizes(strides.as_mut_ptr(), format, width);
        let wide = strides.map(|stride| stride as isize);
        if filled < 0
            || ffi::av_image_fill_plane_sizes(lens.as_mut_ptr(), format, height, wide.as_ptr()) < 0
        {
            return None;
        }
    }
    Some((strides, lens.map(|len| if len > 0 { len + 2 * ALIGNMENT } else { 0 })))
}

unsafe extern "C" fn give_back(is_lent: *mut c_void, _: *mut u8) {
    // SAFETY: it is the flag of a slot, and the slots outlive every frame.
    unsafe { &*is_lent.cast::<AtomicBool>() }.store(false, Ordering::Release);
}
