//! Requests that today's kernel takes well, and an older one does not.

use std::cell::RefCell;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use loopgroup_core::{Role, Source};
use loopgroup_uring::UringProvider;

use crate::support::kernel::{self, Call};
use crate::support::{Rig, with_io_uring};

/// Linux 5.19 reads nothing if the length is 0. Before 7.0, a multishot misses a Unix stream's end.
#[test]
fn a_unix_stream_gets_single_receives_that_have_a_length() {
    const RECEIVE: u8 = 27;
    with_io_uring(|| {
        let mut rig = Rig::open(&UringProvider::new());
        // The probe's requests are still in the queue's memory.
        kernel::edit_requests(|request| request.opcode *= u8::from(request.opcode != RECEIVE));
        let receives = Rc::new(RefCell::new(Vec::new()));
        let log = Rc::clone(&receives);
        let _mock = kernel::mock(move |call| {
            if let Call::Enter { .. } = call {
                kernel::edit_requests(|request| {
                    if request.opcode == RECEIVE {
                        log.borrow_mut().push((request.op_flags, request.length));
                    }
                });
            }
            None
        });
        let (ours, mut peer) = UnixStream::pair().unwrap();
        ours.set_nonblocking(true).unwrap();
        let token = rig.read(Source::new(ours), Role::Stream);
        peer.write_all(b"x").unwrap();
        rig.until(|rig| rig[token].received == b"x");
        let receives = receives.take();
        assert!(!receives.is_empty());
        assert!(
            receives
                .iter()
                .all(|&(flags, length)| flags == 0 && length > 0),
            "{receives:?}"
        );
    });
}
