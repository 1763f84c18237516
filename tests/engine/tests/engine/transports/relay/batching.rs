//! When a write to another connection of the same loop is sent.

use loopgroup::{ChannelOptions, GroupHandle, spawn_local};
use loopgroup_core::Op;
use loopgroup_faulty::Faulty;
use support::{Journal, TestBackend, on_every_named_backend};

use super::super::kit::pair;
use super::rig::stream_of;

// The fault injector would cut the large read up.
on_every_named_backend!(only_a_large_read_for_few_others_is_sent_on_before_the_turn_ends);

/// Passes one read of `len` bytes on to `others` connections. Returns whether they began to send
/// before the turn's tasks ran.
fn is_sent_at_once(backend: &TestBackend, len: usize, others: usize) -> bool {
    let (provider, journal) = (Faulty::calm(backend.provider()), Journal::new());
    let sends = journal.clone();
    provider.sabotage().refuse(move |op| {
        if let Op::Send(_) = op {
            sends.note("send");
        }
        false
    });
    let mut manual = backend.builder().provider(provider).build_manual().unwrap();
    let group = GroupHandle::clone(&manual);
    let test = async move {
        let connect = || pair(&group, "127.0.0.1:0", ChannelOptions::new());
        let (mut client, mut source) = connect().await?;
        let mut sinks = Vec::new();
        for _ in 0..others {
            sinks.push(connect().await?);
        }
        client.send(stream_of(len)).await?;
        let bytes = source.recv().await?.unwrap().freeze();
        assert_eq!((bytes.len(), journal.take()), (len, vec!["send"]));
        for (_, sink) in &mut sinks {
            sink.send(bytes.clone()).await?;
        }
        let tasks = journal.clone();
        group.next().submit(move || tasks.note("task"))?.await?;
        std::io::Result::Ok(journal.take()[0] == "send")
    };
    // Only a future that the loop owns is polled as the read arrives.
    let spawned = async { spawn_local(test).await };
    manual.run_until(spawned).unwrap().unwrap().unwrap()
}

fn only_a_large_read_for_few_others_is_sent_on_before_the_turn_ends(backend: &TestBackend) {
    assert!(is_sent_at_once(backend, 20_000, 1));
    assert!(!is_sent_at_once(backend, 100, 1));
    assert!(!is_sent_at_once(backend, 20_000, 3));
}
