//! Joins a port and a pipeline, and answers the loop for both.

mod migration;

use std::any::Any;
use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::Instant;

use loopgroup_core::{BytesMut, Event};

use crate::channel::{CloseReason, Opening, Port, Side, WriteError};
use crate::event_loop::{Direction, Driver, Pass, Reactor};
use crate::pipeline::AnyPipe;
use crate::telemetry::activity::Activity;

pub(crate) struct Connection {
    pub(crate) port: Port,
    /// `None` once the connection has ended.
    pipe: RefCell<Option<AnyPipe>>,
    direction: Direction,
}

impl Connection {
    /// Nothing of the pipeline runs before [`start`](Self::start).
    pub(crate) fn new(reactor: &Rc<Reactor>, opening: Opening, pipe: AnyPipe) -> Rc<Self> {
        let direction = match opening.side {
            Side::Accepted => Direction::Inbound,
            Side::Client => Direction::Outbound,
        };
        reactor.register(|token| Self {
            direction,
            port: Port::new(reactor, token, opening),
            pipe: RefCell::new(Some(pipe)),
        })
    }

    pub(crate) fn start(&self) {
        if self.direction == Direction::Inbound && self.port.reactor.has_told_of_shutdown() {
            self.port.signal_shutdown();
        }
        self.drive(Pass::Complete);
    }

    /// Writes `message` from outside the pipeline. It must be of the type that the handler writes.
    #[inline]
    pub(crate) fn write<M: Any>(&self, message: M) -> io::Result<()> {
        self.port.stir();
        match &mut *self.pipe.borrow_mut() {
            Some(pipe) => pipe.write(&self.port, &mut Some(message)),
            None => self
                .port
                .check_write()
                .and(Err(WriteError::Closed(()).into())),
        }
    }

    /// Replaces the pipeline from outside it. The new one reads `unread` first.
    pub(crate) fn upgrade(&self, successor: AnyPipe, unread: BytesMut) {
        let mut pipe = self.pipe.borrow_mut();
        self.hand_over(&mut pipe, successor);
        pipe.iter_mut()
            .zip([unread])
            .for_each(|(pipe, it)| pipe.base().unread(it));
        drop(pipe);
        // Its stages must be active before anything is written to them.
        self.drive(Pass::Complete);
    }

    fn hand_over(&self, pipe: &mut Option<AnyPipe>, mut successor: AnyPipe) {
        if let Some(old) = pipe.take() {
            old.into_box().hand_over(&self.port, &mut *successor);
            *pipe = Some(successor);
        }
    }

    /// Runs the pipeline, and then acts on what it asked for.
    #[inline]
    fn drive(&self, pass: Pass) -> Pass {
        let port = &self.port;
        port.on_run();
        let began = port
            .reactor
            .shared
            .settings
            .balancer
            .as_ref()
            .map(|_| Instant::now());
        let ran = port
            .reactor
            .contain(|| self.activity(), || self.run_pipeline(pass));
        if ran.is_err() {
            port.abort(CloseReason::Panicked);
        }
        if let Some(began) = began {
            self.charge(began);
        }
        if pass == Pass::Open && port.is_writable() && !port.is_paused() {
            port.stir();
            return Pass::Open;
        }
        port.settle();
        if port.is_asked_to_move() {
            port.begin_move(self.is_movable());
        }
        self.try_finish();
        Pass::Complete
    }

    #[inline]
    fn run_pipeline(&self, pass: Pass) {
        let mut pipe = self.pipe.borrow_mut();
        while let Some(successor) = pipe.as_mut().and_then(|it| it.run(&self.port, pass)) {
            if let Some(call_tracker) = &self.port.reactor.shared.call_tracker {
                call_tracker.rename(Activity::of_handler(
                    successor.handler_name(),
                    self.port.peer,
                ));
            }
            self.hand_over(&mut pipe, successor);
        }
    }

    #[inline(always)]
    fn try_finish(&self) {
        if let Some(reason) = self.port.try_finish() {
            self.finish(reason);
        }
    }

    #[inline(never)]
    fn finish(&self, reason: CloseReason) {
        let activity = self.activity();
        if let Some(pipe) = self.pipe.take() {
            let finish = || pipe.into_box().finish(reason.clone());
            let _ = self.port.reactor.contain(|| activity, finish);
        }
        self.port.announce_end(reason);
    }

    /// A pipeline that has panicked, or whose port has let go, is only told of the end.
    #[inline]
    fn drive_if_alive(&self) {
        if self.port.is_attached() {
            self.drive(Pass::Complete);
        } else {
            self.try_finish();
        }
    }

    fn activity(&self) -> Activity {
        let pipe = self.pipe.try_borrow().ok();
        let name = pipe.and_then(|pipe| Some(pipe.as_ref()?.handler_name()));
        let name = name.unwrap_or("(upgrading)");
        Activity::of_handler(name, self.port.peer)
    }
}

impl Driver for Connection {
    fn on_event(self: Rc<Self>, event: Event) -> Pass {
        let port = &self.port;
        match event {
            Event::Received(received) if port.is_attached() => {
                let pass = if received.has_more() {
                    Pass::Open
                } else {
                    Pass::Complete
                };
                port.on_received(received.into_bytes());
                return self.drive(pass);
            }
            Event::Received(received) => port.on_received(received.into_bytes()),
            Event::Detached if port.is_moving() => {
                self.depart();
                return Pass::Complete;
            }
            Event::Sent(sent) => {
                port.on_sent(sent);
                return Pass::Complete;
            }
            Event::Eof => port.on_eof(),
            Event::Failed(error) => port.on_failed(error),
            Event::Detached => port.on_detached(),
            _ => {}
        }
        self.drive_if_alive();
        Pass::Complete
    }

    fn on_turn_end(self: Rc<Self>) {
        if self.port.on_turn_end() {
            self.drive_if_alive();
        }
    }

    fn flush(self: Rc<Self>) {
        if self.port.is_stirred() {
            self.drive_if_alive();
        }
    }

    fn on_alarm(self: Rc<Self>, tag: u32) {
        self.port.on_alarm(tag);
        self.drive_if_alive();
    }

    fn direction(&self) -> Direction {
        self.direction
    }

    fn on_shutdown(self: Rc<Self>) {
        self.port.signal_shutdown();
        self.drive_if_alive();
    }

    fn on_loop_end(self: Rc<Self>) {
        self.port.on_loop_end();
        self.try_finish();
    }
}
