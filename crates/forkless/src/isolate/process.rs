//! The loader's handle on one helper process. While the loader waits for a reply, it checks that the
//! helper makes progress and stays within its memory.

use std::{
    ffi::OsString,
    io::{self, ErrorKind, Read, Write},
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use forkless_core::{ByteSize, machine::anonymous_bytes};
use forkless_video::Host;

use super::protocol::{greeting, receive};

/// How often a helper is checked.
const TICK: Duration = Duration::from_millis(20);
/// How long work that nobody wants any more may take to stop by itself.
const GRACE: Duration = Duration::from_secs(1);
/// Starting may mean reading libraries from a slow disk.
const TIME_TO_START: Duration = Duration::from_secs(60);

pub(super) struct Process {
    child: Option<Child>,
    socket: UnixStream,
    /// A forked copy of the loader must leave the helper alone.
    owner: u32,
}

impl Process {
    /// It is started by `posix_spawn`, which copies no address space.
    pub fn start(
        command: &[OsString],
        needs_video: bool,
        host: &mut dyn Host,
    ) -> Result<Self, String> {
        let spawn = || {
            let (socket, theirs) = UnixStream::pair()?;
            socket.set_read_timeout(Some(TICK))?;
            socket.set_write_timeout(Some(TICK))?;
            let mut child = Command::new(&command[0]);
            // Its own group keeps Ctrl-C from it.
            child
                .args(&command[1..])
                .stdin(OwnedFd::from(theirs))
                .stdout(Stdio::null())
                .process_group(0);
            io::Result::Ok(Self { child: Some(child.spawn()?), socket, owner: std::process::id() })
        };
        let mut process = spawn().map_err(|cause| cause.to_string())?;
        let said: io::Result<String> = receive(process.watched(TIME_TO_START, u64::MAX, host), 256);
        match said.map_err(|cause| format!("it {}", process.describe_failure(&cause)))? {
            said if said == greeting(true) || said == greeting(needs_video) => Ok(process),
            said => Err(format!("it is {said}, not {}", greeting(needs_video))),
        }
    }

    pub fn watched<'a>(
        &'a self,
        time_limit: Duration,
        allowed_bytes: u64,
        host: &'a mut dyn Host,
    ) -> WatchedSocket<'a> {
        WatchedSocket {
            process: self,
            host,
            time_limit,
            allowed_bytes,
            silence: Duration::ZERO,
            last_check: Instant::now(),
        }
    }

    pub fn is_alive(&mut self) -> bool {
        self.child.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)))
    }

    /// Its resident memory, apart from the files that it maps.
    pub fn private_bytes(&self) -> u64 {
        self.child.as_ref().and_then(|child| anonymous_bytes(child.id())).unwrap_or(0)
    }

    /// Says what happened to it, given the `error` in talking to it. It may wait a second for its exit.
    pub fn describe_failure(&mut self, error: &io::Error) -> String {
        match error.kind() {
            ErrorKind::TimedOut | ErrorKind::OutOfMemory => error.to_string(),
            ErrorKind::InvalidData => "sent nonsense".into(),
            _ => {
                let status = self.child.as_mut().and_then(wait_briefly);
                status.map_or_else(
                    || format!("was lost ({error})"),
                    |status| format!("crashed ({status})"),
                )
            }
        }
    }
}

fn wait_briefly(child: &mut Child) -> Option<std::process::ExitStatus> {
    for _ in 0..1000 {
        match child.try_wait() {
            Ok(None) => thread::sleep(Duration::from_millis(1)),
            ended => return ended.ok().flatten(),
        }
    }
    None
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.owner != std::process::id() {
            return;
        }
        let Some(mut child) = self.child.take() else { return };
        if matches!(child.try_wait(), Ok(None))
            && child.kill().is_ok()
            && wait_briefly(&mut child).is_none()
        {
            // It is stuck in the kernel, as on a lost network disk.
            let _ = thread::Builder::new().spawn(move || child.wait());
        }
    }
}

/// The helper's socket. Reads and writes fail once the helper breaks a limit.
pub(super) struct WatchedSocket<'a> {
    process: &'a Process,
    pub host: &'a mut dyn Host,
    pub allowed_bytes: u64,
    time_limit: Duration,
    /// How long nothing has moved. It is counted in ticks, and not by the clock, so that it leaves out
    /// any time for which the whole job is suspended.
    silence: Duration,
    last_check: Instant,
}

impl WatchedSocket<'_> {
    fn transfer(
        &mut self,
        mut call: impl FnMut(&UnixStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            let result = call(&self.process.socket);
            if self.last_check.elapsed() >= TICK {
                self.check_limits()?;
            }
            match result {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.silence += TICK,
                result => return result.inspect(|_| self.silence = Duration::ZERO),
            }
        }
    }

    fn check_limits(&mut self) -> io::Result<()> {
        self.last_check = Instant::now();
        if self.process.private_bytes() > self.allowed_bytes {
            let what = format!("outgrew the {} that it had reserved", ByteSize(self.allowed_bytes));
            return Err(io::Error::new(ErrorKind::OutOfMemory, what));
        }
        if self.silence > self.time_limit || (self.silence > GRACE && !self.host.proceed()) {
            let what = format!("made no progress for {:?} (see isolate_timeout)", self.time_limit);
            return Err(io::Error::new(ErrorKind::TimedOut, what));
        }
        Ok(())
    }
}

impl Read for WatchedSocket<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.transfer(|mut socket| socket.read(buffer))
    }
}

impl Write for WatchedSocket<'_> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.transfer(|mut socket| socket.write(buffer))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
