//! Every form of address works, and is reported back as it is.

use std::io;
use std::net::{Ipv6Addr, SocketAddrV6};

use loopgroup::{Address, GroupHandle, ServerBootstrap, Stream};
use support::{TestBackend, on_every_backend};

use super::kit::{has_ipv6, run, stream_server};

on_every_backend!(an_ipv6_address_keeps_its_flow);

/// Listens on `address` and connects to it. Checks that all agree on the server's address, and
/// returns that and the client's.
async fn meet(group: &GroupHandle, address: impl Into<Address>) -> io::Result<[Address; 2]> {
    let (server, accept) = stream_server(ServerBootstrap::new(group, group), address)?;
    let bound = server.local_addr().clone();
    let (mut client, mut served) = (Stream::connect(&bound).await?, accept.await?);
    client.send("?").await?;
    assert_eq!(served.recv().await?.unwrap(), "?");
    assert_eq!(client.peer_addr().as_ref(), Some(&bound));
    assert_eq!(served.local_addr().as_ref(), Some(&bound));
    assert_eq!(served.peer_addr(), client.local_addr());
    server.close().await?;
    Ok([bound, client.local_addr().unwrap()])
}

fn an_ipv6_address_keeps_its_flow(backend: &TestBackend) {
    if !has_ipv6() {
        return;
    }
    run(backend, async |group| {
        let listener = std::net::TcpListener::bind("[::1]:0")?;
        let port = listener.local_addr()?.port();
        let labelled = SocketAddrV6::new(Ipv6Addr::LOCALHOST, port, 7, 0);
        let client = Stream::connect(labelled).await?;
        assert_eq!(client.peer_addr(), Some(labelled.into()));
        client.abort();
        meet(group, "[::1]:0").await.map(drop)
    });
}

#[cfg(unix)]
mod unix {
    use std::io::ErrorKind::InvalidInput;
    use std::os::unix::net::SocketAddr;
    use std::path::PathBuf;

    use super::super::kit::{assert_fails, echo_server};
    use super::super::unix::Scratch;
    use super::*;

    on_every_backend!(
        the_longest_path_works_and_its_client_has_no_name,
        a_path_is_never_cut_at_a_nul_byte,
    );

    fn the_longest_path_works_and_its_client_has_no_name(backend: &TestBackend) {
        let mut longest = Scratch::new(backend, "longest");
        let longer = |path: &PathBuf| PathBuf::from(format!("{}x", path.display()));
        while SocketAddr::from_pathname(longer(&longest.0)).is_ok() {
            longest.0 = longer(&longest.0);
        }
        run(backend, async |group| {
            let ends = meet(group, SocketAddr::from_pathname(&longest.0)?).await?;
            assert_eq!(ends, [longest.0.clone(), PathBuf::new()].map(Address::Unix));
            assert!(!longest.0.exists());
            Ok(())
        });
    }

    fn a_path_is_never_cut_at_a_nul_byte(backend: &TestBackend) {
        let Scratch(path) = &Scratch::new(backend, "nul");
        run(backend, async |group| {
            let with_nul = format!("unix:{}\0tail", path.display());
            assert_fails(echo_server(group).bind(&with_nul), InvalidInput, &["NUL"]);
            echo_server(group).bind(path.clone())?;
            assert_fails(Stream::connect(&with_nul).await, InvalidInput, &["NUL"]);
            Ok(())
        });
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::OsStr;
    use std::io::ErrorKind::AddrInUse;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::net::{SocketAddr, UnixListener};

    use loopgroup::{Source, UdpSocket};

    use super::super::kit::{assert_echoes, assert_fails, echo_server, skip};
    use super::super::unix::Scratch;
    use super::*;

    on_every_backend!(
        an_abstract_name_may_hold_any_bytes,
        an_adopted_listener_tells_its_abstract_name,
        a_path_need_not_be_utf_8,
        a_mapped_address_stays_mapped,
        a_link_local_address_keeps_its_scope,
    );

    fn unique_name(backend: &TestBackend, test: &str) -> Vec<u8> {
        format!("lg-{}-{}-{test}", std::process::id(), backend.name()).into()
    }

    fn an_abstract_name_may_hold_any_bytes(backend: &TestBackend) {
        let short = unique_name(backend, "any");
        let odd = [&short[..], b"\0\xff/\n"].concat();
        let mut longest = short.clone();
        longest.resize(107, 0);
        run(backend, async |group| {
            for name in [short, odd, longest] {
                let path = [b"\0", &name[..]].concat();
                let [bound, _] = meet(group, SocketAddr::from_abstract_name(name)?).await?;
                assert!(matches!(bound, Address::Unix(it) if it == OsStr::from_bytes(&path)));
            }
            Ok(())
        });
    }

    fn an_adopted_listener_tells_its_abstract_name(backend: &TestBackend) {
        run(backend, async |group| {
            let name = SocketAddr::from_abstract_name(unique_name(backend, "adopted"))?;
            let listener = Source::new(UnixListener::bind_addr(&name)?);
            let server = echo_server(group).adopt(listener)?;
            assert_eq!(server.local_addr(), &name.clone().into());
            assert_fails(echo_server(group).bind(name), AddrInUse, &[]);
            assert_echoes(&mut Stream::connect(server.local_addr().to_string()).await?).await
        });
    }

    fn a_path_need_not_be_utf_8(backend: &TestBackend) {
        let mut odd = Scratch::new(backend, "odd");
        odd.0.as_mut_os_string().push(OsStr::from_bytes(b"\xff "));
        run(backend, async |group| {
            assert_eq!(meet(group, odd.0.clone()).await?[0], odd.0.clone().into());
            Ok(())
        });
    }

    /// Checks TCP and UDP on `address`, whose port is 0.
    async fn assert_kept(group: &GroupHandle, address: SocketAddrV6) -> io::Result<()> {
        let (ours, theirs) = (UdpSocket::bind(address)?, UdpSocket::bind(address)?);
        ours.send_to("?", theirs.local_addr()?).await?;
        let [server, client] = meet(group, address).await?.map(|it| it.as_ip().unwrap());
        for mut reported in [server, client, theirs.recv().await?.peer()] {
            reported.set_port(0);
            assert_eq!(reported, address.into());
        }
        Ok(())
    }

    fn a_mapped_address_stays_mapped(backend: &TestBackend) {
        if has_ipv6() {
            let mapped = "[::ffff:127.0.0.1]:0".parse().unwrap();
            run(backend, async |group| assert_kept(group, mapped).await);
        }
    }

    fn a_link_local_address_keeps_its_scope(backend: &TestBackend) {
        // A line has the address, the interface's index and more, in hexadecimal.
        let addresses = std::fs::read_to_string("/proc/net/if_inet6").unwrap_or_default();
        let usable = addresses.lines().find_map(|line| {
            let mut fields = line.split_whitespace();
            let ip = Ipv6Addr::from(u128::from_str_radix(fields.next()?, 16).ok()?);
            let scope = u32::from_str_radix(fields.next()?, 16).ok()?;
            let address = SocketAddrV6::new(ip, 0, 0, scope);
            let is_usable =
                ip.is_unicast_link_local() && std::net::UdpSocket::bind(address).is_ok();
            is_usable.then_some(address)
        });
        match usable {
            Some(address) => run(backend, async |group| assert_kept(group, address).await),
            None => skip("this machine has no link-local address"),
        }
    }
}
