//! Opens a loop's selector, and chooses the backend of a group.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use loopgroup_core::{
    Capability, SelectStrategy, SelectStrategyFactory, Selector, SelectorConfig, SelectorProvider,
};

use crate::event_loop::{EventLoop, Runner};
use crate::providers::{Backend, Candidates};
use crate::telemetry::activity::panic_message;

/// The parts of a loop that must be made on its own thread.
pub(super) struct Opener {
    strategy: Box<dyn SelectStrategy>,
    config: SelectorConfig,
    selector: Option<Box<dyn Selector>>,
}

impl Opener {
    pub(super) fn new(strategies: &dyn SelectStrategyFactory) -> io::Result<Self> {
        Ok(Self {
            strategy: without_panic("the select strategy factory", || strategies.new_strategy())?,
            config: SelectorConfig::default(),
            selector: None,
        })
    }

    /// Opens the loop's selector, and returns what it supports.
    pub(super) fn open(&mut self, provider: &dyn SelectorProvider) -> io::Result<Vec<Capability>> {
        self.close();
        without_panic("the provider", || {
            let selector = provider.open(&self.config)?;
            let mut capabilities = Capability::ALL.to_vec();
            capabilities.retain(|&it| selector.supports(it));
            self.selector = Some(selector);
            Ok(capabilities)
        })?
    }

    pub(super) fn close(&mut self) {
        self.selector = None;
    }

    pub(super) fn into_runner(self, event_loop: &EventLoop) -> Option<Runner> {
        let (shared, pool) = (event_loop.0.clone(), self.config.pool().clone());
        Some(Runner::new(shared, self.selector?, pool, self.strategy))
    }
}

/// Takes the first candidate that `open` succeeds with. An outer error of `open` ends the search.
pub(super) fn choose_backend(
    candidates: Candidates,
    mut open: impl FnMut(&Arc<dyn SelectorProvider>) -> io::Result<io::Result<Vec<Capability>>>,
) -> io::Result<Backend> {
    let mut passed_over: Vec<(String, io::Error)> = Vec::new();
    for provider in candidates.providers() {
        let name = provider.name().to_owned();
        let capabilities = match open(provider)? {
            Ok(capabilities) => capabilities,
            Err(error) => {
                passed_over.push((name, error));
                continue;
            }
        };
        for (backend, error) in &passed_over {
            tracing::warn!(
                backend,
                error = error.to_string(),
                "passed over a backend that does not open"
            );
        }
        tracing::info!(backend = name, "chose a backend");
        candidates.one_has_opened();
        return Ok(Backend {
            name,
            capabilities,
            passed_over,
        });
    }
    let Some((_, last)) = passed_over.last() else {
        let message = "there is no backend: enable one of loopgroup's features, or give a provider";
        return Err(io::Error::new(io::ErrorKind::Unsupported, message));
    };
    let reason = |(name, error): &(String, _)| format!("the backend {name} does not open: {error}");
    let reasons: Vec<String> = passed_over.iter().map(reason).collect();
    Err(io::Error::new(last.kind(), reasons.join("; ")))
}

pub(super) fn without_panic<R>(what: &str, call: impl FnOnce() -> R) -> io::Result<R> {
    panic::catch_unwind(AssertUnwindSafe(call))
        .map_err(|payload| io::Error::other(format!("{what} panicked: {}", panic_message(payload))))
}

/// Says which loop `error` is about, counting from 1 as the threads' names do.
pub(super) fn of_loop(index: usize, count: usize, error: io::Error) -> io::Error {
    crate::error::context(error, format_args!("loop {} of {count}", index + 1))
}
