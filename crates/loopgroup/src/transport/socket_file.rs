//! The file of a Unix listener. A dead server's is replaced, and nothing else is ever removed.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::{fs, io};

use socket2::{Domain, SockAddr, Socket, Type};

use crate::address::{is_abstract, unix_socket_address};

pub(super) struct SocketFile {
    path: PathBuf,
    /// The device and the inode, which tell our file from a successor's at the same path.
    identity: Option<(u64, u64)>,
}

impl SocketFile {
    /// Binds `socket`, and returns the file that this made. An abstract address makes none.
    pub(super) fn bind(socket: &Socket, path: &Path) -> io::Result<Option<Self>> {
        let address = unix_socket_address(path)?;
        if is_abstract(path) {
            return socket.bind(&address).map(|()| None);
        }
        // This also refuses an empty path, for which Linux would make up a name.
        let absolute = path::absolute(path)?;
        match socket.bind(&address) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && is_dead(path, &address) => {
                fs::remove_file(path)?;
                socket.bind(&address)?;
            }
            result => result?,
        }
        Ok(Some(Self {
            identity: identity(&absolute),
            path: absolute,
        }))
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if self.identity.is_some() && identity(&self.path) == self.identity {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    let metadata = fs::symlink_metadata(path).ok()?;
    Some((metadata.dev(), metadata.ino()))
}

/// Whether `path` is a socket file that no socket is bound to.
///
/// The probe is a datagram socket, which a live stream server turns away for its type. A stream
/// probe would not do: on macOS and the BSDs, a full backlog refuses it just as a dead server does.
fn is_dead(path: &Path, address: &SockAddr) -> bool {
    let probe = || Socket::new(Domain::UNIX, Type::DGRAM, None)?.connect(address);
    fs::symlink_metadata(path).is_ok_and(|it| it.file_type().is_socket())
        && probe().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}
