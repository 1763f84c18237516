//! What a port gets from its channel's handles.

use std::sync::Arc;

use super::closing::Life;
use super::{Output, Port, Signal};
use crate::channel::handle::Pause;
use crate::channel::link::{Home, Link, Request};
use crate::channel::reason::CloseReason;
use crate::sync::mailbox::{Afterwards, Intake};

/// Requests that are to be carried out after the messages that came before them.
pub(crate) struct Requests(Vec<Request>);

impl Port {
    #[inline]
    pub(super) fn existing_link(&self) -> Option<&Arc<Link>> {
        self.extras.get()?.link.get()
    }

    /// Made on first use: most channels never have a handle.
    pub(crate) fn link(&self) -> &Arc<Link> {
        self.extras().link.get_or_init(|| {
            let home = Home {
                shared: self.reactor.shared.clone(),
                token: self.token,
            };
            let link = Link::new(
                home,
                self.options.marks,
                self.local_addr(),
                self.peer_addr(),
            );
            link.mailbox.publish(self.unsent(), self.pressure.get());
            if self.life.get() == Life::Gone {
                link.mailbox.discard(Intake::Nothing);
                link.closed
                    .set(self.reason().unwrap_or(CloseReason::Aborted));
            } else if self.output() != Output::Open {
                link.mailbox.discard(Intake::Requests);
            }
            Arc::new(link)
        })
    }

    pub(crate) fn pause(&self) -> Pause {
        self.add_pause();
        Pause(self.link().clone())
    }

    #[inline]
    pub(crate) fn has_mail(&self) -> bool {
        self.existing_link()
            .is_some_and(|it| it.mailbox.has_notice())
    }

    pub(crate) fn take_requests(&self) -> Requests {
        let requests = self.existing_link().map(|it| it.mailbox.take_requests());
        Requests(requests.unwrap_or_default())
    }

    pub(crate) fn take_messages<M: 'static>(&self, afterwards: Afterwards) -> Vec<M> {
        let link = self.existing_link();
        link.map_or_else(Vec::new, |it| it.mailbox.take_messages(afterwards))
    }

    pub(crate) fn carry_out(&self, requests: Requests) {
        for request in requests.0 {
            match request {
                Request::Flush(completer) => self.when_flushed(completer),
                Request::WhenWritable(it) => self.extras().when_writable.borrow_mut().push(it),
                Request::Event(event) => self.signal(Signal::Event(event)),
                Request::Move(wish) => self.ask_to_move(wish),
                Request::Pause => self.add_pause(),
                Request::Resume => self.remove_pause(),
                Request::ShutdownOutput => self.shutdown_output(),
                Request::Close => self.close(),
                Request::Abort => self.abort(CloseReason::Aborted),
            }
        }
    }

    /// Drops the messages that can no longer be sent, and takes no more.
    pub(super) fn refuse_mail(&self, intake: Intake) {
        let Some(link) = self.existing_link() else {
            return;
        };
        let (messages, requests) = link.mailbox.discard(intake);
        self.reactor.dispose(messages);
        for request in requests {
            match request {
                Request::Flush(_) | Request::WhenWritable(_) | Request::Move(_) => {
                    self.carry_out(Requests(vec![request]));
                }
                _ => self.reactor.dispose(request),
            }
        }
    }

    /// The last step, after the handler's `on_inactive`.
    pub(crate) fn announce_end(&self, reason: CloseReason) {
        if let Some(link) = self.existing_link() {
            link.closed.set(reason);
        }
    }
}
