//! The conformance kit on every backend. A module that runs it is named after its backend, since
//! `cargo xtask test-all-backends` reads the name from a test's path.

mod broken;
mod capabilities;
mod injection;
mod installing;
mod policies;
#[cfg(unix)]
mod spare_reports;

#[cfg(target_os = "linux")]
mod io_uring {
    use loopgroup_conformance::{Kit, conformance_tests};
    use loopgroup_uring::{Feature, UringProvider};

    // Containers often deny io_uring.
    conformance_tests!(Kit::new(UringProvider::new()).skip_if_unavailable());

    /// Queues and buffers overflow all the time.
    mod tiny_rings {
        use super::*;

        conformance_tests!(
            Kit::new(
                UringProvider::new()
                    .submission_entries(8)
                    .completion_entries(16)
                    .receive_buffers(4)
            )
            .skip_if_unavailable()
        );
    }

    /// The injector's faults, on top of completions that come late.
    mod faulty {
        use super::*;

        conformance_tests!(
            Kit::new(loopgroup_faulty::Faulty::new(UringProvider::new())).skip_if_unavailable()
        );
    }

    /// As on Linux 6.15 and 6.16.
    mod without_receive_limit {
        use super::*;

        conformance_tests!(without(&[Feature::ReceiveLimit]));
    }

    mod without_optional_features {
        use super::*;

        conformance_tests!(without(&[
            Feature::DeferTaskRun,
            Feature::RegisteredRing,
            Feature::MultishotAccept,
            Feature::MultishotReceive,
            Feature::ReceiveLimit,
            Feature::IncrementalBuffers
        ]));
    }

    fn without(features: &[Feature]) -> Kit {
        let provider = features
            .iter()
            .copied()
            .fold(UringProvider::new(), UringProvider::without);
        Kit::new(provider).skip_if_unavailable()
    }
}

#[cfg(target_os = "linux")]
mod epoll {
    loopgroup_conformance::conformance_tests!(loopgroup_epoll::EpollProvider::new());
}

#[cfg(any(
    loopgroup_kqueue_emulation,
    target_vendor = "apple",
    target_os = "freebsd",
    target_os = "netbsd",
    target_os = "openbsd",
    target_os = "dragonfly",
))]
mod kqueue {
    loopgroup_conformance::conformance_tests!(loopgroup_kqueue::KqueueProvider::new());
}

#[cfg(unix)]
mod mio {
    loopgroup_conformance::conformance_tests!(loopgroup_mio::MioProvider::new());
}

mod polling {
    loopgroup_conformance::conformance_tests!(loopgroup_polling::PollingProvider::new());
}

#[cfg(unix)]
mod poll {
    loopgroup_conformance::conformance_tests!(poll_backend::PollProvider);
}

mod faulty {
    use loopgroup_faulty::Faulty;

    loopgroup_conformance::conformance_tests!(Faulty::new(
        loopgroup_polling::PollingProvider::new()
    ));
}
