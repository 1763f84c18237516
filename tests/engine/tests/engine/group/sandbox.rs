//! io_uring under a real seccomp filter, each in a process of its own.

use std::env::consts::ARCH;

use libc::{ENOMEM, ENOSYS, EPERM, SYS_io_uring_enter, SYS_io_uring_register, SYS_io_uring_setup};
use loopgroup::EventLoopGroup;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use support::{TestBackend, alone_for_each, assert_no_leak, connect};

use super::parts::{assert_echoes, echo_server};
use crate::props::assert_mentions;

/// A system call, how it fails, and what the error must say.
type Denial = (i64, i32, [&'static str; 2]);

const DENIALS: [Denial; 8] = [
    (SYS_io_uring_setup, EPERM, ["io_uring_setup", "seccomp"]),
    (SYS_io_uring_setup, ENOSYS, ["io_uring_setup", "seccomp"]),
    (SYS_io_uring_setup, ENOMEM, ["io_uring_setup", "memlock"]),
    (SYS_io_uring_enter, EPERM, ["io_uring_enter", "seccomp"]),
    (SYS_io_uring_enter, ENOSYS, ["io_uring_enter", "seccomp"]),
    (
        SYS_io_uring_register,
        EPERM,
        ["io_uring_register", "seccomp"],
    ),
    (
        SYS_io_uring_register,
        ENOSYS,
        ["io_uring_register", "seccomp"],
    ),
    (
        SYS_io_uring_register,
        ENOMEM,
        ["io_uring_register", "memlock"],
    ),
];

/// Holds for this thread and those that it starts.
pub(crate) fn deny(call: i64, errno: i32) {
    let (rules, denied) = ([(call, Vec::new())], SeccompAction::Errno(errno as u32));
    let filter = SeccompFilter::new(
        rules.into(),
        SeccompAction::Allow,
        denied,
        ARCH.try_into().unwrap(),
    );
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

fn under_each_denial(backend: &'static str, test: impl Fn(&[&str])) {
    let variables = |_: &Denial| vec![("LOOPGROUP_BACKEND", backend)];
    alone_for_each(&DENIALS, variables, |(call, errno, reason)| {
        deny(*call, *errno);
        assert_no_leak(|| test(reason));
    });
}

mod io_uring {
    use super::*;

    #[test]
    fn when_it_is_denied_the_default_is_epoll_and_says_why() {
        TestBackend::run("io_uring", |_| {
            under_each_denial("", |reason| {
                let group = EventLoopGroup::new(2).unwrap();
                assert_eq!(group.backend().name(), "epoll");
                let (name, why) = group.backend().passed_over().next().unwrap();
                assert_eq!(name, "io_uring");
                assert_mentions(why, reason);
                assert_echoes(connect(&echo_server(&group)));
            });
        });
    }

    #[test]
    fn when_it_is_denied_naming_it_is_an_error_that_says_why() {
        TestBackend::run("io_uring", |_| {
            under_each_denial("io-uring", |reason| {
                assert_mentions(EventLoopGroup::new(2).unwrap_err(), reason);
            });
        });
    }
}
