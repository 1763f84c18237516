//! hyper's future for one connection, and what ends it that hyper does not see.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{io, thread};

use loopgroup::{CloseReason, EventLoop, StreamControl};

use super::status::Status;

pub(super) struct Connection<C: 'static> {
    /// It is `None` only during the drop. Boxed, so that a connection pays only for the state of
    /// its own protocol.
    hyper: Option<Pin<Box<C>>>,
    control: StreamControl,
    status: Arc<Status>,
    /// Set while an answer is under way that only the end of the connection delimits. The client
    /// would take an orderly close for its end, so any other end is a reset.
    is_close_delimited: Rc<Cell<bool>>,
}

impl<C: Future<Output = hyper::Result<()>>> Connection<C> {
    pub(super) fn new(
        hyper: C,
        control: &StreamControl,
        status: Arc<Status>,
        is_close_delimited: Rc<Cell<bool>>,
    ) -> Self {
        Self {
            hyper: Some(Box::pin(hyper)),
            control: control.clone(),
            status,
            is_close_delimited,
        }
    }

    pub(super) fn hyper(&mut self) -> Pin<&mut C> {
        self.hyper.as_mut().expect("it is not dropped").as_mut()
    }

    /// Runs to the end, or until the group's shutdown begins, which gives `None`.
    ///
    /// The stream wakes this task when that happens, so there is nothing to register.
    pub(super) async fn run_until_shutdown(&mut self) -> Option<io::Result<()>> {
        let home = EventLoop::current().expect("a stream is used on its loop");
        self.run_until(|_| home.is_shutting_down()).await
    }

    /// Runs to the end, or until `is_time` says so, which gives `None`. hyper is polled first, so
    /// that a request that has arrived counts as in flight.
    pub(super) async fn run_until(
        &mut self,
        mut is_time: impl FnMut(&Context<'_>) -> bool,
    ) -> Option<io::Result<()>> {
        // hyper does not read while a handler works, so it would not notice a reset.
        let mut failure = pin!(failure_of(self.control.clone()));
        poll_fn(|cx| {
            let end = if let Poll::Ready(end) = self.hyper().poll(cx) {
                end.map_err(into_io_error)
            } else if self.status.has_body_stalled.get() {
                let text = "the body of a request stalled for too long";
                Err(io::Error::new(io::ErrorKind::TimedOut, text))
            } else if let Poll::Ready(error) = failure.as_mut().poll(cx) {
                Err(error)
            } else if is_time(cx) {
                return Poll::Ready(None);
            } else {
                return Poll::Pending;
            };
            if end.is_ok() {
                self.is_close_delimited.set(false);
            }
            Poll::Ready(Some(end))
        })
        .await
    }
}

impl<C> Drop for Connection<C> {
    fn drop(&mut self) {
        self.status.is_served.set(false);
        if self.is_close_delimited.get() || thread::panicking() {
            self.control.abort();
        }
        // hyper holds the user's service, future and body. If one of their destructors panicked
        // during this unwinding, it would end the process.
        if thread::panicking() && EventLoop::current().is_some() {
            let hyper = self.hyper.take();
            loopgroup::spawn_local(async move { drop(hyper) });
        }
    }
}

async fn failure_of(control: StreamControl) -> io::Error {
    match control.closed().await {
        CloseReason::Error(error) => io::Error::new(error.kind(), error),
        reason if reason.is_clean() => pending().await,
        reason => io::Error::new(io::ErrorKind::ConnectionAborted, reason.to_string()),
    }
}

fn into_io_error(error: hyper::Error) -> io::Error {
    match error.is_timeout() {
        true => io::Error::new(io::ErrorKind::TimedOut, error),
        false => io::Error::other(error),
    }
}
