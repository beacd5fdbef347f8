//! A file in memory that the ranks of a machine share. The shared cache is stored in it.
//!
//! Each rank listens on a numbered socket in Linux's abstract namespace, which disappears with its
//! process. Through it, the rank passes the file's descriptor to other processes of the same user.

use std::{
    fs::File,
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::{
        fd::AsFd,
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener, UnixStream},
    },
    process,
    sync::{Arc, Weak},
    thread,
    time::Duration,
};

use rustix::{
    fs::{FlockOperation, MemfdFlags, Mode, fchmod, fcntl_lock, memfd_create},
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags, Shutdown, recvmsg, sendmsg, shutdown,
        sockopt::socket_peercred,
    },
    process::geteuid,
};

/// How many socket numbers are tried. No machine has more ranks.
const MAX_RANKS: usize = 256;
/// How long another rank may take to send the file.
const REPLY_TIMEOUT: Duration = Duration::from_secs(2);

/// This rank's handle on the file. The rank offers the file to others until this is dropped.
pub(crate) struct SharedFile {
    pub file: Arc<File>,
    listener: Arc<UnixListener>,
    process: u32,
}

impl SharedFile {
    /// Gets the file from another rank that uses this `name`, or else makes one of `len` bytes.
    pub fn open(name: u64, len: u64) -> io::Result<Self> {
        let address = |number: usize| {
            let user = geteuid().as_raw();
            SocketAddr::from_abstract_name(format!("forkless-cache-{user}-{name:x}-{number}")).ok()
        };
        let ask = |number: usize| receive(&address(number)?).ok();
        let bind = |number: usize| Some((number, UnixListener::bind_addr(&address(number)?).ok()?));

        let existing = (0..MAX_RANKS).find_map(ask);
        let (own_number, listener) =
            (0..MAX_RANKS).find_map(bind).ok_or(io::ErrorKind::AddrInUse)?;
        // Of ranks that start together, the one with the lowest number makes the file.
        let file = match existing.or_else(|| (0..own_number).find_map(ask)) {
            Some(file) => file,
            None => create(len)?,
        };

        let shared = Self { file: file.into(), listener: listener.into(), process: process::id() };
        let listener = shared.listener.clone();
        let offered = Arc::downgrade(&shared.file);
        let thread = thread::Builder::new().name("forkless-cache".into()).stack_size(128 << 10);
        thread.spawn(move || offer(&listener, &offered))?;
        Ok(shared)
    }

    /// Takes the file's lock for this whole process. False if another process has it.
    pub fn try_lock(&self) -> bool {
        fcntl_lock(&*self.file, FlockOperation::NonBlockingLockExclusive).is_ok()
    }

    pub fn unlock(&self) -> io::Result<()> {
        Ok(fcntl_lock(&*self.file, FlockOperation::NonBlockingUnlock)?)
    }
}

/// Sends the file to each process that connects, for as long as the file is open.
fn offer(listener: &UnixListener, offered: &Weak<File>) {
    for connection in listener.incoming() {
        let Some(file) = offered.upgrade() else { return };
        // A process that does not get the file makes one of its own.
        if connection.and_then(|socket| send(&socket, &file)).is_err() {
            drop(file);
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        // This ends the thread's wait. A forked child must leave its parent's socket alone.
        if self.process == process::id() {
            let _ = shutdown(&*self.listener, Shutdown::Both);
        }
    }
}

fn create(len: u64) -> io::Result<File> {
    let file = File::from(memfd_create("forkless-cache", MemfdFlags::CLOEXEC)?);
    fchmod(&file, Mode::RUSR | Mode::WUSR)?;
    file.set_len(len).map(|()| file)
}

fn check_same_user(socket: &UnixStream) -> io::Result<()> {
    if socket_peercred(socket)?.uid == geteuid() {
        Ok(())
    } else {
        Err(io::ErrorKind::PermissionDenied.into())
    }
}

fn send(socket: &UnixStream, file: &File) -> io::Result<()> {
    check_same_user(socket)?;
    let files = [file.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut message = SendAncillaryBuffer::new(&mut space);
    message.push(SendAncillaryMessage::ScmRights(&files));
    Ok(sendmsg(socket, &[IoSlice::new(&[0])], &mut message, SendFlags::NOSIGNAL).map(drop)?)
}

fn receive(address: &SocketAddr) -> io::Result<File> {
    let socket = UnixStream::connect_addr(address)?;
    check_same_user(&socket)?;
    socket.set_read_timeout(Some(REPLY_TIMEOUT))?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut message = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        recvmsg(&socket, &mut [IoSliceMut::new(&mut [0])], &mut message, RecvFlags::CMSG_CLOEXEC)
    })?;
    let file = message.drain().find_map(|part| match part {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    file.map(File::from).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}
