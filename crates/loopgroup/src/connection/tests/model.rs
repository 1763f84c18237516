//! Any order of events and commands, against a model that keeps every byte in a list.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::time::Duration;

use fastrand::Rng;

use super::{MARKS, Rig};
use crate::connection::{Cause, CloseReason, OutputPhase, Pull, READ_AHEAD, Reader};

const MAX_READ: usize = 40_000;
const MAX_WRITE: usize = 150;

struct Model {
    rig: Rig,
    rng: Rng,
    /// Every byte that the connection took for sending, with its cause.
    written: Vec<(u8, Cause)>,
    /// What it took from the peer, and has not given out.
    unread: VecDeque<u8>,
    pauses: usize,
    input_is_open: bool,
    has_eof: bool,
    is_writable: bool,
    failure: Option<String>,
}

impl Model {
    fn new(seed: u64, reader: Reader) -> Self {
        Self {
            rig: Rig::new(reader),
            rng: Rng::with_seed(seed),
            written: Vec::new(),
            unread: VecDeque::new(),
            pauses: 0,
            input_is_open: true,
            has_eof: false,
            is_writable: true,
            failure: None,
        }
    }

    fn bytes(&mut self, most: usize) -> Vec<u8> {
        let (first, len) = (self.rng.u8(..), self.rng.usize(1..=most));
        (0..len)
            .map(|index| first.wrapping_add(index as u8))
            .collect()
    }

    fn write(&mut self, cause: Cause) {
        let (bytes, connection) = (self.bytes(MAX_WRITE), &self.rig.connection);
        let may_write = connection.output_phase() == OutputPhase::Open && !connection.is_full();
        if may_write && self.rig.write(bytes.clone(), cause) {
            self.written
                .extend(bytes.into_iter().map(|byte| (byte, cause)));
        }
    }

    fn receive(&mut self) {
        let most = [10, 10, MAX_READ][self.rng.usize(..3)];
        let bytes = self.bytes(most);
        if self.rig.is_reading && self.input_is_open && self.rig.receive(&bytes) {
            self.unread.extend(bytes);
        }
    }

    /// Takes input, and answers it.
    fn deliver(&mut self) {
        if !self.rig.connection.should_deliver() {
            return;
        }
        match self.rig.connection.pull() {
            Pull::Message(bytes) => {
                assert!(self.unread.drain(..bytes.len()).eq(bytes), "wrong input");
                self.write(Cause::Input);
            }
            Pull::Pending => self.rig.connection.mark_drained(),
            Pull::End => {
                assert!(self.has_eof && self.unread.is_empty(), "a false end");
                self.rig.connection.mark_ended();
            }
        }
    }

    fn step(&mut self) {
        let connection = &mut self.rig.connection;
        match self.rng.u16(..400) {
            0..60 => self.write(Cause::Other),
            60..130 => self.receive(),
            130..220 => self.deliver(),
            220..290 => self.rig.end_send(self.rng.usize(1..300)),
            290..320 => {
                if let Some(is_writable) = connection.take_writability_change() {
                    assert_ne!(
                        std::mem::replace(&mut self.is_writable, is_writable),
                        is_writable
                    );
                }
            }
            320..330 => {
                self.pauses += 1;
                connection.add_pause();
            }
            330..360 if self.pauses > 0 => {
                self.pauses -= 1;
                connection.remove_pause();
            }
            360..370 if self.rig.in_flight.is_some() => {
                connection.on_send_overdue(self.rig.now, None);
            }
            370..380 => {
                let end = self
                    .rig
                    .now
                    .after(Duration::from_millis(self.rng.u64(..2000)));
                self.rig.wait_until(end, |_| None);
            }
            380..390 if connection.output_phase() == OutputPhase::Sealing => {
                connection.seal_output();
            }
            390 => connection.shutdown_output(),
            391 => connection.close(CloseReason::Closed),
            392 if self.rng.bool() => connection.abort(CloseReason::Aborted),
            393 if self.input_is_open => {
                (self.input_is_open, self.has_eof) = (false, true);
                connection.on_eof();
            }
            394 if self.input_is_open && self.rng.bool() => {
                self.input_is_open = false;
                connection.on_receive_failed(ErrorKind::ConnectionReset.into(), None);
            }
            395 if self.rig.in_flight.is_some() && self.rng.bool() => {
                connection.on_send_failed(ErrorKind::BrokenPipe.into());
                self.rig.end_send(0);
            }
            _ => {}
        }
        self.rig.act();
    }

    fn check(&mut self) {
        let (connection, sent) = (&self.rig.connection, self.rig.wire.len());
        assert_eq!(
            self.written.len(),
            sent + connection.queued() + self.rig.discarded
        );
        assert!(connection.unsent() < MARKS.cap + MAX_WRITE);
        assert!(self.unread.len() <= READ_AHEAD + MAX_READ);
        assert!(connection.unsent() <= MARKS.high || !connection.is_writable());
        if connection.output_phase() != OutputPhase::Failed {
            let own = self.written[sent..]
                .iter()
                .filter(|it| it.1 == Cause::Input)
                .count();
            assert!(
                own <= MARKS.high || connection.is_paused(),
                "{own} own bytes, and no pause"
            );
            assert!(connection.unsent() > 0 || connection.is_paused() == (self.pauses > 0));
        }
        let failure = connection
            .reason()
            .filter(|it| !it.is_clean())
            .map(|it| it.to_string());
        assert!(
            self.failure.is_none() || self.failure == failure,
            "the reason changed"
        );
        self.failure = failure;
    }

    /// Closes, with a peer that takes everything and never ends.
    fn finish(mut self) {
        self.rig.connection.close(CloseReason::Closed);
        self.rig.connection.seal_output();
        self.rig.act();
        while self.rig.in_flight.is_some() {
            self.rig.end_send(usize::MAX);
        }
        self.rig
            .wait_until(self.rig.now.after(Duration::from_secs(5)), |_| None);
        assert!(self.rig.has_detached, "it never ends");
        self.rig.connection.on_detached();
        let (reason, is_reset) = self.rig.connection.finish();
        self.rig.act();
        self.check();
        let written: Vec<_> = self.written.iter().map(|it| it.0).collect();
        assert!(written.starts_with(&self.rig.wire), "wrong output");
        assert_eq!(self.rig.connection.queued(), 0);
        assert!(
            !reason.is_clean() || written == self.rig.wire && !is_reset,
            "a loss was clean"
        );
    }
}

#[test]
fn any_order_of_events_and_commands_keeps_bytes_limits_and_one_reason() {
    let chosen = std::env::var("LOOPGROUP_SEED").map(|it| it.trim().parse().unwrap());
    for seed in chosen.map_or(0..300, |seed: u64| seed..seed + 1) {
        println!("LOOPGROUP_SEED={seed}");
        let mut model = Model::new(seed, [Reader::Handler, Reader::Stream][seed as usize % 2]);
        for _ in 0..400 {
            model.step();
            model.check();
        }
        model.finish();
    }
}
