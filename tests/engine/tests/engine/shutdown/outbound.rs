//! Outbound connections hear of a shutdown only once the accepted ones have ended.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};

use loopgroup::{
    Bootstrap, BytesMut, Channel, ChannelContext, Chunk, EventLoop, EventLoopGroup, Handler,
    Pipeline, ServerBootstrap, Stream,
};
use support::{Journal, PATIENCE, TestBackend, connect, eventually, on_every_backend, value};

use crate::props::{HOUR, MS, ZERO, await_a_turn, occupy};

on_every_backend!(
    a_gateway_finishes_its_request_in_flight,
    outbound_connections_wait_for_accepted_ones_on_any_loop,
    an_accepted_connection_holds_outbound_ones_while_it_moves,
    a_group_of_clients_hears_at_once_though_a_loop_is_stuck,
    an_accepted_connection_that_never_ends_takes_the_timeout,
);

fn patient_group(backend: &TestBackend) -> EventLoopGroup {
    let builder = backend.builder().threads(2).shutdown_timeout(HOUR);
    builder.build().unwrap()
}

fn a_gateway_finishes_its_request_in_flight(backend: &TestBackend) {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, group) = (upstream.local_addr().unwrap(), patient_group(backend));
    let server = ServerBootstrap::new(&group, &group).child_stream(async move |mut client| {
        client.outlast_shutdown();
        // The first call begins before the shutdown, and the second during it.
        for _ in 0..2 {
            let mut call = Stream::connect(address).await?;
            call.send("?").await?;
            client.send(call.recv().await?.unwrap_or_default()).await?;
        }
        Ok(())
    });
    let client = connect(&server.bind("127.0.0.1:0").unwrap());
    for answer in [b"a", b"b"] {
        let mut call = upstream.accept().unwrap().0;
        call.set_read_timeout(Some(PATIENCE)).unwrap();
        support::uninterrupted(|| call.read(&mut [0])).unwrap();
        group.shutdown_gracefully();
        group.loops().iter().for_each(await_a_turn);
        call.write_all(answer).unwrap();
    }
    assert_eq!(io::read_to_string(client).unwrap(), "ab");
    assert!(value(group.terminated()).is_clean());
}

/// Notes the shutdown. An outbound one then closes, and an accepted one waits for its peer.
struct Witness {
    name: &'static str,
    heard: Journal<&'static str>,
    channels: Option<Journal<Channel>>,
}

impl Handler for Witness {
    type In = BytesMut;
    type Out = Chunk;

    fn on_active(&mut self, ctx: &mut ChannelContext<Self>) -> io::Result<()> {
        self.channels.iter().for_each(|it| it.note(ctx.channel()));
        Ok(())
    }

    fn on_read(&mut self, _: &mut ChannelContext<Self>, _: BytesMut) -> io::Result<()> {
        Ok(())
    }

    fn on_shutdown(&mut self, ctx: &mut ChannelContext<Self>) -> io::Result<()> {
        self.heard.note(self.name);
        if self.name == "outbound" {
            ctx.close();
        }
        Ok(())
    }
}

/// An accepted connection: its peer, and its channel.
fn accept_one(group: &EventLoopGroup, heard: &Journal<&'static str>) -> (TcpStream, Channel) {
    let (heard, channels) = (heard.clone(), Journal::new());
    let journal = channels.clone();
    let server = ServerBootstrap::new(group, group).child_handler(move |_| {
        Ok(Pipeline::new().movable(Witness {
            name: "accepted",
            heard: heard.clone(),
            channels: Some(journal.clone()),
        }))
    });
    let peer = connect(&server.bind("127.0.0.1:0").unwrap());
    (peer, channels.await_entry())
}

/// An outbound connection, whose peer is returned.
fn dial_one(event_loop: &EventLoop, heard: &Journal<&'static str>) -> TcpStream {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (name, heard, channels) = ("outbound", heard.clone(), None);
    let witness = Witness {
        name,
        heard,
        channels,
    };
    let pipeline = || Ok(Pipeline::new().handler(witness));
    value(Bootstrap::on(event_loop).connect(listener.local_addr().unwrap(), pipeline));
    listener.accept().unwrap().0
}

fn outbound_connections_wait_for_accepted_ones_on_any_loop(backend: &TestBackend) {
    let (group, heard) = (patient_group(backend), Journal::new());
    let (client, _) = accept_one(&group, &heard);
    let mut upstreams = Vec::from_iter(group.loops().iter().map(|it| dial_one(it, &heard)));
    let terminated = group.shutdown_gracefully();
    assert_eq!(heard.await_entry(), "accepted");
    upstreams.extend(group.loops().iter().map(|it| dial_one(it, &heard)));
    group.loops().iter().for_each(await_a_turn);
    assert_eq!(heard.take(), [""; 0]);

    drop(client);
    assert_eq!(heard.await_entries(4), ["outbound"; 4]);
    drop(upstreams);
    assert!(value(terminated).is_clean());
    assert_eq!(heard.take(), [""; 0]);
}

fn an_accepted_connection_holds_outbound_ones_while_it_moves(backend: &TestBackend) {
    let (group, heard) = (patient_group(backend), Journal::new());
    let (client, channel) = accept_one(&group, &heard);
    let [here, there] = group.loops() else {
        unreachable!()
    };
    value(channel.migrate(here));
    let _upstream = dial_one(here, &heard);
    let occupation = occupy(there);
    let moved = channel.migrate(there);
    eventually("it to leave", || here.metrics().connections() == 1);
    group.shutdown_gracefully();
    (0..2).for_each(|_| await_a_turn(here));
    assert_eq!(heard.take(), [""; 0]);

    drop(occupation);
    value(moved);
    assert_eq!(heard.await_entry(), "accepted");
    drop(client);
    assert_eq!(heard.await_entry(), "outbound");
    group.shutdown_now();
}

fn a_group_of_clients_hears_at_once_though_a_loop_is_stuck(backend: &TestBackend) {
    let (group, heard) = (patient_group(backend), Journal::new());
    let _upstream = dial_one(&group.loops()[0], &heard);
    let _occupation = occupy(&group.loops()[1]);
    group.shutdown_gracefully();
    assert_eq!(heard.await_entry(), "outbound");
}

fn an_accepted_connection_that_never_ends_takes_the_timeout(backend: &TestBackend) {
    let (group, heard) = (patient_group(backend), Journal::new());
    let _client = accept_one(&group, &heard);
    let _upstream = dial_one(group.next(), &heard);
    let report = value(group.shutdown_within(ZERO, 30 * MS));
    assert!(report.timed_out(), "{report}");
    assert_eq!(report.aborted_connections(), 2);
}
