//! Replaces load balancers one at a time, and keeps the time for each. The planner decides the rest.

use std::time::Duration;

use kube_support::Key;
use load_balancer::{feedback::ReplacementProgress, plan::ReplacementStage};
use tokio::time::Instant;

use super::{monitor::trial_period, queue::RolloutQueue};

/// How often a replacement is looked at while nothing else would wake its Service.
const RECHECK: Duration = Duration::from_secs(5);
const SLOW_RECHECK: Duration = Duration::from_secs(60);
/// A Service gives up its turn once its probes have failed for this long after their trial.
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
/// The same for Octavia's work. Booting an amphora can take minutes.
const OCTAVIA_TIMEOUT: Duration = Duration::from_secs(600);

/// Stalled replacements hold quota, and this many point to a mistake that the next would repeat.
const MOST_UNFINISHED: usize = 3;

pub struct ReplacementState {
    stage: ReplacementStage,
    /// When the stage began or, while the Service waits in line, its latest pass.
    since: Instant,
    keep_period: Duration,
    is_halted: bool,
}

impl ReplacementState {
    /// One that `has_begun` keeps its turn until a plan has found its stage.
    pub fn new(has_begun: bool) -> Self {
        let stage = if has_begun { ReplacementStage::Building } else { ReplacementStage::None };
        Self { stage, since: Instant::now(), keep_period: Duration::ZERO, is_halted: false }
    }

    /// Takes note of the stage that a plan has found, and says what the replacement may do now.
    /// `others` counts the other Services whose replacements have begun.
    pub fn note_plan(
        &mut self,
        stage: &ReplacementStage,
        keep_period: Duration,
        (queue, key): (&RolloutQueue, &Key),
        others: impl FnOnce() -> usize,
    ) -> ReplacementProgress {
        use ReplacementStage::{Building, Busy, Probing, Wanted};
        let (stage, goes_on) = match (stage, &self.stage) {
            (Busy, earlier @ (Building | Probing { .. })) => (earlier.clone(), true),
            (Busy, _) => (Building, false),
            (Probing { id, .. }, Probing { id: earlier, .. }) => (stage.clone(), id == earlier),
            (stage, earlier) => (stage.clone(), stage == earlier),
        };
        let since = if goes_on { self.since } else { Instant::now() };
        *self = Self { stage, since, keep_period, is_halted: false };
        if self.stage == (Wanted { current_has_failed: true }) {
            queue.join_next(key);
        }
        self.is_halted =
            self.stage == (Wanted { current_has_failed: false }) && others() >= MOST_UNFINISHED;
        let has_turn = self.wants_turn() && queue.join_and_is_first(key);
        if matches!(self.stage, Wanted { .. }) && !has_turn {
            self.since = Instant::now();
        }
        ReplacementProgress {
            has_turn,
            has_waited: self.wait_left().is_some_and(|it| it.is_zero()),
        }
    }

    /// How long the stage lasts at least. None for one that waits for no timer.
    fn wait(&self) -> Option<Duration> {
        match &self.stage {
            ReplacementStage::Probing { timings, .. } => {
                Some(timings.iter().copied().map(trial_period).max().unwrap_or_default())
            }
            ReplacementStage::Keeping(_) => Some(self.keep_period),
            _ => None,
        }
    }

    fn wait_left(&self) -> Option<Duration> {
        Some(self.wait()?.saturating_sub(self.since.elapsed()))
    }

    /// A Service that is stuck must not hold up the others.
    fn is_stalled(&self) -> bool {
        let patience = match self.stage {
            ReplacementStage::Probing { is_healthy: false, .. } => PROBE_TIMEOUT,
            _ => OCTAVIA_TIMEOUT,
        };
        self.since.elapsed() > self.wait().unwrap_or_default().saturating_add(patience)
    }

    fn wants_turn(&self) -> bool {
        match self.stage {
            ReplacementStage::None => false,
            ReplacementStage::Wanted { .. } => !self.is_halted,
            ReplacementStage::Probing { is_healthy: true, .. } => true,
            _ => !self.is_stalled(),
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.stage != ReplacementStage::None
    }

    /// When the replacement is to be looked at again, unless Octavia or the line wakes it.
    pub fn next_check(&self) -> Option<Duration> {
        let recheck = if self.is_stalled() { SLOW_RECHECK } else { RECHECK };
        match self.wait_left() {
            Some(Duration::ZERO) => Some(recheck),
            Some(left) => Some(left.min(recheck)),
            None => self.is_under_way().then_some(SLOW_RECHECK),
        }
    }

    /// Gives up the turn once it is of no use, or the cloud `has_refused` the next step. Returns the
    /// Service whose turn has come by that.
    pub fn end_turn(&self, queue: &RolloutQueue, key: &Key, has_refused: bool) -> Option<Key> {
        let is_held_up = queue.is_first(key) && (has_refused || self.is_stalled());
        if is_held_up || !self.wants_turn() { queue.leave(key) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use openstack_client::load_balancer::MonitorTiming;
    use tokio::time::advance;

    use super::*;

    const KEEP: Duration = Duration::from_secs(60);

    fn key(name: &str) -> Key {
        Key { namespace: None, name: name.into() }
    }

    fn probing(is_healthy: bool) -> ReplacementStage {
        let timing = MonitorTiming { delay: 5, timeout: 3, max_retries: 1, max_retries_down: 3 };
        ReplacementStage::Probing { id: "new".parse().unwrap(), timings: vec![timing], is_healthy }
    }

    #[tokio::test(start_paused = true)]
    async fn probes_get_their_whole_time_also_across_member_updates_but_anew_after_a_new_port() {
        let (mut state, queue) = (ReplacementState::new(false), RolloutQueue::default());
        let mut after = async |seconds, stage: ReplacementStage| {
            advance(Duration::from_secs(seconds)).await;
            state.note_plan(&stage, KEEP, (&queue, &key("web")), || 0).has_waited
        };
        assert!(!after(0, probing(true)).await);
        assert!(!after(20, ReplacementStage::Busy).await);
        assert!(!after(12, probing(true)).await);
        assert!(after(1, probing(true)).await);
        assert!(!after(1, ReplacementStage::Building).await);
        assert!(!after(60, probing(true)).await);
    }

    #[tokio::test]
    async fn a_rescue_is_next_in_line_and_begins_although_other_replacements_have_stalled() {
        let queue = RolloutQueue::default();
        let has_turn = |name, current_has_failed, others| {
            let (mut state, key) = (ReplacementState::new(false), key(name));
            state
                .note_plan(
                    &ReplacementStage::Wanted { current_has_failed },
                    KEEP,
                    (&queue, &key),
                    || others,
                )
                .has_turn
        };
        assert!(!has_turn("halted", false, MOST_UNFINISHED));
        assert!(has_turn("first", false, 0) && !has_turn("second", false, 1));
        assert!(!has_turn("failed", true, MOST_UNFINISHED));
        assert_eq!(queue.leave(&key("first")), Some(key("failed")));
    }

    #[tokio::test]
    async fn a_replacement_that_has_begun_keeps_its_turn_through_a_pass_that_finds_no_stage() {
        let queue = RolloutQueue::default();
        ["web", "shop"].into_iter().for_each(|name| queue.join(&key(name)));
        assert_eq!(ReplacementState::new(true).end_turn(&queue, &key("web"), false), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_service_whose_probes_keep_failing_gives_way_and_comes_back_in_line() {
        let (mut state, queue, web) =
            (ReplacementState::new(false), RolloutQueue::default(), key("web"));
        assert!(state.note_plan(&probing(false), KEEP, (&queue, &web), || 0).has_turn);
        assert!(!queue.join_and_is_first(&key("shop")));
        assert_eq!(state.end_turn(&queue, &web, false), None);

        advance(Duration::from_secs(64)).await;
        assert_eq!(state.end_turn(&queue, &web, false), Some(key("shop")));
        assert!(!state.note_plan(&probing(true), KEEP, (&queue, &web), || 0).has_turn);
        assert_eq!(queue.leave(&key("shop")), Some(web));
    }
}
