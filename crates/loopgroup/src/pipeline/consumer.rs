//! A pipeline as the consumer of a connection.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Instant;

use super::erased::{Outcome, Pipe, Pipeline};
use crate::channel::{Move, WriteError};
use crate::connection::{CloseReason, Reader};
use crate::driver::{ConnectionDriver, Consumer, Endpoint, Opening, Packed};
use crate::event_loop::{Pass, Reactor};
use crate::promise;
use crate::time::clock::Time;

pub(crate) type PipelineDriver = ConnectionDriver<PipelineConsumer>;

/// Empty while the pipeline runs, and once the connection has ended.
pub(crate) struct PipelineConsumer(Cell<Option<Box<dyn Pipe>>>);

impl PipelineDriver {
    /// Nothing of the pipeline runs before `start`.
    pub(crate) fn open<Out>(
        reactor: &Rc<Reactor>,
        opening: Opening,
        pipeline: Pipeline<Out>,
    ) -> Rc<Self> {
        Self::new(
            reactor,
            opening,
            PipelineConsumer(Some(pipeline.pipe).into()),
        )
    }

    /// Writes `message` from outside the pipeline. It must be of the type that the handler writes.
    pub(crate) fn write<M: 'static>(&self, message: M) -> io::Result<()> {
        let endpoint = &self.endpoint;
        endpoint.request_run();
        let written = self
            .consumer
            .with_pipe(|pipe| pipe.write(endpoint, &mut Some(message)));
        written.unwrap_or_else(|| {
            endpoint
                .check_write()
                .and(Err(WriteError::Closed(()).into()))
        })
    }
}

impl PipelineConsumer {
    fn with_pipe<R>(&self, action: impl FnOnce(&mut dyn Pipe) -> R) -> Option<R> {
        /// Puts the pipeline back even if a stage panics.
        struct Lent<'a>(&'a PipelineConsumer, Option<Box<dyn Pipe>>);
        impl Drop for Lent<'_> {
            fn drop(&mut self) {
                self.0.0.set(self.1.take());
            }
        }
        let mut lent = Lent(self, self.0.take());
        Some(action(lent.1.as_deref_mut()?))
    }

    /// Tells the balancer that the pipeline has run since `began`, and does as it says.
    #[inline(never)]
    fn charge(&self, endpoint: &Endpoint, began: Instant) {
        let here = &endpoint.reactor.shared;
        let balancer = here.settings.balancer.as_ref();
        let balancer = balancer.filter(|_| self.obstacle_to_moving().is_none());
        if let Some(to) = balancer.and_then(|it| it.charge(here, endpoint.token, began)) {
            let (done, _) = promise::pair(None);
            endpoint.ask_to_move(Move { to, done });
        }
    }
}

impl Consumer for PipelineConsumer {
    const READER: Reader = Reader::Handler;

    #[inline]
    fn run(&self, endpoint: &Endpoint, pass: Pass) -> bool {
        let Some(mut pipe) = self.0.take() else {
            return false;
        };
        let balancer = &endpoint.reactor.shared.settings.balancer;
        let began = balancer.as_ref().map(|_| Instant::now());
        let has_work_left = loop {
            match pipe.run(endpoint, pass) {
                Outcome::Finished => break false,
                Outcome::Unfinished => break true,
                Outcome::Upgraded(successor, cause) => {
                    std::mem::replace(&mut pipe, successor).hand_over(endpoint, &mut *pipe);
                    endpoint.set_cause(cause);
                }
            }
        };
        self.0.set(Some(pipe));
        began.into_iter().for_each(|it| self.charge(endpoint, it));
        has_work_left
    }

    fn deadline(&self) -> Time {
        self.with_pipe(|it| it.deadline()).unwrap_or(Time::NEVER)
    }

    fn discard_mail(&self, endpoint: &Endpoint) {
        self.with_pipe(|pipe| pipe.discard_mail(endpoint));
    }

    fn finish(&self, endpoint: &Endpoint, reason: CloseReason) {
        if let Some(pipe) = self.0.take() {
            pipe.finish(endpoint, reason);
        }
    }

    fn obstacle_to_moving(&self) -> Option<&'static str> {
        self.with_pipe(|pipe| pipe.obstacle_to_moving())?
    }

    fn pack(self) -> Option<Packed<Self>> {
        let unpack = self.0.take()?.pack()?;
        Some(Box::new(|| Self(Some(unpack()).into())))
    }
}
