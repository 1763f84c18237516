use std::io;

use loopgroup_core::{Selector, SelectorConfig, SelectorProvider};

/// The most entries that the kernel allows in a submission queue or a buffer ring.
const MAX_ENTRIES: u32 = 1 << 15;

/// The backend named `io_uring`.
///
/// The defaults suit most programs. Each size is brought into the kernel's range, and the queues'
/// are rounded up to a power of two. No size limits the number of connections.
///
/// ```
/// use loopgroup_uring::{Feature, UringProvider};
///
/// let provider = UringProvider::new().receive_buffers(256).without(Feature::DeferTaskRun);
/// ```
#[derive(Clone, Debug)]
pub struct UringProvider {
    pub(crate) submission_entries: u32,
    pub(crate) completion_entries: u32,
    pub(crate) receive_buffers: Option<u16>,
    pub(crate) disabled: Vec<Feature>,
}

/// Something that the backend uses where the kernel has it, and can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// The kernel does a loop's work only when the loop asks for completions (Linux 6.1).
    DeferTaskRun,
    /// The ring is entered without a look-up of its descriptor (Linux 5.18).
    RegisteredRing,
    /// One request accepts many connections (Linux 5.19). The backend always does without it: such
    /// a request empties the backlog before a pause can take hold.
    MultishotAccept,
    /// One request receives many times (Linux 6.0).
    MultishotReceive,
    /// A multishot receive ends after a given count of bytes (Linux 6.17).
    ReceiveLimit,
    /// Many small receives share one buffer (Linux 6.15, or 6.12.31: earlier kernels have the
    /// feature, but can report its receives out of order).
    IncrementalBuffers,
}

impl UringProvider {
    /// The provider with its defaults.
    pub fn new() -> Self {
        Self {
            submission_entries: 256,
            completion_entries: 1024,
            receive_buffers: None,
            disabled: Vec::new(),
        }
    }

    /// How many requests one system call submits; 256 by default. Each entry takes 64 bytes.
    #[must_use]
    pub fn submission_entries(mut self, entries: u32) -> Self {
        self.submission_entries = entries.clamp(1, MAX_ENTRIES);
        self
    }

    /// How many completions one system call collects; 1,024 by default, and never fewer than
    /// the submission entries. Each entry takes 16 bytes. An overflow costs time, not data.
    #[must_use]
    pub fn completion_entries(mut self, entries: u32) -> Self {
        self.completion_entries = entries.clamp(1, 2 * MAX_ENTRIES);
        self
    }

    /// The most pool buffers that a loop lends to the kernel for one receive each; 40 by default.
    /// With [`Feature::IncrementalBuffers`], small receives share as many again, or 16 if that is
    /// fewer. Without [`Feature::ReceiveLimit`], a flood can fill them all before a pause takes hold.
    #[must_use]
    pub fn receive_buffers(mut self, buffers: u32) -> Self {
        self.receive_buffers = Some(buffers.clamp(1, MAX_ENTRIES) as u16);
        self
    }

    /// Does without `feature`, as on a kernel that lacks it. It is a way around a kernel's bug.
    #[must_use]
    pub fn without(mut self, feature: Feature) -> Self {
        self.disabled.push(feature);
        self
    }
}

impl Default for UringProvider {
    fn default() -> Self {
        Self::new()
    }
}

impl SelectorProvider for UringProvider {
    fn name(&self) -> &str {
        "io_uring"
    }

    fn open(&self, config: &SelectorConfig) -> io::Result<Box<dyn Selector>> {
        crate::open(self, config)
    }
}
