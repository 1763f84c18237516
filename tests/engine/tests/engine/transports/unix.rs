use std::io::{ErrorKind::*, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::{env, fs, process};

use loopgroup::{Address, Source, Stream};
use socket2::{Domain, SockAddr, Socket, Type};
use support::{TestBackend, alone, on_every_backend};

use super::kit::{assert_echoes, assert_fails, echo_server, read_to_end, run};

on_every_backend!(
    a_server_echoes_and_removes_its_file,
    only_the_file_of_a_dead_server_is_replaced,
    a_close_leaves_the_file_of_a_successor,
    a_server_that_refuses_connections_is_not_taken_for_dead,
    an_adopted_socket_whose_peer_has_left_gives_its_last_bytes,
);
#[cfg(target_os = "linux")]
on_every_backend!(a_full_backlog_fails_the_connect);

/// A path of a test's own, whose file is removed with it.
pub(super) struct Scratch(pub(super) PathBuf);

impl Scratch {
    pub(super) fn new(backend: &TestBackend, name: &str) -> Self {
        let file = format!("lg-{}-{}-{name}", process::id(), backend.name());
        Self(env::temp_dir().join(file.replace(|it: char| !it.is_alphanumeric(), "-")))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn a_server_echoes_and_removes_its_file(backend: &TestBackend) {
    let Scratch(path) = &Scratch::new(backend, "echo");
    run(backend, async |group| {
        let text = format!("unix:{}", path.display());
        let server = echo_server(group).bind(&text)?;
        assert_eq!(server.local_addr(), &Address::Unix(path.clone()));
        let mut client = Stream::connect(&text).await?;
        assert_eq!(client.peer_addr().as_ref(), Some(server.local_addr()));
        assert_echoes(&mut client).await?;
        server.close().await?;
        assert_fails(Stream::connect(&text).await, NotFound, &[&text]);
        assert_echoes(&mut client).await
    });
}

fn only_the_file_of_a_dead_server_is_replaced(backend: &TestBackend) {
    // Alone, so that no other test's child process keeps the dead socket alive.
    alone(|| {
        let Scratch(path) = &Scratch::new(backend, "replace");
        run(backend, async |group| {
            let bind = || echo_server(group).bind(path.clone());
            fs::write(path, "precious")?;
            assert_fails(bind(), AddrInUse, &["unix:"]);
            assert_eq!(fs::read_to_string(path)?, "precious");
            fs::remove_file(path)?;

            let too_long = path.with_file_name("x".repeat(200));
            assert_fails(
                echo_server(group).bind(too_long.clone()),
                InvalidInput,
                &["xxx"],
            );
            assert!(!too_long.exists());

            drop(UnixListener::bind(path)?);
            bind()?;
            assert_fails(bind(), AddrInUse, &["unix:"]);
            assert_echoes(&mut Stream::connect(path.clone()).await?).await
        });
    });
}

fn a_close_leaves_the_file_of_a_successor(backend: &TestBackend) {
    let Scratch(path) = &Scratch::new(backend, "successor");
    run(backend, async |group| {
        let old = echo_server(group).bind(path.clone())?;
        fs::remove_file(path)?;
        echo_server(group).bind(path.clone())?;
        old.close().await?;
        assert_echoes(&mut Stream::connect(path.clone()).await?).await
    });
}

/// A socket that does not listen yet refuses connections on every system, as one with a full
/// backlog does on macOS and the BSDs.
fn a_server_that_refuses_connections_is_not_taken_for_dead(backend: &TestBackend) {
    let Scratch(path) = &Scratch::new(backend, "busy");
    run(backend, async |group| {
        let busy = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        busy.bind(&SockAddr::unix(path)?)?;
        assert_fails(Stream::connect(path.clone()).await, ConnectionRefused, &[]);
        assert_fails(echo_server(group).bind(path.clone()), AddrInUse, &[]);
        busy.listen(1)?;
        assert_fails(echo_server(group).bind(path.clone()), AddrInUse, &[]);
        busy.set_nonblocking(true)?;
        assert_fails(busy.accept(), WouldBlock, &[]);
        Stream::connect(path.clone()).await?.abort();
        Ok(())
    });
}

fn an_adopted_socket_whose_peer_has_left_gives_its_last_bytes(backend: &TestBackend) {
    run(backend, async |_| {
        let (ours, mut theirs) = UnixStream::pair()?;
        theirs.write_all(b"farewell")?;
        drop(theirs);
        let mut stream = Stream::adopt(Source::new(ours))?;
        assert_eq!(read_to_end(&mut stream).await?, b"farewell");
        Ok(())
    });
}

#[cfg(target_os = "linux")]
fn a_full_backlog_fails_the_connect(backend: &TestBackend) {
    let Scratch(path) = &Scratch::new(backend, "full");
    run(backend, async |_| {
        let listener = UnixListener::bind(path)?;
        socket2::SockRef::from(&listener).listen(0)?;
        let first = Stream::connect(path.clone()).await?;
        assert_fails(
            Stream::connect(path.clone()).await,
            WouldBlock,
            &["backlog is full"],
        );
        first.abort();
        Ok(())
    });
}
