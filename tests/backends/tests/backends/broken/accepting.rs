//! Flaws in `Read` on a listener, and in `Accepted`.

use std::io;

#[cfg(unix)]
use loopgroup_core::Token;
use loopgroup_core::{Accepted, Event, Op, Role};
use socket2::SockRef;

use super::{Flawed, assert_caught, assert_stalls, sound};

#[test]
fn a_backend_that_starts_accepting_unasked_is_caught() {
    let backend = Flawed::<()> {
        submit: |it, token, op| {
            let is_a_listener = matches!(op, Op::Attach(_, Role::Listener));
            it.submit(token, op)?;
            if is_a_listener {
                it.submit(token, Op::Read(true))?;
            }
            Ok(())
        },
        ..sound()
    };
    assert_caught(
        backend,
        "accept::a_paused_listener_leaves_clients_in_the_backlog",
        "must start paused",
    );
}

#[test]
fn a_backend_that_accepts_ahead_while_paused_is_caught() {
    let backend = Flawed::<Vec<Event>> {
        submit: |it, token, op| match op {
            Op::Read(false) => Ok(()),
            op => it.submit(token, op),
        },
        event: |it, _, event| {
            it.state.push(event);
            None
        },
        ..sound()
    };
    assert_caught(
        backend,
        "accept::a_paused_listener_takes_no_clients_ahead",
        "must not accept ahead",
    );
}

#[test]
fn a_backend_that_leaves_out_the_peers_address_is_caught() {
    let backend = Flawed::<()> {
        event: |_, _, event| match event {
            Event::Accepted(accepted) => {
                Some(Event::Accepted(Accepted::new(accepted.into_source(), None)))
            }
            event => Some(event),
        },
        ..sound()
    };
    assert_caught(
        backend,
        "accept::a_connection_comes_with_its_peers_address",
        "wrong peer",
    );
}

/// `event`, with its socket changed if it is an `Accepted`.
fn with_socket(event: Event, change: fn(SockRef<'_>) -> io::Result<()>) -> Option<Event> {
    let Event::Accepted(accepted) = event else {
        return Some(event);
    };
    let (peer, source) = (accepted.peer(), accepted.into_source());
    change(SockRef::from(&source)).unwrap();
    Some(Event::Accepted(Accepted::new(source, peer)))
}

#[test]
fn a_backend_that_accepts_blocking_sockets_is_caught() {
    let backend = Flawed::<()> {
        event: |_, _, event| with_socket(event, |socket| socket.set_nonblocking(false)),
        ..sound()
    };
    assert_stalls(
        backend,
        "accept::an_accepted_socket_is_non_blocking_and_usable",
        "a read to return",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_backend_that_lets_a_connection_survive_exec_is_caught() {
    let backend = Flawed::<()> {
        event: |_, _, event| with_socket(event, |socket| socket.set_cloexec(false)),
        ..sound()
    };
    assert_caught(
        backend,
        "opening::a_child_process_inherits_no_descriptor",
        "does not close on exec",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_backend_that_fails_the_listener_for_one_clients_reset_is_caught() {
    let backend = Flawed::<()> {
        event: |_, _, event| {
            let Event::Accepted(accepted) = event else {
                return Some(event);
            };
            let source = accepted.into_source();
            Some(match SockRef::from(&source).peer_addr() {
                Ok(peer) => Event::Accepted(Accepted::new(source, peer.as_socket())),
                Err(error) => Event::Failed(error),
            })
        },
        ..sound()
    };
    assert_caught(
        backend,
        "accept::a_client_that_resets_at_once_does_not_fail_the_listener",
        "the listener failed",
    );
}

#[cfg(unix)]
#[test]
fn a_backend_that_goes_on_accepting_after_a_failure_is_caught() {
    let backend = Flawed::<Option<Token>> {
        event: |it, token, event| {
            if matches!(event, Event::Failed(_)) {
                it.state = Some(token);
            }
            Some(event)
        },
        select: |it, timeout| {
            // Only once there is a descriptor, or the rule would drown in failures.
            if std::fs::File::open("/dev/null").is_ok()
                && let Some(token) = it.state.take()
            {
                it.submit(token, Op::Read(true))?;
            }
            it.select(timeout)
        },
        ..sound()
    };
    assert_caught(
        backend,
        "accept::running_out_of_descriptors_pauses_the_listener_until_resumed",
        "`Failed` must pause a listener",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_backend_that_never_resumes_a_failed_listener_is_caught() {
    let backend = Flawed::<Option<Token>> {
        event: |it, token, event| {
            if matches!(event, Event::Failed(_)) {
                it.state = Some(token);
            }
            Some(event)
        },
        submit: |it, token, op| match op {
            Op::Read(true) if it.state == Some(token) => Ok(()),
            op => it.submit(token, op),
        },
        ..sound()
    };
    assert_stalls(
        backend,
        "accept::running_out_of_descriptors_pauses_the_listener_until_resumed",
        "3 `Accepted`",
    );
}

#[test]
fn a_backend_that_drops_a_client_that_races_a_detach_is_caught() {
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
    assert_stalls(
        backend,
        "accept::a_client_that_races_a_detach_is_reported_or_left_in_the_backlog",
        "a client that was neither reported nor left",
    );
}
