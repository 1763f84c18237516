use loopgroup_core::{BufferPool, Interest, Op, Piped, Role, Source, Token};

use crate::support::net::Peer;
use crate::support::{KIB, MIB, Rig, Subject, assert_pattern, net, pattern};

/// Enough to fill a rig's buffers many times over, and little enough for a socket to hold.
const BURST: usize = 48 * KIB;

struct Scene {
    rig: Rig,
    token: Token,
    ours: Source,
    peer: Peer,
    written: usize,
}

impl Scene {
    /// A stream that may splice, and whose buffers are so small that a burst keeps filling them.
    fn new(subject: &Subject) -> Self {
        Self::on(subject.rig_with(BufferPool::new(256)), subject.connection())
    }

    fn on(mut rig: Rig, (ours, peer): (Source, Peer)) -> Self {
        let token = rig.read(&ours, Role::Stream);
        rig.submit(token, Op::Splice(true));
        Self {
            rig,
            token,
            ours,
            peer,
            written: 0,
        }
    }

    fn write_burst(&mut self) {
        self.peer
            .write(&pattern(self.written..self.written + BURST));
        self.written += BURST;
    }

    #[track_caller]
    fn assert_all_received(&mut self) {
        let received = self.rig.wait_received(self.token, self.written);
        assert_pattern(&received, 0..self.written);
    }

    /// Passes bursts until one is spliced.
    #[track_caller]
    fn begin_splicing(&mut self) {
        let before = (self.written, self.spliced());
        while self.spliced() == before.1 {
            assert!(
                self.written < before.0 + 2 * MIB,
                "a stream that keeps filling its buffers must be spliced"
            );
            self.write_burst();
            self.assert_all_received();
        }
    }

    fn spliced(&self) -> usize {
        self.rig[self.token].spliced
    }
}

pub(crate) fn a_busy_stream_is_spliced_whole_and_in_order(subject: &Subject) {
    let mut scene = Scene::new(subject);
    scene.begin_splicing();
    let (start, end) = (scene.written, scene.written + 4 * MIB);
    let writer = scene.peer.spawn(move |peer| {
        peer.write(&pattern(start..end));
        peer.finish();
    });
    assert_pattern(&scene.rig.wait_eof(scene.token), 0..end);
    writer.join().unwrap();
    scene.rig.assert_idle();
}

pub(crate) fn small_messages_and_bursts_can_take_turns(subject: &Subject) {
    let mut scene = Scene::new(subject);
    for _ in 0..3 {
        scene.begin_splicing();
        for _ in 0..12 {
            scene.peer.write(&pattern(scene.written..scene.written + 1));
            scene.written += 1;
            scene.assert_all_received();
        }
    }
    scene.rig.assert_idle();
}

pub(crate) fn splicing_can_be_stopped_and_started_again(subject: &Subject) {
    let mut scene = Scene::new(subject);
    scene.begin_splicing();
    scene.rig.submit(scene.token, Op::Splice(false));
    scene.rig.assert_idle();
    let spliced = scene.spliced();
    for _ in 0..8 {
        scene.write_burst();
        scene.assert_all_received();
    }
    assert_eq!(scene.spliced(), spliced, "`Splice(false)` must stop it");
    scene.rig.submit(scene.token, Op::Splice(true));
    scene.begin_splicing();
}

pub(crate) fn a_pause_stops_splicing_and_splice_does_not_resume(subject: &Subject) {
    let mut scene = Scene::new(subject);
    scene.begin_splicing();
    scene.rig.submit(scene.token, Op::Read(false));
    scene.rig.assert_idle();
    let received = scene.written;
    scene.write_burst();
    scene.rig.submit(scene.token, Op::Splice(true));
    scene.rig.assert_idle();
    assert_eq!(
        scene.rig[scene.token].received, received,
        "a paused stream went on splicing"
    );
    scene.rig.submit(scene.token, Op::Read(true));
    scene.assert_all_received();
}

pub(crate) fn a_reset_of_a_spliced_stream_is_a_failure_and_not_eof(subject: &Subject) {
    let mut scene = Scene::new(subject);
    scene.begin_splicing();
    let Scene {
        mut rig,
        token,
        peer,
        ..
    } = scene;
    peer.reset();
    rig.wait("`Failed`", |rig| rig[token].input_ended());
    assert!(
        rig[token].failures.iter().any(net::is_reset),
        "a reset must be reported as one"
    );
    rig.assert_idle();
}

/// At an urgent byte, `splice` answers as if there were no more input, or none for now.
pub(crate) fn an_urgent_byte_neither_stalls_nor_ends_a_spliced_stream(subject: &Subject) {
    let mut scene = Scene::new(subject);
    for is_last in [false, true] {
        scene.begin_splicing();
        scene.peer.socket().send_out_of_band(b"!").unwrap();
        scene.write_burst();
        if is_last {
            scene.peer.finish();
        }
        scene.assert_all_received();
    }
    scene.rig.wait_eof(scene.token);
}

pub(crate) fn a_stream_is_copied_while_there_is_no_pipe(subject: &Subject) {
    let pool = BufferPool::new(256);
    let (lender, filler) = subject.connection();
    let (mut rig, mut taken) = (subject.rig(), Vec::new());
    let token = rig.attach(&lender, Role::Stream);
    loop {
        filler.write(b"x");
        rig.arm_and_wait(token, Interest::Read);
        match Piped::receive(&lender, &pool).unwrap() {
            Some(piped) => taken.push(piped),
            None => break,
        }
    }
    let mut scene = Scene::on(subject.rig_with(pool), subject.connection());
    for _ in 0..4 {
        scene.write_burst();
        scene.assert_all_received();
    }
    drop(taken);
    scene.begin_splicing();
}

pub(crate) fn detach_loses_no_spliced_input(subject: &Subject) {
    let mut scene = Scene::new(subject);
    scene.begin_splicing();
    scene.write_burst();
    scene.peer.finish();
    scene.rig.select_until("input");
    scene.rig.detach(scene.token);
    let mut all = scene.rig[scene.token].bytes();
    let successor = scene.rig.read(&scene.ours, Role::Stream);
    all.extend(scene.rig.wait_eof(successor));
    assert_pattern(&all, 0..scene.written);
}

#[cfg(unix)]
pub(crate) fn a_unix_stream_that_may_splice_arrives_whole(subject: &Subject) {
    let mut scene = Scene::on(subject.rig(), subject.unix_connection());
    let writer = scene.peer.stream(2 * MIB);
    assert_pattern(&scene.rig.wait_eof(scene.token), 0..2 * MIB);
    writer.join().unwrap();
}

pub(crate) fn only_an_attached_stream_takes_splice(subject: &Subject) {
    let mut rig = subject.rig();
    let ((listener, _), (stream, _peer)) = (net::listener(), subject.connection());
    for (source, role) in [(&listener, Role::Listener), (&stream, Role::Other)] {
        let token = rig.attach(source, role);
        rig.assert_refused(token, Op::Splice(true), "`Splice` on what is no stream");
        rig.detach(token);
        rig.assert_refused(token, Op::Splice(true), "`Splice` after `Detached`");
    }
}
