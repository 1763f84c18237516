use std::io::{self, ErrorKind::*};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use loopgroup::{Bootstrap, ChannelOptions, EventLoop, Pipeline, Stream};
use socket2::{Domain, Socket, Type};
use support::{Echo, TestBackend, on_every_backend};

use super::kit::{assert_echoes, assert_fails, echo_server, run};

on_every_backend!(
    a_name_is_resolved_off_the_loop_and_each_address_is_tried,
    a_failure_names_every_address_and_its_cause,
    a_look_up_that_fails_or_hangs_fails_the_connect,
    a_wrong_option_or_a_failing_pipeline_fails_the_connect,
);

/// A port that refuses connections while the first value lives.
///
/// It is the client's end of a connection. One that is only bound would not do: macOS answers
/// nobody there.
pub(super) fn closed_port() -> (impl Sized, SocketAddr) {
    let (listener, (client, address)) = (TcpListener::bind("127.0.0.1:0").unwrap(), bound_port());
    client
        .connect(&listener.local_addr().unwrap().into())
        .unwrap();
    ((listener, client), address)
}

/// A TCP socket that is bound, and no more.
pub(super) fn bound_port() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    let any = SocketAddr::from(([127, 0, 0, 1], 0));
    socket.bind(&any.into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

fn a_name_is_resolved_off_the_loop_and_each_address_is_tried(backend: &TestBackend) {
    run(backend, async |group| {
        let (server, (_held, closed)) = (echo_server(group).bind("127.0.0.1:0")?, closed_port());
        let open = server.local_addr().as_ip().unwrap();
        let bootstrap = Bootstrap::new(group).resolver(move |name| {
            assert_eq!((name, EventLoop::current()), ("db.test:1", None));
            Ok(vec![closed, open])
        });
        let mut stream = bootstrap.connect_stream("db.test:1").await?;
        assert_eq!(stream.peer_addr(), Some(open.into()));
        assert_echoes(&mut stream).await
    });
}

fn a_failure_names_every_address_and_its_cause(backend: &TestBackend) {
    run(backend, async |group| {
        let [(_a, first), (_b, second)] = [closed_port(), closed_port()];
        let texts = [first.to_string(), second.to_string()];
        assert_fails(
            Stream::connect(first).await,
            ConnectionRefused,
            &[&texts[0]],
        );
        let bootstrap = Bootstrap::new(group).resolver(move |_| Ok(vec![first, second]));
        let failed = bootstrap.connect_stream("db.test:1").await;
        assert_fails(
            failed,
            ConnectionRefused,
            &["db.test:1", &texts[0], &texts[1]],
        );
        Ok(())
    });
}

fn a_look_up_that_fails_or_hangs_fails_the_connect(backend: &TestBackend) {
    run(backend, async |group| {
        let (_release, released) = mpsc::channel::<()>();
        let released = Mutex::new(released);
        let bootstrap = Bootstrap::new(group).resolver(move |name| match name {
            "unknown.test:1" => Err(io::Error::new(NotFound, "no such host")),
            "hangs.test:1" => Err(io::Error::other(
                released.lock().unwrap().recv().unwrap_err(),
            )),
            _ => Ok(Vec::new()),
        });
        let failed = bootstrap.connect_stream("unknown.test:1").await;
        assert_fails(failed, NotFound, &["unknown.test:1", "no such host"]);
        let failed = bootstrap.connect_stream("empty.test:1").await;
        assert_fails(failed, NotFound, &["empty.test:1", "no address"]);
        let hasty = bootstrap.connect_timeout(Duration::from_millis(5));
        let failed = hasty.connect_stream("hangs.test:1").await;
        assert_fails(failed, TimedOut, &["hangs.test:1", "look-up"]);
        Ok(())
    });
}

fn a_wrong_option_or_a_failing_pipeline_fails_the_connect(backend: &TestBackend) {
    run(backend, async |group| {
        let server = echo_server(group).bind("127.0.0.1:0")?;
        let wrong = Bootstrap::new(group).options(ChannelOptions::new().water_marks(2, 1));
        let failed = wrong.connect(server.local_addr(), || Ok(Pipeline::new().handler(Echo)));
        assert_fails(
            failed.await.map_err(Into::into),
            InvalidInput,
            &["water mark"],
        );
        let no_pipeline = || Err::<Pipeline, _>(io::Error::other("no keys"));
        let failed = Bootstrap::new(group).connect(server.local_addr(), no_pipeline);
        assert_fails(failed.await.map_err(Into::into), Other, &["no keys"]);
        Ok(())
    });
}

/// Linux ignores a client while the backlog is full.
#[cfg(target_os = "linux")]
pub(super) mod unanswered {
    use std::net::TcpStream;

    use loopgroup::{PromiseError, Source, VirtualClock, Watch, sleep};
    use support::{alone, eventually};

    use super::*;

    on_every_backend!(
        the_connect_times_out,
        a_silent_address_leaves_time_for_the_next,
        no_failed_or_cancelled_connect_keeps_a_descriptor,
    );

    pub(crate) async fn silent_port() -> io::Result<(impl Sized, SocketAddr)> {
        let (listener, address) = bound_port();
        listener.listen(0)?;
        let (filler, listener) = (TcpStream::connect(address)?, Source::new(listener));
        Watch::new(listener.clone())?.readable().await?;
        Ok(((listener, filler), address))
    }

    /// How many sockets have sent their SYN to `address`, and wait.
    pub(crate) fn clients_of(address: SocketAddr) -> usize {
        let sockets = std::fs::read_to_string("/proc/self/net/tcp").unwrap();
        sockets
            .matches(&format!(":{:04X} 02 ", address.port()))
            .count()
    }

    fn the_connect_times_out(backend: &TestBackend) {
        run(backend, async |group| {
            let (_held, silent) = silent_port().await?;
            let (began, patience) = (loopgroup::now(), Duration::from_millis(20));
            let bootstrap = Bootstrap::new(group).connect_timeout(patience);
            let failed = bootstrap.connect_stream(silent).await;
            assert_fails(failed, TimedOut, &[&silent.to_string(), "20ms"]);
            assert!(began.elapsed() >= patience);
            Ok(())
        });
    }

    fn a_silent_address_leaves_time_for_the_next(backend: &TestBackend) {
        let clock = VirtualClock::new();
        let mut manual = backend.builder().clock(&clock).build_manual().unwrap();
        let (_held, silent) = manual.run_until(silent_port()).unwrap().unwrap();
        let server = echo_server(&manual).bind("127.0.0.1:0").unwrap();
        let open = server.local_addr().as_ip().unwrap();
        let connected = Bootstrap::new(&manual)
            .resolver(move |_| Ok(vec![silent, open]))
            .connect("db.test:1", || Ok(Pipeline::new().handler(Echo)));
        let mut turn_until = |what, holds: &dyn Fn() -> bool| {
            eventually(what, || {
                manual.run_once(Duration::ZERO).is_some() && holds()
            });
        };
        turn_until("the first attempt", &|| clients_of(silent) > 0);
        clock.advance(Duration::from_secs(15));
        turn_until("the second address", &|| connected.is_done());
        assert_eq!(connected.wait().unwrap().peer_addr(), Some(&open.into()));
    }

    fn no_failed_or_cancelled_connect_keeps_a_descriptor(backend: &TestBackend) {
        let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        let until = async |wanted: &dyn Fn(usize) -> bool| {
            while !wanted(descriptors()) {
                sleep(Duration::from_millis(1)).await;
            }
        };
        alone(|| {
            run(backend, async |group| {
                let ((_a, silent), (_b, closed)) = (silent_port().await?, closed_port());
                let (bootstrap, before) = (Bootstrap::new(group), descriptors());
                let attempt = bootstrap.connect(silent, || Ok(Pipeline::new().handler(Echo)));
                until(&|count| count > before).await;
                assert!(attempt.cancel());
                assert!(matches!(attempt.await, Err(PromiseError::Cancelled)));
                assert_fails(
                    bootstrap.connect_stream(closed).await,
                    ConnectionRefused,
                    &[],
                );
                let hasty = bootstrap.connect_timeout(Duration::from_millis(1));
                assert_fails(hasty.connect_stream(silent).await, TimedOut, &[]);
                until(&|count| count == before).await;
                Ok(())
            });
        });
    }
}
