//! Waits for a group that is shutting down, and for its threads.

use std::collections::HashSet;
use std::sync::Mutex;
use std::thread::{self, JoinHandle};

use super::handle::GroupHandle;
use crate::event_loop::EventLoop;
use crate::inbox::must_not_block;
use crate::sync::primitives::lock;

/// Groups whose owner was dropped on a loop, where it could not wait. Each is listed under the
/// number of that loop's group, whose own owner waits for it instead.
static DEFERRED: Mutex<Vec<(u64, Ending)>> = Mutex::new(Vec::new());

/// A group whose owner is gone.
pub(super) struct Ending {
    pub(super) group: GroupHandle,
    /// By loop index, and then the watchdog's. `None` for a thread that is not ours to join.
    pub(super) threads: Vec<Option<JoinHandle<()>>>,
}

impl Ending {
    /// Waits here, or on a loop's thread leaves that to the owner of that loop. The group's own
    /// loops and blocking jobs leave it to nobody, since the group waits for them.
    pub(super) fn wait_or_defer(self) {
        let pools = &self.group.loops()[0].0.settings.blocking;
        if !must_not_block() && !pools.own_this_thread() {
            return self.wait();
        }
        let host = EventLoop::current().map(|it| it.0.settings.number);
        if let Some(host) = host.filter(|host| *host != self.group.number()) {
            forget_those_that_have_ended();
            lock(&DEFERRED).push((host, self));
        }
    }

    fn wait(self) {
        let Self { group, threads } = self;
        if let Some(timeout) = group.timeout_on_a_virtual_clock() {
            // Nobody may be left to move that clock.
            let _ = group.terminated().wait_timeout(timeout);
            group.shutdown_now();
        }
        let Ok(report) = group.terminated().wait() else {
            return;
        };
        let has_ended = |(index, _): &(usize, _)| !report.stuck_loops().contains(index);
        let ended = threads.into_iter().enumerate().filter(has_ended);
        let threads = ended.filter_map(|(_, thread)| thread);
        let this_thread = thread::current().id();
        for thread in threads.chain(group.lifecycle().take_helper_threads()) {
            // A listener of `terminated` may drop the group on one of these very threads.
            if thread.thread().id() != this_thread {
                let _ = thread.join();
            }
        }
        let dropped_on_its_loops =
            take_deferred(&mut lock(&DEFERRED), |host, _| host == group.number());
        dropped_on_its_loops.into_iter().for_each(Self::wait);
    }
}

/// A host that runs for long must not collect them.
fn forget_those_that_have_ended() {
    let mut deferred = lock(&DEFERRED);
    // A group that is a host itself stays, so that its own host finds the others through it.
    let hosts: HashSet<u64> = deferred.iter().map(|(host, _)| *host).collect();
    let ended = take_deferred(&mut deferred, |_, it| {
        it.threads.iter().flatten().all(JoinHandle::is_finished)
            && it.group.terminated().is_done()
            && !hosts.contains(&it.group.number())
    });
    // A last handle drops users' policies, which may drop groups.
    drop((deferred, ended));
}

fn take_deferred(
    deferred: &mut Vec<(u64, Ending)>,
    is_wanted: impl Fn(u64, &Ending) -> bool,
) -> Vec<Ending> {
    let taken = deferred.extract_if(.., |(host, ending)| is_wanted(*host, ending));
    taken.map(|(_, ending)| ending).collect()
}
