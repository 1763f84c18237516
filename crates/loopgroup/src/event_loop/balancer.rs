//! Decides which channels leave a hot loop.
//!
//! It has no timer. A loop looks at the others while it charges its own channels, so an idle one
//! is never woken. Three rules keep it from flapping: the gap must last two windows, no channel
//! moves unless that narrows the gap, and a group makes one round of moves at a time.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use loopgroup_core::Token;

use crate::sync::primitives::lock;

/// The busy share from which a loop sheds channels.
const HOT: f64 = 0.6;
/// How much busier it must be than the least busy loop.
const MIN_GAP: f64 = 0.3;
/// Windows in a row in which both must hold.
const HOT_WINDOWS: u32 = 2;
/// A window stays open for this many runs of channels, or one slow run would look like all the load.
const MIN_RUNS: usize = 8;

/// What the balancer reads of a loop.
pub(crate) trait Balanced {
    fn index(&self) -> usize;
    fn busy_time(&self) -> Duration;
    fn has_ended(&self) -> bool;
}

/// What the loops of a balanced group share.
pub(crate) struct Balancer<L> {
    window: Duration,
    loops: OnceLock<Vec<Weak<L>>>,
    /// By loop. Only that loop takes the lock.
    ledgers: OnceLock<Vec<CachePadded<Mutex<Ledger>>>>,
    /// Measurements that began before this may not show the last moves yet.
    settled_at: Mutex<Instant>,
}

/// One loop's measurements.
#[derive(Default)]
struct Ledger {
    /// When the window began, and each loop's busy time then.
    began: Option<(Instant, Vec<Duration>)>,
    costs: HashMap<Token, Duration>,
    runs: usize,
    hot_windows: u32,
    /// To which loop each goes when it is next charged, which is soon for a busy one.
    leaving: HashMap<Token, usize>,
}

impl<L: Balanced> Balancer<L> {
    pub(crate) fn new(window: Duration) -> Self {
        Self {
            window: window.clamp(Duration::from_millis(1), Duration::from_secs(3600)),
            loops: OnceLock::new(),
            ledgers: OnceLock::new(),
            settled_at: Mutex::new(Instant::now()),
        }
    }

    pub(crate) fn watch<'a>(&self, loops: impl Iterator<Item = &'a Arc<L>>)
    where
        L: 'a,
    {
        let loops = self
            .loops
            .get_or_init(|| loops.map(Arc::downgrade).collect());
        self.ledgers
            .get_or_init(|| loops.iter().map(|_| CachePadded::default()).collect());
    }

    /// Notes that a movable channel has run since `began`, and returns where it should go.
    pub(crate) fn charge(&self, here: &L, token: Token, began: Instant) -> Option<Arc<L>> {
        let now = Instant::now();
        let mut ledger = lock(&self.ledgers.get()?[here.index()]);
        *ledger.costs.entry(token).or_default() += now - began;
        ledger.runs += 1;
        let is_over = |(at, _): &(Instant, _)| now - *at >= self.window && ledger.runs >= MIN_RUNS;
        if ledger.began.as_ref().is_none_or(is_over) {
            self.close_window(&mut ledger, here.index(), now);
        }
        self.loops.get()?[ledger.leaving.remove(&token)?].upgrade()
    }

    #[cold]
    fn close_window(&self, ledger: &mut Ledger, here: usize, now: Instant) {
        let loops = self.loops.get().map_or(&[][..], Vec::as_slice);
        let busy_time = |it: &Weak<L>| it.upgrade().map(|it| it.busy_time());
        let busy: Vec<_> = loops
            .iter()
            .map(|it| busy_time(it).unwrap_or_default())
            .collect();
        let costs = std::mem::take(&mut ledger.costs);
        ledger.runs = 0;
        ledger.leaving.clear();
        let Some((began, before)) = ledger.began.replace((now, busy.clone())) else {
            return;
        };
        let share = |index: usize| {
            let worked = busy[index].saturating_sub(before[index]);
            worked.div_duration_f64(now - began).min(1.0)
        };
        let is_live = |index: &usize| loops[*index].upgrade().is_some_and(|it| !it.has_ended());
        let live = (0..loops.len()).filter(is_live);
        let Some(coolest) = live.min_by(|a, b| share(*a).total_cmp(&share(*b))) else {
            return;
        };
        let gap = share(here) - share(coolest);
        let mut settled_at = lock(&self.settled_at);
        let is_hot = share(here) >= HOT && gap >= MIN_GAP && began >= *settled_at;
        ledger.hot_windows = if is_hot {
            ledger.hot_windows.saturating_add(1)
        } else {
            0
        };
        if ledger.hot_windows >= HOT_WINDOWS {
            let leaving = pick(costs, gap / share(here)).map(|it| (it, coolest));
            ledger.leaving.extend(leaving);
            if !ledger.leaving.is_empty() {
                *settled_at = now + self.window;
            }
        }
    }
}

/// The costliest channels that close a gap of `gap` times the whole cost. Moving a channel narrows
/// the gap by twice its cost, so one that would mostly turn the gap around stays.
fn pick(costs: HashMap<Token, Duration>, gap: f64) -> impl Iterator<Item = Token> {
    let mut gap = costs.values().sum::<Duration>().as_secs_f64() * gap;
    let mut costs: Vec<_> = costs.into_iter().collect();
    costs.sort_by_key(|(_, cost)| std::cmp::Reverse(*cost));
    costs.into_iter().filter_map(move |(token, cost)| {
        let cost = cost.as_secs_f64();
        (cost < 0.75 * gap)
            .then(|| gap -= 2.0 * cost)
            .map(|()| token)
    })
}
