//! A listening socket on its loop.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use loopgroup_core::{Event, Op, Token};

use super::acceptor::{Accepted, Acceptor};
use super::listening::Listening;
use crate::driver::Wire;
use crate::event_loop::{Alarm, Direction, Driver, Pass, Reactor};
use crate::shutdown::ShutdownGuard;
use crate::time::clock::Time;
use crate::time::wheel::TimerKey;

const FIRST_BACK_OFF: Duration = Duration::from_millis(10);
const LONGEST_BACK_OFF: Duration = Duration::from_millis(500);
/// So that a peer who can make accepting fail cannot flood the log.
const BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

/// A socket of a server. The server has closed once all of these are dropped, on a loop or on the
/// way to one.
pub(super) struct ServerSocket {
    socket: Option<Listening>,
    acceptor: Arc<Acceptor>,
}

impl ServerSocket {
    pub(super) fn new(socket: Listening, acceptor: Arc<Acceptor>) -> Self {
        let socket = Some(socket);
        Self { socket, acceptor }
    }
}

impl Drop for ServerSocket {
    fn drop(&mut self) {
        self.socket = None;
        self.acceptor.listener_has_ended();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Accepting,
    Paused,
    BackingOff(TimerKey),
    Detaching,
}

pub(super) struct Listener {
    reactor: Rc<Reactor>,
    token: Token,
    state: RefCell<State>,
    server_socket: ServerSocket,
    /// Until it has detached, the backend may hold clients that it has accepted.
    _guard: ShutdownGuard,
}

struct State {
    mode: Mode,
    /// Accepted before a pause for a full server took hold; at most one backlog of them.
    waiting: VecDeque<Accepted>,
    back_off: Duration,
    next_warning: Time,
}

/// Those who were never served are reset, as the system resets those in the backlog.
impl Drop for State {
    fn drop(&mut self) {
        self.waiting.iter().for_each(|it| it.wire.reset_on_close());
    }
}

impl Listener {
    pub(super) fn start(reactor: &Rc<Reactor>, server_socket: ServerSocket) {
        let listener = reactor.register(|token| Self {
            reactor: reactor.clone(),
            token,
            state: RefCell::new(State {
                mode: Mode::Paused,
                waiting: VecDeque::new(),
                back_off: FIRST_BACK_OFF,
                next_warning: Time(0),
            }),
            server_socket,
            _guard: ShutdownGuard::new(&reactor.shared.settings.lifecycle),
        });
        let acceptor = &listener.server_socket.acceptor;
        let socket = listener.server_socket.socket.as_ref();
        if let Some(Err(refused)) = socket.map(|it| it.attach(reactor, listener.token)) {
            tracing::error!(address = acceptor.address.to_string(), error = %refused, "cannot listen");
            reactor.unregister(listener.token);
            return acceptor.close();
        }
        acceptor.add_listener(reactor, listener.token);
        if reactor.has_told_of_shutdown() {
            acceptor.close();
        }
        listener.on_turn_end();
    }

    fn set_mode(&self, mode: Mode) {
        let old = std::mem::replace(&mut self.state.borrow_mut().mode, mode);
        if let Mode::BackingOff(timer) = old {
            self.reactor.cancel_timer(timer);
        }
        let op = match mode {
            _ if mode == old => return,
            Mode::Accepting => Op::Read(true),
            Mode::Paused | Mode::BackingOff(_) => Op::Read(false),
            Mode::Detaching => Op::Detach,
        };
        match self.reactor.submit(self.token, op) {
            Err(refused) if mode == Mode::Accepting => self.back_off(&refused.into()),
            _ => {}
        }
    }

    /// Most often the process is out of descriptors. Trying again at once would spin.
    #[cold]
    fn back_off(&self, error: &io::Error) {
        self.reactor.stats().accept_errors.add(1);
        let (now, mut state) = (self.reactor.now(), self.state.borrow_mut());
        if state.mode == Mode::Detaching {
            return;
        }
        let pause = state.back_off;
        state.back_off = LONGEST_BACK_OFF.min(2 * pause);
        if now >= state.next_warning {
            state.next_warning = now.after(BETWEEN_WARNINGS);
            let address = self.server_socket.acceptor.address.to_string();
            tracing::warn!(address, %error, "cannot accept, so the listener backs off");
        }
        drop(state);
        let timer = self
            .reactor
            .set_timer(now.after(pause), Alarm::Source(self.token, 0));
        self.set_mode(Mode::BackingOff(timer));
    }

    fn admit(self: Rc<Self>, accepted: Accepted) {
        let mut state = self.state.borrow_mut();
        state.back_off = FIRST_BACK_OFF;
        state.waiting.push_back(accepted);
        drop(state);
        self.on_turn_end();
    }

    fn place_waiting(&self) {
        let next = || self.state.borrow_mut().waiting.pop_front();
        while let Some(accepted) = next() {
            if let Err(accepted) = self.server_socket.acceptor.place(&self.reactor, accepted) {
                return self.state.borrow_mut().waiting.push_front(accepted);
            }
        }
    }
}

impl Driver for Listener {
    fn on_event(self: Rc<Self>, event: Event) -> Pass {
        match event {
            Event::Accepted(accepted) => {
                let (peer, wire) = (accepted.peer(), Wire::Socket(accepted.into_source()));
                self.admit(Accepted { wire, peer });
            }
            Event::Ready(_) if self.state.borrow().mode == Mode::Accepting => {
                if let Some(Listening::Memory(name)) = &self.server_socket.socket
                    && let Some(end) = name.backlog.accept()
                {
                    let wire = Wire::Memory(Arc::new(end));
                    self.admit(Accepted { wire, peer: None });
                }
            }
            Event::Failed(error) => self.back_off(&error),
            _ => {}
        }
        Pass::Complete
    }

    fn on_turn_end(self: Rc<Self>) {
        self.place_waiting();
        let (acceptor, mode) = (&self.server_socket.acceptor, self.state.borrow().mode);
        match mode {
            _ if acceptor.is_closing() => self.set_mode(Mode::Detaching),
            Mode::BackingOff(_) | Mode::Detaching => {}
            _ if acceptor.has_room() => self.set_mode(Mode::Accepting),
            _ => self.set_mode(Mode::Paused),
        }
    }

    fn on_alarm(self: Rc<Self>, _: u32) {
        self.state.borrow_mut().mode = Mode::Paused;
        self.on_turn_end();
    }

    fn direction(&self) -> Direction {
        Direction::Inbound
    }

    fn on_shutdown(self: Rc<Self>) {
        self.server_socket.acceptor.close();
        self.on_turn_end();
    }

    fn on_loop_end(self: Rc<Self>) {}
}
