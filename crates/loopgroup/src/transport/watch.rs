use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{fmt, io};

use loopgroup_core::{Event, Interest, Op, Ready, Role, Source, Token};

use super::waiters::{Ticket, Waiters};
use crate::error::repeat;
use crate::event_loop::{Driver, Pass, Reactor};
use crate::telemetry::activity::Activity;
use crate::telemetry::stats::Stats;

/// Tells when any descriptor is ready: a pipe, a terminal, an `inotify` instance. On Windows it
/// takes sockets only. It belongs to the loop that made it.
///
/// The descriptor must be non-blocking. Try the call, and on `WouldBlock` wait here and try again.
/// Futures that wait for the same thing are woken one at a time, in the order in which they came.
///
/// ```
/// use std::net::UdpSocket;
/// use loopgroup::{Source, Watch};
///
/// let socket = UdpSocket::bind("127.0.0.1:0")?;
/// socket.set_nonblocking(true)?;
/// socket.send_to(b"hi", socket.local_addr()?)?;
/// loopgroup::block_on(async {
///     let watch = Watch::new(Source::new(socket.try_clone()?))?;
///     watch.readable().await?;
///     assert_eq!(socket.recv(&mut [0; 8])?, 2);
///     Ok::<(), std::io::Error>(())
/// })??;
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Watch {
    source: Source,
    watcher: Rc<Watcher>,
}

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Read,
    Write,
}

/// The part of a [`Watch`] that the loop holds, until the selector has let go of the source.
struct Watcher {
    reactor: Rc<Reactor>,
    token: Token,
    readers: Waiters,
    writers: Waiters,
    /// What the selector has been asked for, and has not yet answered.
    armed: Cell<Option<Interest>>,
    /// Why no wait can succeed any more.
    failure: RefCell<Option<Arc<io::Error>>>,
    attachment: Cell<Attachment>,
}

enum Attachment {
    /// With the waker of whoever waits for the selector to let go.
    Attached(Option<Waker>),
    Detached,
}

impl Watch {
    /// Watches `source` on the current loop.
    ///
    /// # Errors
    ///
    /// If this thread is running no loop, or its backend refuses the source. Some backends refuse
    /// a regular file only at the first wait.
    pub fn new(source: Source) -> io::Result<Self> {
        let reactor = Reactor::current()?;
        let watcher = reactor.register(|token| Watcher {
            reactor: reactor.clone(),
            token,
            readers: Waiters::default(),
            writers: Waiters::default(),
            armed: Cell::new(None),
            failure: RefCell::new(None),
            attachment: Cell::new(Attachment::Attached(None)),
        });
        let attached = reactor.submit(watcher.token, Op::Attach(source.clone(), Role::Other));
        attached.inspect_err(|_| reactor.unregister(watcher.token))?;
        Ok(Self { source, watcher })
    }

    /// The descriptor.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// Waits until a read would not block, or there is an error or a hang-up. It is cancel safe.
    ///
    /// # Errors
    ///
    /// If the descriptor cannot be watched, or the loop has ended.
    pub async fn readable(&self) -> io::Result<Ready> {
        self.wait(Direction::Read).await
    }

    /// Waits until a write would not block, or there is an error or a hang-up. It is cancel safe.
    ///
    /// # Errors
    ///
    /// As for [`readable`](Self::readable).
    pub async fn writable(&self) -> io::Result<Ready> {
        self.wait(Direction::Write).await
    }

    pub(super) async fn wait(&self, direction: Direction) -> io::Result<Ready> {
        let mut wait = Wait {
            watcher: &self.watcher,
            direction,
            ticket: None,
        };
        poll_fn(|cx| wait.poll(cx)).await
    }

    /// Ends up to `count` waits, for a caller who knows without the selector that they can go on.
    pub(super) fn wake(&self, direction: Direction, count: usize) {
        self.watcher.wake(direction, direction.readiness(), count);
    }

    pub(super) fn stats(&self) -> &Stats {
        self.watcher.reactor.stats()
    }

    /// Waits until the selector has let go, so that the source can be attached again.
    pub(super) async fn into_source(self) -> Source {
        let (source, watcher) = (self.source.clone(), self.watcher.clone());
        drop(self);
        poll_fn(|cx| {
            if let Attachment::Detached = watcher.attachment.replace(Attachment::Detached) {
                return Poll::Ready(());
            }
            let waker = Some(cx.waker().clone());
            watcher.attachment.set(Attachment::Attached(waker));
            Poll::Pending
        })
        .await;
        source
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = self.watcher.reactor.submit(self.watcher.token, Op::Detach);
    }
}

impl Direction {
    fn readiness(self) -> Ready {
        match self {
            Self::Read => Ready::READABLE,
            Self::Write => Ready::WRITABLE,
        }
    }
}

/// One call of [`Watch::wait`].
struct Wait<'a> {
    watcher: &'a Watcher,
    direction: Direction,
    /// Its place among the waiters, from its first `Pending` until it is done.
    ticket: Option<Ticket>,
}

impl Wait<'_> {
    fn poll(&mut self, cx: &Context<'_>) -> Poll<io::Result<Ready>> {
        if let Some(error) = &*self.watcher.failure.borrow() {
            return Poll::Ready(Err(repeat(error)));
        }
        let waiters = self.watcher.waiters(self.direction);
        let polled = waiters.poll(&mut self.ticket, cx.waker());
        if polled.is_pending() {
            self.watcher.arm();
        }
        polled.map(Ok)
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket
            && let Some(unused) = self.watcher.waiters(self.direction).cancel(ticket)
        {
            self.watcher.wake(self.direction, unused, 1);
        }
    }
}

impl Watcher {
    fn waiters(&self, direction: Direction) -> &Waiters {
        match direction {
            Direction::Read => &self.readers,
            Direction::Write => &self.writers,
        }
    }

    /// Asks the selector for the readiness that futures wait for, unless it has been asked.
    fn arm(&self) {
        let Some(interest) = Interest::new(self.readers.any(), self.writers.any()) else {
            return;
        };
        if self.armed.replace(Some(interest)) != Some(interest)
            && let Err(refused) = self.reactor.submit(self.token, Op::Arm(interest))
        {
            self.fail(refused.into());
        }
    }

    fn on_ready(&self, ready: Ready) {
        self.armed.set(None);
        // One waiter may use the readiness up. If it does not, the selector reports it again.
        for direction in [Direction::Read, Direction::Write] {
            if ready.intersects(direction.readiness() | Ready::ERROR | Ready::HANG_UP) {
                self.wake(direction, ready, 1);
            }
        }
        self.arm();
    }

    fn wake(&self, direction: Direction, ready: Ready, count: usize) {
        let waiters = self.waiters(direction);
        waiters.wake(ready, count, |waker| self.call_waker(waker));
    }

    /// A waker may belong to another executor, so it is user code.
    fn call_waker(&self, waker: Waker) {
        let activity = || Activity::other("a waker");
        let _reported = self.reactor.contain(activity, || waker.wake());
    }

    /// Ends every wait, present and future, with `error` or an earlier failure.
    fn fail(&self, error: io::Error) {
        self.failure.borrow_mut().get_or_insert(Arc::new(error));
        self.wake_all();
    }

    fn wake_all(&self) {
        self.wake(Direction::Read, Ready::ERROR, usize::MAX);
        self.wake(Direction::Write, Ready::ERROR, usize::MAX);
    }

    fn on_detached(&self) {
        // The wakers that dropped waits left behind must not be dropped outside `call_waker`.
        self.wake_all();
        if let Attachment::Attached(Some(waker)) = self.attachment.replace(Attachment::Detached) {
            self.call_waker(waker);
        }
    }
}

impl Driver for Watcher {
    fn on_event(self: Rc<Self>, event: Event) -> Pass {
        match event {
            Event::Ready(ready) => self.on_ready(ready),
            Event::Failed(error) => self.fail(error),
            Event::Detached => self.on_detached(),
            _ => {}
        }
        Pass::Complete
    }

    fn on_loop_end(self: Rc<Self>) {
        self.fail(io::Error::other("the loop has ended"));
        self.on_detached();
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watch").field(&self.source).finish()
    }
}
