use std::time::Duration;
use std::{fmt, io, mem};

use loopgroup::{BytesMut, Chunk, Leftover, Stage, StageContext};

use crate::deadline::Deadline;
use crate::failure::{Failure, Truncated};
use crate::session::{RECORD, Session};

/// One connection's TLS, as the first stage of a pipeline.
///
/// - The handler may write at once. What it writes waits for the handshake, and counts toward the
///   water marks meanwhile. Later, small writes of one turn share a record.
/// - The handler's `on_event` gets a [`Handshake`](crate::Handshake) before any message.
/// - A close sends what is queued, then `close_notify`. With nothing queued, it does not wait for
///   a handshake to finish, and neither does `shutdown_output`. A close for an error sends no
///   `close_notify`, so the peer can tell that the output was cut off.
/// - The peer's `close_notify` is the end of input. An end without it is the error `UnexpectedEof`,
///   after the data that came. A handler whose protocol has its own framing may carry on.
/// - A broken protocol is `InvalidData`, around a [`rustls::Error`], and the peer is sent an
///   alert. A slow handshake is `TimedOut`.
/// - On an upgrade the stage stays, under the new pipeline. For STARTTLS, upgrade to a pipeline
///   that begins with it: bytes that came after the command go to the handshake, so they are never
///   taken for protected ones.
///
/// ```
/// use loopgroup::{BytesMut, ChannelContext, Handler, Pipeline, ServerBootstrap};
/// use loopgroup_rustls::Acceptor;
/// # struct Echo;
/// # impl Handler for Echo {
/// #     type In = BytesMut;
/// #     type Out = BytesMut;
/// #     fn on_read(&mut self, ctx: &mut ChannelContext<Self>, it: BytesMut) -> std::io::Result<()> {
/// #         ctx.write(it)
/// #     }
/// # }
///
/// fn secure_echo(server: ServerBootstrap, tls: Acceptor) -> ServerBootstrap {
///     server.child_handler(move |_| Ok(Pipeline::new().stage(tls.stage()?).handler(Echo)))
/// }
/// ```
#[doc(alias = "SslHandler")]
pub struct Tls {
    session: Box<Session>,
    phase: Phase,
    /// Records that rustls has not seen.
    input: BytesMut,
    /// Plaintext that waits for the handshake, or for more to fill its record.
    gathered: Vec<u8>,
}

#[derive(Debug)]
enum Phase {
    Handshaking(Box<Deadline>),
    Established,
    /// The handler has yet to hear of it, after the plaintext that came first.
    Failing(Failure),
    Failed(Failure),
}

impl Tls {
    pub(crate) fn new(connection: rustls::Connection, timeout: Duration) -> Self {
        Self {
            session: Box::new(Session::new(connection)),
            phase: Phase::Handshaking(Box::new(Deadline::new(timeout))),
            input: BytesMut::new(),
            gathered: Vec::new(),
        }
    }

    fn shake_hands(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<()> {
        while matches!(self.phase, Phase::Handshaking(_)) && !self.input.is_empty() {
            self.receive(ctx)?;
            if let (Phase::Handshaking(_), Some(done)) = (&self.phase, self.session.handshake()) {
                self.phase = Phase::Established;
                ctx.set_timer(Duration::MAX);
                ctx.emit(done);
            }
        }
        Ok(())
    }

    /// All the plaintext that the input holds, as one message.
    fn decrypt(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<BytesMut> {
        let mut plaintext = BytesMut::new();
        loop {
            if (self.session).take_plaintext(&mut plaintext, self.input.len()) {
                self.input.clear();
                ctx.end_input();
            }
            if self.input.is_empty() {
                // An idle connection keeps no buffer.
                self.input = BytesMut::new();
                return Ok(plaintext);
            }
            // A bad record ends the session, so earlier replies must be ahead of it.
            self.on_flush(ctx)?;
            self.receive(ctx)?;
        }
    }

    fn receive(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<()> {
        if let Err(error) = self.session.receive(&mut self.input) {
            self.input.clear();
            self.phase = Phase::Failing(Failure::Protocol(error));
        }
        self.session.send_records(ctx)
    }

    fn fail(&mut self, ctx: &mut StageContext<'_, Chunk>, failure: Failure) -> io::Error {
        self.phase = Phase::Failed(failure.clone());
        ctx.set_timer(Duration::MAX);
        ctx.end_input();
        failure.into()
    }

    /// Sends the records that `bytes` fill, and gathers the rest.
    fn encrypt(&mut self, ctx: &mut StageContext<'_, Chunk>, mut bytes: &[u8]) -> io::Result<()> {
        if !self.gathered.is_empty() && self.gathered.len() + bytes.len() >= RECORD {
            let (filler, rest) = bytes.split_at(RECORD.saturating_sub(self.gathered.len()));
            self.gathered.extend_from_slice(filler);
            self.on_flush(ctx)?;
            bytes = rest;
        }
        let (whole, rest) = bytes.split_at(bytes.len() - bytes.len() % RECORD);
        self.session.send(ctx, whole)?;
        self.gathered.extend_from_slice(rest);
        Ok(())
    }
}

impl Stage for Tls {
    type WireIn = BytesMut;
    type In = BytesMut;
    type Out = Chunk;
    type WireOut = Chunk;

    fn feed(&mut self, records: BytesMut) {
        self.input.unsplit(records);
    }

    fn next(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<Option<BytesMut>> {
        let plaintext = match self.phase {
            // It gives no message, so that the handshake's event goes first.
            Phase::Handshaking(_) => self.shake_hands(ctx).map(|()| BytesMut::new())?,
            Phase::Established => self.decrypt(ctx)?,
            Phase::Failing(_) | Phase::Failed(_) => BytesMut::new(),
        };
        match &self.phase {
            _ if !plaintext.is_empty() => Ok(Some(plaintext)),
            Phase::Failing(failure) => Err(self.fail(ctx, failure.clone())),
            _ => Ok(None),
        }
    }

    fn write(&mut self, ctx: &mut StageContext<'_, Chunk>, bytes: Chunk) -> io::Result<()> {
        match &self.phase {
            Phase::Handshaking(_) => self.gathered.extend_from_slice(&bytes),
            Phase::Established => self.encrypt(ctx, &bytes)?,
            Phase::Failing(failure) | Phase::Failed(failure) => return Err(failure.clone().into()),
        }
        Ok(())
    }

    fn take_unread(self) -> Leftover {
        Leftover::keep(self)
    }

    fn on_active(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<()> {
        if let Phase::Handshaking(deadline) = &mut self.phase {
            deadline.begin_step(ctx);
        }
        self.session.send_records(ctx)
    }

    /// After `close_notify` or a failure nothing more is fed, so this end is never a proper one.
    fn on_eof(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<()> {
        Err(match self.phase {
            Phase::Handshaking(_) => self.fail(ctx, Failure::Abandoned),
            _ => io::Error::new(io::ErrorKind::UnexpectedEof, Truncated),
        })
    }

    fn on_flush(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<()> {
        match &self.phase {
            _ if self.gathered.is_empty() => Ok(()),
            Phase::Handshaking(_) => Ok(()),
            Phase::Established => self.session.send(ctx, &mem::take(&mut self.gathered)),
            // They stay counted, so that no flush reports them as sent.
            Phase::Failing(failure) | Phase::Failed(failure) => Err(failure.clone().into()),
        }
    }

    /// `close_notify` tells the peer that our output is whole. After a failure it may not be, unless
    /// all that failed is the peer's own ending.
    fn on_close(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<()> {
        let is_whole = (ctx.close_reason())
            .is_none_or(|reason| reason.is_clean() || reason.error().is_some_and(Truncated::is));
        match self.phase {
            Phase::Established if is_whole => self.session.send_close_notify(ctx),
            _ => Ok(()),
        }
    }

    fn on_timer(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<()> {
        let Phase::Handshaking(deadline) = &mut self.phase else {
            return Ok(());
        };
        if deadline.end_step(ctx) {
            let failure = Failure::TimedOut(deadline.timeout);
            return Err(self.fail(ctx, failure));
        }
        deadline.begin_step(ctx);
        Ok(())
    }

    fn queued(&self) -> usize {
        self.gathered.len()
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tls").field(&self.phase).finish()
    }
}
