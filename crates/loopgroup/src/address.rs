use std::hash::{Hash, Hasher};
use std::net::{IpAddr, SocketAddr, SocketAddrV4, SocketAddrV6, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io, vec};

use socket2::SockAddr;

/// Where a server listens or a client connects.
///
/// Text converts into one: `127.0.0.1:80`, `[::1]:80`, `example.org:80`, `unix:/run/app.sock` or
/// `memory:app`.
///
/// ```
/// use loopgroup::Address;
///
/// assert!(matches!(Address::from("[::1]:80"), Address::Ip(_)));
/// assert!(matches!(Address::from("localhost:80"), Address::Name(_)));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Address {
    /// An IP address and a port.
    Ip(SocketAddr),
    /// `host:port`, to be looked up.
    Name(String),
    /// The path of a Unix socket. It is empty for a socket without a name, as most clients' are.
    /// On Linux, a NUL byte and a name make an abstract address, which has no file.
    ///
    /// Unix sockets have no reset, so the peer of an aborted channel may see an orderly end.
    Unix(PathBuf),
    /// A server inside this process, which is reached with no socket.
    Memory(MemoryAddress),
}

/// The name of a server in memory, written `memory:NAME`. A client's end has the empty name.
///
/// A name belongs to the server's worker group, so tests that run in parallel may use the same one.
/// Clients on that group connect by the text. Clients on any other need the server's
/// [`local_addr`](crate::Server::local_addr), which remembers the group. Addresses with the same
/// name are equal.
///
/// Such a connection has the back-pressure, half-close and resets of TCP. Each direction holds
/// 64 KiB, or the receiver's [`receive_buffer_size`](crate::ChannelOptions::receive_buffer_size).
/// A connect is refused if the backlog, of 65,536 at most, is full. The channel cannot migrate.
#[derive(Clone)]
#[doc(alias = "LocalAddress")]
pub struct MemoryAddress {
    pub(crate) name: Arc<str>,
    /// `None` stands for the group of whoever uses it.
    pub(crate) group: Option<u64>,
}

impl MemoryAddress {
    pub(crate) fn new(name: &str) -> Self {
        let name = name.into();
        Self { name, group: None }
    }

    /// The name, without `memory:`.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl PartialEq for MemoryAddress {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for MemoryAddress {}

impl Hash for MemoryAddress {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for MemoryAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.name, f)
    }
}

impl Address {
    /// The IP address and port, if that is what it is.
    pub fn as_ip(&self) -> Option<SocketAddr> {
        match self {
            Self::Ip(address) => Some(*address),
            _ => None,
        }
    }

    pub(crate) fn of_socket(address: &SockAddr) -> Self {
        #[cfg(unix)]
        if let Some(path) = address.as_pathname() {
            return path.into();
        } else if let Some(name) = address.as_abstract_namespace() {
            return Self::of_abstract_name(name);
        }
        address
            .as_socket()
            .map_or(Self::Unix(PathBuf::new()), Self::Ip)
    }

    #[cfg(unix)]
    fn of_abstract_name(name: &[u8]) -> Self {
        use std::os::unix::ffi::OsStringExt;
        Self::Unix(std::ffi::OsString::from_vec([b"\0", name].concat()).into())
    }
}

/// Whether `path` stands for a name in Linux's abstract namespace, and not for a file.
pub(crate) fn is_abstract(path: &Path) -> bool {
    cfg!(any(target_os = "linux", target_os = "android"))
        && path.as_os_str().as_encoded_bytes().starts_with(b"\0")
}

/// The system's form of an [`Address::Unix`].
pub(crate) fn unix_socket_address(path: &Path) -> io::Result<SockAddr> {
    // The system would end the path there, and so reach another socket.
    if !is_abstract(path) && path.as_os_str().as_encoded_bytes().contains(&0) {
        let why = "the path has a NUL byte";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
    }
    SockAddr::unix(path)
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(f),
            Self::Name(name) => name.escape_debug().fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
            Self::Memory(address) => write!(f, "memory:{}", address.name.escape_debug()),
        }
    }
}

/// Looking up a name blocks.
impl ToSocketAddrs for Address {
    type Iter = vec::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        match self {
            Self::Ip(address) => Ok(vec![*address].into_iter()),
            Self::Name(name) => name.to_socket_addrs(),
            _ => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "it is no IP address",
            )),
        }
    }
}

impl From<&str> for Address {
    fn from(text: &str) -> Self {
        let text = text.trim();
        match text.split_once(':') {
            Some((scheme, path)) if scheme.eq_ignore_ascii_case("unix") => Self::Unix(path.into()),
            Some((scheme, name)) if scheme.eq_ignore_ascii_case("memory") => {
                Self::Memory(MemoryAddress::new(name))
            }
            _ => text
                .parse()
                .map_or_else(|_| Self::Name(text.into()), Self::Ip),
        }
    }
}

impl From<String> for Address {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<&String> for Address {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<&Address> for Address {
    fn from(address: &Address) -> Self {
        address.clone()
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self::Ip(address)
    }
}

impl From<SocketAddrV4> for Address {
    fn from(address: SocketAddrV4) -> Self {
        Self::Ip(address.into())
    }
}

impl From<SocketAddrV6> for Address {
    fn from(address: SocketAddrV6) -> Self {
        Self::Ip(address.into())
    }
}

#[cfg(unix)]
impl From<std::os::unix::net::SocketAddr> for Address {
    fn from(address: std::os::unix::net::SocketAddr) -> Self {
        #[cfg(target_os = "android")]
        use std::os::android::net::SocketAddrExt;
        #[cfg(target_os = "linux")]
        use std::os::linux::net::SocketAddrExt;

        #[cfg(any(target_os = "linux", target_os = "android"))]
        if let Some(name) = address.as_abstract_name() {
            return Self::of_abstract_name(name);
        }
        Self::Unix(address.as_pathname().map(Into::into).unwrap_or_default())
    }
}

impl<I: Into<IpAddr>> From<(I, u16)> for Address {
    fn from(address: (I, u16)) -> Self {
        Self::Ip(address.into())
    }
}

impl From<PathBuf> for Address {
    fn from(path: PathBuf) -> Self {
        Self::Unix(path)
    }
}

impl From<&Path> for Address {
    fn from(path: &Path) -> Self {
        Self::Unix(path.into())
    }
}
