//! An answer that is cut off never looks whole.

use std::io::{self, ErrorKind, Read, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::response::Response;
use axum::routing::get;
use futures_util::{StreamExt, stream};
use hyper::Version;
use hyper::body::Frame;
use loopgroup::{Completer, EventLoop};
use support::{Journal, TestBackend, connect, eventually, on_every_backend, value};

use super::{app, assert_greets, frames, send_get, serve, serve_tls};
use crate::certificates::secure;
use crate::{read_all, read_through};

on_every_backend!(
    an_answer_that_only_the_close_delimits_is_reset_unless_it_is_whole,
    a_chunked_answer_that_fails_lacks_its_last_chunk_and_spares_earlier_answers,
    an_http2_answer_that_is_cut_off_resets_its_stream_alone,
    an_answer_that_a_shutdown_cuts_off_is_reset,
    a_body_that_panics_again_in_its_destructor_ends_its_connection_alone,
);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Whole,
    Error,
    Panic,
}

type Endings = Journal<Completer<Ending>>;

/// `/half` sends "half", and ends as the test then says. `/old` does so in HTTP/1.0.
fn halting_app(endings: &Endings) -> Router {
    let route = |version| {
        let endings = endings.clone();
        get(async move || {
            let (completer, ending) = EventLoop::current().unwrap().promise();
            endings.note(completer);
            let rest = stream::once(async {
                match ending.await.unwrap() {
                    Ending::Whole => Ok("rest"),
                    Ending::Error => Err(io::Error::other("on purpose")),
                    Ending::Panic => panic!("on purpose"),
                }
            });
            let body = Body::from_stream(stream::iter([Ok("half")]).chain(rest));
            Response::builder().version(version).body(body).unwrap()
        })
    };
    (app().route("/half", route(Version::HTTP_11))).route("/old", route(Version::HTTP_10))
}

fn an_answer_that_only_the_close_delimits_is_reset_unless_it_is_whole(backend: &TestBackend) {
    fn check(mut client: impl Read + Write, request: &str, ending: Ending, endings: &Endings) {
        client.write_all(request.as_bytes()).unwrap();
        read_through(&mut client, "\r\n\r\nhalf");
        endings.await_entry().complete(ending);
        let expected = match ending {
            Ending::Whole => Ok(b"rest".to_vec()),
            _ => Err(ErrorKind::ConnectionReset),
        };
        let rest = read_all(&mut client).map_err(|it| it.kind());
        assert_eq!(rest, expected, "{request:?}, {ending:?}");
    }
    let (group, endings) = (backend.group(1), Journal::new());
    let plain = serve(&group, halting_app(&endings));
    let protected = serve_tls(&group, halting_app(&endings));
    for request in ["GET /half HTTP/1.0\r\n\r\n", "GET /old HTTP/1.1\r\n\r\n"] {
        for ending in [Ending::Whole, Ending::Error, Ending::Panic] {
            check(connect(&plain), request, ending, &endings);
            check(secure(connect(&protected)), request, ending, &endings);
        }
    }
}

fn a_chunked_answer_that_fails_lacks_its_last_chunk_and_spares_earlier_answers(
    backend: &TestBackend,
) {
    let (group, endings) = (backend.group(1), Journal::new());
    let mut client = connect(&serve(&group, halting_app(&endings)));
    let requests = b"GET / HTTP/1.1\r\n\r\nGET /half HTTP/1.1\r\n\r\n";
    client.write_all(requests).unwrap();
    // Without reading, so that a reset could destroy what has come.
    let mut come = [0; 1024];
    eventually("half the second answer", || {
        let count = client.peek(&mut come).unwrap_or(0);
        come[..count].ends_with(b"half\r\n")
    });
    endings.await_entry().complete(Ending::Error);
    let answers = crate::read_text(&mut client);
    assert!(answers.contains("\r\n\r\nhello"), "{answers}");
    assert!(answers.ends_with("\r\n\r\n4\r\nhalf\r\n"), "{answers}");
}

fn an_http2_answer_that_is_cut_off_resets_its_stream_alone(backend: &TestBackend) {
    let (group, endings) = (backend.group(1), Journal::new());
    let mut client = frames::open(connect(&serve(&group, halting_app(&endings))));
    for (stream, ending) in [(1, Ending::Error), (3, Ending::Panic)] {
        frames::send_request(&mut client, stream, "/half");
        assert_eq!(frames::read_body(&mut client, 4), b"half");
        endings.await_entry().complete(ending);
        let reset = frames::read(&mut client);
        assert_eq!((reset.kind, reset.stream), (frames::RST_STREAM, stream));
        assert_ne!(reset.payload, [0; 4], "the code is NO_ERROR");
    }
    frames::send_request(&mut client, 5, "/");
    assert_eq!(frames::read_body(&mut client, 5), b"hello");
}

fn an_answer_that_a_shutdown_cuts_off_is_reset(backend: &TestBackend) {
    let (group, endings) = (backend.group(1), Journal::new());
    let mut plain = connect(&serve(&group, halting_app(&endings)));
    let mut protected = secure(connect(&serve_tls(&group, halting_app(&endings))));
    plain.write_all(b"GET /half HTTP/1.0\r\n\r\n").unwrap();
    protected.write_all(b"GET /half HTTP/1.0\r\n\r\n").unwrap();
    read_through(&mut plain, "\r\n\r\nhalf");
    read_through(&mut protected, "\r\n\r\nhalf");
    assert!(!value(group.shutdown_now()).is_clean());
    for end in [read_all(&mut plain), read_all(&mut protected)] {
        assert_eq!(end.unwrap_err().kind(), ErrorKind::ConnectionReset);
    }
}

struct PanicsTwice;

impl hyper::body::Body for PanicsTwice {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        panic!("in the poll");
    }
}

impl Drop for PanicsTwice {
    fn drop(&mut self) {
        panic!("in the destructor");
    }
}

fn a_body_that_panics_again_in_its_destructor_ends_its_connection_alone(backend: &TestBackend) {
    let panics = Journal::new();
    let journal = panics.clone();
    let builder = backend.builder().threads(1);
    let builder = builder.on_panic(move |report| journal.note(report.message().to_owned()));
    let group = builder.build().unwrap();
    let app = app().route("/twice", get(async || Body::new(PanicsTwice)));
    let server = serve(&group, app);
    let (mut http1, mut http2) = (connect(&server), frames::open(connect(&server)));

    send_get(&mut http1, "/twice");
    let end = read_all(&mut http1);
    assert_eq!(end.unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert_eq!(
        panics.await_entries(2),
        ["in the poll", "in the destructor"]
    );
    frames::send_request(&mut http2, 1, "/twice");
    frames::next(&mut http2, frames::RST_STREAM);
    assert_eq!(
        panics.await_entries(2),
        ["in the poll", "in the destructor"]
    );
    assert_greets(&mut connect(&server));
}
