//! Decodes in helper processes, so that a file which crashes or hangs a decoder is only an error. A
//! dataset's `Reader` calls this: for every file when `isolate` is on, and by default for the videos
//! of Python and the command.

mod process;
mod protocol;
mod serve;
mod slots;

use std::{
    borrow::Cow,
    ffi::OsString,
    fmt,
    io::{self, Read},
    sync::{Arc, OnceLock},
    time::Duration,
};

use forkless_core::{BoxError, Budget, Error, dataset_api::Trouble, machine::cores};
use forkless_video::{HAS_FFMPEG, Host};
use forkless_vision::{Memory, Source};
use process::{Process, WatchedSocket};
use protocol::{Reply, Request, receive, send};
pub use serve::serve;
pub(crate) use slots::HELPER_BYTES;
use slots::HelperSlots;

use crate::{
    media::{EachPicture, Media, MediaHeader, PictureRequest, ReadAs},
    pillow::Unsupported,
    storage::OpenFile,
};

/// For how many seconds a helper may make no progress, unless the user says.
pub const DEFAULT_TIMEOUT: f64 = 30.0;

static COMMAND: OnceLock<Vec<OsString>> = OnceLock::new();

/// Says how to start a program that calls `serve`. Only a process's first call has an effect.
pub fn set_helper_command(command: Vec<OsString>) {
    COMMAND.get_or_init(|| command);
}

/// The command that has been set, or else the `forkless` command beside this program or on the path.
fn helper_command() -> Vec<OsString> {
    COMMAND.get().cloned().unwrap_or_else(|| {
        let beside = std::env::current_exe().map(|program| program.with_file_name("forkless"));
        let program = beside.ok().filter(|program| program.is_file());
        vec![program.map_or("forkless".into(), Into::into), "helper".into()]
    })
}

/// Two helpers in a row were lost on one file.
#[derive(Debug)]
pub struct HelperLost(String);

impl fmt::Display for HelperLost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the helper process that decoded it {}, also on a second try", self.0)
    }
}

impl std::error::Error for HelperLost {}

/// A dataset's helper processes.
pub struct Helpers {
    command: Vec<OsString>,
    needs_video: bool,
    time_limit: Duration,
    slots: Arc<HelperSlots>,
    scope: Scope,
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Everything,
    /// Videos, as long as a helper can be had, and unless sending one takes more than so many bytes.
    Videos {
        most_sending_bytes: u64,
    },
}

/// Stands in for a sample while the first helper starts. It grants no memory and never cancels.
struct NoSample;

impl Host for NoSample {
    fn reserve(&mut self, _: u64) -> bool {
        false
    }

    fn proceed(&mut self) -> bool {
        true
    }
}

impl Helpers {
    /// Starts the first helper at once, so that a program which cannot start any is told now.
    pub fn start(
        budget: &Budget,
        timeout_seconds: f64,
        for_video: bool,
    ) -> Result<Arc<Self>, Error> {
        let helpers = Self {
            command: helper_command(),
            needs_video: for_video && HAS_FFMPEG,
            time_limit: time_limit(timeout_seconds)?,
            slots: HelperSlots::with_one_for_good(budget)?,
            scope: Scope::Everything,
        };
        let first = helpers.start_one(&mut NoSample).map_err(|problem| {
            Error::System(format!(
                "{problem}. A Rust program needs the `forkless` command of its own version and \
                 features, beside it or on the PATH; install that, or turn isolate off"
            ))
        })?;
        *helpers.slots.take().expect("one is there for good").process() = Some(first);
        Ok(helpers.into())
    }

    /// The default: helpers for videos alone, which start with the first video. `None` if those of
    /// so many threads, or of all cores for 0, would take more than a quarter of the budget.
    pub fn for_videos(
        budget: &Budget,
        timeout_seconds: f64,
        threads: usize,
    ) -> Result<Option<Arc<Self>>, Error> {
        let time_limit = time_limit(timeout_seconds)?;
        let room = budget.limit_bytes() / 4;
        let threads = if threads == 0 { cores() } else { threads };
        let helpers = || Self {
            command: helper_command(),
            needs_video: HAS_FFMPEG,
            time_limit,
            slots: HelperSlots::all_spare(budget),
            scope: Scope::Videos { most_sending_bytes: room / threads as u64 },
        };
        Ok((threads as u64 * HELPER_BYTES <= room).then(|| helpers().into()))
    }

    /// Whether a thread is waiting for one to be free.
    pub(crate) fn are_awaited(&self) -> bool {
        self.slots.are_awaited()
    }

    pub(crate) fn take_images(&self) -> bool {
        self.scope == Scope::Everything
    }

    pub(crate) fn take_video(&self, file: &OpenFile) -> bool {
        match self.scope {
            Scope::Everything => true,
            Scope::Videos { most_sending_bytes } => sending_bytes(file) <= most_sending_bytes,
        }
    }

    fn start_one(&self, host: &mut dyn Host) -> Result<Process, String> {
        Process::start(&self.command, self.needs_video, host).map_err(|problem| {
            format!("cannot start {:?} as a helper process: {problem}", self.command[0])
        })
    }

    pub(crate) fn probe(
        &self,
        file: &OpenFile,
        read_as: ReadAs,
        host: &mut dyn Host,
    ) -> Result<MediaHeader, BoxError> {
        if !host.reserve(sending_bytes(file)) {
            return Err("the budget has no room for it yet".into());
        }
        let request = Request::Probe(Cow::Borrowed(file), read_as);
        let mut no_pictures = |_, _: &mut WatchedSocket<'_>| Err(io::ErrorKind::InvalidData.into());
        let Some(reply) = self.ask(&request, sending_bytes(file), host, &mut no_pictures)? else {
            return MediaHeader::probe(file, read_as, host);
        };
        let Reply::Probed(header) = reply else {
            return Err("the helper process sent no header".into());
        };
        Ok(header)
    }

    /// What decoding in a helper needs. The scratch receives one picture. The heap stands for all of
    /// the helper's own memory, and for the messages.
    pub(crate) fn memory(media: &Media, wanted: &PictureRequest) -> Memory {
        let theirs = serve::memory(media, wanted);
        let heap = theirs.heap
            + theirs.scratch.saturating_sub(serve::KEPT_SCRATCH) as u64
            + sending_bytes(&media.file);
        Memory { scratch: serve::picture_len(wanted), heap: heap + 3 * media.header_bytes() }
    }

    pub(crate) fn decode(
        &self,
        media: &Media,
        wanted: &PictureRequest,
        scratch: &mut [u8],
        host: &mut dyn Host,
        each: EachPicture<'_>,
    ) -> Result<Duration, BoxError> {
        let mut failure = None;
        let mut on_picture = |at: usize, socket: &mut WatchedSocket<'_>| {
            let plan = wanted.pictures.get(at).ok_or(io::ErrorKind::InvalidData)?.1;
            let pixels = &mut scratch[..wanted.plans[plan].output_bytes()];
            socket.read_exact(pixels)?;
            // After a failure the other pictures are still read, so that the helper stays usable.
            if failure.is_none() {
                failure = each(at, Source::Pixels(pixels)).err();
            }
            Ok(())
        };
        let request = Request::Decode(Cow::Borrowed(media), Cow::Borrowed(wanted));
        let reply = self.ask(&request, Self::memory(media, wanted).heap, host, &mut on_picture)?;
        if let Some(failure) = failure {
            return Err(failure);
        }
        let Some(reply) = reply else {
            return serve::decode_here(media, wanted, host, each);
        };
        let Reply::Decoded(read_time) = reply else {
            return Err("the helper process sent no pixels".into());
        };
        Ok(read_time)
    }

    /// A helper may be lost through no fault of its file, so a second one is tried. `None` if no
    /// helper can be had, and the user has not asked for one.
    fn ask(
        &self,
        request: &Request<'_>,
        reserved: u64,
        host: &mut dyn Host,
        on_picture: OnPicture<'_>,
    ) -> Result<Option<Reply>, BoxError> {
        let Some(mut slot) = self.slots.take() else { return Ok(None) };
        let mut error = BoxError::from("loading was stopped");
        for _ in 0..2 {
            if !host.proceed() {
                break;
            }
            // The process is taken out of its slot, so that any early exit drops it, which ends it.
            let mut running = slot.process().take();
            running.take_if(|process| !process.is_alive());
            let mut process = match running.map_or_else(|| self.start_one(host), Ok) {
                Ok(process) => process,
                Err(_) if self.scope != Scope::Everything && !error.is::<HelperLost>() => {
                    return Ok(None);
                }
                Err(problem) => {
                    error = Trouble::passing(problem).into();
                    continue;
                }
            };
            let socket = process.watched(self.time_limit, HELPER_BYTES + reserved, host);
            match exchange(socket, request, on_picture) {
                Ok(reply) => {
                    // A helper that has grown is ended, and the next request starts a fresh one.
                    if process.private_bytes() <= HELPER_BYTES {
                        *slot.process() = Some(process);
                    }
                    if let Reply::Failed(cause) = reply {
                        return Err(cause.into());
                    }
                    if let Reply::Trouble(trouble) = reply {
                        return Err(trouble.into());
                    }
                    if let Reply::Unsupported(cause) = reply {
                        return Err(Unsupported(cause).into());
                    }
                    return Ok(Some(reply));
                }
                Err(cause) => error = HelperLost(process.describe_failure(&cause)).into(),
            }
        }
        Err(error)
    }
}

fn time_limit(seconds: f64) -> Result<Duration, Error> {
    Duration::try_from_secs_f64(seconds).ok().filter(|limit| !limit.is_zero()).ok_or_else(|| {
        Error::InvalidArgument(format!(
            "isolate_timeout is {seconds}, but must be a number of seconds above 0"
        ))
    })
}

/// Bytes in memory are copied into a message, out of it, and into place.
fn sending_bytes(file: &OpenFile) -> u64 {
    3 * file.bytes_in_memory().unwrap_or(0)
}

type OnPicture<'a> = &'a mut dyn FnMut(usize, &mut WatchedSocket<'_>) -> io::Result<()>;

/// Sends a request, and answers the helper until it sends its final reply.
fn exchange(
    mut socket: WatchedSocket<'_>,
    request: &Request<'_>,
    on_picture: OnPicture<'_>,
) -> io::Result<Reply> {
    send(&mut socket, request)?;
    loop {
        let most_bytes = socket.allowed_bytes;
        match receive(&mut socket, most_bytes)? {
            Reply::Ask(bytes) => {
                let is_granted = socket.host.proceed() && socket.host.reserve(bytes);
                if is_granted {
                    socket.allowed_bytes += bytes;
                }
                send(&mut socket, &is_granted)?;
            }
            Reply::Picture(at) => on_picture(at, &mut socket)?,
            last @ (Reply::Probed(_)
            | Reply::Decoded(_)
            | Reply::Failed(_)
            | Reply::Trouble(_)
            | Reply::Unsupported(_)) => return Ok(last),
        }
    }
}

impl fmt::Debug for Helpers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Helpers").field(&self.command).finish()
    }
}
