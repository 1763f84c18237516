//! Groups and manual loops with every default.

use std::io;

use super::builder::GroupBuilder;
use super::manual::ManualLoop;
use super::owner::EventLoopGroup;

impl EventLoopGroup {
    /// A group of `threads` loops, with every other default. See [`GroupBuilder::threads`] for 0.
    ///
    /// # Errors
    ///
    /// As for [`GroupBuilder::build`].
    pub fn new(threads: usize) -> io::Result<Self> {
        Self::builder().threads(threads).build()
    }

    /// A builder with every default.
    pub fn builder() -> GroupBuilder {
        GroupBuilder::default()
    }
}

impl ManualLoop {
    /// A loop with every default. [`GroupBuilder::build_manual`](crate::GroupBuilder::build_manual)
    /// makes any other.
    ///
    /// # Errors
    ///
    /// If no backend opens.
    pub fn new() -> io::Result<Self> {
        EventLoopGroup::builder().build_manual()
    }

    /// A loop for tests that must run fast and give the same result each time.
    ///
    /// Its time is virtual, and jumps to the next timer whenever the loop is idle and no
    /// [blocking work](crate::EventLoop::spawn_blocking) runs. It has no sockets: servers and clients use
    /// [`memory:` addresses](crate::MemoryAddress). `seed` decides where their streams are cut into
    /// reads and writes, and in which order the connections are served. A run repeats exactly for
    /// the same seed and build, unless other threads take part. It cannot see their work, so a
    /// wait for one of them may be reported as a deadlock.
    ///
    /// ```
    /// use std::time::Duration;
    /// use loopgroup::{ManualLoop, ServerBootstrap, Stream, sleep};
    ///
    /// let mut simulation = ManualLoop::simulation(7);
    /// ServerBootstrap::new(&simulation, &simulation)
    ///     .child_stream(async |mut stream| {
    ///         sleep(Duration::from_secs(3600)).await;
    ///         stream.send("!").await
    ///     })
    ///     .bind("memory:slow")?;
    /// let reply = simulation.run_until(async {
    ///     Stream::connect("memory:slow").await?.recv().await
    /// })??;
    /// assert_eq!(reply.unwrap(), "!");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn simulation(seed: u64) -> Self {
        let built = EventLoopGroup::builder().build_simulation(seed);
        built.expect("no default factory panics")
    }
}

/// Runs `future` on a [`ManualLoop`] of its own, and shuts that down gracefully. It also
/// waits for any [`EventLoopGroup`] that was dropped on that loop.
///
/// ```
/// let pause = std::time::Duration::from_millis(1);
/// let text = loopgroup::block_on(async {
///     loopgroup::sleep(pause).await;
///     "done"
/// })?;
/// assert_eq!(text, "done");
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// As for [`GroupBuilder::block_on`], which also takes other settings, such as a tokio runtime.
pub fn block_on<F: IntoFuture>(future: F) -> io::Result<F::Output> {
    GroupBuilder::default().block_on(future)
}
