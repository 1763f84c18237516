//! Tells whether a loopgroup backend is right. One line in a test file gives it a named test for
//! each rule of the [`Selector`](loopgroup_core::Selector) contract, and for each promise of the
//! engine that depends on the backend:
//!
//! ```
//! # use loopgroup_core::{Selector, SelectorConfig, SelectorProvider};
//! # struct MyProvider;
//! # impl SelectorProvider for MyProvider {
//! #     fn name(&self) -> &str { "mine" }
//! #     fn open(&self, _: &SelectorConfig) -> std::io::Result<Box<dyn Selector>> {
//! #         Err(std::io::ErrorKind::Unsupported.into())
//! #     }
//! # }
//! loopgroup_conformance::conformance_tests!(MyProvider);
//! ```
//!
//! A test is named for its rule, as in `detach::detach_loses_no_input`, and a failure says what
//! the backend did instead, with its latest ops and events. Every event of every test is also
//! checked against the rules that always hold, such as "`Detached` comes once, and last". The rules
//! of the engine, such as `half_close::reading_goes_on_after_our_output_has_ended`, run groups,
//! servers and clients on the backend.
//!
//! The tests use loopback sockets only. None puts a tight limit on time, so they pass on a busy
//! machine. Those that handle signals, change limits or count descriptors run the test binary
//! again, as a child process. A rule that cannot be checked on the platform is an ignored test,
//! and one that cannot be checked on the machine prints `SKIPPED` and the reason. So does a rule
//! for a [`Capability`](loopgroup_core::Capability) that the backend does not claim.
//!
//! Random tests have a fixed seed. Set `LOOPGROUP_SEED` to a number to try another.

#![forbid(unsafe_code)]

mod catalogue;
mod engine;
mod kit;
mod seam;
mod support;

pub use kit::{Kit, Verdict, Violation};

/// Defines a `#[test]` for every rule, in a module for each topic.
///
/// The argument is a [`SelectorProvider`](loopgroup_core::SelectorProvider), or a [`Kit`] for
/// other settings. It is evaluated once for each test. To test several providers, put each call
/// in a module of its own.
#[macro_export]
macro_rules! conformance_tests {
    ($provider:expr $(,)?) => {
        #[allow(dead_code)]
        fn conformance_kit() -> $crate::Kit {
            $crate::Kit::from($provider)
        }

        $crate::__catalogue!($crate::__define_tests);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __define_tests {
    ($($level:ident :: $topic:ident $(needs $capability:ident)? { $($rule:ident $(if $platform:meta)?,)* })*) => {$(
        mod $topic {$(
            #[test]
            $(#[cfg_attr(not($platform), ignore = "this rule does not apply to this platform")])?
            fn $rule() {
                super::conformance_kit().assert(concat!(stringify!($topic), "::", stringify!($rule)));
            }
        )*}
    )*};
}
