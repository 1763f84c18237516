//! Checks that a descriptor from elsewhere is what it is taken for.

use std::io;

use loopgroup_core::Source;
use socket2::{SockRef, Socket, Type};

pub(super) fn require_type(source: &Source, wanted: Type) -> io::Result<()> {
    let why = match SockRef::from(source).r#type()? {
        found if found == wanted => return Ok(()),
        _ if wanted == Type::STREAM => "it is no stream socket",
        _ => "it is no datagram socket",
    };
    Err(io::Error::new(io::ErrorKind::InvalidInput, why))
}

/// Accepting on any other socket fails for ever, and the server would only back off.
pub(super) fn require_listener(source: &Source) -> io::Result<()> {
    require_type(source, Type::STREAM)?;
    let socket = SockRef::from(source);
    cfg_if::cfg_if! {
        if #[cfg(any(target_os = "linux", target_os = "android", target_os = "freebsd"))] {
            let is_listening = socket.is_listener()?;
        } else {
            // These systems cannot be asked, so only a connected socket is found out.
            let is_listening = socket.peer_addr().is_err();
        }
    }
    if !is_listening {
        let why = "it is not listening";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
    }
    Ok(())
}

/// Whether a call failed with `error` only because the connection of `socket` has ended.
///
/// Apple's systems then refuse every option, and `getpeername`, with `EINVAL`. The BSDs refuse
/// TCP's options with that or `ECONNRESET`.
pub(super) fn is_disconnected(socket: &Socket, error: &io::Error) -> bool {
    use io::ErrorKind::{ConnectionReset, InvalidInput};
    matches!(error.kind(), InvalidInput | ConnectionReset) && socket.peer_addr().is_err()
}
