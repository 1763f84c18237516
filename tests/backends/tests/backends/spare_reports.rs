//! What the readiness adapter asks of an edge-triggered poller.

use std::cell::Cell;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use loopgroup_core::{
    Batch, BufferPool, Interest, Op, PollEvents, Poller, PollingSelector, Ready, Role, Selector,
    SelectorConfig, Source, Token, Trigger,
};

const TOKEN: Token = Token::new(0, 0);

/// Every wait finds a new packet, and reports it if input is watched.
struct PacketsKeepComing {
    peer: UnixStream,
    watches_input: bool,
    reports: Rc<Cell<usize>>,
}

impl Poller for PacketsKeepComing {
    fn trigger(&self) -> Trigger {
        Trigger::Edge
    }

    fn add(&mut self, source: &Source, token: Token, interest: Interest) -> io::Result<()> {
        self.modify(source, token, interest)
    }

    fn modify(&mut self, _: &Source, _: Token, interest: Interest) -> io::Result<()> {
        self.watches_input = interest.has_read();
        Ok(())
    }

    fn remove(&mut self, _: &Source, _: Token) -> io::Result<()> {
        self.watches_input = false;
        Ok(())
    }

    fn wait(&mut self, _: Option<Duration>, events: &mut PollEvents) -> io::Result<()> {
        self.peer.write_all(b"x")?;
        if self.watches_input {
            self.reports.update(|count| count + 1);
            events.push(TOKEN, Ready::READABLE);
        }
        Ok(())
    }

    fn waker(&self) -> Waker {
        Waker::noop().clone()
    }
}

/// How many of twenty packets wake a paused stream that has been given `output` to send.
fn reports_in_a_pause(output: Option<Batch>) -> io::Result<usize> {
    let ((ours, peer), reports) = (UnixStream::pair()?, Rc::new(Cell::new(0)));
    ours.set_nonblocking(true)?;
    if output.is_some() {
        while (&ours).write(&[0; 4096]).is_ok() {}
    }
    let poller = PacketsKeepComing {
        peer,
        watches_input: false,
        reports: reports.clone(),
    };
    let mut selector = PollingSelector::new(poller, &SelectorConfig::new(BufferPool::new(1024)));
    let ops = [
        Op::Attach(Source::new(ours), Role::Stream),
        Op::Read(true),
        Op::Read(false),
    ];
    for op in ops.into_iter().chain(output.map(Op::Send)) {
        selector.submit(TOKEN, op)?;
    }
    for _ in 0..20 {
        selector.select(None)?;
        assert!(selector.next_event().is_none());
    }
    Ok(reports.get())
}

#[test]
fn input_behind_a_pause_does_not_wake_the_loop_for_each_packet() -> io::Result<()> {
    // The first report is news, and the second shows that more will come.
    assert_eq!(reports_in_a_pause(None)?, 2);
    let mut blocked = Batch::new();
    blocked.push(vec![0; 4096]);
    assert_eq!(reports_in_a_pause(Some(blocked))?, 2);
    Ok(())
}
