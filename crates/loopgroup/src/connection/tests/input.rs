use std::io::ErrorKind;
use std::time::Duration;

use super::{Rig, second};
use crate::connection::{Cause, CloseReason, Pull, READ_AHEAD, Reader};

#[test]
fn a_handlers_connection_stops_reading_once_input_has_to_wait() {
    let mut rig = Rig::new(Reader::Handler);
    assert!(rig.is_reading);
    rig.receive(b"one");
    rig.receive(b"two");
    assert!(!rig.is_reading);
    assert_eq!(rig.connection.pull(), Pull::Message("one".into()));
    assert_eq!(rig.connection.pull(), Pull::Message("two".into()));
    assert_eq!(rig.connection.pull(), Pull::Pending);
    rig.act();
    assert!(rig.is_reading);
}

#[test]
fn a_stream_reads_ahead_up_to_a_limit_that_counts_tiny_reads_too() {
    for size in [1, 1000] {
        let mut rig = Rig::new(Reader::Stream);
        let reads = (0..).take_while(|_| rig.is_reading && rig.receive(&vec![0; size]));
        assert_eq!(reads.count(), READ_AHEAD / (size + 64) + 1);
        rig.connection.pull();
        assert!(rig.connection.should_resume());
    }
}

#[test]
fn the_end_comes_after_the_bytes_and_a_failure_is_none() {
    let mut rig = Rig::new(Reader::Stream);
    rig.receive(b"last");
    rig.connection.on_eof();
    assert_eq!(rig.connection.pull(), Pull::Message("last".into()));
    assert_eq!(rig.connection.pull(), Pull::End);

    let mut rig = Rig::new(Reader::Stream);
    rig.receive(b"last");
    rig.connection
        .on_receive_failed(ErrorKind::ConnectionReset.into(), None);
    rig.act();
    assert!(rig.has_detached);
    assert_eq!(rig.connection.pull(), Pull::Message("last".into()));
    assert_eq!(rig.connection.pull(), Pull::Pending);
}

#[test]
fn an_end_that_follows_a_reset_or_discarded_input_is_none() {
    let mut rig = Rig::new(Reader::Stream);
    rig.write(vec![1], Cause::Other);
    rig.connection
        .on_send_failed(ErrorKind::ConnectionReset.into());
    rig.connection.on_eof();
    assert_eq!(rig.connection.pull(), Pull::Pending);

    let mut rig = Rig::new(Reader::Stream);
    rig.connection.close(CloseReason::Closed);
    assert!(!rig.receive(b"too late"));
    rig.connection.on_eof();
    assert_eq!(rig.connection.pull(), Pull::Pending);
}

#[test]
fn only_the_time_in_which_we_do_not_listen_counts_as_paused() {
    let mut rig = Rig::new(Reader::Handler);
    rig.now = second(10);
    rig.connection.add_pause();
    rig.act();
    assert_eq!(
        rig.connection.time_paused(second(12)),
        Duration::from_secs(2)
    );
    rig.now = second(13);
    rig.connection.remove_pause();
    rig.act();
    rig.now = second(20);
    rig.receive(b"waits");
    assert_eq!(
        rig.connection.time_paused(second(21)),
        Duration::from_secs(4)
    );
}

#[test]
fn a_close_that_waits_for_a_stage_reads_no_further_ahead_than_an_open_stream() {
    let mut rig = Rig::new(Reader::Stream);
    rig.connection.end_write(1, Cause::Other);
    rig.connection.close(CloseReason::Closed);
    let reads = (0..1000).take_while(|_| rig.is_reading && rig.receive(&[0; 1000]));
    assert_eq!(reads.count(), READ_AHEAD / 1064 + 1);
    rig.connection.seal_output();
    rig.act();
    assert!(rig.is_reading, "it would miss the peer's end");
}
