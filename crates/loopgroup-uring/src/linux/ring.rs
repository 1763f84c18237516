//! The two queues that the loop shares with the kernel, and the system call that drives them.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::time::Duration;
use std::{io, ptr};

use io_uring::types::{SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, Submitter};

use super::diagnosis::Call;
use super::registry;
use super::request::{Completion, Request};
use super::retirement::retire;
use crate::{Feature, UringProvider};

/// The kernel adds a timeout to its clock, which must not overflow.
const MAX_WAIT: Duration = Duration::from_secs(i32::MAX as u64);
/// The rest after the kernel took nothing and gave nothing, as when it is out of memory.
const BUSY_PAUSE: Duration = Duration::from_millis(1);
/// Some kernels do not flag work that they left over, so polls trust the flag only this often.
const MAX_FREE_POLLS: u8 = 32;
/// A list that a burst has grown keeps room for this many entries.
pub(super) const KEPT_ROOM: usize = 1024;

/// Why the ring is entered.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    SubmitOnly,
    /// Submit, let the kernel do its deferred work, and wait this long for a completion.
    Collect(Option<Duration>),
}

impl Purpose {
    fn timeout(self) -> Option<Duration> {
        match self {
            Self::SubmitOnly => Some(Duration::ZERO),
            Self::Collect(timeout) => timeout,
        }
    }
}

pub(super) struct Ring {
    /// Taken only by the drop.
    uring: ManuallyDrop<IoUring>,
    /// The ring's place in this thread's table of registered rings.
    registered: Option<u32>,
    /// Requests that found the submission queue full.
    backlog: VecDeque<Request>,
    /// How many more polls may skip the system call if the kernel flags no work.
    free_polls: u8,
    /// Whether requests may be in flight that only closing the ring will end.
    pub(super) is_in_use: bool,
}

impl Ring {
    pub(super) fn open(settings: &UringProvider) -> io::Result<Self> {
        let entries = settings.submission_entries.next_power_of_two();
        let mut plain = IoUring::builder();
        plain
            .setup_cqsize(settings.completion_entries.max(entries))
            .setup_submit_all()
            .setup_coop_taskrun()
            .setup_taskrun_flag();
        let mut best = plain.clone();
        if settings.allows(Feature::DeferTaskRun) {
            best.setup_single_issuer().setup_defer_taskrun();
        }
        let uring = match best.build(entries) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => plain.build(entries),
            result => result,
        };
        let uring = uring.map_err(|error| Call::Setup.failed(error))?;
        let mut ring = Self {
            uring: ManuallyDrop::new(uring),
            is_in_use: false,
            registered: None,
            backlog: VecDeque::new(),
            free_polls: 0,
        };
        if settings.allows(Feature::RegisteredRing) {
            ring.registered = registry::register(&ring.uring);
        }
        Ok(ring)
    }

    pub(super) fn submitter(&self) -> Submitter<'_> {
        self.uring.submitter()
    }

    /// Queues `request` for the next [`turn`](Self::turn).
    #[inline(never)]
    pub(super) fn push(&mut self, request: Request) {
        if !(self.backlog.is_empty() && try_push(&mut self.uring, &request)) {
            self.backlog.push_back(request);
        }
    }

    /// As [`push`](Self::push), but the compiler can build the request in its place in the queue.
    #[inline(always)]
    pub(super) fn push_with(&mut self, request: impl Fn() -> Request) {
        if !(self.backlog.is_empty() && try_push(&mut self.uring, &request())) {
            self.push(request());
        }
    }

    /// How many more requests the next system call will carry.
    #[inline]
    pub(super) fn room(&mut self) -> usize {
        let requests = self.uring.submission();
        (requests.capacity() - requests.len()).saturating_sub(self.backlog.len())
    }

    /// Submits all that is queued, unless the kernel stops taking it.
    pub(super) fn flush(&mut self, completions: &mut VecDeque<Completion>) -> io::Result<()> {
        self.clear_backlog(completions)?;
        self.enter(Purpose::SubmitOnly, completions).map(drop)
    }

    /// Submits until the backlog has moved into the queue. Returns whether it got that far.
    #[inline]
    fn clear_backlog(&mut self, completions: &mut VecDeque<Completion>) -> io::Result<bool> {
        while !self.backlog.is_empty() {
            let taken = self.enter(Purpose::Collect(Some(Duration::ZERO)), completions)?;
            while let Some(request) = self.backlog.front()
                && try_push(&mut self.uring, request)
            {
                self.backlog.pop_front();
            }
            if self.backlog.is_empty() {
                self.backlog.shrink_to(KEPT_ROOM);
            }
            if taken == 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Submits what is queued, waits up to `timeout` for a completion, and collects all there are.
    /// What the kernel does not take stays queued.
    #[inline]
    pub(super) fn turn(
        &mut self,
        timeout: Option<Duration>,
        completions: &mut VecDeque<Completion>,
    ) -> io::Result<()> {
        let known = completions.len();
        if !self.clear_backlog(completions)? {
            return Ok(());
        }
        let timeout = if completions.len() > known {
            Some(Duration::ZERO)
        } else {
            timeout
        };
        if timeout == Some(Duration::ZERO) && self.free_polls > 0 && self.is_quiet() {
            self.free_polls -= 1;
            return Ok(());
        }
        self.enter(Purpose::Collect(timeout), completions)?;
        self.free_polls = if completions.len() > known {
            0
        } else {
            MAX_FREE_POLLS
        };
        Ok(())
    }

    fn is_quiet(&mut self) -> bool {
        let (_, requests, completions) = self.uring.split();
        requests.is_empty()
            && completions.is_empty()
            && !requests.taskrun()
            && !requests.cq_overflow()
    }

    /// Returns how many requests the kernel took. It does not wait unless it took them all.
    fn enter(
        &mut self,
        purpose: Purpose,
        completions: &mut VecDeque<Completion>,
    ) -> io::Result<usize> {
        let queued = self.uring.submission().len();
        let result = self.syscall(queued as u32, purpose);
        completions.extend(self.uring.completion().map(Completion::reaped));
        result.or_else(|error| match error.raw_os_error() {
            Some(libc::ETIME | libc::EINTR) => Ok(0),
            Some(libc::EBUSY | libc::EAGAIN) => {
                if completions.is_empty() {
                    let timeout = purpose.timeout();
                    std::thread::sleep(timeout.map_or(BUSY_PAUSE, |limit| limit.min(BUSY_PAUSE)));
                }
                Ok(0)
            }
            _ => Err(Call::Enter.failed(error)),
        })
    }

    // `Submitter` can enter a registered ring too, but only for as long as it borrows the ring.
    fn syscall(&self, queued: u32, purpose: Purpose) -> io::Result<usize> {
        let (mut flags, timeout) = (EnterFlags::empty(), purpose.timeout());
        // Without it, deferred work would never run on a loop too busy to wait.
        flags.set(EnterFlags::GETEVENTS, purpose != Purpose::SubmitOnly);
        flags.set(EnterFlags::REGISTERED_RING, self.registered.is_some());
        // Else an idle loop shows as a CPU that waits for a disk.
        flags.set(
            EnterFlags::NO_IOWAIT,
            self.uring.params().is_feature_no_iowait(),
        );
        let waits = timeout != Some(Duration::ZERO);
        let limit = Timespec::from(timeout.unwrap_or_default().min(MAX_WAIT));
        let args = SubmitArgs::new().timespec(&limit);
        let (args, size): (*const c_void, usize) = if waits && timeout.is_some() {
            flags |= EnterFlags::EXT_ARG;
            (ptr::from_ref(&args).cast(), size_of_val(&args))
        } else {
            (ptr::null(), 0)
        };
        let ring = self.registered.unwrap_or(self.uring.as_raw_fd() as u32);
        let (call, wanted) = (libc::SYS_io_uring_enter, u32::from(waits));
        // SAFETY: `args` and `limit` outlive the call, and every queued entry is a `Request`.
        let taken = unsafe { libc::syscall(call, ring, queued, wanted, flags.bits(), args, size) };
        usize::try_from(taken).map_err(|_| io::Error::last_os_error())
    }
}

#[inline(always)]
fn try_push(uring: &mut IoUring, request: &Request) -> bool {
    // SAFETY: A `Request` names only memory that outlives it.
    unsafe { uring.submission().push(request.entry()) }.is_ok()
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: It is not used again.
        let uring = unsafe { ManuallyDrop::take(&mut self.uring) };
        if self.is_in_use {
            self.registered
                .inspect(|&place| registry::unregister(&uring, place));
        } else {
            retire(uring, self.registered);
        }
    }
}
