//! A stream as others see it: through its channel, its control, and on another thread.

use std::io::{self, ErrorKind::*};
use std::thread;

use loopgroup::{ChannelGroup, EventLoop, SendStream, spawn_local, yield_now};
use support::{TestBackend, on_every_backend, pattern};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::kit::{assert_fails, at_once, on_each_wire, read_to_end};

on_every_backend!(
    a_stream_gets_the_broadcasts_of_its_group_and_leaves_it_when_dropped,
    a_handle_pauses_a_stream_sends_it_events_and_closes_it,
    a_control_sees_a_reset_though_nobody_reads,
    a_stream_on_another_thread_echoes_with_back_pressure,
    a_read_that_was_begun_on_another_thread_loses_nothing_at_home,
    a_reset_reaches_a_stream_on_another_thread,
);

fn a_stream_gets_the_broadcasts_of_its_group_and_leaves_it_when_dropped(backend: &TestBackend) {
    on_each_wire(backend, async |mut client, mut served| {
        let (group, closed) = (ChannelGroup::new(), served.channel().closed());
        group.add(served.channel());
        assert_eq!(group.broadcast("news, "), 1);
        served.send("own").await?;
        drop(served);
        assert_eq!(read_to_end(&mut client).await?, b"news, own");
        drop(client);
        assert!(closed.await?.is_clean() && group.is_empty());
        Ok(())
    });
}

fn a_handle_pauses_a_stream_sends_it_events_and_closes_it(backend: &TestBackend) {
    on_each_wire(backend, async |mut client, mut served| {
        let (channel, pause) = (served.channel(), served.channel().pause());
        channel.send_event(7_u8);
        assert!(served.next_event().await?.unwrap().is::<u8>());
        client.send("?").await?;
        client.flush().await?;
        assert!(at_once(served.recv()).await.is_none());
        drop(pause);
        assert_eq!(served.recv().await?.unwrap(), "?");
        channel.close_with(io::Error::new(PermissionDenied, "kicked"));
        assert_fails(served.recv().await, PermissionDenied, &["kicked"]);
        Ok(())
    });
}

fn a_control_sees_a_reset_though_nobody_reads(backend: &TestBackend) {
    on_each_wire(backend, async |client, mut served| {
        let control = served.control();
        served.send("hello").await?;
        assert_eq!((control.acknowledged(), control.unacknowledged()), (0, 5));
        while control.acknowledged() < 5 {
            yield_now().await;
        }
        assert!(at_once(control.closed()).await.is_none());
        client.control().abort();
        assert_eq!(
            control.closed().await.error().unwrap().kind(),
            ConnectionReset
        );
        Ok(())
    });
}

/// Runs `work` on a thread that has no loop, while this one's goes on.
fn abroad<T: Send + 'static>(
    stream: SendStream,
    work: impl AsyncFnOnce(SendStream) -> T + Send + 'static,
) -> loopgroup::Promise<T> {
    let (completer, promise) = EventLoop::current().unwrap().promise();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    thread::spawn(move || completer.complete(runtime.block_on(work(stream))));
    promise
}

fn a_stream_on_another_thread_echoes_with_back_pressure(backend: &TestBackend) {
    on_each_wire(backend, async |client, served| {
        let channel = served.channel();
        let echo = abroad(served.into_send(), async move |mut stream| {
            let (mut buffer, mut most_queued) = (vec![0; 20_000], 0);
            while let count @ 1.. = stream.read(&mut buffer).await? {
                stream.write_all(&buffer[..count]).await?;
                most_queued = channel.queued().max(most_queued);
            }
            stream.shutdown().await.map(|()| most_queued)
        });
        let ((mut reader, mut writer), mut echoed) = (client.split(), Vec::new());
        spawn_local(async move { writer.write_all(&pattern(2 << 20)).await });
        reader.read_to_end(&mut echoed).await?;
        assert!(echoed == pattern(2 << 20));
        assert!(echo.await?? < 100 << 10);
        Ok(())
    });
}

fn a_read_that_was_begun_on_another_thread_loses_nothing_at_home(backend: &TestBackend) {
    for has_arrived in [false, true] {
        on_each_wire(backend, async |mut client, served| {
            let begin = async |mut stream: SendStream| {
                assert!(at_once(stream.read(&mut [0])).await.is_none());
                stream
            };
            let served = abroad(served.into_send(), begin).await?;
            client.send("whole").await?;
            while has_arrived && client.control().acknowledged() < 5 {
                yield_now().await;
            }
            drop(client);
            assert_eq!(read_to_end(&mut served.into_local()?).await?, b"whole");
            Ok(())
        });
    }
}

fn a_reset_reaches_a_stream_on_another_thread(backend: &TestBackend) {
    on_each_wire(backend, async |client, served| {
        let results = abroad(served.into_send(), async |mut stream| {
            (stream.read(&mut [0]).await, stream.write(b"?").await)
        });
        client.abort();
        let (read, written) = results.await?;
        assert_fails(read, ConnectionReset, &[]);
        assert!(written.is_err());
        Ok(())
    });
}
