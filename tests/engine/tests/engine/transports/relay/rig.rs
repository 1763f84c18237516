//! Two connections for a relay to join, in each of the ways that its bytes can take.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::Poll;

use loopgroup::codec::Idle;
use loopgroup::{
    Bootstrap, Bytes, BytesMut, Capability, ChannelOptions, Chunk, GroupBuilder, GroupHandle,
    Leftover, ManualLoop, ServerBootstrap, Stage, StageContext, Stream, timeout,
};
use loopgroup_core::Op;
use loopgroup_faulty::{Faulty, Sabotage};
use support::{PATIENCE, TestBackend, pattern};

use super::super::kit::stream_server;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    Sockets,
    /// Each of the relay's streams has a stage that does not need the bytes.
    PastIdle,
    /// The backend takes no `Splice`.
    Refused,
    /// The client's connection has a stage at both ends, as with TLS.
    Scrambled,
    MemoryAndSocket,
    Simulated,
}

/// `client` is connected to `front`, and `back` to `server`.
pub(super) struct Ends {
    pub(super) client: Stream,
    pub(super) front: Stream,
    pub(super) back: Stream,
    pub(super) server: Stream,
}

pub(super) struct Rig {
    pub(super) group: GroupHandle,
    pub(super) way: Way,
    sabotage: Sabotage,
}

pub(super) fn on_each_way(backend: &TestBackend, test: impl AsyncFn(&Rig) -> io::Result<()>) {
    use Way::*;
    for way in [Sockets, PastIdle, Refused, Scrambled, MemoryAndSocket] {
        on_way(backend, way, backend.builder(), &test);
    }
}

pub(super) fn on_way(
    backend: &TestBackend,
    way: Way,
    builder: GroupBuilder,
    test: &impl AsyncFn(&Rig) -> io::Result<()>,
) {
    let provider = Faulty::calm(backend.provider());
    let sabotage = provider.sabotage();
    if way == Way::Refused {
        sabotage.refuse(|op| matches!(op, Op::Splice(_)));
    }
    let manual = builder.provider(provider).build_manual().unwrap();
    run(manual, way, sabotage, test);
}

pub(super) fn in_simulations(test: impl AsyncFn(&Rig) -> io::Result<()>) {
    for seed in 0..3 {
        let simulation = ManualLoop::simulation(seed);
        run(simulation, Way::Simulated, Sabotage::default(), &test);
    }
}

fn run(
    mut manual: ManualLoop,
    way: Way,
    sabotage: Sabotage,
    test: &impl AsyncFn(&Rig) -> io::Result<()>,
) {
    // The harness shows it only if the test fails.
    println!("the way: {way:?}");
    let group = GroupHandle::clone(&manual);
    let rig = Rig {
        group,
        way,
        sabotage,
    };
    let outcome = manual.run_until(async { timeout(3 * PATIENCE, test(&rig)).await });
    outcome.unwrap().expect("the test never ended").unwrap();
}

/// For each `async fn name(rig: &Rig)`, defines `name::simulated`, and a test for each backend.
macro_rules! everywhere {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::transports::relay::rig;

            fn on(backend: &support::TestBackend) {
                rig::on_each_way(backend, super::$test);
            }
            support::on_every_backend!(on);

            #[test]
            fn simulated() {
                rig::in_simulations(super::$test);
            }
        }
    )*};
}
pub(super) use everywhere;

impl Rig {
    pub(super) async fn ends(&self) -> io::Result<Ends> {
        self.ends_with(ChannelOptions::new()).await
    }

    /// `options` are for the relay's two streams.
    pub(super) async fn ends_with(&self, options: ChannelOptions) -> io::Result<Ends> {
        let (near, far) = match self.way {
            Way::Simulated => ("memory:near", "memory:far"),
            Way::MemoryAndSocket => ("memory:near", "127.0.0.1:0"),
            _ => ("127.0.0.1:0", "127.0.0.1:0"),
        };
        // Small buffers, so that a peer that does not read is soon felt.
        let small =
            |it: ChannelOptions| it.send_buffer_size(96 << 10).receive_buffer_size(96 << 10);
        let (options, peers) = (small(options), small(ChannelOptions::new()));
        let (mut client, mut front) = self.connect(near, &peers, &options).await?;
        let (mut back, mut server) = self.connect(far, &options, &peers).await?;
        if self.way == Way::Scrambled {
            client.add_stage(Scramble::default());
            front.add_stage(Scramble::default());
        } else if self.way == Way::PastIdle {
            front.add_stage(Idle::new());
            back.add_stage(None::<Scramble>);
        }
        client.outlast_shutdown();
        server.outlast_shutdown();
        Ok(Ends {
            client,
            front,
            back,
            server,
        })
    }

    async fn connect(
        &self,
        address: &str,
        dialing: &ChannelOptions,
        accepted: &ChannelOptions,
    ) -> io::Result<(Stream, Stream)> {
        let group = &self.group;
        let bootstrap = ServerBootstrap::new(group, group).child_options(accepted.clone());
        let (server, accept) = stream_server(bootstrap, address)?;
        let bootstrap = Bootstrap::new(group).options(dialing.clone());
        let pair = (
            bootstrap.connect_stream(server.local_addr()).await?,
            accept.await?,
        );
        server.close().await?;
        Ok(pair)
    }

    pub(super) fn spliced(&self) -> u64 {
        self.sabotage.spliced()
    }

    pub(super) fn should_splice(&self) -> bool {
        let capabilities = self.group.backend().capabilities();
        capabilities.contains(&Capability::Splice)
            && matches!(self.way, Way::Sockets | Way::PastIdle)
    }
}

/// Inverts every byte, both ways.
#[derive(Default)]
struct Scramble(BytesMut);

fn inverted(bytes: &[u8]) -> BytesMut {
    let mut bytes = BytesMut::from(bytes);
    let (words, rest) = bytes.as_chunks_mut();
    for word in words {
        *word = (!u128::from_ne_bytes(*word)).to_ne_bytes();
    }
    rest.iter_mut().for_each(|byte| *byte = !*byte);
    bytes
}

impl Stage for Scramble {
    type WireIn = BytesMut;
    type In = BytesMut;
    type Out = Chunk;
    type WireOut = Chunk;

    fn feed(&mut self, bytes: BytesMut) {
        self.0 = inverted(&bytes);
    }

    fn next(&mut self, _: &mut StageContext<Chunk>) -> io::Result<Option<BytesMut>> {
        Ok((!self.0.is_empty()).then(|| self.0.split()))
    }

    fn write(&mut self, ctx: &mut StageContext<Chunk>, bytes: Chunk) -> io::Result<()> {
        ctx.write(inverted(&bytes))
    }

    fn take_unread(self) -> Leftover {
        Leftover::keep(self)
    }
}

/// Far more than the buffers on the way hold.
pub(super) const LONG: usize = 4 << 20;

/// The first `len` bytes of the pattern.
pub(super) fn stream_of(len: usize) -> Bytes {
    static PATTERN: std::sync::LazyLock<Bytes> = std::sync::LazyLock::new(|| pattern(LONG).into());
    PATTERN.slice(..len)
}

/// Sends `bytes` no faster than they leave.
pub(super) async fn pour(stream: &mut Stream, mut bytes: Bytes) -> io::Result<()> {
    while !bytes.is_empty() {
        stream
            .send(bytes.split_to(bytes.len().min(100_000)))
            .await?;
    }
    stream.flush().await
}

/// Reads the pattern from `offset` on, to the end or to at least `limit`, and checks it. Returns how
/// far it came, and whether the stream has failed.
pub(super) async fn check(
    stream: &mut Stream,
    mut offset: usize,
    limit: usize,
) -> (usize, io::Result<()>) {
    while offset < limit {
        match stream.recv().await {
            Ok(Some(bytes)) => {
                let expected = stream_of(offset + bytes.len()).slice(offset..);
                assert!(bytes == expected, "wrong bytes behind {offset}");
                offset += bytes.len();
            }
            ended => return (offset, ended.map(drop)),
        }
    }
    (offset, Ok(()))
}

/// Reads exactly the first `len` bytes of the pattern, and the end.
pub(super) async fn check_whole(stream: &mut Stream, len: usize) -> io::Result<()> {
    let (count, result) = check(stream, 0, usize::MAX).await;
    result?;
    assert_eq!(count, len);
    Ok(())
}

pub(super) async fn join<A, B>(a: impl Future<Output = A>, b: impl Future<Output = B>) -> (A, B) {
    let (mut a, mut b, mut results) = (pin!(a), pin!(b), (None, None));
    poll_fn(|cx| {
        if results.0.is_none()
            && let Poll::Ready(result) = a.as_mut().poll(cx)
        {
            results.0 = Some(result);
        }
        if results.1.is_none()
            && let Poll::Ready(result) = b.as_mut().poll(cx)
        {
            results.1 = Some(result);
        }
        match results {
            (Some(_), Some(_)) => Poll::Ready(results.0.take().zip(results.1.take()).unwrap()),
            _ => Poll::Pending,
        }
    })
    .await
}

/// Runs `future` until `until` is done, and then drops it.
pub(super) async fn during<T>(future: impl Future, until: impl Future<Output = T>) -> T {
    let (mut future, mut until, mut is_done) = (pin!(future), pin!(until), false);
    poll_fn(|cx| {
        is_done = is_done || future.as_mut().poll(cx).is_ready();
        until.as_mut().poll(cx)
    })
    .await
}
