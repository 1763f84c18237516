//! The non-blocking socket calls that every readiness backend shares.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;

use bytes::BytesMut;
use socket2::{SockAddr, SockRef, Socket};

use crate::{Accepted, Batch, Source};

#[cfg(unix)]
const SEND_FLAGS: i32 = libc::MSG_NOSIGNAL;
#[cfg(windows)]
const SEND_FLAGS: i32 = 0;

cfg_if::cfg_if! {
    if #[cfg(any(windows, target_vendor = "apple"))] {
        fn accept_nonblocking(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
            // Apple's `accept` takes the client off the backlog first, and drops it if there is
            // then no descriptor. Fail before that, so that the client waits as it does elsewhere.
            #[cfg(target_vendor = "apple")]
            drop(listener.try_clone()?);
            let (socket, peer) = listener.accept()?;
            // An adopted listener may have no such option to pass on. Setting it fails if the peer
            // has gone, which `SEND_FLAGS` covers; what that peer sent can still be read.
            #[cfg(target_vendor = "apple")]
            let _ = socket.set_nosigpipe(true);
            socket.set_nonblocking(true)?;
            Ok((socket, peer))
        }
    } else {
        fn accept_nonblocking(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
            listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)
        }
    }
}

// A system call leaves the processor unable to predict returns, at about 0.7% of an echo for each
// frame above it. So on Linux the two hot calls are made inline, without the C library's frame,
// in the very loop that makes a row of them.
cfg_if::cfg_if! {
    if #[cfg(target_os = "linux")] {
        use rustix::net::{self, RecvFlags, SendFlags};

        #[inline(always)]
        fn receive_into(stream: &Source, room: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
            Ok(net::recv(stream, room, RecvFlags::empty())?.1)
        }

        #[inline(always)]
        fn send_slice(stream: &Source, bytes: &[u8]) -> io::Result<usize> {
            Ok(net::send(stream, bytes, SendFlags::NOSIGNAL)?)
        }
    } else {
        fn receive_into(stream: &Source, room: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
            SockRef::from(stream).recv(room)
        }

        fn send_slice(stream: &Source, bytes: &[u8]) -> io::Result<usize> {
            SockRef::from(stream).send_with_flags(bytes, SEND_FLAGS)
        }
    }
}

pub(super) fn accept(listener: &Source) -> io::Result<Accepted> {
    let (socket, peer) = accept_nonblocking(&SockRef::from(listener))?;
    Ok(Accepted::new(Source::new(socket), peer.as_socket()))
}

/// Whether `stream` has an IP address.
pub(super) fn is_tcp(stream: &Source) -> bool {
    let address = SockRef::from(stream).local_addr();
    address.is_ok_and(|address| address.is_ipv4() || address.is_ipv6())
}

/// Windows calls a socket readable for as long as it holds an urgent byte, which no plain read
/// takes. Other systems drop the byte when a read passes its place.
pub(super) fn discard_urgent_byte(stream: &Source) {
    if cfg!(windows) {
        let _ = SockRef::from(stream).recv_out_of_band(&mut [MaybeUninit::uninit(); 64]);
    }
}

/// Reads into the spare room of `buffer`.
#[inline(always)]
pub(super) fn receive(stream: &Source, buffer: &mut BytesMut) -> io::Result<usize> {
    let room = buffer.spare_capacity_mut();
    // A socket of another type may report the length of a message that did not fit.
    let count = receive_into(stream, room)?.min(room.len());
    // SAFETY: `recv` initialised the first `count` bytes of the spare room that it was given.
    unsafe { buffer.set_len(buffer.len() + count) };
    Ok(count)
}

#[inline(always)]
pub(super) fn send(stream: &Source, batch: &Batch) -> io::Result<usize> {
    let mut slices = batch.slices();
    match slices.len() {
        0 => Ok(0),
        1 => send_slice(stream, slices.next().unwrap_or_default()),
        2..=16 => send_gathered::<16>(stream, batch),
        _ => send_gathered::<{ Batch::MAX_SLICES }>(stream, batch),
    }
}

#[inline(never)]
fn send_gathered<const MAX: usize>(stream: &Source, batch: &Batch) -> io::Result<usize> {
    let mut list = [IoSlice::new(&[]); MAX];
    for (entry, slice) in list.iter_mut().zip(batch.slices()) {
        *entry = IoSlice::new(slice);
    }
    let count = batch.slices().len().min(MAX);
    SockRef::from(stream).send_vectored_with_flags(&list[..count], SEND_FLAGS)
}
