use std::fmt;

/// How a group ended, and what its shutdown cut off.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShutdownReport {
    pub(crate) timed_out: bool,
    pub(crate) dropped_tasks: usize,
    pub(crate) aborted_connections: usize,
    pub(crate) abandoned_jobs: usize,
    pub(crate) unreleased_guards: usize,
    pub(crate) stuck_loops: Vec<usize>,
    pub(crate) failures: Vec<(usize, String)>,
}

impl ShutdownReport {
    /// Whether nothing was cut off: every accepted task and blocking job ran to its end, every
    /// connection closed in order, every guard was waited for, and no loop failed.
    pub fn is_clean(&self) -> bool {
        *self == Self::default()
    }

    /// Whether work was still holding the shutdown when the timeout passed.
    pub fn timed_out(&self) -> bool {
        self.timed_out
    }

    /// Tasks and blocking jobs that were accepted and never began. Their promises ended as cancelled.
    pub fn dropped_tasks(&self) -> usize {
        self.dropped_tasks
    }

    /// Connections that were still open at the end.
    pub fn aborted_connections(&self) -> usize {
        self.aborted_connections
    }

    /// Blocking jobs that were still running at the end. Nothing stops them but the process's exit.
    pub fn abandoned_jobs(&self) -> usize {
        self.abandoned_jobs
    }

    /// [Guards](crate::ShutdownGuard) that were still held when the group stopped waiting for them.
    pub fn unreleased_guards(&self) -> usize {
        self.unreleased_guards
    }

    /// The indices of the loops that were still inside user code after the timeout. Each ends when
    /// that code returns; what it then drops is not counted here.
    pub fn stuck_loops(&self) -> &[usize] {
        &self.stuck_loops
    }

    /// The index of each loop that failed, with the cause.
    pub fn failures(&self) -> impl ExactSizeIterator<Item = (usize, &str)> {
        self.failures.iter().map(|(index, why)| (*index, &**why))
    }

    pub(super) fn merge(&mut self, of_one_loop: Self) {
        self.timed_out |= of_one_loop.timed_out;
        self.dropped_tasks += of_one_loop.dropped_tasks;
        self.aborted_connections += of_one_loop.aborted_connections;
        self.failures.extend(of_one_loop.failures);
    }
}

impl fmt::Display for ShutdownReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_clean() {
            return f.write_str("the group shut down cleanly");
        }
        let how = if self.timed_out { "timed out" } else { "ended" };
        let (tasks, connections) = (self.dropped_tasks, self.aborted_connections);
        write!(
            f,
            "the shutdown {how}: {tasks} tasks dropped, {connections} connections aborted"
        )?;
        if self.abandoned_jobs > 0 {
            write!(f, ", {} blocking jobs abandoned", self.abandoned_jobs)?;
        }
        if self.unreleased_guards > 0 {
            write!(f, ", {} guards still held", self.unreleased_guards)?;
        }
        for index in &self.stuck_loops {
            write!(f, "; loop {index} is stuck")?;
        }
        self.failures()
            .try_for_each(|(index, why)| write!(f, "; loop {index} failed: {why}"))
    }
}
