//! Has Pillow decode an image of a kind that our decoders refuse. `Reader::probe` calls it, and goes on
//! with the pixels as a PPM or PGM file in memory.
//!
//! Pillow runs in a process of its own for each file, so no thread of the engine takes the GIL, and a
//! crash costs one sample. The Python package supplies the command, and has the other end of the exchange.

use std::{
    ffi::OsString,
    io::{self, BufRead, BufReader, Read, Write},
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Child, Command, Stdio},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use forkless_core::{BoxError, Sample};
use forkless_data::Blob;
use forkless_vision::{Channels, ImageError, Size};

use crate::storage::OpenFile;

/// Python with Pillow and its codecs, before it decodes.
const PROCESS_BYTES: u64 = 24 << 20;
/// The codec's own frame, Pillow's, a turned or converted copy of that, and the bytes to send.
const BYTES_PER_PIXEL: u64 = 28;
const MAX_LINE_BYTES: u64 = 1 << 10;
const TIME_LIMIT: Duration = Duration::from_secs(300);
/// How often a wait checks whether the sample is still wanted.
const TICK: Duration = Duration::from_millis(100);

static COMMAND: OnceLock<Vec<OsString>> = OnceLock::new();

/// Names the program that decodes with Pillow. Without it, the refusals stand.
pub fn set_pillow_command(command: Vec<OsString>) {
    COMMAND.get_or_init(|| command);
}

/// The message of an [`ImageError::Unsupported`] that has come from a helper process.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unsupported(pub String);

/// Whether a header was refused for its kind, and not for damage.
pub(crate) fn is_unsupported(error: &BoxError) -> bool {
    error.is::<Unsupported>()
        || matches!(error.downcast_ref(), Some(ImageError::Unsupported { .. }))
}

/// What is asked of Pillow.
pub(crate) struct Conversion {
    pub exif: bool,
    pub channels: Channels,
    pub max_pixels: u64,
}

impl Conversion {
    /// The same file with Pillow's pixels for its contents. Their memory stays reserved.
    pub fn run(
        &self,
        file: &OpenFile,
        refusal: BoxError,
        sample: &mut Sample<'_>,
    ) -> Result<OpenFile, BoxError> {
        let Some(command) = COMMAND.get() else { return Err(refusal) };
        let blob = file.blob()?;
        // Pillow holds the file, and a codec may copy it.
        let for_process = PROCESS_BYTES + 3 * blob.len();
        sample.reserve(for_process)?;
        let converted = self.exchange(command, &blob, sample);
        sample.release(for_process);
        let converted = converted
            .map_err(|cause| format!("{refusal}. Pillow cannot read it either: {cause}"))?;
        Ok(file.with_contents(Arc::new(converted)))
    }

    /// Sends the file and gets its size. Once the pixels are reserved, sends a byte and gets them.
    fn exchange(
        &self,
        command: &[OsString],
        file: &Blob,
        sample: &mut Sample<'_>,
    ) -> Result<Vec<u8>, BoxError> {
        let (magic, mode) =
            if self.channels == Channels::Gray { ("P5", "L") } else { ("P6", "RGB") };
        let mut link = BufReader::new(Link::start(command, sample)?);
        writeln!(link.get_mut(), "{} {mode} {}", file.len(), u8::from(self.exif))?;
        io::copy(&mut file.reader(), link.get_mut())?;

        let stated = read_size(&mut link)?;
        let pixels = stated.area() as u64;
        if pixels > self.max_pixels {
            return Err(ImageError::TooLarge { size: stated, limit: self.max_pixels }.into());
        }
        let len = pixels.saturating_mul(self.channels.count() as u64);
        let for_decoding = pixels.saturating_mul(BYTES_PER_PIXEL);
        link.get_mut().sample.reserve(len.saturating_add(for_decoding))?;
        link.get_mut().write_all(b"\n")?;

        // Turning it upright may have swapped its sides.
        let size = read_size(&mut link)?;
        if size.area() > stated.area() {
            return Err(format!("its header says {stated}, but it decodes to {size}").into());
        }
        let mut converted = format!("{magic} {} {} 255\n", size.width, size.height).into_bytes();
        let header_len = converted.len();
        converted.resize(header_len + size.area() * self.channels.count(), 0);
        link.read_exact(&mut converted[header_len..])?;
        drop(link);
        sample.release(for_decoding);
        Ok(converted)
    }
}

/// A line of the height and the width. Any other line is the reason for a failure.
fn read_size(link: &mut impl BufRead) -> Result<Size, BoxError> {
    let mut line = Vec::new();
    link.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
    let line = String::from_utf8_lossy(line.trim_ascii());
    match line.split_once(' ').map(|(height, width)| (height.parse::<u32>(), width.parse::<u32>()))
    {
        Some((Ok(height), Ok(width))) => Ok(Size::new(height as usize, width as usize)),
        _ if line.is_empty() => Err("its process ended".into()),
        _ => Err(line.into()),
    }
}

/// The socket to a running process, which is ended when this is dropped.
struct Link<'s, 'a> {
    child: Child,
    socket: UnixStream,
    started: Instant,
    sample: &'s mut Sample<'a>,
}

impl<'s, 'a> Link<'s, 'a> {
    fn start(command: &[OsString], sample: &'s mut Sample<'a>) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(TICK))?;
        socket.set_write_timeout(Some(TICK))?;
        let mut child = Command::new(&command[0]);
        child.args(&command[1..]).stdin(OwnedFd::from(theirs)).stdout(Stdio::null());
        // Its own group keeps Ctrl-C from it.
        let child = child.stderr(Stdio::null()).process_group(0).spawn()?;
        Ok(Self { child, socket, started: Instant::now(), sample })
    }

    fn wait_for(
        &self,
        mut call: impl FnMut(&UnixStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match call(&self.socket) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
            if self.sample.is_cancelled() || self.started.elapsed() > TIME_LIMIT {
                return Err(io::ErrorKind::TimedOut.into());
            }
        }
    }
}

impl Read for Link<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wait_for(|mut socket| socket.read(buffer))
    }
}

impl Write for Link<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.wait_for(|mut socket| socket.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Link<'_, '_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
