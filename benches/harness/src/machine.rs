//! The cores that the benchmarks use, and how a thread is put on one.

use std::{fs, io};

use anyhow::{Context, Result, bail};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;

pub(crate) const THIS_THREAD: Pid = Pid::from_raw(0);

pub(crate) struct Machine {
    /// Where every contestant's loop runs.
    pub(crate) loop_core: usize,
    pub(crate) other_core: usize,
    pub(crate) has_io_uring: bool,
    /// Whether io_uring can fill a buffer read by read.
    pub(crate) has_packed_buffers: bool,
    pub(crate) description: String,
}

/// A core, and the manner in which a thread shares it.
#[derive(Clone, Copy)]
pub(crate) enum Seat {
    Own(usize),
    /// A thread that is woken waits its turn, so client and server each work through whole batches.
    TakingTurns(usize),
    /// Whichever of the two the scheduler picks.
    Either(usize, usize),
}

impl Machine {
    pub(crate) fn inspect() -> Result<Self> {
        let allowed = sched_getaffinity(THIS_THREAD)?;
        let cores =
            Vec::from_iter((0..CpuSet::count()).filter(|&it| allowed.is_set(it) == Ok(true)));
        let [loop_core, other_core, ..] = cores[..] else {
            bail!("the benchmarks need two cores");
        };
        let ring: io::Result<io_uring::IoUring> = io_uring::IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .build(2);
        let processors = fs::read_to_string("/proc/cpuinfo")?;
        let model = field(&processors, "model name").unwrap_or(std::env::consts::ARCH);
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
        Ok(Self {
            loop_core,
            other_core,
            has_io_uring: ring.is_ok(),
            // The two came in the same release, and only this one has a flag.
            has_packed_buffers: ring.is_ok_and(|it| it.params().is_feature_min_timeout()),
            description: format!("{model}, {} cores, Linux {}", cores.len(), kernel.trim()),
        })
    }
}

impl Seat {
    /// Threads that `thread` starts later inherit the seat. This allocates nothing.
    pub(crate) fn assign(self, thread: Pid) -> io::Result<()> {
        let (one, other, policy) = match self {
            Self::Own(core) => (core, core, libc::SCHED_OTHER),
            Self::TakingTurns(core) => (core, core, libc::SCHED_BATCH),
            Self::Either(one, other) => (one, other, libc::SCHED_OTHER),
        };
        let mut cores = CpuSet::new();
        cores.set(one)?;
        cores.set(other)?;
        sched_setaffinity(thread, &cores)?;
        // SAFETY: `sched_param` holds only integers.
        let no_priority = unsafe { std::mem::zeroed() };
        // SAFETY: The call only reads the parameters, which outlive it.
        let outcome = unsafe { libc::sched_setscheduler(thread.as_raw(), policy, &no_priority) };
        Ok(nix::errno::Errno::result(outcome).map(drop)?)
    }
}

/// For this process, and the contestants that it starts.
pub(crate) fn raise_descriptor_limit() -> Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).context("cannot raise the descriptor limit")
}

/// The value in the line `NAME: VALUE` of a file in `/proc`.
pub(crate) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(key, _)| key.trim() == name)?;
    Some(value.trim())
}
