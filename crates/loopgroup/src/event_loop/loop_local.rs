use std::any::Any;
use std::fmt;
use std::rc::Rc;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::reactor::Reactor;

static NEXT_KEY: AtomicUsize = AtomicUsize::new(0);

/// A value of which each loop has its own. It is made on first use, and dropped on the loop's
/// thread when the loop ends.
///
/// ```
/// use std::cell::Cell;
/// use loopgroup::{EventLoopGroup, LoopLocal};
///
/// static VISITS: LoopLocal<Cell<u32>> = LoopLocal::new(Cell::default);
///
/// let group = EventLoopGroup::new(2)?;
/// let visit = || VISITS.with(|visits| visits.replace(visits.get() + 1));
/// assert_eq!(group.loops()[0].submit(visit)?.wait()?, 0);
/// assert_eq!(group.loops()[0].submit(visit)?.wait()?, 1);
/// assert_eq!(group.loops()[1].submit(visit)?.wait()?, 0);
/// # Ok::<(), std::io::Error>(())
/// ```
#[doc(alias = "FastThreadLocal")]
pub struct LoopLocal<T> {
    key: OnceLock<usize>,
    make: fn() -> T,
}

impl<T: 'static> LoopLocal<T> {
    /// Each loop's value will come from `make`.
    pub const fn new(make: fn() -> T) -> Self {
        let key = OnceLock::new();
        Self { key, make }
    }

    /// Calls `action` with the current loop's value.
    ///
    /// # Panics
    ///
    /// If this thread is running no loop.
    #[track_caller]
    pub fn with<R>(&'static self, action: impl FnOnce(&T) -> R) -> R {
        let value = Reactor::with("a `LoopLocal`", |reactor| self.value_on(reactor));
        action(value.downcast_ref().expect("each key has one type"))
    }

    fn value_on(&self, reactor: &Reactor) -> Rc<dyn Any> {
        let key = *self.key.get_or_init(|| NEXT_KEY.fetch_add(1, Relaxed));
        if let Some(Some(value)) = reactor.locals.borrow().get(key) {
            return value.clone();
        }
        let value: Rc<dyn Any> = Rc::new((self.make)());
        let mut locals = reactor.locals.borrow_mut();
        if locals.len() <= key {
            locals.resize(key + 1, None);
        }
        locals[key].get_or_insert_with(|| value.clone()).clone()
    }
}

impl Reactor {
    /// Drops every value, and returns whether there was any.
    pub(super) fn drop_locals(&self) -> bool {
        self.dispose_all(self.locals.take().into_iter().flatten())
    }
}

impl<T> fmt::Debug for LoopLocal<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoopLocal").finish_non_exhaustive()
    }
}
