//! What a ring leaves behind on its thread.

use std::io::ErrorKind::WouldBlock;
use std::net::UdpSocket;
use std::time::Duration;

use loopgroup_uring::{Feature, UringProvider};

use crate::support::{Rig, with_io_uring};

#[test]
fn no_later_call_is_interrupted_however_many_rings_a_thread_has_closed() {
    with_io_uring(|| {
        let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
        // The kernel's interruption would come after about 20 ms.
        silent
            .set_read_timeout(Some(Duration::from_millis(50)))
            .unwrap();
        let plain = UringProvider::new().without(Feature::RegisteredRing);
        let providers = [UringProvider::new(), plain.without(Feature::DeferTaskRun)];
        for provider in providers.iter().cycle().take(20) {
            let mut rig = Rig::open(provider);
            let links = rig.links(1);
            rig.receive_on_all(&links, b"x");
            let waker = rig.selector.waker();
            drop(rig);
            waker.wake();
            assert_eq!(silent.recv(&mut [0]).unwrap_err().kind(), WouldBlock);
        }
    });
}
