//! Gives running Services their default monitors one at a time, and watches what each one does.
//! The planner decides what becomes of a monitor, and this module keeps the time for it.

use std::time::Duration;

use k8s_openapi::api::core::v1::Endpoints;
use kube::{Api, api::ListParams};
use kube_support::{Key, KubeError, unless_forbidden};
use load_balancer::{DefaultMonitor, feedback::MonitorRollout};
use openstack_client::load_balancer::MonitorTiming;
use tokio::time::Instant;

use super::queue::RolloutQueue;
use crate::{
    cluster::TrafficPolicy,
    service::{backends::slices_of, desired::Desired},
};

/// An amphora reports its members' health this often.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// How often a monitor is looked at while it may be dropping traffic.
const FAST_RECHECK: Duration = Duration::from_secs(5);
/// How often the monitor of a Service without pods is checked. Its members are rightly down.
const IDLE_RECHECK: Duration = Duration::from_secs(60);
/// Kubernetes goes on calling a crashed node's pods ready for about a minute.
const NODE_FAILURE: Duration = Duration::from_secs(120);

/// What has been seen of one Service's default monitor.
#[derive(Default)]
pub struct DefaultMonitorState {
    state: DefaultMonitor,
    /// Whether the monitor was added to a running Service, which has the turn for it.
    has_turn: bool,
    /// Whether the monitor has been in place, and is being made again.
    is_returning: bool,
    /// The end of the monitor's trial period. If its probes all fail, Octavia shows that by then.
    trial_ends: Option<Instant>,
    /// Since when every member has been down although there are pods.
    down_since: Option<Instant>,
    /// Whether a member has been up after the trial, which shows that probes can get through.
    has_worked: bool,
}

impl DefaultMonitorState {
    /// When the monitor is to be looked at again, if before the next resync.
    pub fn next_check(&self) -> Option<Duration> {
        let DefaultMonitor::InPlace { all_members_are_down, .. } = self.state else { return None };
        match self.trial_left() {
            _ if self.down_since.is_some() => Some(FAST_RECHECK),
            Some(left) if self.has_turn => Some(left.min(FAST_RECHECK)),
            Some(left) => Some(left),
            None => all_members_are_down.then_some(IDLE_RECHECK),
        }
    }

    pub fn was_in_place(&self) -> bool {
        self.is_returning || matches!(self.state, DefaultMonitor::InPlace { .. })
    }

    fn trial_left(&self) -> Option<Duration> {
        self.trial_ends?.checked_duration_since(Instant::now())
    }

    /// How long every member may be down, although there are pods, before the monitor is blamed.
    fn max_down_time(&self, timing: MonitorTiming) -> Duration {
        // A pod that has only just become ready has yet to pass its probes.
        let rise = time_to_show(timing, timing.max_retries);
        if self.has_worked { rise + NODE_FAILURE } else { rise }
    }

    fn needs_turn(&self) -> bool {
        match self.state {
            DefaultMonitor::Queued | DefaultMonitor::Adding => true,
            DefaultMonitor::InPlace { .. } => {
                self.trial_left().is_some() || self.down_since.is_some()
            }
            DefaultMonitor::Absent | DefaultMonitor::Blocked | DefaultMonitor::Failed => false,
        }
    }

    /// Takes note of what a plan has found. Says whether `rollout` has changed, so that the plan
    /// is to be made again.
    pub async fn note_plan(
        &mut self,
        client: &kube::Client,
        queue: &RolloutQueue,
        desired: &Desired,
        state: DefaultMonitor,
        rollout: &mut MonitorRollout,
    ) -> Result<bool, KubeError> {
        let DefaultMonitor::InPlace { timing, all_members_are_down } = state else {
            let key = &desired.service.meta.key;
            let has_turn = state == DefaultMonitor::Queued && queue.join_and_is_first(key);
            let is_returning = state == DefaultMonitor::Adding && self.was_in_place();
            *self = Self { state, has_turn, is_returning, ..Self::default() };
            rollout.has_turn = has_turn;
            return Ok(has_turn);
        };
        self.state = state;
        let trial = trial_period(timing);
        self.trial_ends.get_or_insert_with(|| Instant::now() + trial);
        self.has_worked |= !all_members_are_down && self.trial_left().is_none();
        if !all_members_are_down || has_ready_pods(client, desired).await? == Some(false) {
            self.down_since = None;
            return Ok(false);
        }
        let down_for = self.down_since.get_or_insert_with(Instant::now).elapsed();
        rollout.members_stay_down = down_for >= self.max_down_time(timing);
        Ok(rollout.members_stay_down)
    }

    /// Gives up the turn once the monitor is in place, or the Service `is_held_up` by something
    /// else. Returns the Service whose turn has come by that.
    pub fn end_turn(&mut self, queue: &RolloutQueue, key: &Key, is_held_up: bool) -> Option<Key> {
        let is_on_trial = matches!(self.state, DefaultMonitor::InPlace { .. });
        if self.needs_turn() && (!is_held_up || is_on_trial) {
            return None;
        }
        self.has_turn = false;
        queue.leave(key)
    }
}

/// Whether a member leads to a ready pod of the Service. None if the role doesn't let us know.
async fn has_ready_pods(
    client: &kube::Client,
    desired: &Desired,
) -> Result<Option<bool>, KubeError> {
    let (namespace, name) = (desired.service.namespace(), desired.service.name());
    let is_local = desired.service.spec.external_traffic_policy == TrafficPolicy::Local;
    let is_reached = |node: &Option<String>| {
        let is_member =
            |node: &str| desired.spec.backends.candidates.iter().any(|it| *it.name == *node);
        !is_local || node.as_deref().is_none_or(is_member)
    };
    let action = || format!("read the endpoints of Service {namespace}/{name}");

    let (slices, labels) = slices_of(client, &desired.service.meta.key);
    let of_service = ListParams::default().labels(&labels);
    if let Some(slices) = unless_forbidden(slices.list(&of_service).await, action)? {
        let mut endpoints = slices.items.iter().flat_map(|slice| &slice.endpoints);
        return Ok(Some(endpoints.any(|it| {
            it.conditions.as_ref().and_then(|it| it.ready) != Some(false)
                && is_reached(&it.node_name)
        })));
    }
    // Upstream's role has only the older kind.
    let endpoints = Api::<Endpoints>::namespaced(client.clone(), namespace);
    Ok(unless_forbidden(endpoints.get_opt(name).await, action)?.map(|found| {
        let subsets = found.into_iter().flat_map(|it| it.subsets).flatten();
        subsets.flat_map(|it| it.addresses).flatten().any(|it| is_reached(&it.node_name))
    }))
}

/// By then Octavia shows a member as down if all its probes fail.
pub fn trial_period(timing: MonitorTiming) -> Duration {
    time_to_show(timing, timing.max_retries_down.saturating_add(1))
}

/// How long it takes until Octavia shows the outcome of this many probes.
fn time_to_show(timing: MonitorTiming, probes: u32) -> Duration {
    Duration::from_secs(u64::from(timing.delay) * u64::from(probes) + u64::from(timing.timeout))
        + HEARTBEAT
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_monitor_that_has_worked_outlasts_the_crash_of_the_only_node_with_a_pod() {
        let timing = MonitorTiming { delay: 5, timeout: 3, max_retries: 1, max_retries_down: 3 };
        let max_down_time = |has_worked| {
            DefaultMonitorState { has_worked, ..Default::default() }.max_down_time(timing)
        };
        assert_eq!([max_down_time(false), max_down_time(true)].map(|it| it.as_secs()), [18, 138]);
    }
}
