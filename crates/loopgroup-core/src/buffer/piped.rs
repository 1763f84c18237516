use std::io::{self, ErrorKind};
use std::sync::Arc;

use bytes::{Bytes, BytesMut};

use super::BufferPool;
use super::pipe::Pipe;
use super::pipes::Pipes;
use crate::Source;

/// Up to 512 KiB of a stream's input that wait in a pipe, so that they can go to another stream
/// without being copied. Dropping it drops them.
#[derive(Debug)]
pub struct Piped {
    /// `None` only while it is being dropped.
    pipe: Option<Pipe>,
    len: usize,
    home: Arc<Pipes>,
}

impl Piped {
    /// Moves input of `stream` into one of the pipes of `pool`. It may leave some behind, however
    /// little it takes.
    ///
    /// `None` means that the caller must make a plain read, which alone can tell why: no pipe was
    /// to be had, or the stream cannot splice, has no input, has ended, or is at an urgent byte.
    ///
    /// # Errors
    ///
    /// If the stream has failed.
    pub fn receive(stream: &Source, pool: &BufferPool) -> io::Result<Option<Self>> {
        let home = pool.pipes();
        let Some(pipe) = home.take() else {
            return Ok(None);
        };
        let result = pipe.fill_from(stream);
        let piped = Self {
            pipe: Some(pipe),
            len: *result.as_ref().unwrap_or(&0),
            home: home.clone(),
        };
        match result {
            Ok(count) => Ok((count > 0).then_some(piped)),
            Err(error) if is_refusal(&error, stream) => {
                home.note_refusal();
                Ok(None)
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// The count of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether all have been sent. One that was just received never is.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Moves as many bytes to `stream` as that takes, and returns their count. It never raises
    /// `SIGPIPE`.
    ///
    /// # Errors
    ///
    /// Those of `send`, `WouldBlock` among them; or `Unsupported` if the system will not splice to
    /// this stream, in which case the bytes can still be [copied](Self::into_bytes).
    pub fn send_to(&mut self, stream: &Source) -> io::Result<usize> {
        let Some(pipe) = self.pipe.as_ref().filter(|_| self.len > 0) else {
            return Ok(0);
        };
        match pipe.drain_to(stream, self.len) {
            Ok(count) => {
                self.len -= count;
                Ok(count)
            }
            Err(error) if is_refusal(&error, stream) => {
                self.home.note_refusal();
                Err(io::Error::new(ErrorKind::Unsupported, error))
            }
            Err(error) => Err(error),
        }
    }

    /// Copies the bytes out of the pipe.
    ///
    /// # Errors
    ///
    /// If the system fails to read its own pipe.
    pub fn into_bytes(mut self) -> io::Result<BytesMut> {
        let mut bytes = Vec::with_capacity(self.len);
        while let Some(pipe) = self.pipe.as_ref().filter(|_| self.len > 0) {
            match pipe.read(&mut bytes) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(count) => self.len -= count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Bytes::from(bytes).into())
    }

    /// Whether its pool has no other pipe to give. The engine then lets no slow peer keep this one.
    #[doc(hidden)]
    pub fn has_last_pipe(&self) -> bool {
        self.home.are_all_in_use()
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        if let Some(pipe) = self.pipe.take() {
            self.home.give(pipe, self.len == 0);
        }
    }
}

/// Whether it is the call that failed, as in a sandbox or on an unusual socket, and not the stream.
/// A stream that a firewall has cut off reports `PermissionDenied` too, once, and then an end.
fn is_refusal(error: &io::Error, stream: &Source) -> bool {
    use ErrorKind::{InvalidInput, OutOfMemory, PermissionDenied, Unsupported};
    matches!(
        error.kind(),
        InvalidInput | OutOfMemory | PermissionDenied | Unsupported
    ) && !stream.is_disconnected()
}
