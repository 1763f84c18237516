use std::fmt;
use std::net::UdpSocket;
use std::sync::Arc;

cfg_if::cfg_if! {
    if #[cfg(windows)] {
        use std::os::windows::io::{AsRawSocket, AsSocket, BorrowedSocket, RawSocket};
        use std::os::windows::io::OwnedSocket as Handle;

        impl AsSocket for Source {
            fn as_socket(&self) -> BorrowedSocket<'_> {
                self.0.as_socket()
            }
        }

        impl AsRawSocket for Source {
            fn as_raw_socket(&self) -> RawSocket {
                self.0.as_raw_socket()
            }
        }
    } else {
        use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd as Handle, RawFd};

        impl AsFd for Source {
            #[inline]
            fn as_fd(&self) -> BorrowedFd<'_> {
                self.0.as_fd()
            }
        }

        impl AsRawFd for Source {
            #[inline]
            fn as_raw_fd(&self) -> RawFd {
                self.0.as_raw_fd()
            }
        }
    }
}

/// Shared ownership of a descriptor (on Windows, a socket). It closes with the last clone.
///
/// A backend keeps its clone until the kernel has let go, so the number is never reused under an
/// operation in flight.
#[derive(Clone)]
pub struct Source(
    /// Any descriptor. `UdpSocket` owns one as `Handle` does, and is the type that must be lent.
    Arc<UdpSocket>,
);

impl Source {
    /// Takes over `handle`, such as a `TcpStream`. It must be in non-blocking mode.
    pub fn new(handle: impl Into<Handle>) -> Self {
        Self(Arc::new(handle.into().into()))
    }

    /// The descriptor as a UDP socket, which the caller knows it to be. Only `loopgroup` may call it.
    #[doc(hidden)]
    #[inline]
    pub fn as_udp_socket(&self) -> &UdpSocket {
        &self.0
    }

    /// Whether this stream's connection is dead. Unlike asking for the socket's error, this leaves
    /// that for the next read. Only `loopgroup` may call it.
    #[doc(hidden)]
    pub fn is_disconnected(&self) -> bool {
        socket2::SockRef::from(self).peer_addr().is_err()
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        #[cfg(windows)]
        let number = self.as_raw_socket();
        #[cfg(not(windows))]
        let number = self.as_raw_fd();
        f.debug_tuple("Source").field(&number).finish()
    }
}
