#![cfg(target_os = "linux")]

use std::io;

use libc::*;
use loopgroup_core::Accepted;

fn is_transient(errno: i32) -> bool {
    Accepted::is_transient(&io::Error::from_raw_os_error(errno))
}

#[test]
fn a_network_error_that_is_pending_on_a_new_client_does_not_fail_the_listener() {
    let network = [
        ENETDOWN,
        EPROTO,
        ENOPROTOOPT,
        EHOSTDOWN,
        ENONET,
        EHOSTUNREACH,
        EOPNOTSUPP,
        ENETUNREACH,
    ];
    assert_eq!(network.map(is_transient), [true; 8]);
    let lasting = [EMFILE, ENFILE, ENOBUFS, ENOMEM, EINVAL];
    assert_eq!(lasting.map(is_transient), [false; 5]);
}
