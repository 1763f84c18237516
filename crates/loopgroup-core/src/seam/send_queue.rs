//! Asks the system how many of a socket's sent bytes it still holds.

use super::Source;

impl Source {
    /// The bytes that the system has taken for this stream socket and that the peer has not
    /// acknowledged, or `None` if the system cannot tell. It is for the engine's write timeout.
    #[doc(hidden)]
    pub fn unacknowledged(&self) -> Option<usize> {
        usize::try_from(send_queue_len(self)?).ok()
    }
}

cfg_if::cfg_if! {
    if #[cfg(any(
        target_os = "linux",
        target_os = "android",
        target_os = "freebsd",
        target_os = "netbsd"
    ))] {
        #[cfg(any(target_os = "freebsd", target_os = "netbsd"))]
        use libc::FIONWRITE as REQUEST;
        // On a socket it is `SIOCOUTQ`, which has the same number.
        #[cfg(any(target_os = "linux", target_os = "android"))]
        use libc::TIOCOUTQ as REQUEST;

        fn send_queue_len(socket: &impl std::os::fd::AsRawFd) -> Option<i32> {
            let mut len: libc::c_int = 0;
            // SAFETY: This request writes one `int`, to `len`, which outlives the call.
            let result = unsafe { libc::ioctl(socket.as_raw_fd(), REQUEST, &raw mut len) };
            (result == 0).then_some(len)
        }
    } else if #[cfg(target_vendor = "apple")] {
        fn send_queue_len(socket: &impl std::os::fd::AsRawFd) -> Option<i32> {
            let mut len: libc::c_int = 0;
            let mut size = size_of_val(&len) as libc::socklen_t;
            let (fd, value) = (socket.as_raw_fd(), (&raw mut len).cast());
            // SAFETY: The system writes at most `size` bytes to `value`, which points to `len`.
            // Both outlive the call.
            let result = unsafe {
                libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_NWRITE, value, &raw mut size)
            };
            (result == 0).then_some(len)
        }
    } else {
        fn send_queue_len(_: &Source) -> Option<i32> {
            None
        }
    }
}
