//! How ranks find one file in memory. Each listens on a socket of its own in Linux's abstract
//! namespace, which goes with its process, and hands the file to processes of the same user.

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
    sync::Arc,
    thread,
    time::Duration,
};

use rustix::{
    fs::{MemfdFlags, Mode, fchmod, memfd_create},
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags, Shutdown, recvmsg, sendmsg, shutdown,
        sockopt::socket_peercred,
    },
    process::geteuid,
};

/// No machine has more ranks.
const SEATS: usize = 256;
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Member {
    pub file: Arc<File>,
    listener: Arc<UnixListener>,
    process: u32,
}

impl Member {
    /// Gets the file that others of this `name` have, or else makes one of `len` bytes.
    pub fn join(name: u64, len: u64) -> io::Result<Self> {
        let address = |seat: usize| {
            SocketAddr::from_abstract_name(format!(
                "forkless-cache-{}-{name:x}-{seat}",
                geteuid().as_raw()
            ))
        };
        let ask = |seat: usize| receive(&address(seat).ok()?).ok();
        let known = (0..SEATS).find_map(ask);
        let bind = |seat: usize| Some((seat, UnixListener::bind_addr(&address(seat).ok()?).ok()?));
        let (seat, listener) = (0..SEATS).find_map(bind).ok_or(io::ErrorKind::AddrInUse)?;
        // Of those that start together, the one with the first seat makes it.
        let file =
            Arc::new(known.or_else(|| (0..seat).find_map(ask)).map_or_else(|| create(len), Ok)?);
        let (listener, offered) = (Arc::new(listener), Arc::downgrade(&file));
        let serving = listener.clone();
        thread::Builder::new().name("forkless-cache".into()).stack_size(128 << 10).spawn(
            move || {
                for visitor in serving.incoming() {
                    let Some(file) = offered.upgrade() else { return };
                    // A visitor that is turned away makes a file of its own.
                    if visitor.and_then(|visitor| send(&visitor, &file)).is_err() {
                        drop(file);
                        thread::sleep(Duration::from_millis(10));
                    }
                }
            },
        )?;
        Ok(Self { file, listener, process: process::id() })
    }
}

impl Drop for Member {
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
    let (mut space, files) =
        ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [file.as_fd()]);
    let mut message = SendAncillaryBuffer::new(&mut space);
    message.push(SendAncillaryMessage::ScmRights(&files));
    Ok(sendmsg(socket, &[IoSlice::new(&[0])], &mut message, SendFlags::NOSIGNAL).map(drop)?)
}

fn receive(address: &SocketAddr) -> io::Result<File> {
    let socket = UnixStream::connect_addr(address)?;
    check_same_user(&socket)?;
    socket.set_read_timeout(Some(PATIENCE))?;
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
