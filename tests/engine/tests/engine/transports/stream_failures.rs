//! A stream's failure reaches its reader and its peer, and ends its connection.

use std::io::{self, ErrorKind::*};
use std::pin::Pin;
use std::task::{Context, Waker};
use std::thread;

use futures_io::AsyncBufRead;
use loopgroup::codec::Lines;
use loopgroup::{
    BytesMut, ChannelOptions, Chunk, GroupHandle, Leftover, ManualLoop, Pipeline, PromiseError,
    Stage, StageContext, sleep, spawn_local, yield_now,
};
use support::{TestBackend, on_every_backend, pattern};

use super::kit::{WIRES, assert_fails, on_each_wire, pair, read_to_end, run};
use crate::props::MS;
use crate::script::kind_of;

on_every_backend!(
    a_stages_failure_outlives_a_change_of_stages,
    a_close_does_not_wait_for_input_that_ended_in_a_failure,
    an_abort_through_a_handle_comes_before_the_drop_that_follows_it,
    a_wait_for_an_event_ends_with_a_stages_error,
    going_back_to_bytes_loses_no_error,
    a_stage_that_panics_under_a_reader_resets_the_stream_and_spares_the_reader,
    a_read_that_was_given_up_on_another_thread_takes_nothing_from_a_later_stream,
    a_stages_panic_outlives_a_change_of_stages,
    a_close_times_out_if_a_stage_waits_for_a_silent_peer,
    a_reset_closes_a_stream_that_has_stopped_receiving_and_loses_no_byte,
);

/// Like a handshake that never ends: it holds what is written, and the end of input is an error.
/// The input "!" makes it panic.
#[derive(Default)]
struct Unfinished {
    input: Option<BytesMut>,
    held: usize,
}

impl Stage for Unfinished {
    type WireIn = BytesMut;
    type In = BytesMut;
    type Out = Chunk;
    type WireOut = Chunk;

    fn feed(&mut self, bytes: BytesMut) {
        if bytes == "!" {
            std::panic::resume_unwind(Box::new("on purpose"));
        }
        self.input = Some(bytes);
    }

    fn next(&mut self, _: &mut StageContext<'_, Chunk>) -> io::Result<Option<BytesMut>> {
        Ok(self.input.take())
    }

    fn write(&mut self, _: &mut StageContext<'_, Chunk>, bytes: Chunk) -> io::Result<()> {
        self.held += bytes.len();
        Ok(())
    }

    fn take_unread(self) -> Leftover {
        Leftover::keep(self)
    }

    fn on_eof(&mut self, _: &mut StageContext<'_, Chunk>) -> io::Result<()> {
        Err(io::Error::new(UnexpectedEof, "cut off"))
    }

    fn queued(&self) -> usize {
        self.held
    }
}

fn a_stages_failure_outlives_a_change_of_stages(backend: &TestBackend) {
    on_each_wire(backend, async |mut client, mut served| {
        served.add_stage(Unfinished::default());
        client.send("one\ntwo\n").await?;
        client.shutdown_output().await?;
        served.control().closed().await;
        let mut lines = served.framed(Pipeline::new().stage(Lines::new(80)));
        assert_eq!(lines.recv().await?.unwrap(), "one");
        let mut served = lines.into_inner().unwrap();
        assert_eq!(served.recv().await?.unwrap(), "two\n");
        assert_fails(served.recv().await, UnexpectedEof, &["cut off"]);
        Ok(())
    });
}

fn a_close_does_not_wait_for_input_that_ended_in_a_failure(backend: &TestBackend) {
    on_each_wire(backend, async |mut client, mut served| {
        served.add_stage(Unfinished::default());
        served.send("held").await?;
        client.shutdown_output().await?;
        assert_fails(served.flush().await, UnexpectedEof, &["cut off"]);
        assert!(!served.control().closed().await.is_clean());
        Ok(())
    });
}

fn an_abort_through_a_handle_comes_before_the_drop_that_follows_it(backend: &TestBackend) {
    on_each_wire(backend, async |mut client, mut served| {
        // Woken by input, it runs just before its connection sends.
        let _task = spawn_local(async move {
            served.recv().await.unwrap();
            served.channel().abort();
        });
        client.send("?").await?;
        assert_fails(client.recv().await, ConnectionReset, &[]);
        Ok(())
    });
}

fn a_wait_for_an_event_ends_with_a_stages_error(backend: &TestBackend) {
    on_each_wire(backend, async |mut client, served| {
        let mut lines = served.framed(Pipeline::new().stage(Lines::new(4)));
        client.send("too long\nok\n").await?;
        assert_fails(lines.next_event().await, InvalidData, &[]);
        assert_eq!(lines.recv().await?.unwrap(), "ok");
        Ok(())
    });
}

fn going_back_to_bytes_loses_no_error(backend: &TestBackend) {
    on_each_wire(backend, async |_client, served| {
        let lines = served.framed(Pipeline::new().stage(Lines::new(80)));
        lines.channel().write("two\nlines")?;
        assert!(lines.channel().flush().await.is_err());
        let mut lines = lines.into_inner().unwrap_err();
        assert!(lines.recv().await.is_err());
        assert!(lines.into_inner().is_ok());
        Ok(())
    });
}

fn a_stage_that_panics_under_a_reader_resets_the_stream_and_spares_the_reader(
    backend: &TestBackend,
) {
    on_each_wire(backend, async |mut client, served| {
        let mut served = served.framed(Pipeline::new().stage(Unfinished::default()));
        client.send("!").await?;
        assert_fails(served.recv().await, ConnectionAborted, &["panicked"]);
        assert_fails(client.recv().await, ConnectionReset, &[]);
        Ok(())
    });
}

fn a_read_that_was_given_up_on_another_thread_takes_nothing_from_a_later_stream(
    backend: &TestBackend,
) {
    run(backend, async |group| {
        let (_client, first) = pair(group, "127.0.0.1:0", ChannelOptions::new()).await?;
        let (mut client, later) = pair(group, "127.0.0.1:0", ChannelOptions::new()).await?;
        let mut first = first.into_send();
        // The loop is held up meanwhile, so it finds the request only after the drop.
        let begin_read = move || {
            let cx = &mut Context::from_waker(Waker::noop());
            assert!(Pin::new(&mut first).poll_fill_buf(cx).is_pending());
            first
        };
        drop(thread::spawn(begin_read).join().unwrap());
        let later = later.into_send();
        client.send("whole").await?;
        client.shutdown_output().await?;
        for _ in 0..10 {
            yield_now().await;
        }
        assert_eq!(read_to_end(&mut later.into_local()?).await?, b"whole");
        Ok(())
    });
}

fn a_stages_panic_outlives_a_change_of_stages(backend: &TestBackend) {
    on_each_wire(backend, async |mut client, served| {
        let mut served = served.framed(Pipeline::new().stage(Unfinished::default()));
        client.send("!").await?;
        client.shutdown_output().await?;
        // Time for the end of input to come before the stage is asked for anything.
        for _ in 0..10 {
            yield_now().await;
        }
        assert_fails(served.recv().await, ConnectionAborted, &["panicked"]);
        let mut served = served.into_inner().unwrap();
        assert_fails(served.recv().await, ConnectionAborted, &["panicked"]);
        Ok(())
    });
}

fn a_close_times_out_if_a_stage_waits_for_a_silent_peer(backend: &TestBackend) {
    for address in WIRES {
        run(backend, async |group| {
            let options = ChannelOptions::new().write_timeout(20 * MS);
            let (mut client, mut served) = pair(group, address, options).await?;
            served.add_stage(Unfinished::default());
            served.send("held").await?;
            let control = served.control();
            drop(served);
            assert_eq!(kind_of(&control.closed().await), Some(TimedOut));
            assert_fails(client.recv().await, ConnectionReset, &[]);
            Ok(())
        });
    }
}

fn a_reset_closes_a_stream_that_has_stopped_receiving_and_loses_no_byte(backend: &TestBackend) {
    on_each_wire(backend, async |mut client, mut served| {
        let _pause = served.channel().pause();
        yield_now().await;
        client.send(pattern(10_000)).await?;
        while client.control().unacknowledged() > 0 {
            sleep(MS).await;
        }
        client.abort();
        let reason = served.control().closed().await;
        assert_eq!(kind_of(&reason), Some(ConnectionReset));
        let mut received = Vec::new();
        while let Ok(bytes) = served.recv().await {
            received.extend(bytes.expect("a reset is no end"));
        }
        assert!(received == pattern(10_000));
        Ok(())
    });
}

#[test]
fn a_wait_for_a_paused_streams_end_keeps_no_simulation_running() {
    let mut simulation = ManualLoop::simulation(1);
    let group = GroupHandle::clone(&simulation);
    let stuck = simulation.run_until(async {
        let (_client, served) = pair(&group, "memory:a", ChannelOptions::new()).await?;
        let _pause = served.channel().pause();
        io::Result::Ok(served.control().closed().await)
    });
    assert!(matches!(stuck, Err(PromiseError::WouldDeadlock)));
}
