//! One list of backends for the whole process. Each test has a process of its own.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use loopgroup::{EventLoopGroup, Providers, block_on, provider};
use loopgroup_core::{Selector, SelectorConfig, SelectorProvider};
use loopgroup_polling::PollingProvider;
use support::{alone, alone_for_each};

/// Counts the selectors that it opens.
#[derive(Default)]
struct Mine(AtomicUsize);

impl SelectorProvider for Mine {
    fn name(&self) -> &str {
        "mine"
    }

    fn open(&self, config: &SelectorConfig) -> io::Result<Box<dyn Selector>> {
        self.0.fetch_add(1, SeqCst);
        PollingProvider::new().open(config)
    }
}

fn alone_with_mine_named(test: impl Fn()) {
    alone_for_each(&[()], |()| vec![("LOOPGROUP_BACKEND", "mine")], |()| test());
}

#[test]
fn groups_manual_loops_and_block_on_use_the_installed_list() {
    alone_with_mine_named(|| {
        let (mine, made_earlier) = (Arc::new(Mine::default()), EventLoopGroup::builder());
        provider().with(mine.clone()).install().unwrap();
        assert_eq!(provider().names().last(), Some("mine"));
        let group = made_earlier.threads(2).build().unwrap();
        assert_eq!(group.backend().name(), "mine");
        EventLoopGroup::builder().build_manual().unwrap();
        block_on(async {}).unwrap();
        assert_eq!(mine.0.load(SeqCst), 4);
    });
}

#[test]
fn a_second_install_is_refused_and_changes_nothing() {
    alone(|| {
        Providers::new().with(Mine::default()).install().unwrap();
        let error = provider()
            .with(PollingProvider::new())
            .install()
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AlreadyExists);
        assert!(error.to_string().contains("already installed"), "{error}");
        assert!(provider().names().eq(["mine"]));
    });
}

#[test]
fn an_install_after_a_loop_on_the_default_list_is_refused() {
    let builds: [fn(); 3] = [
        || drop(EventLoopGroup::new(1).unwrap()),
        || drop(EventLoopGroup::builder().build_manual().unwrap()),
        || block_on(async {}).unwrap(),
    ];
    let test = |build: &fn()| {
        build();
        let error = provider().with(Mine::default()).install().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ResourceBusy);
        assert!(error.to_string().contains("already been built"), "{error}");
        assert!(provider().get("mine").is_err());
    };
    alone_for_each(&builds, |_| Vec::new(), test);
}

#[test]
fn a_failed_build_an_empty_list_and_a_builders_own_backend_leave_room_to_install() {
    alone_with_mine_named(|| {
        assert!(EventLoopGroup::new(1).is_err());
        let error = Providers::new().install().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        let builder = EventLoopGroup::builder().provider(Mine::default());
        builder.build_manual().unwrap();
        provider().with(Mine::default()).install().unwrap();
        assert_eq!(EventLoopGroup::new(1).unwrap().backend().name(), "mine");
    });
}
