//! Each test signals a process of its own.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use loopgroup::{EventLoopGroup, ManualLoop};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use support::{PATIENCE, alone, alone_for_each, value};

use crate::props::{HOUR, occupy};

fn send(signal: Signal) {
    kill(Pid::this(), signal).unwrap();
}

fn patient_group() -> EventLoopGroup {
    let builder = EventLoopGroup::builder().threads(1);
    builder.shutdown_timeout(HOUR).build().unwrap()
}

#[test]
fn a_signal_begins_a_graceful_shutdown() {
    let test = |signal: &Signal| {
        let group = patient_group();
        let (guard, terminated) = (group.hold_shutdown(), group.shutdown_on_signal().unwrap());
        assert!(!group.is_shutting_down());
        send(*signal);
        value(group.shutdown_requested());
        value(group.next().submit(|| drop(guard)).unwrap());
        assert!(value(terminated).is_clean());
    };
    alone_for_each(&[Signal::SIGINT, Signal::SIGTERM], |_| Vec::new(), test);
}

#[test]
fn a_second_signal_ends_every_group_at_once_whatever_holds_it() {
    alone(|| {
        let groups = [(); 3].map(|()| patient_group());
        let _guard = groups[0].hold_shutdown();
        let _occupation = occupy(groups[1].next());
        let (begin, begun) = std::sync::mpsc::channel();
        let job = move || (begin.send(()), std::thread::sleep(HOUR));
        groups[2].next().spawn_blocking(job).unwrap();
        begun.recv_timeout(PATIENCE).unwrap();
        let ends = groups.each_ref().map(|it| it.shutdown_on_signal().unwrap());
        send(Signal::SIGTERM);
        value(groups[0].shutdown_requested());
        send(Signal::SIGINT);
        let [held, stuck, blocked] = ends.map(value);
        assert_eq!(held.unreleased_guards(), 1);
        assert_eq!(stuck.stuck_loops(), [0]);
        assert_eq!(blocked.abandoned_jobs(), 1);
    });
}

#[test]
fn groups_shut_down_in_the_order_in_which_they_asked() {
    alone(|| {
        let (boss, workers) = (patient_group(), patient_group());
        let guard = boss.hold_shutdown();
        let ends = [&boss, &workers].map(|it| it.shutdown_on_signal().unwrap());
        send(Signal::SIGTERM);
        value(boss.shutdown_requested());
        value(boss.next().submit(|| ()).unwrap());
        assert!(!workers.is_shutting_down());
        drop(guard);
        assert!(ends.map(value).iter().all(|report| report.is_clean()));
    });
}

#[test]
fn a_manual_loop_can_run_until_a_signal() {
    alone(|| {
        let mut manual = ManualLoop::new().unwrap();
        let terminated = manual.shutdown_on_signal().unwrap();
        send(Signal::SIGINT);
        assert!(manual.run_until(terminated).unwrap().unwrap().is_clean());
    });
}

#[test]
fn a_signal_that_finds_no_group_left_ends_the_process() {
    const IS_CHILD: &str = "LOOPGROUP_TEST_SIGNALLED";
    if std::env::var_os(IS_CHILD).is_some() {
        patient_group().shutdown_on_signal().unwrap();
        send(Signal::SIGTERM);
        return std::thread::sleep(PATIENCE);
    }
    let child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(IS_CHILD, "1")
        .output();
    assert_eq!(child.unwrap().status.signal(), Some(Signal::SIGTERM as i32));
}
