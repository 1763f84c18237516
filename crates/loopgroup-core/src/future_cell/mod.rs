//! A spawned future, its promise and its waker in one allocation. It is the engine's own, and no
//! part of the stable API; it is here because the engine has no `unsafe`.
//!
//! | Part of the cell | Used by | Dropped with |
//! |---|---|---|
//! | the future | the one [`Owner`], on its thread | the owner |
//! | the promise | every [`Handle`]; the owner counts as one | the last handle |
//! | the header | handles and wakers, on any thread | the last handle or waker, and the memory too |
//!
//! So a waker, which may be anywhere, never touches a future or a result that is not `Send`.

mod recycle;

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

pub use recycle::Recycling;

use super::primitives::{AtomicU32, Ordering};

/// The part of a cell that wakers see.
pub trait Header: Send + Sync + 'static {
    /// Why a future gave no output.
    type Error;

    /// Has the owner poll the future.
    fn wake(&self);
}

/// The part of a cell that receives the future's output.
pub trait Outcome<H: Header, T>: Sized + 'static {
    /// Called when the future is ready, and by [`Owner::fail`].
    fn set(handle: &Handle<H, Self>, result: Result<T, H::Error>);
}

// Each struct is the first field of the next, so one pointer stands for all three.
#[repr(C)]
struct Head<H: Header> {
    handles: AtomicU32,
    /// The wakers, and one more for all the handles together.
    references: AtomicU32,
    vtable: &'static Vtable<H>,
    header: H,
}

#[repr(C)]
struct Body<H: Header, P> {
    head: Head<H>,
    promise: ManuallyDrop<P>,
}

#[repr(C)]
struct Cell<H: Header, P, F> {
    body: Body<H, P>,
    /// `None` by the time that the owner is gone.
    future: ManuallyDrop<Option<F>>,
}

type Pointer<H> = NonNull<Head<H>>;

/// Each function must be given a cell of the types that it was made for. Only the owner may call
/// the first four, and only the holder of the last reference `free`.
struct Vtable<H: Header> {
    poll: unsafe fn(Pointer<H>, &mut Context<'_>) -> Poll<()>,
    fail: unsafe fn(Pointer<H>, H::Error),
    drop_future: unsafe fn(Pointer<H>),
    drop_owner: unsafe fn(Pointer<H>),
    free: unsafe fn(Pointer<H>),
}

impl<H: Header, P: Outcome<H, F::Output>, F: Future + 'static> Cell<H, P, F> {
    const VTABLE: &'static Vtable<H> = &Vtable {
        poll: Self::poll,
        fail: Self::fail,
        drop_future: Self::drop_future,
        drop_owner: Self::drop_owner,
        free: Self::free,
    };

    #[inline(always)]
    fn allocate(header: H, promise: P, future: Option<F>, handles: u32) -> Pointer<H> {
        let head = Head {
            handles: AtomicU32::new(handles),
            references: AtomicU32::new(1),
            vtable: Self::VTABLE,
            header,
        };
        let (promise, future) = (ManuallyDrop::new(promise), ManuallyDrop::new(future));
        let body = Body { head, promise };
        // With nothing to drop if allocating fails, the parts are built in place and not copied.
        let contents = ManuallyDrop::new(Self { body, future });
        let cell = recycle::allocate::<Self>();
        // SAFETY: The room is for one cell, and is ours.
        unsafe { cell.write(ManuallyDrop::into_inner(contents)) };
        cell.cast()
    }

    /// # Safety
    ///
    /// The caller has the cell's owner to itself for `'a`.
    unsafe fn future<'a>(cell: Pointer<H>) -> Pin<&'a mut Option<F>> {
        // SAFETY: The owner keeps the cell alive, and nothing else refers to this field.
        let future = unsafe { &mut (*cell.cast::<Self>().as_ptr()).future };
        // SAFETY: The cell never moves, and is freed only after the owner has dropped the future.
        unsafe { Pin::new_unchecked(future) }
    }

    unsafe fn poll(cell: Pointer<H>, cx: &mut Context<'_>) -> Poll<()> {
        // SAFETY: See `Vtable`.
        let Some(future) = unsafe { Self::future(cell) }.as_pin_mut() else {
            return Poll::Ready(());
        };
        let owners_handle = ManuallyDrop::new(Handle(cell, PhantomData));
        (future.poll(cx)).map(|output| P::set(&owners_handle, Ok(output)))
    }

    unsafe fn fail(cell: Pointer<H>, error: H::Error) {
        P::set(&ManuallyDrop::new(Handle(cell, PhantomData)), Err(error));
    }

    unsafe fn drop_future(cell: Pointer<H>) {
        // SAFETY: See `Vtable`. The assignment leaves `None` even if the destructor panics.
        unsafe { Self::future(cell) }.set(None);
    }

    unsafe fn drop_owner(cell: Pointer<H>) {
        let _owners_handle = Handle::<H, P>(cell, PhantomData);
        // SAFETY: See `Vtable`.
        unsafe { Self::drop_future(cell) }
    }

    unsafe fn free(cell: Pointer<H>) {
        // SAFETY: Nothing refers to the cell any more. Of its parts, only the header is left to drop.
        unsafe { cell.drop_in_place() };
        // SAFETY: It came from `allocate`, and this is its last use.
        unsafe { recycle::free(cell.cast::<Self>()) };
    }
}

#[inline]
fn count_up(count: &AtomicU32) {
    // As `Arc` does: only leaks can bring it this far, and a wrap would free a cell in use.
    if count.fetch_add(1, Ordering::Relaxed) > u32::MAX / 2 {
        std::process::abort();
    }
}

/// Returns whether the caller was the last, and has seen all that the others did.
#[inline]
fn count_down(count: &AtomicU32) -> bool {
    // Only one who is counted can count up, so the last needs no read-modify-write.
    count.load(Ordering::Acquire) == 1 || count.fetch_sub(1, Ordering::AcqRel) == 1
}

/// One of a cell's `references`.
struct Reference<H: Header>(Pointer<H>);

impl<H: Header> Reference<H> {
    const WAKER: &'static RawWakerVTable = &RawWakerVTable::new(
        |data| {
            count_up(&ManuallyDrop::new(Self::of_waker(data)).head().references);
            RawWaker::new(data, Self::WAKER)
        },
        |data| Self::of_waker(data).head().header.wake(),
        |data| ManuallyDrop::new(Self::of_waker(data)).head().header.wake(),
        |data| drop(Self::of_waker(data)),
    );

    /// Only for the functions of `WAKER`.
    fn of_waker(data: *const ()) -> Self {
        // SAFETY: `Owner::poll` made the waker of a `Pointer<H>`.
        Self(unsafe { NonNull::new_unchecked(data.cast_mut().cast()) })
    }

    fn head(&self) -> &Head<H> {
        // SAFETY: A reference keeps the head alive.
        unsafe { self.0.as_ref() }
    }
}

impl<H: Header> Drop for Reference<H> {
    #[inline]
    fn drop(&mut self) {
        if count_down(&self.head().references) {
            // SAFETY: This was the last reference.
            unsafe { (self.head().vtable.free)(self.0) }
        }
    }
}

/// Shares a cell's header and promise, as an `Arc` would.
pub struct Handle<H: Header, P>(Pointer<H>, PhantomData<fn(P) -> P>);

// SAFETY: Any handle may read the promise, and drop it. The header is `Send` and `Sync`, and no
// handle touches the future.
unsafe impl<H: Header, P: Send + Sync> Send for Handle<H, P> {}
// SAFETY: As for `Send`, since a shared handle can be cloned.
unsafe impl<H: Header, P: Send + Sync> Sync for Handle<H, P> {}

impl<H: Header, P> Handle<H, P> {
    /// A cell with no future, for a promise that is ended by other means.
    pub fn new<T: 'static>(header: H, promise: P) -> Self
    where
        P: Outcome<H, T>,
    {
        let no_future = None::<std::future::Pending<T>>;
        Self(Cell::allocate(header, promise, no_future, 1), PhantomData)
    }

    #[inline]
    fn head(&self) -> &Head<H> {
        // SAFETY: The handles hold a reference.
        unsafe { self.0.as_ref() }
    }

    /// The header.
    #[inline]
    pub fn header(&self) -> &H {
        &self.head().header
    }

    /// The promise.
    #[inline]
    pub fn promise(&self) -> &P {
        // SAFETY: The cell begins with this `Body`, whose promise lives while a handle does.
        unsafe { &self.0.cast::<Body<H, P>>().as_ref().promise }
    }

    /// Whether no other handle is left.
    #[inline]
    pub fn is_only(&self) -> bool {
        self.head().handles.load(Ordering::Acquire) == 1
    }
}

impl<H: Header, P> Clone for Handle<H, P> {
    #[inline]
    fn clone(&self) -> Self {
        count_up(&self.head().handles);
        Self(self.0, PhantomData)
    }
}

impl<H: Header, P> Drop for Handle<H, P> {
    #[inline]
    fn drop(&mut self) {
        if count_down(&self.head().handles) {
            let _of_the_handles = Reference(self.0);
            // SAFETY: This was the last handle, and wakers never refer to the promise.
            let promise = unsafe { &mut (*self.0.cast::<Body<H, P>>().as_ptr()).promise };
            // SAFETY: Nothing uses it again.
            unsafe { ManuallyDrop::drop(promise) }
        }
    }
}

/// Polls and drops a cell's future. It is not `Send`, so the future need not be.
pub struct Owner<H: Header>(Pointer<H>);

impl<H: Header> Owner<H> {
    /// A cell with `future`.
    #[inline(always)]
    pub fn new<P, F>(header: H, promise: P, future: F) -> (Self, Handle<H, P>)
    where
        P: Outcome<H, F::Output>,
        F: Future + 'static,
    {
        let cell = Cell::allocate(header, promise, Some(future), 2);
        (Self(cell), Handle(cell, PhantomData))
    }

    #[inline]
    fn head(&self) -> &Head<H> {
        // SAFETY: The owner counts as a handle.
        unsafe { self.0.as_ref() }
    }

    /// The header.
    #[inline]
    pub fn header(&self) -> &H {
        &self.head().header
    }

    /// The address in [`Waker::data`] of the future's wakers.
    #[inline]
    pub fn address(&self) -> usize {
        self.0.addr().get()
    }

    /// Polls the future, and gives its output to the promise. One that was dropped counts as ready.
    #[inline]
    pub fn poll(&mut self) -> Poll<()> {
        // SAFETY: The functions of `WAKER` work on any thread. This waker is not counted, since it
        // is never dropped, and the owner outlives it.
        let waker = unsafe { Waker::new(self.0.as_ptr().cast(), Reference::<H>::WAKER) };
        let waker = ManuallyDrop::new(waker);
        // SAFETY: The vtable is this cell's, and this is its owner.
        unsafe { (self.head().vtable.poll)(self.0, &mut Context::from_waker(&waker)) }
    }

    /// Gives `error` to the promise.
    pub fn fail(&mut self, error: H::Error) {
        // SAFETY: As in `poll`.
        unsafe { (self.head().vtable.fail)(self.0, error) }
    }

    /// Drops the future ahead of the owner, which may drop its output. If both panicked in one
    /// call, the process would abort.
    #[inline]
    pub fn drop_future(&mut self) {
        // SAFETY: As in `poll`.
        unsafe { (self.head().vtable.drop_future)(self.0) }
    }
}

impl<H: Header> Drop for Owner<H> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: As in `poll`, and it is the last use.
        unsafe { (self.head().vtable.drop_owner)(self.0) }
    }
}

/// An [`Owner`] on its way to the thread that will poll it.
pub struct Unstarted<H: Header>(Owner<H>);

// SAFETY: Both constructors take only what is `Send`, and a promise that may be shared.
unsafe impl<H: Header> Send for Unstarted<H> {}

impl<H: Header> Unstarted<H> {
    /// A cell with `future`.
    pub fn new<P, F>(header: H, promise: P, future: F) -> (Self, Handle<H, P>)
    where
        P: Outcome<H, F::Output> + Send + Sync,
        F: Future + Send + 'static,
    {
        let (owner, handle) = Owner::new(header, promise, future);
        (Self(owner), handle)
    }

    /// A cell whose future calls `make` in its first poll. Until then it holds nothing else.
    pub fn calling<P, T, M>(header: H, promise: P, make: M) -> (Self, Handle<H, P>)
    where
        P: Outcome<H, T> + Send + Sync,
        T: 'static,
        M: AsyncFnOnce() -> T + Send + 'static,
    {
        let (owner, handle) = Owner::new(header, promise, async move { make().await });
        (Self(owner), handle)
    }

    /// Ties the future to this thread.
    pub fn start(self) -> Owner<H> {
        self.0
    }
}
