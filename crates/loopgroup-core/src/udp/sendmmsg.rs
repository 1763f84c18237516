//! `sendmmsg`, with a source address and a segment size for each message.

use std::ffi::{c_int, c_uint};
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::{IpAddr, UdpSocket};
use std::os::fd::AsRawFd;

use socket2::SockAddr;

use super::transmit::Transmit;

/// The most messages of one call.
const MAX_MESSAGES: usize = 32;

/// Sends the first of `transmits` and as many more as the socket takes, and returns how many.
///
/// # Errors
///
/// If the first one fails. A later failure ends the call early, and is not reported.
pub fn send_many<'a>(
    socket: &UdpSocket,
    transmits: impl Iterator<Item = Transmit<'a>>,
) -> io::Result<usize> {
    let messages: Vec<_> = transmits.take(MAX_MESSAGES).map(Message::new).collect();
    let mut headers: Vec<_> = messages.iter().map(Message::header).collect();
    let (list, count) = (headers.as_mut_ptr(), headers.len() as c_uint);
    // SAFETY: `list` has `count` headers. They point into `messages` and the transmits' bytes,
    // which outlive the call and which it only reads. It writes to the headers alone.
    let sent = unsafe { libc::sendmmsg(socket.as_raw_fd(), list, count, libc::MSG_NOSIGNAL as _) };
    usize::try_from(sent).map_err(|_| io::Error::last_os_error())
}

/// All that a header points to.
struct Message<'a> {
    bytes: IoSlice<'a>,
    peer: SockAddr,
    control: Control,
}

impl<'a> Message<'a> {
    fn new(transmit: Transmit<'a>) -> Self {
        let mut control = Control {
            words: [MaybeUninit::zeroed(); 8],
            len: 0,
        };
        if let Some(size) = transmit.segment_size {
            control.push(libc::SOL_UDP, libc::UDP_SEGMENT, size);
        }
        match transmit.local_ip {
            Some(IpAddr::V4(ip)) => {
                let s_addr = u32::from_ne_bytes(ip.octets());
                let source = libc::in_pktinfo {
                    ipi_ifindex: 0,
                    ipi_spec_dst: libc::in_addr { s_addr },
                    ipi_addr: libc::in_addr { s_addr: 0 },
                };
                control.push(libc::IPPROTO_IP, libc::IP_PKTINFO, source);
            }
            Some(IpAddr::V6(ip)) => {
                let s6_addr = ip.octets();
                let source = libc::in6_pktinfo {
                    ipi6_ifindex: 0,
                    ipi6_addr: libc::in6_addr { s6_addr },
                };
                control.push(libc::IPPROTO_IPV6, libc::IPV6_PKTINFO, source);
            }
            None => {}
        }
        Self {
            bytes: IoSlice::new(transmit.bytes),
            peer: transmit.peer.into(),
            control,
        }
    }

    fn header(&self) -> libc::mmsghdr {
        // SAFETY: It is a C struct of integers and pointers, so all zeros is a value of it.
        let mut header: libc::mmsghdr = unsafe { std::mem::zeroed() };
        let message = &mut header.msg_hdr;
        message.msg_name = self.peer.as_ptr().cast_mut().cast();
        message.msg_namelen = self.peer.len();
        // The standard library promises that `IoSlice` has the layout of `iovec`.
        message.msg_iov = (&raw const self.bytes).cast_mut().cast();
        message.msg_iovlen = 1;
        message.msg_control = self.control.words.as_ptr().cast_mut().cast();
        message.msg_controllen = self.control.len as _;
        header
    }
}

/// Control messages, as `cmsg(3)` lays them out. It has room for a segment size and an address.
struct Control {
    words: [MaybeUninit<u64>; 8],
    /// The bytes in use.
    len: usize,
}

impl Control {
    fn push<T: Copy>(&mut self, level: c_int, kind: c_int, value: T) {
        #[repr(C)]
        struct Entry<T> {
            header: libc::cmsghdr,
            value: T,
        }
        let length = size_of::<libc::cmsghdr>() + size_of::<T>();
        // SAFETY: It is a C struct of integers, so all zeros is a value of it.
        let mut header: libc::cmsghdr = unsafe { std::mem::zeroed() };
        (header.cmsg_len, header.cmsg_level, header.cmsg_type) = (length as _, level, kind);
        assert!(self.len + size_of::<Entry<T>>() <= size_of_val(&self.words));
        let place = self.words.as_mut_ptr().wrapping_byte_add(self.len);
        // SAFETY: The assertion keeps the entry inside `words`, which may hold any bytes.
        unsafe { (place.cast::<Entry<T>>()).write_unaligned(Entry { header, value }) };
        self.len += length.next_multiple_of(size_of::<usize>());
    }
}
