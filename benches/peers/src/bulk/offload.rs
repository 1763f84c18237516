//! The floor for datagrams: one `recvmmsg` with GRO, one `sendmmsg` with GSO, and no copy.
//!
//! It relies on what the load generator sends: IPv4, and datagrams of one size.

use std::os::fd::{AsRawFd, RawFd};
use std::{io, mem, ptr};

use anyhow::{Result, ensure};
use libc::{c_int, iovec, mmsghdr, sockaddr_in};

use super::{DATAGRAM_ROOM, bind_udp};

const BATCH: usize = 32;
const DATAGRAM_SIZE: usize = 1200;
/// The largest payload of an IPv4 packet.
const LONGEST_TRAIN: usize = 65_507;

pub(crate) fn echo_datagrams() -> Result<()> {
    let socket = bind_udp()?;
    let fd = socket.as_raw_fd();
    set_option(fd, libc::UDP_GRO, 1)?;
    set_option(fd, libc::UDP_SEGMENT, DATAGRAM_SIZE as c_int)?;
    let mut memory = vec![0u8; BATCH * DATAGRAM_ROOM];
    // SAFETY: These are C structs of integers and pointers, so all zeros is a value of each.
    let (mut peers, mut pieces, mut headers) =
        unsafe { mem::zeroed::<([sockaddr_in; BATCH], [iovec; BATCH], [mmsghdr; BATCH])>() };
    loop {
        for (piece, room) in pieces.iter_mut().zip(memory.chunks_mut(DATAGRAM_ROOM)) {
            (piece.iov_base, piece.iov_len) = (room.as_mut_ptr().cast(), room.len());
        }
        for ((header, peer), piece) in headers.iter_mut().zip(&mut peers).zip(&mut pieces) {
            point(header, peer, piece, 1);
        }
        let (list, flags) = (headers.as_mut_ptr(), libc::MSG_WAITFORONE as _);
        // SAFETY: Each header points to a peer and a room of its own, which nothing else uses now.
        let count = unsafe { libc::recvmmsg(fd, list, BATCH as _, flags, ptr::null_mut()) };
        let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
        for (piece, header) in pieces.iter_mut().zip(&headers[..count]) {
            piece.iov_len = header.msg_len as usize;
        }

        // What came from one peer in a row leaves as one train.
        let (mut first, mut trains) = (0, 0);
        while first < count {
            let (port, mut bytes) = (peers[first].sin_port, 0);
            let fits = |&next: &usize| {
                bytes += pieces[next].iov_len;
                peers[next].sin_port == port && bytes <= LONGEST_TRAIN
            };
            let length = (first..count).take_while(fits).count();
            let piece = pieces.as_mut_ptr().wrapping_add(first);
            point(&mut headers[trains], &raw mut peers[first], piece, length);
            (first, trains) = (first + length, trains + 1);
        }
        // SAFETY: The first `trains` headers point to peers and bytes that were just received.
        let sent = unsafe { libc::sendmmsg(fd, headers.as_mut_ptr(), trains as _, 0) };
        ensure!(sent == trains as c_int, io::Error::last_os_error());
    }
}

fn point(header: &mut mmsghdr, peer: *mut sockaddr_in, pieces: *mut iovec, count: usize) {
    let message = &mut header.msg_hdr;
    (message.msg_name, message.msg_namelen) = (peer.cast(), size_of::<sockaddr_in>() as _);
    (message.msg_iov, message.msg_iovlen) = (pieces, count as _);
}

fn set_option(fd: RawFd, name: c_int, value: c_int) -> Result<()> {
    let (pointer, size) = ((&raw const value).cast(), size_of_val(&value) as _);
    // SAFETY: The call only reads the `size` bytes at `pointer`, which are `value`.
    let result = unsafe { libc::setsockopt(fd, libc::SOL_UDP, name, pointer, size) };
    ensure!(result == 0, io::Error::last_os_error());
    Ok(())
}
