//! Socket options that `socket2` lacks. A socket works without them, so a refusal is no error.

use std::ffi::c_int;
use std::net::UdpSocket;

/// The level and the name of an option that is on or off.
type Switch = (c_int, c_int);

cfg_if::cfg_if! {
    if #[cfg(any(target_os = "linux", target_os = "android"))] {
        const LOCAL_IPS: &[Switch] = &[
            (libc::IPPROTO_IPV6, libc::IPV6_RECVPKTINFO),
            (libc::IPPROTO_IP, libc::IP_PKTINFO),
        ];
        const TRAINS: Option<Switch> = Some((libc::SOL_UDP, libc::UDP_GRO));
    } else if #[cfg(windows)] {
        // `IPV6_PKTINFO` and `IP_PKTINFO`, from `ws2ipdef.h`.
        const LOCAL_IPS: &[Switch] = &[(41, 19), (0, 19)];
        const TRAINS: Option<Switch> = None;
    } else {
        const LOCAL_IPS: &[Switch] = &[
            (libc::IPPROTO_IPV6, libc::IPV6_RECVPKTINFO),
            #[cfg(any(
                target_vendor = "apple",
                target_os = "dragonfly",
                target_os = "freebsd",
                target_os = "netbsd",
                target_os = "openbsd",
            ))]
            (libc::IPPROTO_IP, libc::IP_RECVDSTADDR),
        ];
        const TRAINS: Option<Switch> = None;
    }
}

/// Has the system tell, with each datagram, the address that it was sent to.
pub fn ask_for_local_ips(socket: &UdpSocket) {
    // An IPv4 socket refuses the first. For an IPv6 socket it covers IPv4 peers too, but on Windows.
    for &switch in LOCAL_IPS {
        if set(socket, switch, true) && !cfg!(windows) {
            return;
        }
    }
}

/// Lets the system hand over a train of datagrams as one message (GRO), or stops it.
pub fn receive_trains(socket: &UdpSocket, is_on: bool) {
    if let Some(switch) = TRAINS {
        set(socket, switch, is_on);
    }
}

/// Returns whether the system took the option.
fn set(socket: &UdpSocket, (level, name): Switch, is_on: bool) -> bool {
    #[cfg(windows)]
    let socket = std::os::windows::io::AsRawSocket::as_raw_socket(socket) as libc::SOCKET;
    #[cfg(not(windows))]
    let socket = std::os::fd::AsRawFd::as_raw_fd(socket);
    let value = c_int::from(is_on);
    let (pointer, size) = ((&raw const value).cast(), size_of_val(&value) as _);
    // SAFETY: The caller's borrow keeps the socket open. The call only reads the `size` bytes at
    // `pointer`, which are `value`.
    unsafe { libc::setsockopt(socket, level, name, pointer, size) == 0 }
}
