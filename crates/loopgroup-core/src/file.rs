//! The system's side of sending a file. Only Linux sends one without copying it.

use std::fs::File;
use std::io;

use crate::Source;

/// Fills `buffer` with the bytes at `offset`. It may wait for a disk.
///
/// # Errors
///
/// `UnexpectedEof` if the file ends first.
pub fn read_exact_at(file: &File, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !buffer.is_empty() {
        #[cfg(unix)]
        let read = std::os::unix::fs::FileExt::read_at(file, buffer, offset);
        #[cfg(windows)]
        let read = std::os::windows::fs::FileExt::seek_read(file, buffer, offset);
        match read {
            Ok(0) => {
                let why = "it ends before its range does";
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, why));
            }
            Ok(count) => (buffer, offset) = (&mut buffer[count..], offset + count as u64),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Gives `stream` as many as it takes of the `len` bytes at `offset`, and returns their count. It
/// never raises `SIGPIPE`, and waits for a disk unless they are [cached](is_cached).
///
/// `None` means that the caller must read the file instead, which alone can tell why: it has
/// ended or failed, or the system will not send it this way.
///
/// # Errors
///
/// Those of the stream, `WouldBlock` among them.
pub fn send(stream: &Source, file: &File, offset: u64, len: usize) -> io::Result<Option<usize>> {
    use io::ErrorKind::*;
    loop {
        return match system::send(stream, file, offset, len) {
            Ok(count) => Ok((count > 0).then_some(count)),
            Err(error) => match error.kind() {
                Interrupted => continue,
                WouldBlock | BrokenPipe | ConnectionReset | ConnectionAborted | NotConnected
                | TimedOut | HostUnreachable | NetworkUnreachable => Err(error),
                _ => Ok(None),
            },
        };
    }
}

/// Whether the `len` bytes at `offset` can be read without waiting for a disk. In doubt, no.
pub fn is_cached(file: &File, offset: u64, len: usize) -> bool {
    len > 0 && system::is_cached(file, offset, len as u64)
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::File;
    use std::io::{self, IoSliceMut};
    use std::os::fd::AsRawFd;

    use rustix::io::{Errno, ReadWriteFlags, preadv2};

    use crate::{Source, sigpipe};

    /// Since Linux 6.5. It is unassigned where the numbers start higher, as on MIPS.
    const SYS_CACHESTAT: libc::c_long = 451;
    /// The kernel's usual read-ahead, and so the usual size of a gap in the cache.
    const SAMPLE_STRIDE: usize = 128 * 1024;

    pub(super) fn send(stream: &Source, file: &File, mut at: u64, len: usize) -> io::Result<usize> {
        let send = || rustix::fs::sendfile(stream, file, Some(&mut at), len);
        Ok(sigpipe::suppress(send)?)
    }

    pub(super) fn is_cached(file: &File, offset: u64, len: u64) -> bool {
        let last = offset + (len - 1);
        let page = rustix::param::page_size() as u64;
        // A page counts as cached while it is still being read, which the last is the longest.
        match (probe(file, last), cached_pages(file, offset, len)) {
            (Ok(0) | Err(Errno::AGAIN), _) => false,
            (_, Some(count @ 1..)) => count > last / page - offset / page,
            // The kernel does not count for a file of another user, or of an overlay.
            (Ok(_), _) => (offset..last)
                .step_by(SAMPLE_STRIDE)
                .all(|at| probe(file, at) == Ok(1)),
            (Err(_), _) => is_on_tmpfs(file),
        }
    }

    /// Reads one byte, unless that would wait. Not every file system can.
    fn probe(file: &File, offset: u64) -> Result<usize, Errno> {
        let byte = &mut [0];
        preadv2(
            file,
            &mut [IoSliceMut::new(byte)],
            offset,
            ReadWriteFlags::NOWAIT,
        )
    }

    fn cached_pages(file: &File, offset: u64, len: u64) -> Option<u64> {
        let (range, mut counts) = ([offset, len], [0_u64; 5]);
        let (fd, flags) = (file.as_raw_fd(), 0_u32);
        // SAFETY: The call reads two `u64`s from `range`, and writes five to `counts`.
        let result = unsafe {
            libc::syscall(
                SYS_CACHESTAT,
                fd,
                range.as_ptr(),
                counts.as_mut_ptr(),
                flags,
            )
        };
        (result == 0).then_some(counts[0])
    }

    fn is_on_tmpfs(file: &File) -> bool {
        const TMPFS_MAGIC: u32 = 0x0102_1994;
        // `/dev` is one too.
        file.metadata().is_ok_and(|it| it.is_file())
            && rustix::fs::fstatfs(file).is_ok_and(|it| it.f_type as u32 == TMPFS_MAGIC)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::fs::File;
    use std::io;

    use crate::Source;

    pub(super) fn send(_: &Source, _: &File, _: u64, _: usize) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn is_cached(_: &File, _: u64, _: u64) -> bool {
        false
    }
}
