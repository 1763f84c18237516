//! The backends of this build, and the choice among them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, io, mem};

use loopgroup_core::{Capability, SelectorProvider};

/// Our backends. Each has a Cargo feature of the same name.
const OUR_BACKENDS: [&str; 5] = ["io_uring", "epoll", "kqueue", "polling", "mio"];

/// What decides the result of [`provider()`].
struct ProcessWide {
    installed: Option<Providers>,
    /// The builds that have taken their backends from `provider()`, and have not failed.
    builds: u64,
}

fn process_wide() -> MutexGuard<'static, ProcessWide> {
    static STATE: Mutex<ProcessWide> = Mutex::new(ProcessWide {
        installed: None,
        builds: 0,
    });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The backends that a group, a manual loop and [`block_on`](crate::block_on) choose from, unless
/// their builder is given others.
///
/// It is the list that was [installed](Providers::install), or else the backends of this build, in
/// the order in which a group tries them: io_uring, epoll, kqueue, polling, mio. Those that the
/// platform or the Cargo features leave out are missing.
#[doc(alias = "SelectorProvider.provider")]
pub fn provider() -> Providers {
    let installed = process_wide().installed.clone();
    installed.unwrap_or_else(built_in)
}

fn built_in() -> Providers {
    let providers = Providers::new();
    #[cfg(all(feature = "io_uring", target_os = "linux"))]
    let providers = providers.with(loopgroup_uring::UringProvider::new());
    #[cfg(all(feature = "epoll", any(target_os = "linux", target_os = "android")))]
    let providers = providers.with(loopgroup_epoll::EpollProvider::new());
    #[cfg(all(
        feature = "kqueue",
        any(
            loopgroup_kqueue_emulation,
            target_vendor = "apple",
            target_os = "freebsd",
            target_os = "netbsd",
            target_os = "openbsd",
            target_os = "dragonfly",
        )
    ))]
    let providers = providers.with(loopgroup_kqueue::KqueueProvider::new());
    #[cfg(feature = "polling")]
    let providers = providers.with(loopgroup_polling::PollingProvider::new());
    #[cfg(all(feature = "mio", unix))]
    let providers = providers.with(loopgroup_mio::MioProvider::new());
    providers
}

/// An ordered list of backends. A group uses the one that `LOOPGROUP_BACKEND` names, or else the
/// first that opens on every loop.
///
/// ```
/// let providers = loopgroup::provider();
/// let first = providers.names().next().unwrap();
/// let backend = providers.get(first)?;
/// let group = loopgroup::EventLoopGroup::builder().provider(backend);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Providers(Vec<Arc<dyn SelectorProvider>>);

impl Providers {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `provider` as the last choice, or in place of one with the same name.
    #[must_use]
    pub fn with(mut self, provider: impl SelectorProvider) -> Self {
        match self.position(provider.name()) {
            Some(index) => self.0[index] = Arc::new(provider),
            None => self.0.push(Arc::new(provider)),
        }
        self
    }

    /// Makes `provider` the first choice, and removes any other with the same name.
    #[must_use]
    pub fn prefer(mut self, provider: impl SelectorProvider) -> Self {
        if let Some(index) = self.position(provider.name()) {
            self.0.remove(index);
        }
        self.0.insert(0, Arc::new(provider));
        self
    }

    /// Makes this the list that [`provider()`] returns, for the rest of the process. Every group,
    /// manual loop and `block_on` then chooses from it, in libraries too. Call it early in `main`.
    ///
    /// ```
    /// # let ours = loopgroup::provider();
    /// # let mine = ours.get(ours.names().last().unwrap())?;
    /// loopgroup::provider().prefer(mine).install()?;
    /// assert!(loopgroup::provider().install().is_err());
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - `AlreadyExists`, if a list has been installed.
    /// - `ResourceBusy`, if a loop has been built on the default list. One whose builder was given
    ///   its backends does not count.
    /// - `InvalidInput`, if this list is empty.
    pub fn install(self) -> io::Result<()> {
        let mut process = process_wide();
        let (kind, why) = if process.installed.is_some() {
            (io::ErrorKind::AlreadyExists, "a list is already installed")
        } else if process.builds > 0 {
            let why = "a loop has already been built on the default list; install before the \
                       first group, manual loop or `block_on`";
            (io::ErrorKind::ResourceBusy, why)
        } else if self.0.is_empty() {
            (io::ErrorKind::InvalidInput, "the list is empty")
        } else {
            process.installed = Some(self);
            return Ok(());
        };
        Err(io::Error::new(
            kind,
            format!("cannot install the backends: {why}"),
        ))
    }

    /// The names, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.iter().map(|provider| provider.name())
    }

    /// The backend called `name`. Letter case, surrounding spaces and `-` for `_` do not matter.
    ///
    /// # Errors
    ///
    /// If there is none. The error lists those that there are.
    pub fn get(&self, name: &str) -> io::Result<Arc<dyn SelectorProvider>> {
        if let Some(index) = self.position(name) {
            return Ok(self.0[index].clone());
        }
        let (wanted, names) = (
            normalized(name),
            self.names().collect::<Vec<_>>().join(", "),
        );
        let message = if OUR_BACKENDS.contains(&&*wanted) {
            format!(
                "the backend {wanted} is not in this build: it needs loopgroup's feature \
                 `{wanted}`, on a platform that has it; this build has: {names}"
            )
        } else {
            format!("there is no backend {name:?}; this group's `Providers` has: {names}")
        };
        Err(io::Error::new(io::ErrorKind::InvalidInput, message))
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.names()
            .position(|known| normalized(known) == normalized(name))
    }
}

fn normalized(name: &str) -> String {
    name.trim().to_lowercase().replace('-', "_")
}

impl fmt::Debug for Providers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}

/// The backends that one build tries, in order.
pub(crate) struct Candidates {
    providers: Providers,
    counted: Option<CountedBuild>,
}

/// One of [`ProcessWide::builds`]. Dropping it takes the build off the count, as one that failed.
struct CountedBuild;

impl Drop for CountedBuild {
    fn drop(&mut self) {
        process_wide().builds -= 1;
    }
}

impl Candidates {
    pub(crate) fn of_the_process() -> Self {
        // Counted first, so that no install can succeed after the list has been read.
        process_wide().builds += 1;
        Self {
            counted: Some(CountedBuild),
            providers: provider(),
        }
    }

    pub(crate) fn any_of(providers: Providers) -> Self {
        Self {
            providers,
            counted: None,
        }
    }

    pub(crate) fn only(provider: Arc<dyn SelectorProvider>) -> Self {
        Self::any_of(Providers(vec![provider]))
    }

    /// Leaves out all but the backend called `name`.
    pub(crate) fn named(mut self, name: &str) -> io::Result<Self> {
        self.providers = Providers(vec![self.providers.get(name)?]);
        Ok(self)
    }

    pub(crate) fn providers(&self) -> &[Arc<dyn SelectorProvider>] {
        &self.providers.0
    }

    /// The build stays counted for good.
    pub(crate) fn one_has_opened(self) {
        mem::forget(self.counted);
    }
}

/// The backend that serves a group. It displays as its name.
#[derive(Debug)]
pub struct Backend {
    pub(crate) name: String,
    pub(crate) capabilities: Vec<Capability>,
    pub(crate) passed_over: Vec<(String, io::Error)>,
}

impl Backend {
    /// Its name, such as `epoll`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The optional fast paths that it has on every loop. Without one, the same calls work through
    /// a portable path.
    pub fn capabilities(&self) -> &[Capability] {
        &self.capabilities
    }

    /// The backends that were tried first, each with the reason why it did not open.
    pub fn passed_over(&self) -> impl ExactSizeIterator<Item = (&str, &io::Error)> {
        self.passed_over.iter().map(|(name, why)| (&**name, why))
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
