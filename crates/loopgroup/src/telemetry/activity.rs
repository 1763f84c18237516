//! Names the user code that a loop is running, for reports.

use std::any::Any;
use std::fmt;
use std::net::SocketAddr;
use std::panic::Location;

use crate::telemetry::throttle::Throttle;

/// A piece of user code on a loop. Its text says where to look in the source.
#[derive(Clone, Copy, Debug)]
pub struct Activity(Kind);

#[derive(Clone, Copy, Debug)]
enum Kind {
    Work(&'static str, &'static Location<'static>),
    Handler(&'static str, Option<SocketAddr>),
    Other(&'static str),
}

impl Activity {
    #[inline]
    pub(crate) fn task(origin: &'static Location<'static>) -> Self {
        Self(Kind::Work("task submitted", origin))
    }

    pub(crate) fn timer(origin: &'static Location<'static>) -> Self {
        Self(Kind::Work("timer set", origin))
    }

    #[inline]
    pub(crate) fn future(origin: &'static Location<'static>) -> Self {
        Self(Kind::Work("future spawned", origin))
    }

    pub(crate) fn blocking_job(origin: &'static Location<'static>) -> Self {
        Self(Kind::Work("blocking job spawned", origin))
    }

    pub(crate) fn of_handler(type_name: &'static str, peer: Option<SocketAddr>) -> Self {
        Self(Kind::Handler(type_name, peer))
    }

    pub(crate) fn other(what: &'static str) -> Self {
        Self(Kind::Other(what))
    }

    /// Where the task, timer, future or blocking job was handed to the loop.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        match self.0 {
            Kind::Work(_, origin) => Some(origin),
            _ => None,
        }
    }

    /// The handler's type.
    pub fn handler(&self) -> Option<&'static str> {
        match self.0 {
            Kind::Handler(type_name, _) => Some(type_name),
            _ => None,
        }
    }

    /// The peer of the handler's channel, if it has an IP address.
    pub fn peer(&self) -> Option<SocketAddr> {
        match self.0 {
            Kind::Handler(_, peer) => peer,
            _ => None,
        }
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Kind::Work(what, origin) => write!(f, "the {what} at {origin}"),
            Kind::Handler(name, Some(peer)) => write!(f, "the handler {name} of {peer}"),
            Kind::Handler(name, None) => write!(f, "the handler {name}"),
            Kind::Other(what) => f.write_str(what),
        }
    }
}

/// A panic that a loop contained. See [`GroupBuilder::on_panic`](crate::GroupBuilder::on_panic).
#[derive(Clone, Debug)]
pub struct PanicReport {
    pub(crate) loop_index: usize,
    pub(crate) activity: Activity,
    pub(crate) message: String,
}

impl PanicReport {
    /// The loop's position in its group.
    pub fn loop_index(&self) -> usize {
        self.loop_index
    }

    /// What panicked.
    pub fn activity(&self) -> Activity {
        self.activity
    }

    /// The panic's message.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for PanicReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} panicked: {:?}", self.activity, self.message)
    }
}

/// Where the panics of a loop's user code go, from any thread.
pub(crate) trait ReportPanic: Send + Sync {
    /// Counts the panic, tells the group's hook, and returns the panic's text.
    fn report_panic(&self, activity: Activity, payload: Box<dyn Any + Send>) -> String;
}

/// The default hook. A peer may be able to cause panics, and to choose their text.
pub(crate) fn log_panics() -> impl Fn(&PanicReport) {
    const MAX_CHARS: usize = 1000;
    let throttle = Throttle::new(10);
    move |report| {
        if let Some(suppressed) = throttle.admit() {
            let message = report.message.chars().take(MAX_CHARS).collect();
            let report = PanicReport { message, ..*report };
            tracing::error!(loop_index = report.loop_index, suppressed, "{report}");
        }
    }
}

/// The text of a panic. It disposes of the payload, whose destructor may panic in turn.
#[cold]
pub(crate) fn panic_message(payload: Box<dyn Any + Send>) -> String {
    let literal = payload.downcast_ref::<&str>().copied();
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    let message = literal.or(formatted).unwrap_or("(not text)").to_owned();
    crate::panics::discard(payload);
    message
}
