use std::any::Any;
use std::marker::PhantomData;
use std::time::Duration;
use std::{fmt, io};

use loopgroup_core::{BytesMut, Chunk};

use crate::connection::OutputPhase;
use crate::pipeline::{Bypass, ChannelContext, Handler, Leftover, Stage, StageContext};
use crate::time::clock::Time;

/// Shorter timeouts are raised to this, so that events cannot keep a loop busy.
const SHORTEST: Duration = Duration::from_millis(1);
/// During a pause, the stage looks this often in each timeout whether that is over.
const CHECKS_WHILE_PAUSED: u32 = 8;

/// Gives the handler an [`IdleEvent`] when a channel has been silent for a time, and again each
/// time that long has passed. Messages go through unchanged.
///
/// It fits anywhere in a pipeline. At the bottom, any byte counts as a read. Above a codec only a
/// whole frame does, so a peer cannot stay by trickling bytes. Time in which the channel is
/// paused is not the peer's silence, and counts only for [`IdleKind::Write`].
///
/// A timeout is off until it is set, and `Duration::ZERO` turns it off. The shortest is 1 ms.
/// [`ChannelContext::set_idle`] changes them on a live channel.
///
/// ```
/// use std::{io, time::Duration};
/// use loopgroup::codec::{Idle, IdleEvent, IdleKind, Lines};
/// use loopgroup::{Bytes, ChannelContext, ChannelEvent, Handler, Pipeline};
///
/// struct KeepAlive;
///
/// impl Handler for KeepAlive {
///     type In = Bytes;
///     type Out = &'static str;
///
///     fn on_read(&mut self, _: &mut ChannelContext<Self>, _: Bytes) -> io::Result<()> {
///         Ok(())
///     }
///
///     fn on_event(&mut self, ctx: &mut ChannelContext<Self>, event: ChannelEvent) -> io::Result<()> {
///         match event.downcast_ref().map(IdleEvent::kind) {
///             Some(IdleKind::Read) => Err(io::ErrorKind::TimedOut.into()),
///             Some(IdleKind::Write) => ctx.write("ping"),
///             _ => Ok(()),
///         }
///     }
/// }
///
/// let idle = Idle::new().on_read(Duration::from_secs(60)).on_write(Duration::from_secs(20));
/// let pipeline = Pipeline::new().stage(Lines::new(80)).stage(idle).handler(KeepAlive);
/// ```
#[doc(alias("IdleStateHandler", "ReadTimeoutHandler"))]
#[must_use]
pub struct Idle<In = BytesMut, Out = Chunk> {
    /// Only for a caller of `feed`. A pipeline needs no room for the message.
    fed: Option<Box<In>>,
    /// In nanoseconds. Like the next two, in the order of `IdleKind::ALL`.
    timeouts: [u64; 3],
    /// Each on the clock of its kind.
    deadlines: [Time; 3],
    has_fired: [bool; 3],
    /// What has happened since the clock was last read.
    has_read: bool,
    has_written: bool,
    /// The state of the output at the last look. The counts wrap.
    was_stalled: bool,
    had_unacknowledged: bool,
    sent: u32,
    acknowledged: u32,
    out: PhantomData<fn(Out)>,
}

/// The setting that [`ChannelContext::set_idle`] offers.
struct Timeouts([u64; 3]);

impl<In, Out> Idle<In, Out> {
    /// A stage with no timeout set.
    pub fn new() -> Self {
        Self {
            fed: None,
            timeouts: [0; 3],
            deadlines: [Time::NEVER; 3],
            has_fired: [false; 3],
            has_read: false,
            has_written: false,
            was_stalled: false,
            had_unacknowledged: false,
            sent: 0,
            acknowledged: 0,
            out: PhantomData,
        }
    }

    /// Tells of [`IdleKind::Read`] after `timeout`.
    pub fn on_read(self, timeout: Duration) -> Self {
        self.watch(IdleKind::Read, timeout)
    }

    /// Tells of [`IdleKind::Write`] after `timeout`.
    pub fn on_write(self, timeout: Duration) -> Self {
        self.watch(IdleKind::Write, timeout)
    }

    /// Tells of [`IdleKind::All`] after `timeout`.
    pub fn on_all(self, timeout: Duration) -> Self {
        self.watch(IdleKind::All, timeout)
    }

    fn watch(mut self, kind: IdleKind, timeout: Duration) -> Self {
        self.timeouts[kind as usize] = Time(0).after(timeout).0;
        self
    }

    #[inline]
    fn timeout(&self, kind: IdleKind) -> Duration {
        Duration::from_nanos(self.timeouts[kind as usize])
    }

    #[inline]
    fn restart(&mut self, kind: IdleKind, clocks: [Time; 3], has_fired: bool) {
        let index = kind as usize;
        self.has_fired[index] = has_fired;
        self.deadlines[index] = match self.timeouts[index] {
            0 => Time::NEVER,
            nanos => Time(
                clocks[index]
                    .0
                    .saturating_add(nanos.max(SHORTEST.as_nanos() as u64)),
            ),
        };
    }

    fn restart_all(&mut self, ctx: &mut StageContext<'_, Out>) {
        let clocks = read_clocks(ctx);
        for kind in IdleKind::ALL {
            self.restart(kind, clocks, false);
        }
        self.set_timer(ctx, clocks);
    }

    /// Moves the deadlines but not the timer, which finds that out when it fires. So a message
    /// costs a flag, and a batch of them one look at the clock.
    #[inline]
    fn note_activity(&mut self, ctx: &StageContext<'_, Out>) {
        let connection = ctx.endpoint.connection();
        let (sent, is_stalled) = (connection.sent() as u32, connection.is_stalled());
        drop(connection);
        // A send that did not have to wait ended as good as when it was written.
        let has_sent = sent != self.sent && (is_stalled || self.was_stalled);
        (self.sent, self.was_stalled) = (sent, is_stalled);
        let has_read = std::mem::take(&mut self.has_read);
        let has_written = std::mem::take(&mut self.has_written) || has_sent;
        if has_read || has_written {
            let clocks = read_clocks(ctx);
            for (kind, is_active) in IdleKind::ALL.into_iter().zip([has_read, has_written, true]) {
                if is_active {
                    self.restart(kind, clocks, false);
                }
            }
        }
    }

    /// A slow peer may take bytes from the system's buffer for a long time before a send ends.
    fn note_acknowledgements(&mut self, ctx: &StageContext<'_, Out>) {
        let watches_output = self.timeouts[IdleKind::Write as usize..] != [0, 0];
        let unacknowledged = watches_output.then(|| ctx.endpoint.unacknowledged());
        if let Some(count) = unacknowledged.flatten() {
            let acknowledged = (ctx.endpoint.connection().sent() as u32).wrapping_sub(count as u32);
            let has_waited = count > 0 || self.had_unacknowledged;
            self.has_written |= has_waited && acknowledged != self.acknowledged;
            (self.acknowledged, self.had_unacknowledged) = (acknowledged, count > 0);
        }
    }

    fn set_timer(&self, ctx: &mut StageContext<'_, Out>, clocks: [Time; 3]) {
        let is_listening = ctx.endpoint.connection().is_listening();
        let delay_of = |kind: IdleKind| match self.deadlines[kind as usize] {
            Time::NEVER => Duration::MAX,
            deadline if is_listening || kind == IdleKind::Write => {
                deadline.since(clocks[kind as usize])
            }
            // Its clock stands still, so a short remainder would make the timer spin.
            deadline => (deadline.since(clocks[kind as usize]))
                .max(SHORTEST.max(self.timeout(kind) / CHECKS_WHILE_PAUSED)),
        };
        let delay = IdleKind::ALL.map(delay_of).into_iter().min();
        ctx.set_timer(delay.unwrap_or(Duration::MAX));
    }
}

/// The time for each kind. That of the kinds that watch input stands still during a pause.
#[inline]
fn read_clocks<Out>(ctx: &StageContext<'_, Out>) -> [Time; 3] {
    let now = ctx.endpoint.reactor.now();
    let paused = ctx.endpoint.connection().time_paused(now);
    let listening = Time(now.0.saturating_sub(paused.as_nanos() as u64));
    [listening, now, listening]
}

impl<In: 'static, Out: 'static> Stage for Idle<In, Out> {
    type WireIn = In;
    type In = In;
    type Out = Out;
    type WireOut = Out;

    fn feed(&mut self, message: In) {
        self.fed = self.feed_through(message).map(Box::new);
    }

    #[inline]
    fn feed_through(&mut self, message: In) -> Option<In> {
        self.has_read = true;
        Some(message)
    }

    #[inline]
    fn next(&mut self, ctx: &mut StageContext<'_, Out>) -> io::Result<Option<In>> {
        // No flush follows a read once the output has ended.
        if self.has_read && ctx.endpoint.connection().output_phase() != OutputPhase::Open {
            self.note_activity(ctx);
        }
        Ok(self.fed.take().map(|message| *message))
    }

    #[inline]
    fn write(&mut self, ctx: &mut StageContext<'_, Out>, message: Out) -> io::Result<()> {
        ctx.write(message)?;
        self.has_written = true;
        Ok(())
    }

    fn take_unread(self) -> Leftover {
        Leftover::none()
    }

    fn on_active(&mut self, ctx: &mut StageContext<'_, Out>) -> io::Result<()> {
        self.restart_all(ctx);
        Ok(())
    }

    #[inline]
    fn on_flush(&mut self, ctx: &mut StageContext<'_, Out>) -> io::Result<()> {
        self.note_activity(ctx);
        Ok(())
    }

    fn on_timer(&mut self, ctx: &mut StageContext<'_, Out>) -> io::Result<()> {
        self.note_acknowledgements(ctx);
        self.note_activity(ctx);
        let clocks = read_clocks(ctx);
        for (index, kind) in IdleKind::ALL.into_iter().enumerate() {
            if self.deadlines[index] <= clocks[index] {
                let is_first = !self.has_fired[index];
                ctx.emit(IdleEvent { kind, is_first });
                self.restart(kind, clocks, true);
            }
        }
        self.set_timer(ctx, clocks);
        Ok(())
    }

    fn needs_bytes(&self) -> bool {
        false
    }

    fn take_setting(&mut self, ctx: &mut StageContext<'_, Out>, setting: &mut dyn Any) {
        if let Some(bypass) = setting.downcast_mut().and_then(Option::<Bypass>::take) {
            self.has_read |= bypass == Bypass::Read;
            self.has_written |= bypass == Bypass::Written;
            self.note_activity(ctx);
        }
        if let Some(Timeouts(timeouts)) = setting.downcast_mut().and_then(Option::take) {
            self.timeouts = timeouts;
            self.restart_all(ctx);
        }
    }
}

impl<H: Handler> ChannelContext<'_, H> {
    /// Gives the pipeline's [`Idle`] stage the timeouts of `idle` in place of its own, counted from
    /// now, as when a keep-alive has been negotiated. Of several, it is the one nearest the handler.
    ///
    /// # Errors
    ///
    /// If the pipeline has no such stage. `Idle::new()` is one that waits for its timeouts.
    pub fn set_idle(&mut self, idle: Idle) -> io::Result<()> {
        let mut setting = Some(Timeouts(idle.timeouts));
        self.offer_setting(&mut setting);
        let missing =
            || io::Error::new(io::ErrorKind::NotFound, "the pipeline has no `Idle` stage");
        setting.map_or(Ok(()), |_| Err(missing()))
    }
}

impl<In, Out> Default for Idle<In, Out> {
    fn default() -> Self {
        Self::new()
    }
}

impl<In, Out> fmt::Debug for Idle<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let timeouts = IdleKind::ALL.map(|kind| self.timeout(kind));
        f.debug_map()
            .entries(IdleKind::ALL.iter().zip(timeouts))
            .finish()
    }
}

/// What an [`Idle`] stage gives to the handler's `on_event`.
#[doc(alias = "IdleStateEvent")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdleEvent {
    kind: IdleKind,
    is_first: bool,
}

impl IdleEvent {
    /// What has been silent.
    pub fn kind(&self) -> IdleKind {
        self.kind
    }

    /// Whether it is the first of its kind in this silence.
    pub fn is_first(&self) -> bool {
        self.is_first
    }
}

/// What has been silent.
#[doc(alias = "IdleState")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IdleKind {
    /// Nothing was read.
    Read,
    /// Nothing was written, and nothing that was queued went out.
    Write,
    /// Both at once.
    All,
}

impl IdleKind {
    const ALL: [Self; 3] = [Self::Read, Self::Write, Self::All];
}
