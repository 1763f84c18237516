//! Flaws in `select`, in `next_event` and in the waker.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;
use std::{io, thread};

use loopgroup_conformance::Kit;
use loopgroup_core::Op;

use super::{Flawed, assert_caught, assert_fails, assert_stalls, sound};

fn waker_of(wake: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Call<F>(F);
    impl<F: Fn()> Wake for Call<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }
    Arc::new(Call(wake)).into()
}

#[test]
fn a_backend_that_loses_an_early_wake_up_is_caught() {
    let backend = Flawed::<()> {
        select: |it, timeout| {
            it.select(Some(Duration::ZERO))?;
            it.select(timeout)
        },
        ..sound()
    };
    assert_stalls(
        backend,
        "wake_ups::a_wake_up_before_select_ends_it",
        "a wake-up that came before",
    );
}

#[test]
fn a_backend_that_wakes_only_from_its_own_thread_is_caught() {
    let backend = Flawed::<()> {
        waker: |it| {
            let (waker, own) = (it.sound.waker(), thread::current().id());
            waker_of(move || {
                if thread::current().id() == own {
                    waker.wake_by_ref();
                }
            })
        },
        ..sound()
    };
    assert_stalls(
        backend,
        "wake_ups::a_wake_up_during_select_ends_it",
        "a wake-up from another thread",
    );
}

#[test]
fn a_backend_that_clears_a_wake_up_after_its_events_is_caught() {
    let backend = Flawed::<()> {
        turn_end: |it| it.select(Some(Duration::ZERO)).ok().and(None),
        ..sound()
    };
    assert_stalls(
        backend,
        "wake_ups::a_wake_up_after_select_is_kept_for_the_next",
        "a wake-up that came between",
    );
}

#[test]
fn a_backend_that_cannot_be_woken_once_it_is_gone_is_caught() {
    let backend = Flawed::<Arc<()>> {
        waker: |it| {
            let (waker, selector) = (it.sound.waker(), Arc::downgrade(&it.state));
            waker_of(move || {
                selector.upgrade().expect("the selector is gone");
                waker.wake_by_ref();
            })
        },
        ..sound()
    };
    assert_caught(
        backend,
        "wake_ups::a_waker_outlives_its_selector",
        "the selector is gone",
    );
}

#[test]
fn a_backend_that_never_clears_its_wake_up_is_caught() {
    let backend = Flawed::<()> {
        select: |it, timeout| {
            it.sound.waker().wake();
            it.select(timeout)
        },
        ..sound()
    };
    assert_caught(
        backend,
        "wake_ups::a_burst_of_wake_ups_neither_blocks_nor_lingers",
        "it spins",
    );
    assert_caught(backend, "timers::a_timer_never_fires_early", "it spins");
}

#[test]
fn a_backend_that_takes_no_timeout_for_zero_is_caught() {
    let backend = Flawed::<()> {
        select: |it, timeout| it.select(timeout.or(Some(Duration::ZERO))),
        ..sound()
    };
    assert_caught(
        backend,
        "timeouts::a_timeout_of_any_length_is_taken",
        "`select(None)` returned",
    );
}

#[test]
fn a_backend_that_rounds_a_timeout_down_is_caught() {
    let backend = Flawed::<()> {
        select: |it, timeout| {
            it.select(timeout.map(|timeout| Duration::from_millis(timeout.as_millis() as u64)))
        },
        ..sound()
    };
    assert_caught(
        backend,
        "timeouts::a_short_timeout_is_never_rounded_down_to_zero",
        "it spins",
    );
}

#[test]
fn a_backend_that_oversleeps_a_tiny_timeout_is_caught() {
    let backend = Flawed::<()> {
        select: |it, timeout| match timeout {
            Some(tiny) if tiny.as_nanos() == 1 => it.select(Some(Duration::from_secs(3))),
            _ => it.select(timeout),
        },
        ..sound()
    };
    assert_stalls(
        backend,
        "timeouts::the_shortest_timeouts_still_end",
        "a timeout of less than 1 ms",
    );
}

#[test]
fn a_backend_that_refuses_a_long_timeout_is_caught() {
    let backend = Flawed::<()> {
        select: |it, timeout| {
            i32::try_from(timeout.unwrap_or_default().as_millis()).map_err(io::Error::other)?;
            it.select(timeout)
        },
        ..sound()
    };
    assert_caught(
        backend,
        "timeouts::a_timeout_of_any_length_is_taken",
        "failed, which ends the loop",
    );
}

#[cfg(unix)]
#[test]
fn a_backend_that_sleeps_on_a_zero_timeout_is_caught() {
    let backend = Flawed::<()> {
        select: |it, timeout| {
            it.select(timeout.map(|timeout| timeout.max(Duration::from_millis(1))))
        },
        ..sound()
    };
    assert_caught(
        backend,
        "timeouts::a_zero_timeout_never_blocks",
        "the fastest of",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_backend_that_fails_on_a_signal_is_caught() {
    let backend = Flawed::<()> {
        select: |_, timeout| {
            let (silent, _peer) = std::os::unix::net::UnixStream::pair()?;
            silent.set_read_timeout(timeout)?;
            match io::Read::read(&mut &silent, &mut [0]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => Err(error),
                _ => Ok(()),
            }
        },
        ..sound()
    };
    assert_caught(
        backend,
        "timeouts::a_signal_neither_fails_select_nor_restarts_its_timeout",
        "failed, which ends the loop",
    );
}

#[test]
fn a_backend_that_blocks_with_events_queued_is_caught() {
    let backend = Flawed::<()> {
        select: |it, timeout| {
            it.select_and_queue(Some(Duration::ZERO))?;
            it.sound.select(timeout)
        },
        ..sound()
    };
    assert_stalls(
        backend,
        "fairness::select_does_not_block_while_events_are_queued",
        "`select` to return",
    );
}

#[test]
fn a_backend_that_collects_nothing_while_events_are_queued_is_caught() {
    let backend = Flawed::<bool> {
        submit: |it, token, op| {
            it.state |= matches!(op, Op::Detach);
            it.submit(token, op)
        },
        select: |it, timeout| {
            if std::mem::take(&mut it.state) {
                Ok(())
            } else {
                it.select(timeout)
            }
        },
        ..sound()
    };
    assert_stalls(
        backend,
        "fairness::select_collects_new_events_while_others_are_queued",
        "input, while other events",
    );
}

#[test]
fn a_backend_that_discards_the_events_that_were_left_is_caught() {
    let backend = Flawed::<()> {
        select: |it, timeout| {
            it.queue.clear();
            it.select_and_queue(timeout)
        },
        ..sound()
    };
    assert_stalls(
        backend,
        "fairness::events_can_be_left_for_a_later_turn",
        "`select` to return, with input left",
    );
}

#[test]
fn a_backend_that_loses_a_send_between_two_events_is_caught() {
    let backend = Flawed::<bool> {
        event: |it, _, event| {
            it.state = true;
            Some(event)
        },
        turn_end: |it| {
            it.state = false;
            None
        },
        submit: |it, token, op| match op {
            Op::Send(_) if it.state => Ok(()),
            op => it.submit(token, op),
        },
        ..sound()
    };
    assert_stalls(
        backend,
        "send::a_batch_may_have_more_chunks_than_a_system_call_takes",
        "`Sent`",
    );
}

#[test]
fn a_backend_that_never_ends_a_turn_is_caught() {
    let backend = Flawed::<()> {
        turn_end: |it| {
            it.select(Some(Duration::from_secs(1))).ok()?;
            it.sound.next_event()
        },
        ..sound()
    };
    assert_caught(
        backend,
        "fairness::a_turn_ends_however_fast_a_peer_sends",
        "must be bounded",
    );
}

#[test]
fn a_backend_that_hangs_is_caught() {
    let backend = Flawed::<()> {
        select: |_, _| loop {
            thread::park();
        },
        ..sound()
    };
    let kit = Kit::new(backend).patience(Duration::from_millis(10));
    assert_fails(kit, "opening::a_new_selector_is_idle", "had not returned");
}
