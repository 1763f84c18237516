//! Flaws in `Detach`, and in dropping a selector.

use std::mem;
use std::net::Shutdown;

use loopgroup_conformance::Kit;
use loopgroup_core::{Batch, Event, Op, Refused, Sent, Source, Token};
use socket2::SockRef;

use super::flawed::Inner;
use super::{Flawed, SHORT_PATIENCE, assert_caught, assert_fails, assert_stalls, sound};

/// Submits `op`, and keeps a clone of each source that is attached.
fn keep_sources(it: &mut Inner<Vec<Source>>, token: Token, op: Op) -> Result<(), Refused> {
    if let Op::Attach(source, _) = &op {
        it.state.push(source.clone());
    }
    it.submit(token, op)
}

/// Submits `op`, and notes whether any source has been detached.
fn note_detach(it: &mut Inner<bool>, token: Token, op: Op) -> Result<(), Refused> {
    it.state |= matches!(op, Op::Detach);
    it.submit(token, op)
}

#[test]
fn a_backend_that_reports_after_detached_is_caught() {
    let backend = Flawed::<()> {
        event: |it, token, event| {
            if matches!(event, Event::Detached) {
                it.queue.push_back((token, Event::Eof));
            }
            Some(event)
        },
        ..sound()
    };
    assert_caught(
        backend,
        "detach::detached_comes_once_and_last",
        "once and last",
    );
}

#[test]
fn a_backend_that_never_reports_detached_is_caught() {
    let backend = Flawed::<()> {
        event: |_, _, event| (!matches!(event, Event::Detached)).then_some(event),
        ..sound()
    };
    assert_stalls(
        backend,
        "detach::an_unused_source_of_any_role_can_be_detached",
        "`Detached`",
    );
}

#[test]
fn a_backend_that_forgets_a_cancelled_send_is_caught() {
    let backend = Flawed::<bool> {
        submit: note_detach,
        event: |it, _, event| (!(it.state && matches!(event, Event::Sent(_)))).then_some(event),
        ..sound()
    };
    assert_caught(
        backend,
        "detach::detach_cancels_a_blocked_send_and_counts_what_left",
        "before the `Sent`",
    );
}

#[test]
fn a_backend_that_reports_a_cancelled_send_as_failed_is_caught() {
    let backend = Flawed::<bool> {
        submit: note_detach,
        event: |it, _, event| match event {
            Event::Sent(sent) if it.state => {
                let error = std::io::ErrorKind::Interrupted.into();
                Some(Event::Sent(Sent::new(sent.into_parts().0, Err(error))))
            }
            event => Some(event),
        },
        ..sound()
    };
    assert_caught(
        backend,
        "detach::detach_cancels_a_blocked_send_and_counts_what_left",
        "a count, not an error",
    );
}

#[test]
fn a_backend_that_waits_for_a_blocked_send_to_detach_is_caught() {
    let backend = Flawed::<bool> {
        submit: |it, token, op| {
            it.state |= matches!(op, Op::Send(_));
            match op {
                Op::Detach if it.state => Ok(()),
                op => it.submit(token, op),
            }
        },
        event: |it, _, event| {
            it.state &= !matches!(event, Event::Sent(_));
            Some(event)
        },
        ..sound()
    };
    assert_stalls(
        backend,
        "detach::detach_cancels_a_blocked_send_and_counts_what_left",
        "`Detached`",
    );
}

#[test]
fn a_backend_that_drops_its_last_input_on_detach_is_caught() {
    let backend = Flawed::<()> {
        select: |it, timeout| it.select_and_queue(timeout),
        submit: |it, token, op| {
            if matches!(op, Op::Detach) {
                it.queue.clear();
            }
            it.submit(token, op)
        },
        ..sound()
    };
    assert_caught(
        backend,
        "detach::detach_loses_no_input",
        "once and in order",
    );
}

#[test]
fn a_backend_that_shuts_down_on_detach_is_caught() {
    let backend = Flawed::<Vec<Source>> {
        submit: |it, token, op| {
            if matches!(op, Op::Detach) {
                SockRef::from(&it.state[0])
                    .shutdown(Shutdown::Write)
                    .unwrap();
            }
            keep_sources(it, token, op)
        },
        ..sound()
    };
    assert_caught(
        backend,
        "detach::detach_never_shuts_the_socket_down",
        "a send failed",
    );
}

#[cfg(unix)]
#[test]
fn a_backend_that_shuts_the_input_down_on_detach_is_caught() {
    let backend = Flawed::<Vec<Source>> {
        submit: |it, token, op| {
            if matches!(op, Op::Detach) {
                SockRef::from(&it.state[0])
                    .shutdown(Shutdown::Read)
                    .unwrap();
            }
            keep_sources(it, token, op)
        },
        ..sound()
    };
    assert_caught(
        backend,
        "detach::detach_never_shuts_the_socket_down",
        "the input was shut down",
    );
}

#[test]
fn a_backend_that_holds_a_source_after_detached_is_caught() {
    let backend = Flawed {
        submit: keep_sources,
        ..sound()
    };
    assert_fails(
        Kit::new(backend).patience(SHORT_PATIENCE),
        "detach::the_source_is_released_by_the_time_of_detached",
        "never closed",
    );
}

#[cfg(unix)]
#[test]
fn a_backend_that_holds_a_listener_after_detached_is_caught() {
    let backend = Flawed::<Vec<Source>> {
        submit: keep_sources,
        ..sound()
    };
    assert_caught(
        backend,
        "detach::a_socket_is_closed_by_the_time_of_detached",
        "outlived its `Detached`",
    );
}

#[cfg(unix)]
#[test]
fn a_backend_that_leaks_a_source_is_caught() {
    let backend = Flawed::<Vec<Source>> {
        submit: keep_sources,
        drop: |it| mem::forget(mem::take(&mut it.state)),
        ..sound()
    };
    assert_stalls(
        backend,
        "dropping::a_dropped_selector_leaks_no_descriptor",
        "the leaked descriptors to be closed",
    );
}

/// As a ring does that is closed with operations in flight.
#[cfg(unix)]
#[test]
fn a_backend_that_closes_its_sockets_a_while_after_its_drop_is_caught() {
    let backend = Flawed::<Vec<Source>> {
        submit: keep_sources,
        drop: |it| {
            let sources = mem::take(&mut it.state);
            std::thread::spawn(move || {
                std::thread::sleep(std::time::Duration::from_secs(5));
                drop(sources);
            });
        },
        ..sound()
    };
    assert_caught(
        backend,
        "dropping::every_socket_is_closed_by_the_time_the_drop_returns",
        "outlived its selector",
    );
}

#[cfg(unix)]
#[test]
fn a_backend_that_leaks_only_the_sources_that_are_sending_is_caught() {
    let backend = Flawed::<Vec<Source>> {
        submit: |it, token, op| {
            if matches!(op, Op::Send(_)) {
                mem::forget(it.state[token.index() as usize].clone());
            }
            keep_sources(it, token, op)
        },
        ..sound()
    };
    assert_caught(
        backend,
        "dropping::every_socket_is_closed_by_the_time_the_drop_returns",
        "blocked in a send outlived",
    );
}

#[test]
fn a_backend_that_leaks_a_batch_is_caught() {
    /// Kept within reach, so that a leak checker does not report them too.
    static LEAKED: std::sync::Mutex<Vec<Batch>> = std::sync::Mutex::new(Vec::new());
    let backend = Flawed::<()> {
        submit: |it, token, op| match op {
            Op::Send(batch) => {
                LEAKED.lock().unwrap().push(batch);
                Ok(())
            }
            op => it.submit(token, op),
        },
        ..sound()
    };
    assert_caught(
        backend,
        "dropping::a_busy_selector_releases_every_batch",
        "a batch outlived",
    );
}

#[test]
fn a_backend_that_shuts_shared_sockets_down_on_its_drop_is_caught() {
    let backend = Flawed::<Vec<Source>> {
        submit: keep_sources,
        drop: |it| {
            for source in &it.state {
                SockRef::from(source).shutdown(Shutdown::Write).unwrap();
            }
        },
        ..sound()
    };
    assert_caught(
        backend,
        "dropping::a_dropped_selector_leaves_shared_sockets_alone",
        "a send failed",
    );
}
