//! A timeout blames only a peer that is really silent.

use std::io::{self, ErrorKind::TimedOut};
use std::time::Duration;

use loopgroup::codec::{Idle, IdleEvent};
use loopgroup::{
    BytesMut, ChannelOptions, Chunk, EmbeddedChannel, Leftover, Pipeline, Stage, StageContext,
    VirtualClock,
};
use support::{Journal, TestBackend, connect, on_every_backend, value};

use crate::props::{MS, await_a_turn};
use crate::script::{Context, Script, bare, kind_of, serve};

on_every_backend!(a_deaf_peer_times_out_though_its_channel_keeps_moving);

const SECOND: Duration = Duration::from_secs(1);

fn a_deaf_peer_times_out_though_its_channel_keeps_moving(backend: &TestBackend) {
    let (clock, channels) = (VirtualClock::new(), Journal::new());
    let group = backend.builder().threads(2).clock(&clock).build().unwrap();
    let options = ChannelOptions::new()
        .send_buffer_size(4096)
        .write_timeout(8 * SECOND);
    let journal = channels.clone();
    let server = serve(&group, options, move || {
        bare(Script::new().noting_channel(&journal))
    });
    let (_client, channel) = (connect(&server), channels.await_entry());
    channel.write(vec![0; 16 << 20]).unwrap();
    // The buffers on the way take a while to fill, in real time.
    support::eventually("the timeout", || {
        let other = &group.loops()[1 - channel.event_loop().index()];
        let _ = support::outcome(channel.migrate(other));
        await_a_turn(other);
        clock.advance(SECOND);
        channel.is_closed()
    });
    assert_eq!(kind_of(&value(channel.closed())), Some(TimedOut));
}

/// Closes at the first idle event.
fn idle_after_a_second(script: Script) -> EmbeddedChannel {
    let close = |ctx: &mut Context<'_>, event: loopgroup::ChannelEvent| {
        assert!(event.is::<IdleEvent>());
        ctx.abort();
        Ok(())
    };
    let stages = Pipeline::new().stage(Idle::new().on_read(SECOND));
    EmbeddedChannel::new(stages.handler(script.on_event(close)))
}

#[test]
fn a_pause_is_not_the_peers_silence_and_does_not_wipe_it_out() {
    let mut channel = idle_after_a_second(Script::new());
    for _ in 0..3 {
        channel.advance(300 * MS);
        let pause = channel.channel().pause();
        channel.advance(10 * SECOND);
        drop(pause);
    }
    channel.advance(99 * MS);
    assert!(channel.close_reason().is_none());
    channel.advance(126 * MS);
    assert!(channel.close_reason().is_some());
}

#[test]
fn the_automatic_pause_excuses_a_peer_only_if_its_input_waits() {
    for sends_more in [false, true] {
        let mut channel =
            idle_after_a_second(Script::new().on_read(|ctx, _| ctx.write(vec![0; 1 << 20])));
        channel.set_output_capacity(0);
        channel.feed("a request");
        if sends_more {
            channel.feed("another");
        }
        channel.advance(10 * SECOND);
        assert_eq!(channel.close_reason().is_none(), sends_more);
    }
}

/// Passes each write on ten seconds later.
#[derive(Default)]
struct Delay(Option<Chunk>);

impl Stage for Delay {
    type WireIn = BytesMut;
    type In = BytesMut;
    type Out = Chunk;
    type WireOut = Chunk;

    fn feed(&mut self, _: BytesMut) {}

    fn next(&mut self, _: &mut StageContext<'_, Chunk>) -> io::Result<Option<BytesMut>> {
        Ok(None)
    }

    fn write(&mut self, ctx: &mut StageContext<'_, Chunk>, bytes: Chunk) -> io::Result<()> {
        self.0 = Some(bytes);
        ctx.set_timer(10 * SECOND);
        Ok(())
    }

    fn take_unread(self) -> Leftover {
        Leftover::none()
    }

    fn on_timer(&mut self, ctx: &mut StageContext<'_, Chunk>) -> io::Result<()> {
        self.0.take().map_or(Ok(()), |bytes| ctx.write(bytes))
    }

    fn queued(&self) -> usize {
        self.0.as_ref().map_or(0, |bytes| bytes.len())
    }
}

#[test]
fn bytes_that_wait_for_a_stages_own_timer_do_not_wait_for_the_peer() {
    let script: Script = Script::new().on_active(|ctx, ()| {
        ctx.write("late")?;
        ctx.close();
        Ok(())
    });
    let pipeline = Pipeline::new().stage(Delay::default()).handler(script);
    let options = ChannelOptions::new().write_timeout(SECOND);
    let mut channel = EmbeddedChannel::with_options(pipeline, options).unwrap();
    channel.advance(10 * SECOND);
    assert_eq!(channel.take_output(), "late");
}

/// These systems tell how much the peer has acknowledged.
#[cfg(any(target_os = "linux", target_os = "freebsd", target_vendor = "apple"))]
mod acknowledged {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use loopgroup::{CloseReason, EventLoopGroup, Server};
    use socket2::{Domain, Socket, Type};
    use support::{PATIENCE, eventually, pattern};

    use super::*;

    on_every_backend!(
        a_slow_reader_is_spared_until_it_stops,
        a_lingering_close_waits_for_a_slow_reader_that_talks_seldom,
        a_reply_that_is_never_taken_does_not_close_cleanly,
        a_reset_that_cuts_a_lingering_reply_off_is_no_clean_close,
    );

    /// More than a narrow client's system holds, so that each read makes it acknowledge more.
    const SIP: usize = 12 << 10;

    struct Download {
        client: TcpStream,
        ends: Journal<CloseReason>,
        clock: VirtualClock,
        group: EventLoopGroup,
    }

    impl Download {
        /// The server writes `size` bytes, and closes.
        fn of(backend: &TestBackend, size: usize) -> Self {
            let (clock, ends) = (VirtualClock::new(), Journal::new());
            let group = backend.builder().threads(1).clock(&clock).build().unwrap();
            let options = ChannelOptions::new().send_buffer_size(200 << 10);
            let options = options.write_timeout(8 * SECOND).linger(SECOND, 2 * SECOND);
            let journal = ends.clone();
            let server = serve(&group, options, move || {
                bare(
                    Script::new()
                        .noting_ends(&journal)
                        .on_active(move |ctx, ()| {
                            ctx.write(pattern(size))?;
                            ctx.close();
                            Ok(())
                        }),
                )
            });
            let client = narrow_client(&server);
            eventually("the first send", || group.metrics().bytes_sent() > 0);
            Self {
                client,
                ends,
                clock,
                group,
            }
        }

        fn wait(&self, time: Duration) {
            await_a_turn(self.group.next());
            self.clock.advance(time);
            await_a_turn(self.group.next());
        }

        fn sip(&mut self) -> Vec<u8> {
            let mut bytes = vec![0; SIP];
            self.client.read_exact(&mut bytes).unwrap();
            bytes
        }

        fn assert_times_out(&self) {
            eventually("the timeout", || {
                self.wait(SECOND);
                self.group.metrics().connections() == 0
            });
            assert_eq!(kind_of(&self.ends.await_entry()), Some(TimedOut));
        }
    }

    fn narrow_client(server: &Server) -> TcpStream {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_recv_buffer_size(4096).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
            .connect(&server.local_addr().as_ip().unwrap().into())
            .unwrap();
        socket.into()
    }

    fn a_slow_reader_is_spared_until_it_stops(backend: &TestBackend) {
        let mut download = Download::of(backend, 4 << 20);
        for _ in 0..12 {
            download.sip();
            download.wait(5 * SECOND);
        }
        assert!(download.ends.take().is_empty());
        download.assert_times_out();
    }

    fn a_lingering_close_waits_for_a_slow_reader_that_talks_seldom(backend: &TestBackend) {
        let (mut download, mut reply) = (Download::of(backend, 8 * SIP), Vec::new());
        for _ in 0..6 {
            download.wait(3 * SECOND);
            download.client.write_all(b".").unwrap();
            reply.extend(download.sip());
        }
        download.client.read_to_end(&mut reply).unwrap();
        assert!(reply == pattern(8 * SIP));
        drop(download.client);
        assert!(download.ends.await_entry().is_clean());
    }

    fn a_reply_that_is_never_taken_does_not_close_cleanly(backend: &TestBackend) {
        Download::of(backend, 8 * SIP).assert_times_out();
    }

    fn a_reset_that_cuts_a_lingering_reply_off_is_no_clean_close(backend: &TestBackend) {
        let download = Download::of(backend, 8 * SIP);
        let sent = || download.group.metrics().bytes_sent();
        eventually("the last send", || sent() == 8 * SIP as u64);
        download.wait(Duration::ZERO);
        // With bytes unread, this is a reset.
        drop(download.client);
        let reason = download.ends.await_entry();
        assert_eq!(kind_of(&reason), Some(io::ErrorKind::ConnectionReset));
    }
}
