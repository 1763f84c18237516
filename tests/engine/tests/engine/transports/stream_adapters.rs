//! A stream's I/O traits, its `Send` form and its stages.

use std::future::poll_fn;
use std::io::{self, ErrorKind::*, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::thread;

use loopgroup::{BytesMut, Chunk, Leftover, Stage, StageContext, spawn_local};
use support::{TestBackend, on_every_backend, pattern};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};

use super::kit::{assert_fails, on_each_wire, read_to_end};

on_every_backend!(
    tokio_copies_a_large_stream_through_halves,
    the_futures_traits_mix_with_recv,
    a_send_stream_writes_on_another_thread_and_closes_from_there,
    an_added_stage_gets_the_input_that_was_read_ahead,
    an_added_stage_gets_its_input_after_both_directions_have_ended,
);

fn tokio_copies_a_large_stream_through_halves(backend: &TestBackend) {
    on_each_wire(backend, async |client, served| {
        let (mut from, mut to) = served.split();
        let copied = spawn_local(async move { tokio::io::copy(&mut from, &mut to).await });
        let ((mut reader, mut writer), mut echoed) = (client.split(), Vec::new());
        spawn_local(async move {
            writer.write_all(&pattern(1 << 20)).await?;
            writer.shutdown().await
        });
        reader.read_to_end(&mut echoed).await?;
        assert!(echoed == pattern(1 << 20));
        assert_eq!(copied.await??, 1 << 20);
        Ok(())
    });
}

fn the_futures_traits_mix_with_recv(backend: &TestBackend) {
    use futures_io::{AsyncRead, AsyncWrite};
    on_each_wire(backend, async |client, mut served| {
        let mut client = client.into_send();
        let slices = ["one", "", "two"].map(|it| IoSlice::new(it.as_bytes()));
        assert_eq!(
            poll_fn(|cx| Pin::new(&mut client).poll_write_vectored(cx, &slices)).await?,
            6
        );
        poll_fn(|cx| Pin::new(&mut client).poll_close(cx)).await?;
        let mut first = [0];
        assert_eq!(
            poll_fn(|cx| Pin::new(&mut served).poll_read(cx, &mut first)).await?,
            1
        );
        assert_eq!(
            (&first, read_to_end(&mut served).await?),
            (b"o", b"netwo".to_vec())
        );
        served.abort();
        let read = poll_fn(|cx| Pin::new(&mut client).poll_read(cx, &mut first)).await;
        assert_fails(read, ConnectionReset, &[]);
        Ok(())
    });
}

fn a_send_stream_writes_on_another_thread_and_closes_from_there(backend: &TestBackend) {
    on_each_wire(backend, async |client, mut served| {
        let mut client = client.into_send();
        client.write_all(b"from home").await?;
        let abroad = thread::spawn(move || {
            let mut cx = Context::from_waker(Waker::noop());
            futures_io::AsyncWrite::poll_write(Pin::new(&mut client), &mut cx, b"from abroad")
        });
        let Poll::Ready(written) = abroad.join().unwrap() else {
            panic!("the write waits");
        };
        assert_eq!(written?, b"from abroad".len());
        assert_eq!(read_to_end(&mut served).await?, b"from homefrom abroad");
        Ok(())
    });
}

/// Turns letters into capitals in both directions, and says when it is active.
#[derive(Default)]
struct Capitals(Option<BytesMut>);

impl Stage for Capitals {
    type WireIn = BytesMut;
    type In = BytesMut;
    type Out = Chunk;
    type WireOut = Chunk;

    fn on_active(&mut self, ctx: &mut StageContext<Chunk>) -> io::Result<()> {
        ctx.emit("active");
        Ok(())
    }

    fn feed(&mut self, bytes: BytesMut) {
        self.0 = Some(bytes.to_ascii_uppercase()[..].into());
    }

    fn next(&mut self, _: &mut StageContext<Chunk>) -> io::Result<Option<BytesMut>> {
        Ok(self.0.take())
    }

    fn write(&mut self, ctx: &mut StageContext<Chunk>, bytes: Chunk) -> io::Result<()> {
        ctx.write(bytes.to_ascii_uppercase())
    }

    fn take_unread(self) -> Leftover {
        Leftover::keep(self)
    }
}

fn an_added_stage_gets_the_input_that_was_read_ahead(backend: &TestBackend) {
    on_each_wire(backend, async |mut client, mut served| {
        client
            .send(format!("start\n{}", "x".repeat(300_000)))
            .await?;
        let mut line = String::new();
        served.read_line(&mut line).await?;
        served.send("plain ").await?;
        served.add_stage(Capitals::default());
        served.send("loud").await?;
        assert_eq!(
            served.next_event().await?.unwrap().downcast_ref(),
            Some(&"active")
        );
        let (mut reader, _) = client.split();
        assert!(line == "start\n" && read_to_end(&mut served).await? == [b'X'; 300_000]);
        drop(served);
        reader.read_to_string(&mut line).await?;
        assert_eq!(line, "start\nplain LOUD");
        Ok(())
    });
}

fn an_added_stage_gets_its_input_after_both_directions_have_ended(backend: &TestBackend) {
    on_each_wire(backend, async |mut client, mut served| {
        client.shutdown_output().await?;
        served.send("header\nbody").await?;
        drop(served);
        assert!(client.next_event().await?.is_none());
        client.read_line(&mut String::new()).await?;
        client.add_stage(Capitals::default());
        assert_eq!(read_to_end(&mut client).await?, b"BODY");
        Ok(())
    });
}
