//! The `io_uring` backend of loopgroup, for Linux 5.19 and later.
//!
//! It is built on completions. A TCP stream has one multishot receive in the kernel, so a message
//! costs one request: its reply. All requests of a turn go in with the one system call that also
//! waits. Each newer [`Feature`] is found by trying it.
//!
//! The crate compiles on every target. Where there is no `io_uring`, opening fails as
//! [`Unsupported`](std::io::ErrorKind::Unsupported).
//!
//! # Design
//!
//! - **Ops state a wish.** `Read`, `Arm` and `Detach` change a source's state, and the next
//!   `select` starts or cancels what differs. A pause that ends within a turn costs nothing.
//! - **Receives share rings of the pool's buffers**, so an idle stream holds none. Each ring starts
//!   small, and doubles when it runs dry. Streams that found it dry wait in line and get a buffer or
//!   two each, ahead of all others: a flood cannot starve them.
//! - **Small reads are packed**, one behind the other, and copied out. Any number fit in a turn. A
//!   stream whose read is large enough to keep its buffer changes to the ring of whole buffers.
//! - **A busy stream leaves the ring.** Once a receive fills its buffer and leaves input behind, the
//!   stream is polled, and gets one large read by a plain system call in each turn. A large reply
//!   to that is sent at once too. So bulk data stays in the cache, and a pause holds at once.
//! - **A receive ends after 256 KiB**, and starts again only if the stream is still being read.
//!   That bounds what arrives after a pause. Without [`Feature::ReceiveLimit`] the bound is the
//!   ring's size.
//! - **A send never waits in the kernel.** A waiting send to a peer that has half closed is
//!   handed to a kernel thread, one for each connection. So a send that finds the socket full
//!   comes back, and an edge-triggered poll says when to try again.
//! - **A listener is only polled**, and accepts one client for each event that is taken. So a pause
//!   leaves all the others in the backlog.
//! - **The rings are small**, about 40 KiB for each loop. Requests that do not fit wait in order in
//!   a backlog, and the kernel keeps completions that do not fit.
//! - **A thread keeps up to eight rings that it has finished with.** Closing one would interrupt a
//!   later system call. The ninth closes them all, and waits some 40 ms until that has passed.
//!
//! # Invariants
//!
//! 1. A source has at most one request of each kind in flight. It is in flight from when it is
//!    queued until its last completion has been *interpreted*, which `next_event` does.
//! 2. A source's descriptor, batch and message header stay in its state while a request that names
//!    them is in flight. `Detached` is queued when none is.
//! 3. Requests reach the kernel in order, so a cancel never meets a later request of its kind.
//! 4. A receive buffer is the kernel's from when it is offered until a completion gives it back.
//! 5. Dropping a selector detaches every source and waits for that. If the kernel does not answer
//!    within two seconds, the descriptors are closed and the lent memory is leaked.

mod provider;

pub use provider::{Feature, UringProvider};

cfg_if::cfg_if! {
    if #[cfg(all(
        target_os = "linux",
        any(
            target_arch = "x86_64",
            target_arch = "aarch64",
            target_arch = "riscv64",
            target_arch = "loongarch64",
            target_arch = "powerpc64",
        ),
    ))] {
        mod linux;
        use linux::open;
    } else {
        use std::io;

        use loopgroup_core::{Selector, SelectorConfig};

        fn open(_: &UringProvider, _: &SelectorConfig) -> io::Result<Box<dyn Selector>> {
            let why = "io_uring needs Linux on a 64-bit x86, Arm, RISC-V, LoongArch or Power CPU";
            Err(io::Error::new(io::ErrorKind::Unsupported, why))
        }
    }
}
