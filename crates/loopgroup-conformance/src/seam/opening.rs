use std::thread;

use loopgroup_core::Role;

use crate::support::Subject;

pub(crate) fn the_name_can_be_written_in_a_variable(subject: &Subject) {
    let name = subject.provider.name();
    assert!(
        !name.is_empty() && name == name.trim(),
        "`LOOPGROUP_BACKEND` could never name {name:?}"
    );
}

pub(crate) fn a_new_selector_is_idle(subject: &Subject) {
    let mut rig = subject.rig();
    rig.drain();
    rig.assert_idle();
}

pub(crate) fn what_a_selector_supports_never_changes(subject: &Subject) {
    let mut rig = subject.rig();
    let at_first = rig.capabilities();
    let (ours, peer) = subject.connection();
    let token = rig.read(&ours, Role::Stream);
    peer.write(b"x");
    rig.wait_received(token, 1);
    assert_eq!(
        rig.capabilities(),
        at_first,
        "`supports` changed its answer"
    );
    rig.detach(token);
    assert_eq!(
        rig.capabilities(),
        at_first,
        "`supports` changed its answer"
    );
}

pub(crate) fn selectors_on_several_threads_keep_apart(subject: &Subject) {
    thread::scope(|scope| {
        for id in 0..4_u8 {
            scope.spawn(move || {
                let mut rig = subject.rig();
                let (ours, peer) = subject.connection();
                let token = rig.read(&ours, Role::Stream);
                peer.write(&[id]);
                assert_eq!(
                    rig.wait_received(token, 1),
                    [id],
                    "got another selector's bytes"
                );
            });
        }
    });
}

#[cfg(unix)]
pub(crate) fn a_child_process_inherits_no_descriptor(subject: &Subject) {
    use loopgroup_core::{Interest, Op};
    use socket2::SockRef;

    use crate::support::process::count_inherited;
    use crate::support::{Skip, net};

    subject.in_own_process(|| {
        let before = count_inherited();
        let mut rig = subject.rig();
        let (listener, address) = net::listener();
        let listening = rig.read(&listener, Role::Listener);
        let _client = subject.connect(address);
        rig.wait_accepted(listening, 1);
        let (ours, _peer) = subject.connection();
        let token = rig.read(&ours, Role::Stream);
        rig.submit(token, Op::Arm(Interest::Both));
        rig.waker().wake();
        rig.assert_idle();
        assert_eq!(
            count_inherited(),
            before,
            "a descriptor does not close on exec"
        );

        SockRef::from(&ours).set_cloexec(false).unwrap();
        if count_inherited() == before {
            Skip::because("/dev/fd does not list a process's descriptors");
        }
    });
}
