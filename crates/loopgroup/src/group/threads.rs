//! Starts the loops' threads. Each waits for orders until the whole group has a backend, so that a
//! fallback needs no new threads, and a failed build has run no task.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use loopgroup_core::policy::LoopBody;
use loopgroup_core::{Capability, Executor, SelectStrategyFactory, SelectorProvider};

use super::opening::{Opener, of_loop, without_panic};
use crate::event_loop::EventLoop;
use crate::thread_hooks::ThreadHooks;

static GROUPS: AtomicUsize = AtomicUsize::new(0);

/// What the builder tells a loop's thread, which replies to each but `Run`. The thread quits if
/// the builder hangs up.
enum Order {
    Open(Arc<dyn SelectorProvider>),
    Close,
    Run,
}

/// The capabilities of the selector that an `Open` opened; none in answer to any other order.
type Reply = io::Result<Vec<Capability>>;

/// The builder's end of a loop's thread.
struct Child {
    orders: Sender<Order>,
    replies: Receiver<Reply>,
    thread: Option<JoinHandle<()>>,
}

/// Dropping it stops the threads and waits for them.
pub(super) struct Starting {
    children: Vec<Child>,
    count: usize,
    began: Instant,
    timeout: Duration,
}

impl Starting {
    pub(super) fn new(timeout: Duration) -> Self {
        Self {
            children: Vec::new(),
            count: 0,
            began: Instant::now(),
            timeout,
        }
    }

    pub(super) fn launch(
        &mut self,
        loops: &[EventLoop],
        executor: &dyn Executor,
        strategies: &Arc<dyn SelectStrategyFactory>,
        hooks: &Arc<ThreadHooks>,
    ) -> io::Result<()> {
        self.count = loops.len();
        let group = GROUPS.fetch_add(1, Relaxed) + 1;
        let builder = thread::current().id();
        for (index, event_loop) in loops.iter().enumerate() {
            let (orders, order_receiver) = mpsc::channel();
            let (reply_sender, replies) = mpsc::channel();
            let (event_loop, strategies) = (event_loop.clone(), strategies.clone());
            let name = format!("loopgroup-{group}-{}", index + 1);
            let (in_executor, executor_returns) = mpsc::channel::<()>();
            let (timeout, hooks) = (self.timeout, hooks.clone());
            let body = LoopBody::new(name, index, move || {
                let started = if thread::current().id() == builder {
                    Err(io::Error::other(
                        "the executor ran the loop on the builder's own thread",
                    ))
                } else if executor_returns.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
                    // The executor may be waiting for this very body, and the builder for it.
                    let message = format!("the executor did not return within {timeout:?}");
                    Err(io::Error::new(io::ErrorKind::TimedOut, message))
                } else {
                    let live = || {
                        let opener = Opener::new(&*strategies)?;
                        follow_orders(opener, &event_loop, &order_receiver, &reply_sender);
                        Ok(())
                    };
                    hooks.around(live).and_then(|opened| opened)
                };
                if let Err(error) = started {
                    let _ = reply_sender.send(Err(error));
                }
            });
            let thread = without_panic("the executor", || executor.execute(body))
                .and_then(|started| started)
                .map_err(|error| self.of_loop(index, error))?;
            drop(in_executor);
            self.children.push(Child {
                orders,
                replies,
                thread,
            });
            self.reply(index)??;
        }
        Ok(())
    }

    /// Returns the capabilities that every loop has. The inner error is the provider's, and
    /// leaves no selector open.
    pub(super) fn open_all(&mut self, provider: &Arc<dyn SelectorProvider>) -> io::Result<Reply> {
        let mut common = Capability::ALL.to_vec();
        for index in 0..self.children.len() {
            match self.ask(index, Order::Open(provider.clone()))? {
                Ok(capabilities) => common.retain(|it| capabilities.contains(it)),
                Err(error) => {
                    (0..index)
                        .try_for_each(|earlier| self.ask(earlier, Order::Close)?.map(drop))?;
                    return Ok(Err(error));
                }
            }
        }
        Ok(Ok(common))
    }

    /// Lets the loops run, and returns the threads that can be joined.
    pub(super) fn release(mut self) -> Vec<Option<JoinHandle<()>>> {
        let release = |child: Child| {
            let _ = child.orders.send(Order::Run);
            child.thread
        };
        self.children.drain(..).map(release).collect()
    }

    fn ask(&mut self, index: usize, order: Order) -> io::Result<Reply> {
        let _ = self.children[index].orders.send(order);
        self.reply(index)
    }

    fn reply(&mut self, index: usize) -> io::Result<Reply> {
        let left = self.timeout.saturating_sub(self.began.elapsed());
        let error = match self.children[index].replies.recv_timeout(left) {
            Ok(reply) => return Ok(reply.map_err(|error| self.of_loop(index, error))),
            Err(RecvTimeoutError::Disconnected) => {
                io::Error::other("the executor dropped the loop")
            }
            Err(RecvTimeoutError::Timeout) => {
                // It cannot be waited for. If it ever gets on, it finds its orders ended.
                self.children.remove(index);
                let message = format!("it did not start within {:?}", self.timeout);
                io::Error::new(io::ErrorKind::TimedOut, message)
            }
        };
        Err(self.of_loop(index, error))
    }

    fn of_loop(&self, index: usize, error: io::Error) -> io::Error {
        of_loop(index, self.count, error)
    }
}

impl Drop for Starting {
    fn drop(&mut self) {
        for child in self.children.drain(..) {
            drop(child.orders);
            // The replies end with the body, which is all there is to wait for on a shared thread.
            child.replies.iter().for_each(drop);
            let _ = child.thread.map(JoinHandle::join);
        }
    }
}

fn follow_orders(
    mut opener: Opener,
    event_loop: &EventLoop,
    orders: &Receiver<Order>,
    replies: &Sender<Reply>,
) {
    let mut reply = Ok(Vec::new());
    while replies.send(reply).is_ok()
        && let Ok(order) = orders.recv()
    {
        reply = Ok(Vec::new());
        match order {
            Order::Open(provider) => reply = opener.open(&*provider),
            Order::Close => opener.close(),
            Order::Run => {
                return opener
                    .into_runner(event_loop)
                    .into_iter()
                    .for_each(|it| it.run());
            }
        }
    }
}
