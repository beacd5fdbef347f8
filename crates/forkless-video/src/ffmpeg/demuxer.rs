//! Reads the packets of one video stream from a file that is already open. `scan` reads them all,
//! and `decoding` needs it only for packets that cannot be read by position.

use std::{
    ffi::{c_int, c_void},
    io,
    mem::ManuallyDrop,
    ptr,
};

use ffmpeg_next::{
    Error, Packet,
    codec::Id,
    ffi,
    format::{context::Input, stream::Disposition},
    media,
    packet::Ref,
};
use forkless_data::Blob;
use forkless_vision::Size;

use super::Log;
use crate::{
    VideoError,
    accounting::{Charge, MemoryAccount},
    container::Container,
    index::{Codec, Stream},
    mp4::Mp4Boxes,
};

const BUFFER_BYTES: usize = 32 << 10;
/// A sample that takes 4 bytes in an MP4 file's tables takes up to 68 in FFmpeg's.
const MP4_TABLE_GROWTH: u64 = 17;
/// An entry in FFmpeg's index, in its table of time offsets, and in the copies that an edit list makes.
const MP4_SAMPLE_BYTES: u64 = 68;
/// How far into a file without a header its video must start.
const MAX_BYTES_BEFORE_VIDEO: u64 = 16 << 20;
/// How many copies FFmpeg may hold of any other bytes that it has read.
const COPIES: u64 = 3;

/// What FFmpeg reads through.
struct Reader<'a> {
    file: &'a Blob,
    len: u64,
    position: u64,
    memory: Charge<'a>,
    /// What the demuxer keeps until it is closed.
    kept_bytes: u64,
    keeps_what_it_reads: bool,
    /// What it has read since the last packet, if it puts packets together from pieces.
    unfinished_bytes: Option<u64>,
    error: Option<io::Error>,
}

pub(crate) struct Demuxer<'a> {
    input: ManuallyDrop<Input>,
    io: Io<'a>,
    pub container: Container,
    pub stream: Stream,
    packets_read: usize,
    /// The packet that was read to find the stream.
    first_packet: Option<Packet>,
}

struct Io<'a> {
    context: *mut ffi::AVIOContext,
    reader: *mut Reader<'a>,
}

impl<'a> Demuxer<'a> {
    /// The caller will take `bytes_per_packet`. Where their number is known, all is asked for at once.
    pub fn open(
        file: &'a Blob,
        account: &'a MemoryAccount<'a>,
        bytes_per_packet: u64,
    ) -> Result<Self, VideoError> {
        let container = Container::of_file(file)?;
        let mut kept_bytes = 0;
        if container == Container::Mp4 {
            let boxes = Mp4Boxes::read(file)?;
            if !boxes.is_whole {
                return Err(VideoError::Truncated);
            }
            // A sample takes at least a byte of the file, so a larger count is damage.
            if boxes.samples > file.len() {
                return Err(VideoError::Damaged(format!("it lists {} samples", boxes.samples)));
            }
            kept_bytes =
                (MP4_TABLE_GROWTH * boxes.table_bytes).max(MP4_SAMPLE_BYTES * boxes.samples);
            // An eighth more is for the packet that is being read.
            let total = kept_bytes + bytes_per_packet * boxes.video_samples;
            account.expect(total + total / 8)?;
        }
        let mut io = Io::new(Reader {
            file,
            len: file.len(),
            position: 0,
            memory: account.charge(kept_bytes)?,
            kept_bytes,
            keeps_what_it_reads: container != Container::Mp4 && container.lists_streams(),
            unfinished_bytes: (!container.has_whole_packets()).then_some(0),
            error: None,
        });
        let name = container.demuxer();
        // SAFETY: `io` outlives the context, which FFmpeg frees on failure and `Input` otherwise.
        let mut input = unsafe {
            let format = ffi::av_find_input_format(name.as_ptr());
            if format.is_null() {
                return Err(VideoError::NoDecoder(name.to_string_lossy().into()));
            }
            let mut context = ffi::avformat_alloc_context();
            assert!(!context.is_null(), "out of memory");
            (*context).pb = io.context;
            (*context).flags |= ffi::AVFMT_FLAG_CUSTOM_IO | ffi::AVFMT_FLAG_NOFILLIN;
            ffi::av_opt_set(context.cast(), c"protocol_whitelist".as_ptr(), c"none".as_ptr(), 0);
            match ffi::avformat_open_input(
                &mut context,
                ptr::null(),
                // FFmpeg 4 has no `const` here.
                format as _,
                ptr::null_mut(),
            ) {
                0.. => Input::wrap(context),
                code => return Err(io.failure(Error::from(code))),
            }
        };
        io.reader().keeps_what_it_reads = false;
        let first_packet = if container.lists_streams() {
            None
        } else {
            Some(first_video_packet(&mut input, &mut io)?)
        };
        let chosen = match &first_packet {
            Some(packet) => input.stream(packet.stream()),
            None => best_stream(&input),
        };
        let stream = describe(&chosen.ok_or(VideoError::NoVideo)?)?;
        // SAFETY: the context is open, and has that many streams.
        unsafe {
            let context = input.as_mut_ptr();
            for other in (0..(*context).nb_streams as usize).filter(|&at| at != stream.number) {
                (**(*context).streams.add(other)).discard = ffi::AVDiscard::AVDISCARD_ALL;
            }
            if stream.codec != Codec::Other && container.marks_frames() {
                (*context).flags |= ffi::AVFMT_FLAG_NOPARSE;
            }
        }
        Log::take_error();
        Ok(Self {
            input: ManuallyDrop::new(input),
            io,
            container,
            stream,
            packets_read: 0,
            first_packet,
        })
    }

    /// The stream's next packet that is not empty.
    pub fn read(&mut self) -> Result<Option<Packet>, VideoError> {
        if let Some(packet) = self.first_packet.take() {
            return Ok(Some(packet));
        }
        loop {
            self.io.reader().memory.account.proceed()?;
            let mut packet = Packet::empty();
            let result = packet.read(&mut self.input);
            if let Some(bytes) = &mut self.io.reader().unfinished_bytes {
                *bytes = 0;
            }
            self.packets_read +=
                usize::from(result.is_ok() && packet.stream() == self.stream.number);
            match result {
                Ok(()) if packet.stream() != self.stream.number || packet.size() == 0 => {}
                Ok(()) if packet.is_corrupt() => return Err(self.io.failure(Error::Eof)),
                Ok(()) => return Ok(Some(packet)),
                Err(Error::Eof) => return self.io.check().map(|()| None),
                Err(error) => return Err(self.io.failure(error)),
            }
        }
    }

    /// Whether the container's own index lists packets that have not been read.
    pub fn lists_more(&self) -> bool {
        let stream = self.input.stream(self.stream.number).expect("it was chosen from them");
        // SAFETY: the stream belongs to the open context.
        #[cfg(ffmpeg_5_0)]
        let listed = unsafe { ffi::avformat_index_get_entries_count(stream.as_ptr()) };
        // SAFETY: as above.
        #[cfg(not(ffmpeg_5_0))]
        let listed = unsafe { (*stream.as_ptr()).nb_index_entries };
        self.packets_read < listed as usize
    }

    /// The length that the header states, in seconds.
    pub fn stated_seconds(&self) -> Option<f64> {
        Some(self.input.duration() as f64 / f64::from(ffi::AV_TIME_BASE)).filter(|&s| s > 0.0)
    }

    pub fn memory_bytes(&mut self) -> u64 {
        self.io.reader().memory.bytes()
    }
}

impl Drop for Demuxer<'_> {
    fn drop(&mut self) {
        // SAFETY: it is not used again. It goes first, since closing it may use `io`.
        unsafe { ManuallyDrop::drop(&mut self.input) };
    }
}

/// Whether an edit list leaves the packet's frame out.
pub(crate) fn is_discarded(packet: &Packet) -> bool {
    // SAFETY: the pointer is to the packet itself.
    unsafe { (*packet.as_ptr()).flags & ffi::AV_PKT_FLAG_DISCARD != 0 }
}

/// For a container whose streams turn up among the packets. `avformat_find_stream_info` would find
/// them too, but it decodes frames with no bound on their memory.
fn first_video_packet(input: &mut Input, io: &mut Io<'_>) -> Result<Packet, VideoError> {
    while io.reader().position < MAX_BYTES_BEFORE_VIDEO {
        let mut packet = Packet::empty();
        match packet.read(input) {
            Ok(()) => {}
            Err(Error::Eof) => return io.check().and(Err(VideoError::NoVideo)),
            Err(error) => return Err(io.failure(error)),
        }
        let medium = input.stream(packet.stream()).map(|stream| stream.parameters().medium());
        if medium == Some(media::Type::Video) && packet.size() > 0 {
            return Ok(packet);
        }
    }
    Err(VideoError::NoVideo)
}

/// As FFmpeg's own tool chooses: a default stream, and then the largest. Cover art is no video.
fn best_stream(input: &Input) -> Option<ffmpeg_next::Stream<'_>> {
    let videos = input.streams().filter(|stream| {
        stream.parameters().medium() == media::Type::Video
            && !stream.disposition().contains(Disposition::ATTACHED_PIC)
    });
    videos.max_by_key(|stream| {
        let is_default = stream.disposition().contains(Disposition::DEFAULT);
        (is_default, stated_size(stream).area(), std::cmp::Reverse(stream.index()))
    })
}

fn parameters<'s>(stream: &'s ffmpeg_next::Stream<'_>) -> &'s ffi::AVCodecParameters {
    // SAFETY: every stream has them, for as long as it exists.
    unsafe { &*(*stream.as_ptr()).codecpar }
}

fn stated_size(stream: &ffmpeg_next::Stream<'_>) -> Size {
    let parameters = parameters(stream);
    Size::new(parameters.height.max(0) as usize, parameters.width.max(0) as usize)
}

fn describe(stream: &ffmpeg_next::Stream<'_>) -> Result<Stream, VideoError> {
    let id = stream.parameters().id();
    let parameters = parameters(stream);
    let decoder = ffmpeg_next::decoder::find(id)
        // FFmpeg's own AV1 decoder needs a GPU.
        .filter(|decoder| decoder.name() != "av1")
        .ok_or_else(|| VideoError::NoDecoder(format!("its codec ({})", id.name())))?;
    let extradata = match parameters.extradata_size {
        // SAFETY: that many bytes are there.
        len @ 1.. => unsafe { std::slice::from_raw_parts(parameters.extradata, len as usize) },
        _ => &[],
    };
    Ok(Stream {
        number: stream.index(),
        codec: match id {
            Id::H264 => Codec::H264,
            Id::HEVC => Codec::Hevc,
            Id::VP8 => Codec::Vp8,
            Id::VP9 => Codec::Vp9,
            Id::AV1 => Codec::Av1,
            Id::MPEG4 => Codec::Mpeg4,
            Id::MJPEG => Codec::Mjpeg,
            _ => Codec::Other,
        },
        decoder: decoder.name().to_owned(),
        extradata: extradata.to_vec(),
        codec_tag: parameters.codec_tag,
        bits_per_coded_sample: parameters.bits_per_coded_sample,
        // SAFETY: it is an int in C. A file may put a number there that the Rust enum lacks.
        color_space: unsafe { *(&raw const parameters.color_space).cast::<c_int>() }.into(),
        color_range: parameters.color_range as i64,
        field_order: parameters.field_order as i64,
        size: stated_size(stream),
        orientation: display_matrix(stream).map_or(1, orientation),
        seconds_per_tick: Some(f64::from(stream.time_base()))
            .filter(|s| s.is_finite())
            .unwrap_or(0.0),
        fps: Some(f64::from(stream.avg_frame_rate())).filter(|fps| fps.is_normal() && *fps > 0.0),
    })
}

/// From FFmpeg 6.1 on, it is among the codec's parameters.
fn display_matrix<'s>(stream: &'s ffmpeg_next::Stream<'_>) -> Option<&'s [u8]> {
    // SAFETY: the list has that many entries, each with that many bytes, while the stream exists.
    unsafe {
        #[cfg(ffmpeg_6_1)]
        let (list, len) =
            (parameters(stream).coded_side_data, parameters(stream).nb_coded_side_data);
        #[cfg(not(ffmpeg_6_1))]
        let (list, len) = ((*stream.as_ptr()).side_data, (*stream.as_ptr()).nb_side_data);
        let mut entries = (0..len as usize).map(|at| &*list.add(at));
        let matrix =
            entries.find(|it| it.type_ == ffi::AVPacketSideDataType::AV_PKT_DATA_DISPLAYMATRIX)?;
        Some(std::slice::from_raw_parts(matrix.data, matrix.size as _))
    }
}

/// The EXIF orientation nearest to a display matrix.
fn orientation(matrix: &[u8]) -> u8 {
    let &[a, b, _, c, d, ..] = matrix.as_chunks().0 else { return 1 };
    let [a, b, c, d] = [a, b, c, d].map(i32::from_ne_bytes);
    if a.unsigned_abs() >= b.unsigned_abs() {
        [[1, 4], [2, 3]][usize::from(a < 0)][usize::from(d < 0)]
    } else {
        [[5, 6], [8, 7]][usize::from(b < 0)][usize::from(c < 0)]
    }
}

impl<'a> Io<'a> {
    fn new(reader: Reader<'a>) -> Self {
        let reader = Box::into_raw(Box::new(reader));
        // SAFETY: the context takes over the buffer, and `reader` lives until `self` is dropped.
        let context = unsafe {
            let buffer = ffi::av_malloc(BUFFER_BYTES);
            let len = BUFFER_BYTES as c_int;
            assert!(!buffer.is_null(), "out of memory");
            ffi::avio_alloc_context(
                buffer.cast(),
                len,
                0,
                reader.cast(),
                Some(read),
                None,
                Some(seek),
            )
        };
        assert!(!context.is_null(), "out of memory");
        Self { context, reader }
    }

    fn reader(&mut self) -> &mut Reader<'a> {
        // SAFETY: FFmpeg uses it only during calls that borrow the demuxer, and so `self`.
        unsafe { &mut *self.reader }
    }

    /// An error if reading has failed, which a demuxer may take for the end of the file.
    fn check(&mut self) -> Result<(), VideoError> {
        let reader = self.reader();
        reader.memory.account.check()?;
        reader.error.take().map_or(Ok(()), |error| Err(error.into()))
    }

    fn failure(&mut self, error: Error) -> VideoError {
        let is_past_the_end = self.reader().position > self.reader().len;
        match self.check() {
            Err(cause) => cause,
            Ok(()) if error == Error::Eof || is_past_the_end => VideoError::Truncated,
            Ok(()) => Log::damage(error),
        }
    }
}

impl Drop for Io<'_> {
    fn drop(&mut self) {
        // SAFETY: all three are ours, and whatever read through them is closed.
        unsafe {
            ffi::av_free((*self.context).buffer.cast());
            ffi::avio_context_free(&mut self.context);
            drop(Box::from_raw(self.reader));
        }
    }
}

unsafe extern "C" fn read(reader: *mut c_void, buffer: *mut u8, len: c_int) -> c_int {
    // SAFETY: `reader` is what `Io::new` passed.
    let reader = unsafe { &mut *reader.cast::<Reader<'_>>() };
    let len = reader.len.saturating_sub(reader.position).min(len as u64);
    let mut needed = reader.kept_bytes + COPIES * len;
    if reader.keeps_what_it_reads {
        reader.kept_bytes = needed;
    } else if let Some(unfinished) = &mut reader.unfinished_bytes {
        needed += COPIES * *unfinished;
        *unfinished += len;
    }
    if reader.memory.raise_to(needed).and_then(|()| reader.memory.account.proceed()).is_err() {
        return ffi::AVERROR_EXIT;
    }
    // SAFETY: FFmpeg's buffer has at least that length, and is initialised before it is borrowed.
    let buffer = unsafe {
        buffer.write_bytes(0, len as usize);
        std::slice::from_raw_parts_mut(buffer, len as usize)
    };
    match reader.file.read_exact_at(buffer, reader.position) {
        Ok(()) if len == 0 => ffi::AVERROR_EOF,
        Ok(()) => {
            reader.position += len;
            len as c_int
        }
        Err(error) => {
            reader.error = Some(error);
            ffi::AVERROR_EXIT
        }
    }
}

unsafe extern "C" fn seek(reader: *mut c_void, offset: i64, whence: c_int) -> i64 {
    // SAFETY: `reader` is what `Io::new` passed.
    let reader = unsafe { &mut *reader.cast::<Reader<'_>>() };
    match whence & !ffi::AVSEEK_FORCE {
        ffi::AVSEEK_SIZE => reader.len as i64,
        // FFmpeg turns every other kind of seek into one from the start.
        0 if offset >= 0 => {
            reader.position = offset as u64;
            offset
        }
        _ => -1,
    }
}
