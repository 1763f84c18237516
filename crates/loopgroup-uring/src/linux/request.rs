//! The requests that go to the kernel, and the completions that come back.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use io_uring::squeue::{Entry, Flags};
use io_uring::types::Fd;
use io_uring::{cqueue, opcode};
use loopgroup_core::{Interest, Token};

/// The ring of buffers that a receive picks from. The kernel knows it by this number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Group {
    /// Each receive takes a buffer of its own.
    Whole = 0,
    /// Each receive takes the next bytes of a buffer that many share.
    Packed = 1,
}

impl Group {
    /// A completion names only a buffer, so the top bit of a buffer's id holds its group.
    const SHIFT: u32 = 15;

    #[inline]
    pub(super) fn buffer_id(self, index: u16) -> u16 {
        (self as u16) << Self::SHIFT | index
    }
}

/// The token of a request that is about no source.
pub(super) const NO_SOURCE: Token = Token::new(0, 0);

/// What a request is for. [`Key::kind`] lists these in the same order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Receive,
    Send,
    /// The poll that finds a client in a listener's backlog, or input for a bulk read.
    Readable,
    /// No request: the selector queues this completion itself, to accept once more.
    NextClient,
    /// The poll that answers an `Arm`.
    Ready,
    /// The poll that ends the wait of a blocked send.
    Writable,
    /// A cancel. It completes only if it missed.
    Cancel,
    Wake,
    /// No request: the selector queues this completion itself.
    Detached,
}

/// A request's user data: its token, with its kind in the byte that no index uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key(u64);

impl Key {
    const KIND_SHIFT: u32 = Token::MAX_INDEX.count_ones();

    #[inline]
    pub(super) fn new(token: Token, kind: Kind) -> Self {
        Self(token.to_bits() | (kind as u64) << Self::KIND_SHIFT)
    }

    #[inline]
    pub(super) fn token(self) -> Token {
        Token::from_bits(self.0 & !(0xff << Self::KIND_SHIFT))
    }

    #[inline]
    pub(super) fn kind(self) -> Kind {
        match (self.0 >> Self::KIND_SHIFT) as u8 {
            0 => Kind::Receive,
            1 => Kind::Send,
            2 => Kind::Readable,
            3 => Kind::NextClient,
            4 => Kind::Ready,
            5 => Kind::Writable,
            6 => Kind::Cancel,
            7 => Kind::Wake,
            _ => Kind::Detached,
        }
    }
}

/// How often a receive completes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shots {
    One,
    Many,
    /// Many, up to a count of bytes.
    UpTo(u32),
}

/// A request that is safe to submit: any memory that it names outlives it.
pub(super) struct Request(Entry);

impl Request {
    /// # Safety
    ///
    /// What `entry` points to must stay valid and unchanged until the request has completed.
    #[inline]
    pub(super) unsafe fn send(token: Token, entry: Entry) -> Self {
        Self::new(token, Kind::Send, entry)
    }

    pub(super) fn receive(token: Token, stream: impl AsFd, shots: Shots, group: Group) -> Self {
        let many = opcode::RecvMulti::new(raw(&stream), group as u16);
        let entry = match shots {
            // The kernel cuts the length down to the buffer's. To Linux 5.19, 0 means no bytes.
            Shots::One => opcode::Recv::new(raw(&stream), std::ptr::null_mut(), i32::MAX as u32)
                .buf_group(group as u16)
                .build()
                .flags(Flags::BUFFER_SELECT),
            Shots::Many => many.build(),
            Shots::UpTo(bytes) => many.total_len(bytes).build(),
        };
        Self::new(token, Kind::Receive, entry)
    }

    pub(super) fn readable(token: Token, source: impl AsFd) -> Self {
        let poll = opcode::PollAdd::new(raw(&source), libc::POLLIN as u32);
        Self::new(token, Kind::Readable, poll.build())
    }

    /// The kernel adds errors, hang-ups and the peer's half-close to every interest. The last is no
    /// answer to a writer, so that poll outlives it, and completes on every edge.
    pub(super) fn ready(token: Token, source: impl AsFd, interest: Interest) -> Self {
        let events = match interest {
            Interest::Read => libc::POLLIN | libc::POLLRDHUP,
            Interest::Write => libc::POLLOUT,
            Interest::Both => libc::POLLIN | libc::POLLRDHUP | libc::POLLOUT,
        };
        let poll = opcode::PollAdd::new(raw(&source), events as u32).multi(!interest.has_read());
        Self::new(token, Kind::Ready, poll.build())
    }

    /// Completes on every edge, and at once if the stream is writable.
    pub(super) fn writable(token: Token, stream: impl AsFd) -> Self {
        let poll = opcode::PollAdd::new(raw(&stream), libc::POLLOUT as u32).multi(true);
        Self::new(token, Kind::Writable, poll.build())
    }

    pub(super) fn wake(eventfd: impl AsFd) -> Self {
        let poll = opcode::PollAdd::new(raw(&eventfd), libc::POLLIN as u32).multi(true);
        Self::new(NO_SOURCE, Kind::Wake, poll.build())
    }

    pub(super) fn cancel(token: Token, target: Kind) -> Self {
        let cancel = opcode::AsyncCancel::new(Key::new(token, target).0).build();
        Self::new(token, Kind::Cancel, cancel.flags(Flags::SKIP_SUCCESS))
    }

    #[inline]
    fn new(token: Token, kind: Kind, entry: Entry) -> Self {
        Self(entry.user_data(Key::new(token, kind).0))
    }

    #[inline]
    pub(super) fn entry(&self) -> &Entry {
        &self.0
    }
}

#[inline]
pub(super) fn raw(source: &impl AsFd) -> Fd {
    Fd(source.as_fd().as_raw_fd())
}

/// One answer of the kernel. It owns the buffer that it names, so it is not `Copy`.
pub(super) struct Completion {
    key: Key,
    result: i32,
    flags: u32,
}

impl Completion {
    #[inline]
    pub(super) fn reaped(entry: cqueue::Entry) -> Self {
        Self {
            key: Key(entry.user_data()),
            result: entry.result(),
            flags: entry.flags(),
        }
    }

    /// The end of a send that the kernel does not have: it took no byte.
    pub(super) fn unsent(token: Token) -> Self {
        Self::local(Key::new(token, Kind::Send))
    }

    /// The end of a send that was made by a system call of its own.
    pub(super) fn sent(token: Token, result: rustix::io::Result<usize>) -> Self {
        Self {
            // Linux moves less than 2 GiB in one call.
            result: result.map_or_else(|errno| -errno.raw_os_error(), |count| count as i32),
            ..Self::unsent(token)
        }
    }

    pub(super) fn detached(token: Token) -> Self {
        Self::local(Key::new(token, Kind::Detached))
    }

    /// Its result is `accepted`, the count of clients that the listener has had in a row.
    pub(super) fn next_client(token: Token, accepted: usize) -> Self {
        Self {
            result: accepted as i32,
            ..Self::local(Key::new(token, Kind::NextClient))
        }
    }

    fn local(key: Key) -> Self {
        Self {
            key,
            result: 0,
            flags: 0,
        }
    }

    #[inline]
    pub(super) fn key(&self) -> Key {
        self.key
    }

    /// A count or a set of poll events, or else an error number.
    #[inline]
    pub(super) fn result(&self) -> Result<usize, i32> {
        usize::try_from(self.result).map_err(|_| -self.result)
    }

    #[inline]
    pub(super) fn io_result(&self) -> io::Result<usize> {
        self.result().map_err(io::Error::from_raw_os_error)
    }

    /// Whether the request has ended.
    #[inline]
    pub(super) fn is_last(&self) -> bool {
        !cqueue::more(self.flags)
    }

    /// Whether a receive has left input in its socket.
    #[inline]
    pub(super) fn has_left_input(&self) -> bool {
        cqueue::sock_nonempty(self.flags)
    }

    /// The group of the buffer that a receive used, and its index there.
    #[inline]
    pub(super) fn buffer(&self) -> Option<(Group, u16)> {
        let id = cqueue::buffer_select(self.flags)?;
        Some(match id.checked_sub(Group::Packed.buffer_id(0)) {
            Some(index) => (Group::Packed, index),
            None => (Group::Whole, id),
        })
    }

    #[inline]
    pub(super) fn is_in(&self, group: Group) -> bool {
        self.buffer().is_some_and(|(used, _)| used == group)
    }

    /// Whether the kernel will go on filling the packed buffer that a receive used.
    #[inline]
    pub(super) fn keeps_buffer(&self) -> bool {
        cqueue::buffer_more(self.flags)
    }
}

/// Whether a request that ended with `errno` did nothing, and can be made again.
#[inline]
pub(super) fn is_interruption(errno: i32) -> bool {
    matches!(errno, libc::ECANCELED | libc::EAGAIN | libc::EINTR)
}

/// Whether the `events` that a poll found include `any_of`.
pub(super) fn has(events: usize, any_of: libc::c_short) -> bool {
    events & any_of as usize != 0
}

/// The kernel also reports the peer's half-close, which changes nothing for a writer.
pub(super) fn ends_a_wait_to_write(events: usize) -> bool {
    has(
        events,
        libc::POLLOUT | libc::POLLERR | libc::POLLHUP | libc::POLLNVAL,
    )
}
