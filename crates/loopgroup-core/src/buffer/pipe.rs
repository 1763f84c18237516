//! The system's side of splicing. Only Linux has it; elsewhere no pipe ever opens.

/// The most bytes that a pipe holds.
pub(super) const CAPACITY: usize = 512 * 1024;

cfg_if::cfg_if! {
    if #[cfg(target_os = "linux")] {
        use std::io;
        use std::os::fd::OwnedFd;

        use rustix::buffer::spare_capacity;
        use rustix::pipe::{self, PipeFlags, SpliceFlags};

        use crate::Source;

        #[derive(Debug)]
        pub(super) struct Pipe {
            reader: OwnedFd,
            writer: OwnedFd,
        }

        impl Pipe {
            pub(super) fn open() -> io::Result<Self> {
                let (reader, writer) = pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
                // A user who is past the system's allowance gets tiny pipes, slower than copying.
                pipe::fcntl_setpipe_size(&writer, CAPACITY)?;
                Ok(Self { reader, writer })
            }

            pub(super) fn fill_from(&self, stream: &Source) -> io::Result<usize> {
                Ok(pipe::splice(stream, None, &self.writer, None, CAPACITY, SpliceFlags::NONBLOCK)?)
            }

            pub(super) fn drain_to(&self, stream: &Source, len: usize) -> io::Result<usize> {
                let splice = || pipe::splice(&self.reader, None, stream, None, len, SpliceFlags::NONBLOCK);
                Ok(crate::sigpipe::suppress(splice)?)
            }

            /// Reads into the spare room of `buffer`.
            pub(super) fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
                Ok(rustix::io::read(&self.reader, spare_capacity(buffer))?)
            }
        }
    } else {
        use std::io;

        use crate::Source;

        #[derive(Debug)]
        pub(super) enum Pipe {}

        impl Pipe {
            pub(super) fn open() -> io::Result<Self> {
                let why = format!("this system cannot splice through a pipe of {CAPACITY} bytes");
                Err(io::Error::new(io::ErrorKind::Unsupported, why))
            }

            pub(super) fn fill_from(&self, _: &Source) -> io::Result<usize> {
                match *self {}
            }

            pub(super) fn drain_to(&self, _: &Source, _: usize) -> io::Result<usize> {
                match *self {}
            }

            pub(super) fn read(&self, _: &mut Vec<u8>) -> io::Result<usize> {
                match *self {}
            }
        }
    }
}
