//! The stages, as the writers of messages and of files see them.

use std::any::Any;
use std::io;

use loopgroup_core::Chunk;

use super::stack::{Hook, Stages};
use super::stage::{Bypass, Sink};
use crate::driver::{Endpoint, FileSink};

impl<M: Into<S::Out>, S: Stages> Sink<M> for S {
    #[inline]
    fn put(&mut self, endpoint: &Endpoint, message: M) -> io::Result<()> {
        self.write(endpoint, message.into())
    }

    #[inline]
    fn held(&self) -> usize {
        self.queued()
    }

    fn pass_down(&mut self, endpoint: &Endpoint) -> io::Result<()> {
        self.call(endpoint, Hook::Flush)
    }

    fn make_way_for_file(&mut self, endpoint: &Endpoint) -> io::Result<usize> {
        self.call(endpoint, Hook::Flush)?;
        if self.file_level() == 0 && self.queued() > 0 {
            let why = "a file would overtake bytes that a stage holds back";
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, why));
        }
        Ok(self.file_level())
    }

    fn offer_setting(&mut self, endpoint: &Endpoint, setting: &mut dyn Any) {
        Stages::offer_setting(self, endpoint, setting);
    }
}

/// The stages `S`, as a file sees them.
pub(super) struct ForFiles<'a, S>(pub(super) &'a mut S);

impl<S: Stages> FileSink for ForFiles<'_, S> {
    fn write_at(&mut self, endpoint: &Endpoint, level: usize, chunk: Chunk) -> io::Result<()> {
        self.0.write_at(endpoint, level, chunk)
    }

    fn flush(&mut self, endpoint: &Endpoint) -> io::Result<()> {
        self.0.call(endpoint, Hook::Flush)
    }

    fn note_bypass(&mut self, endpoint: &Endpoint) {
        Stages::offer_setting(self.0, endpoint, &mut Some(Bypass::Written));
    }

    fn held(&self) -> usize {
        self.0.queued()
    }
}
