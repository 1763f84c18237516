//! Keeps `SIGPIPE` from the calls that take no `MSG_NOSIGNAL`: `sendfile` and `splice`.

use std::mem::MaybeUninit;
use std::ptr;

/// Makes the system call `call`, and swallows any `SIGPIPE` that it raises.
#[inline]
pub(crate) fn suppress<R>(call: impl FnOnce() -> R) -> R {
    // Rust programs ignore the signal unless they ask for it, so one look is usually all it costs.
    let _blocked = (!is_ignored()).then(Blocked::new);
    call()
}

fn is_ignored() -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: With no new action, the call only writes the current one to `action`.
    unsafe { libc::sigaction(libc::SIGPIPE, ptr::null(), action.as_mut_ptr()) };
    // SAFETY: Zeroes are a valid `sigaction`, and so is what the call wrote.
    unsafe { action.assume_init() }.sa_sigaction == libc::SIG_IGN
}

/// The signal is blocked on this thread, which is the one that a write raises it on.
struct Blocked {
    earlier_mask: libc::sigset_t,
    /// The thread had blocked it already, and one was waiting that is not ours to take.
    was_pending: bool,
}

impl Blocked {
    fn new() -> Self {
        let (mut earlier_mask, mut pending) = (empty_set(), empty_set());
        // SAFETY: Both sets are valid, and outlive the call.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &only_sigpipe(), &mut earlier_mask) };
        if has_sigpipe(&earlier_mask) {
            // SAFETY: The call writes one set, to `pending`.
            unsafe { libc::sigpending(&mut pending) };
        }
        Self {
            earlier_mask,
            was_pending: has_sigpipe(&pending),
        }
    }
}

impl Drop for Blocked {
    /// A call that raised the signal may still have returned a count, so its result tells nothing.
    fn drop(&mut self) {
        if !self.was_pending {
            // SAFETY: Zeroes are a valid `timespec`.
            let no_wait: libc::timespec = unsafe { std::mem::zeroed() };
            // SAFETY: The set and the timeout outlive the call, and no details are asked for.
            unsafe { libc::sigtimedwait(&only_sigpipe(), ptr::null_mut(), &no_wait) };
        }
        // SAFETY: The set is valid, and the earlier one is not asked for.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.earlier_mask, ptr::null_mut()) };
    }
}

fn empty_set() -> libc::sigset_t {
    // SAFETY: On Linux, zeroes are the empty set.
    unsafe { std::mem::zeroed() }
}

fn only_sigpipe() -> libc::sigset_t {
    let mut set = empty_set();
    // SAFETY: `set` is a valid set.
    unsafe { libc::sigaddset(&mut set, libc::SIGPIPE) };
    set
}

fn has_sigpipe(set: &libc::sigset_t) -> bool {
    // SAFETY: `set` is a valid set.
    unsafe { libc::sigismember(set, libc::SIGPIPE) == 1 }
}
