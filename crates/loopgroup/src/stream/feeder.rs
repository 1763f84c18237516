//! The handler of a stream: it keeps what comes, and wakes the futures.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::task::Waker;

use loopgroup_core::{BytesMut, Chunk};

use crate::channel::{ChannelEvent, CloseReason};
use crate::event_loop::{LoopWaker, Reactor};
use crate::pipeline::{ChannelContext, Handler};

/// The channel pauses while this much input waits for the future.
pub(super) const MAX_UNREAD: usize = 128 * 1024;
/// What a waiting message costs beyond its bytes.
pub(super) const ENTRY_OVERHEAD: usize = 64;
/// Beyond this many events that nobody takes, the oldest is dropped.
const MAX_EVENTS: usize = 16;

#[derive(Default)]
pub(super) struct Feed {
    pub(super) unread: Unread,
    pub(super) unread_cost: usize,
    pub(super) events: VecDeque<ChannelEvent>,
    /// What comes after the unread input.
    pub(super) end: Option<End>,
    pub(super) shutdown: Shutdown,
    pub(super) reader: Option<LoopWaker>,
    pub(super) writer: Option<Waker>,
}

/// Seldom more than one message waits, so the first is kept in place.
#[derive(Default)]
pub(super) struct Unread {
    first: Option<BytesMut>,
    rest: VecDeque<BytesMut>,
}

impl Unread {
    #[inline]
    fn push_back(&mut self, bytes: BytesMut) {
        match self.first {
            None => self.first = Some(bytes),
            Some(_) => self.rest.push_back(bytes),
        }
    }

    #[inline]
    pub(super) fn pop_front(&mut self) -> Option<BytesMut> {
        std::mem::replace(&mut self.first, self.rest.pop_front())
    }
}

pub(super) enum End {
    /// It holds a pause, which keeps the channel open: a stage may yet be added for the unread input.
    UnreachedEof,
    Eof,
    Broken(CloseReason),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Shutdown {
    #[default]
    NotBegun,
    /// Reads that would wait fail instead.
    Begun,
    Outlasted,
}

pub(super) struct Feeder {
    feed: Rc<RefCell<Feed>>,
    reactor: Rc<Reactor>,
}

impl Feeder {
    pub(super) fn new(feed: &Rc<RefCell<Feed>>, reactor: &Rc<Reactor>) -> Self {
        let (feed, reactor) = (feed.clone(), reactor.clone());
        Self { feed, reactor }
    }

    #[inline]
    fn tell_reader(&self, change: impl FnOnce(&mut Feed)) -> io::Result<()> {
        let mut feed = self.feed.borrow_mut();
        change(&mut feed);
        // The waker stays, so that the next wait need not clone it.
        feed.reader.iter().for_each(|it| self.reactor.wake(it));
        Ok(())
    }

    fn wake_writer(&self) {
        self.feed
            .borrow_mut()
            .writer
            .take()
            .into_iter()
            .for_each(Waker::wake);
    }
}

impl Handler for Feeder {
    type In = BytesMut;
    type Out = Chunk;

    #[inline]
    fn on_read(&mut self, ctx: &mut ChannelContext<'_, Self>, bytes: BytesMut) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.tell_reader(|feed| {
            let had_room = feed.unread_cost <= MAX_UNREAD;
            feed.unread_cost += bytes.len() + ENTRY_OVERHEAD;
            feed.unread.push_back(bytes);
            if had_room && feed.unread_cost > MAX_UNREAD {
                ctx.port().add_pause();
            }
        })
    }

    fn on_writability(&mut self, _: &mut ChannelContext<'_, Self>, _: bool) -> io::Result<()> {
        self.wake_writer();
        Ok(())
    }

    fn on_eof(&mut self, ctx: &mut ChannelContext<'_, Self>) -> io::Result<()> {
        self.tell_reader(|feed| {
            if feed.end.is_none() {
                feed.end = Some(End::UnreachedEof);
                ctx.port().add_pause();
            }
        })
    }

    fn on_error(&mut self, ctx: &mut ChannelContext<'_, Self>, error: io::Error) -> io::Result<()> {
        // The future hears at once, and not only after the channel has lingered.
        let reason = CloseReason::from(error);
        ctx.port().close_for(reason.clone());
        self.on_inactive(reason);
        Ok(())
    }

    fn on_event(
        &mut self,
        _: &mut ChannelContext<'_, Self>,
        event: ChannelEvent,
    ) -> io::Result<()> {
        self.tell_reader(|feed| {
            if feed.events.len() == MAX_EVENTS {
                feed.events.pop_front();
            }
            feed.events.push_back(event);
        })
    }

    fn on_shutdown(&mut self, _: &mut ChannelContext<'_, Self>) -> io::Result<()> {
        self.tell_reader(|feed| {
            if feed.shutdown == Shutdown::NotBegun {
                feed.shutdown = Shutdown::Begun;
            }
        })
    }

    fn on_inactive(&mut self, reason: CloseReason) {
        if !matches!(reason, CloseReason::Upgraded) {
            let _ = self.tell_reader(|feed| _ = feed.end.get_or_insert(End::Broken(reason)));
            self.wake_writer();
        }
    }
}
