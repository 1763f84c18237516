//! A closure that crosses threads without an allocation.

use std::fmt;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::Location;

/// Sized so that a whole task is one cache line.
type Storage = MaybeUninit<[usize; 6]>;

const PRIORITY_OFFSET: usize = size_of::<Storage>() - size_of::<usize>();

/// A unit of work for a loop: any `FnOnce() + Send`.
///
/// A closure of up to six words is stored inline; a larger one is boxed.
///
/// ```
/// let (sender, receiver) = std::sync::mpsc::channel();
/// let task = loopgroup_core::Task::new(move || sender.send(7).unwrap());
/// task.run();
/// assert_eq!(receiver.recv(), Ok(7));
/// ```
pub struct Task {
    /// Holds a live closure, of the type that `handle` was made for. If the task was given a
    /// priority, the last word holds that.
    storage: Storage,
    handle: unsafe fn(*mut Storage, Request) -> i32,
    origin: &'static Location<'static>,
}

enum Request {
    Run,
    Drop,
    Priority,
}

// `Task` is `Send` and `Sync` by its fields. Both are sound: `new` takes only `Send` closures,
// and `&Task` gives no access to the closure.
impl Task {
    /// Wraps `work`, and notes the caller as its [`origin`](Self::origin).
    #[inline]
    #[track_caller]
    pub fn new<F: FnOnce() + Send + 'static>(work: F) -> Self {
        if const { fits::<F, false>() } {
            Self::inline::<_, false>(work)
        } else {
            Self::inline::<_, false>(Box::new(work))
        }
    }

    /// Like [`new`](Self::new), with a [`priority`](Self::priority), which takes one of the six words.
    #[inline]
    #[track_caller]
    pub fn with_priority<F: FnOnce() + Send + 'static>(priority: i32, work: F) -> Self {
        let mut task = if const { fits::<F, true>() } {
            Self::inline::<_, true>(work)
        } else {
            Self::inline::<_, true>(Box::new(work))
        };
        // SAFETY: The place is aligned and within `storage`, and the closure ends before it.
        unsafe { place_of_priority(&raw mut task.storage).write(priority) };
        task
    }

    #[inline]
    #[track_caller]
    fn inline<F: FnOnce() + Send + 'static, const HAS_PRIORITY: bool>(work: F) -> Self {
        assert!(const { fits::<F, HAS_PRIORITY>() });
        let mut storage = Storage::uninit();
        // SAFETY: The assertion shows that `storage` is large and aligned enough for an `F`.
        unsafe { storage.as_mut_ptr().cast::<F>().write(work) };
        Self {
            storage,
            handle: handle::<F, HAS_PRIORITY>,
            origin: Location::caller(),
        }
    }

    /// Runs the closure on this thread.
    #[inline]
    pub fn run(self) {
        let mut task = ManuallyDrop::new(self);
        // SAFETY: `storage` holds the closure that `handle` expects. `ManuallyDrop` keeps
        // `Drop` from consuming it again, even if it panics.
        unsafe { (task.handle)(&raw mut task.storage, Request::Run) };
    }

    /// Where in the source the task was made.
    #[inline]
    pub fn origin(&self) -> &'static Location<'static> {
        self.origin
    }

    /// What [`with_priority`](Self::with_priority) was given, or else 0. Higher is more urgent.
    /// Only a [`TaskQueue`](crate::TaskQueue) of your own heeds it.
    #[inline]
    pub fn priority(&self) -> i32 {
        // SAFETY: `storage` is what `handle` expects, and this request only reads from it.
        unsafe { (self.handle)((&raw const self.storage).cast_mut(), Request::Priority) }
    }
}

const fn fits<F, const HAS_PRIORITY: bool>() -> bool {
    let room = if HAS_PRIORITY {
        PRIORITY_OFFSET
    } else {
        size_of::<Storage>()
    };
    size_of::<F>() <= room && align_of::<F>() <= align_of::<Storage>()
}

#[inline]
fn place_of_priority(storage: *mut Storage) -> *mut i32 {
    storage.wrapping_byte_add(PRIORITY_OFFSET).cast()
}

/// Carries out `request`. The result is the priority, if that was asked for.
///
/// # Safety
///
/// `storage` must hold a live `F`, and a priority if `HAS_PRIORITY`. After any request but
/// `Priority`, the caller must not use the `F` again.
unsafe fn handle<F: FnOnce(), const HAS_PRIORITY: bool>(
    storage: *mut Storage,
    request: Request,
) -> i32 {
    match request {
        // SAFETY: The caller hands over a live `F`.
        Request::Run => (unsafe { storage.cast::<F>().read() })(),
        // SAFETY: As above.
        Request::Drop => unsafe { storage.cast::<F>().drop_in_place() },
        // SAFETY: The caller has stored a priority there.
        Request::Priority if HAS_PRIORITY => return unsafe { place_of_priority(storage).read() },
        Request::Priority => {}
    }
    0
}

impl Drop for Task {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `run` never lets this run, so the closure is still live, and this is its last use.
        unsafe { (self.handle)(&raw mut self.storage, Request::Drop) };
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Task({})", self.origin)
    }
}
