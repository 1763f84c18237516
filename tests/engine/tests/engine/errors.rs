//! `main` prints an error's `Debug` form, so that must read as a sentence.

use std::error::Error;
use std::io;
use std::net::TcpListener;

use loopgroup::codec::FrameError;
use loopgroup::{EventLoopGroup, PromiseError, ServerBootstrap, Stream, block_on, timeout};
use support::{TestBackend, on_every_backend, value};

use crate::props::ZERO;

on_every_backend!(the_error_of_a_reset_stream_is_a_sentence);

/// The standard library puts one `Custom { .. }` around any `io::Error` that has a text.
#[track_caller]
fn assert_holds_a_sentence(error: &io::Error) {
    let inner = error.get_ref().expect("the error has no text of ours");
    assert_eq!(format!("{inner:?}").trim_matches('"'), error.to_string());
}

#[track_caller]
fn assert_is_a_sentence(error: impl Error + Into<io::Error>) {
    assert_eq!(format!("{error:?}"), error.to_string());
    assert_holds_a_sentence(&error.into());
}

#[test]
fn our_error_types_print_as_sentences() {
    let group = EventLoopGroup::new(1).unwrap();
    value(group.shutdown_now());
    assert_is_a_sentence(group.next().execute(|| ()).unwrap_err());
    assert_is_a_sentence(PromiseError::Cancelled);
    assert_is_a_sentence(PromiseError::Panicked("why".to_owned()));
    assert_is_a_sentence(PromiseError::Failed(io::Error::other("why")));
    assert_is_a_sentence(FrameError::Truncated);
    assert_is_a_sentence(loopgroup::WriteError::Full(()));
    let never = async { timeout(ZERO, std::future::pending::<()>()).await };
    assert_is_a_sentence(block_on(never).unwrap().unwrap_err());
}

#[test]
fn an_error_with_context_is_one_sentence_and_keeps_its_source() {
    let (group, taken) = (
        EventLoopGroup::new(1).unwrap(),
        TcpListener::bind("127.0.0.1:0"),
    );
    let address = taken.as_ref().unwrap().local_addr().unwrap();
    let server = ServerBootstrap::new(&group, &group).child_stream(async |_| Ok(()));
    let error = server.bind(address).unwrap_err();
    assert_holds_a_sentence(&error);
    let mut causes = std::iter::successors(error.source(), |it| (*it).source());
    assert!(causes.any(|it| {
        it.downcast_ref()
            .and_then(io::Error::raw_os_error)
            .is_some()
    }));
}

fn the_error_of_a_reset_stream_is_a_sentence(backend: &TestBackend) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let error = backend.builder().block_on(async {
        let mut stream = Stream::connect(listener.local_addr()?).await?;
        let peer = listener.accept()?.0;
        socket2::SockRef::from(&peer).set_linger(Some(ZERO))?;
        drop(peer);
        stream.recv().await
    });
    let error = error.unwrap().unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
    assert_holds_a_sentence(&error);
}
