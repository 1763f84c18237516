//! Knows whether an HTTP/2 connection still owes an answer.
//!
//! hyper ends such a connection only once the client has answered a ping, which a client that
//! keeps it idle in a pool may never do. A request's task is no measure either: it ends when the
//! response is queued, however little of it flow control has let out. So each part of an answer
//! carries a claim, from the service's future down to the last chunk of data.

use std::cell::Cell;
use std::io::IoSlice;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use hyper::Response;
use hyper::body::{Body, Buf, Frame, SizeHint};
use pin_project_lite::pin_project;

#[derive(Default)]
pub(super) struct InFlight {
    claims: Cell<usize>,
    when_idle: Cell<Option<Waker>>,
}

impl InFlight {
    /// Counts `part` as an answer that is owed, until it is dropped.
    pub(super) fn claim<T>(self: &Rc<Self>, part: T) -> Claimed<T> {
        self.claims.set(self.claims.get() + 1);
        let claim = Claim(self.clone());
        Claimed { part, claim }
    }

    /// If not, the task is woken when that changes.
    pub(super) fn is_idle(&self, cx: &Context<'_>) -> bool {
        self.when_idle.set(Some(cx.waker().clone()));
        self.claims.get() == 0
    }
}

struct Claim(Rc<InFlight>);

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.claims.set(self.0.claims.get() - 1);
        if self.0.claims.get() == 0 {
            self.0.when_idle.take().into_iter().for_each(Waker::wake);
        }
    }
}

pin_project! {
    /// A service's future, a body or a chunk of data that keeps its connection busy.
    pub(super) struct Claimed<T> {
        #[pin]
        part: T,
        claim: Claim,
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for Claimed<F> {
    type Output = Result<Response<Claimed<B>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let response = ready!(this.part.poll(cx))?;
        Poll::Ready(Ok(response.map(|body| this.claim.0.claim(body))))
    }
}

impl<B: Body> Body for Claimed<B> {
    type Data = Claimed<B::Data>;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, B::Error>>> {
        let this = self.project();
        let frame = this.part.poll_frame(cx);
        frame.map_ok(|frame| frame.map_data(|data| this.claim.0.claim(data)))
    }

    fn is_end_stream(&self) -> bool {
        self.part.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.part.size_hint()
    }
}

impl<D: Buf> Buf for Claimed<D> {
    fn remaining(&self) -> usize {
        self.part.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.part.chunk()
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        self.part.chunks_vectored(slices)
    }

    fn advance(&mut self, count: usize) {
        self.part.advance(count);
    }
}
