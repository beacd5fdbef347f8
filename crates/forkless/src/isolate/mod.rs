//! Decoding in helper processes, so that a file which crashes or hangs a decoder is only an error.

mod process;
mod protocol;
mod seats;
mod serve;

use std::{
    borrow::Cow,
    ffi::OsString,
    fmt,
    io::{self, Read},
    sync::{Arc, OnceLock},
    time::Duration,
};

use forkless_core::{BoxError, Budget, Error};
use forkless_video::{HAS_FFMPEG, Host};
use forkless_vision::{Memory, Source};
use process::{Process, Watched};
use protocol::{Reply, Request, receive, send};
pub(crate) use seats::HELPER_BYTES;
use seats::Seats;
pub use serve::serve;

use crate::{
    media::{Contents, Each, Media, Order, Reading},
    storage::Origin,
};

/// For how many seconds a helper may make no progress, unless the user says.
pub const DEFAULT_TIMEOUT: f64 = 30.0;

static COMMAND: OnceLock<Vec<OsString>> = OnceLock::new();

/// Says how to start a program that calls [`serve`]. The first word counts for the process.
pub fn set_helper_command(command: Vec<OsString>) {
    COMMAND.get_or_init(|| command);
}

/// Otherwise it is the `forkless` command, beside this program or on the path.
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
    seats: Arc<Seats>,
}

struct Patient;

impl Host for Patient {
    fn reserve(&mut self, _: u64) -> bool {
        false
    }

    fn proceed(&mut self) -> bool {
        true
    }
}

impl Helpers {
    /// Starts the first, which shows that they can be.
    pub fn start(
        budget: &Budget,
        timeout_seconds: f64,
        for_video: bool,
    ) -> Result<Arc<Self>, Error> {
        let time_limit =
            Duration::try_from_secs_f64(timeout_seconds).ok().filter(|limit| !limit.is_zero());
        let time_limit = time_limit.ok_or_else(|| {
            Error::InvalidArgument(format!(
                "isolate_timeout is {timeout_seconds}, but must be a number of seconds above 0"
            ))
        })?;
        let (command, needs_video) = (helper_command(), for_video && HAS_FFMPEG);
        let helpers = Self { command, needs_video, time_limit, seats: Seats::new(budget)? };
        let first = helpers.start_one(&mut Patient).map_err(|problem| {
            Error::System(format!(
                "{problem}. A Rust program needs the `forkless` command of its own version and \
                 features, beside it or on the PATH; install that, or turn isolate off"
            ))
        })?;
        *helpers.seats.take().process() = Some(first);
        Ok(helpers.into())
    }

    fn start_one(&self, host: &mut dyn Host) -> Result<Process, String> {
        Process::start(&self.command, self.needs_video, host).map_err(|problem| {
            format!("cannot start {:?} as a helper process: {problem}", self.command[0])
        })
    }

    pub(crate) fn probe(
        &self,
        origin: &Origin,
        reading: Reading,
        host: &mut dyn Host,
    ) -> Result<Contents, BoxError> {
        if !host.reserve(sending_bytes(origin)) {
            return Err("the budget has no room for it yet".into());
        }
        let request = Request::Probe(Cow::Borrowed(origin), reading);
        match self.ask(&request, sending_bytes(origin), host, &mut |_, _| {
            Err(io::ErrorKind::InvalidData.into())
        })? {
            Reply::Probed(contents) => Ok(contents),
            _ => Err("the helper process sent no header".into()),
        }
    }

    /// The scratch takes a picture, and the heap stands for all that the helper needs.
    pub(crate) fn memory(media: &Media, order: &Order) -> Memory {
        let theirs = serve::memory(media, order);
        let heap = theirs.heap
            + theirs.scratch.saturating_sub(serve::KEPT_SCRATCH) as u64
            + sending_bytes(&media.origin);
        Memory { scratch: serve::picture_len(order), heap: heap + 3 * media.header_bytes() }
    }

    pub(crate) fn decode(
        &self,
        media: &Media,
        order: &Order,
        scratch: &mut [u8],
        host: &mut dyn Host,
        each: Each<'_>,
    ) -> Result<Duration, BoxError> {
        let mut failure = None;
        let mut on_picture = |at: usize, socket: &mut Watched<'_>| {
            let plan = order.pictures.get(at).ok_or(io::ErrorKind::InvalidData)?.1;
            let pixels = &mut scratch[..order.plans[plan].output_bytes()];
            socket.read_exact(pixels)?;
            failure = failure.take().or_else(|| each(at, Source::Pixels(pixels)).err());
            Ok(())
        };
        let request = Request::Decode(Cow::Borrowed(media), Cow::Borrowed(order));
        let reply = self.ask(&request, Self::memory(media, order).heap, host, &mut on_picture);
        match (failure, reply?) {
            (Some(failure), _) => Err(failure),
            (_, Reply::Decoded(reading)) => Ok(reading),
            _ => Err("the helper process sent no pixels".into()),
        }
    }

    /// A helper may be lost through no fault of its file, so a second one is tried.
    fn ask(
        &self,
        request: &Request<'_>,
        reserved: u64,
        host: &mut dyn Host,
        on_picture: OnPicture<'_>,
    ) -> Result<Reply, BoxError> {
        let (mut lease, mut error) = (self.seats.take(), BoxError::from("loading was stopped"));
        for _ in 0..2 {
            if !host.proceed() {
                break;
            }
            // Out of its seat, it is ended by whatever cuts the conversation short.
            let known =
                lease.process().take().and_then(|mut known| known.is_alive().then_some(known));
            let mut process = match known.map_or_else(|| self.start_one(host), Ok) {
                Ok(process) => process,
                Err(problem) => {
                    error = problem.into();
                    continue;
                }
            };
            let socket = process.watched(self.time_limit, HELPER_BYTES + reserved, host);
            match converse(socket, request, on_picture) {
                Ok(reply) => {
                    *lease.process() =
                        Some(process).filter(|it| it.private_bytes() <= HELPER_BYTES);
                    return if let Reply::Failed(cause) = reply {
                        Err(cause.into())
                    } else {
                        Ok(reply)
                    };
                }
                Err(cause) => error = HelperLost(process.fate(&cause)).into(),
            }
        }
        Err(error)
    }
}

/// Bytes in memory are copied into a message, out of it, and into place.
fn sending_bytes(origin: &Origin) -> u64 {
    3 * origin.bytes_in_memory().unwrap_or(0)
}

type OnPicture<'a> = &'a mut dyn FnMut(usize, &mut Watched<'_>) -> io::Result<()>;

/// Returns the last reply.
fn converse(
    mut socket: Watched<'_>,
    request: &Request<'_>,
    on_picture: OnPicture<'_>,
) -> io::Result<Reply> {
    send(&mut socket, request)?;
    loop {
        let most_bytes = socket.allowed_bytes;
        match receive(&mut socket, most_bytes)? {
            Reply::Ask(bytes) => {
                let is_granted = socket.host.proceed() && socket.host.reserve(bytes);
                socket.allowed_bytes += if is_granted { bytes } else { 0 };
                send(&mut socket, &is_granted)?;
            }
            Reply::Picture(at) => on_picture(at, &mut socket)?,
            last => return Ok(last),
        }
    }
}

impl fmt::Debug for Helpers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Helpers").field(&self.command).finish()
    }
}
