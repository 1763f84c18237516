use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{fmt, io};

use loopgroup_core::{Event, Interest, Op, Ready, Role, Source, Token};

use crate::event_loop::{Driver, Pass, Reactor};
use crate::telemetry::stats::Stats;

/// Tells when any descriptor is ready: a pipe, a terminal, an `inotify` instance. On Windows it
/// takes sockets only. It belongs to the loop that made it.
///
/// The descriptor must be non-blocking. Try the call, and on `WouldBlock` wait here and try again.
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

struct Watcher {
    reactor: Rc<Reactor>,
    token: Token,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    /// For reading, and for writing.
    waits: [Wait; 2],
    /// Why no wait can succeed any more.
    end: Option<Arc<io::Error>>,
    when_detached: Option<Waker>,
    is_detached: bool,
}

#[derive(Default)]
enum Wait {
    #[default]
    None,
    Armed(Vec<Waker>),
    Answered(Ready),
}

const READ: usize = 0;
const WRITE: usize = 1;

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
            state: RefCell::default(),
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
        poll_fn(|cx| self.watcher.poll(READ, cx)).await
    }

    /// Waits until a write would not block, or there is an error or a hang-up. It is cancel safe.
    ///
    /// # Errors
    ///
    /// As for [`readable`](Self::readable).
    pub async fn writable(&self) -> io::Result<Ready> {
        poll_fn(|cx| self.watcher.poll(WRITE, cx)).await
    }

    pub(super) fn stats(&self) -> &Stats {
        self.watcher.reactor.stats()
    }

    /// Waits until the selector has let go, so that the source can be attached again.
    pub(super) async fn into_source(self) -> Source {
        let (source, watcher) = (self.source.clone(), self.watcher.clone());
        drop(self);
        poll_fn(|cx| {
            let mut state = watcher.state.borrow_mut();
            state.when_detached = Some(cx.waker().clone());
            if state.is_detached {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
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

impl Watcher {
    fn poll(&self, direction: usize, cx: &Context<'_>) -> Poll<io::Result<Ready>> {
        let mut state = self.state.borrow_mut();
        if let Some(error) = &state.end {
            return Poll::Ready(Err(crate::error::repeat(error)));
        }
        match &mut state.waits[direction] {
            &mut Wait::Answered(ready) => {
                state.waits[direction] = Wait::None;
                return Poll::Ready(Ok(ready));
            }
            Wait::Armed(wakers) if wakers.iter().any(|it| it.will_wake(cx.waker())) => {}
            Wait::Armed(wakers) => wakers.push(cx.waker().clone()),
            wait @ Wait::None => {
                *wait = Wait::Armed(vec![cx.waker().clone()]);
                self.arm(&mut state);
            }
        }
        Poll::Pending
    }

    fn arm(&self, state: &mut State) {
        let [read, write] = state
            .waits
            .each_ref()
            .map(|it| matches!(it, Wait::Armed(_)));
        if let Some(interest) = Interest::new(read, write)
            && let Err(refused) = self.reactor.submit(self.token, Op::Arm(interest))
        {
            state.fail(refused.into());
        }
    }
}

impl State {
    fn answer(&mut self, direction: usize, ready: Ready) {
        if let Wait::Armed(wakers) = &mut self.waits[direction] {
            wakers.drain(..).for_each(Waker::wake);
            self.waits[direction] = Wait::Answered(ready);
        }
    }

    fn fail(&mut self, error: io::Error) {
        self.end.get_or_insert(Arc::new(error));
        self.answer(READ, Ready::ERROR);
        self.answer(WRITE, Ready::ERROR);
    }

    fn on_detached(&mut self) {
        self.is_detached = true;
        self.when_detached.take().into_iter().for_each(Waker::wake);
    }
}

impl Driver for Watcher {
    fn on_event(self: Rc<Self>, event: Event) -> Pass {
        let mut state = self.state.borrow_mut();
        match event {
            Event::Ready(ready) => {
                for (direction, wanted) in [(READ, Ready::READABLE), (WRITE, Ready::WRITABLE)] {
                    if ready.intersects(wanted | Ready::ERROR | Ready::HANG_UP) {
                        state.answer(direction, ready);
                    }
                }
                self.arm(&mut state);
            }
            Event::Failed(error) => state.fail(error),
            Event::Detached => state.on_detached(),
            _ => {}
        }
        Pass::Complete
    }

    fn on_loop_end(self: Rc<Self>) {
        let mut state = self.state.borrow_mut();
        state.fail(io::Error::other("the loop has ended"));
        state.on_detached();
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watch").field(&self.source).finish()
    }
}
