//! Wraps any backend to inject faults, for tests of what runs on top of it.
//!
//! [`Faulty::new`] makes the backend as awkward as the contract allows: short reads, short writes,
//! delays, early returns, spurious wake-ups, turns cut short, stalls as from `ENOBUFS`, and bytes
//! where a pipe could be.
//! Whatever works on a backend must work on that. The choices follow a seed, which a failing test
//! prints and `LOOPGROUP_SEED` sets. The timing of threads and of the kernel is not replayed.
//!
//! [`Sabotage`] adds the failures that a loop can only report: refused ops, accept errors, a
//! selector that spins or dies, and one that does not open.

#![forbid(unsafe_code)]

mod awkward;
mod sabotage;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{env, fmt, io};

use loopgroup_core::{Selector, SelectorConfig, SelectorProvider};

use awkward::Awkward;
pub use sabotage::Sabotage;

/// A backend with faults. Its name is `faulty-` and the name of the backend inside.
pub struct Faulty {
    inner: Box<dyn SelectorProvider>,
    name: String,
    /// The seed of the next selector, if they are to be awkward.
    next_seed: Option<AtomicU64>,
    sabotage: Sabotage,
}

impl Faulty {
    /// Makes `inner` awkward, with the seed in `LOOPGROUP_SEED`, or else 1.
    ///
    /// # Panics
    ///
    /// If the variable is no number.
    pub fn new(inner: impl SelectorProvider) -> Self {
        let seed = match env::var("LOOPGROUP_SEED").unwrap_or_default().trim() {
            "" => 1,
            text => text
                .parse()
                .unwrap_or_else(|_| panic!("LOOPGROUP_SEED is no number: {text:?}")),
        };
        Self::with_seed(inner, seed)
    }

    /// Makes `inner` awkward, with the given seed.
    pub fn with_seed(inner: impl SelectorProvider, seed: u64) -> Self {
        // The test harness shows this only if the test fails.
        eprintln!("faults are injected with LOOPGROUP_SEED={seed}");
        Self {
            next_seed: Some(AtomicU64::new(seed)),
            ..Self::calm(inner)
        }
    }

    /// Leaves `inner` as it is, until [`sabotage`](Self::sabotage) is asked for a failure.
    pub fn calm(inner: impl SelectorProvider) -> Self {
        Self {
            name: format!("faulty-{}", inner.name()),
            inner: Box::new(inner),
            next_seed: None,
            sabotage: Sabotage::default(),
        }
    }

    /// The controls of this provider and of all its selectors, open already or not.
    pub fn sabotage(&self) -> Sabotage {
        self.sabotage.clone()
    }
}

impl SelectorProvider for Faulty {
    fn name(&self) -> &str {
        &self.name
    }

    fn open(&self, config: &SelectorConfig) -> io::Result<Box<dyn Selector>> {
        self.sabotage.open(|| {
            let selector = self.inner.open(config)?;
            Ok(match &self.next_seed {
                Some(seed) => Box::new(Awkward::new(selector, seed.fetch_add(1 << 32, Relaxed))),
                None => selector,
            })
        })
    }
}

impl fmt::Debug for Faulty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Faulty").field(&self.name).finish()
    }
}
