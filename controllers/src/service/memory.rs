//! What the controller remembers of a Service between passes, to schedule the next one, pace
//! retries and word events. A restart loses it, which costs only extra passes.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use kube_support::Backoff;
use load_balancer::{apply::History, finding::Finding, observe::Fingerprint};
use openstack_client::LoadBalancerId;
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::Instant;

use super::{
    annotations::ADOPT,
    edits::{is_edit, is_overwritten},
    other_services::is_replacing,
    rollout::monitor::DefaultMonitorState,
    rollout::replacement::ReplacementState,
    secrets::KeyPairs,
    status::health::ShownHealth,
};
use crate::{cluster::Service, telemetry::NotReadySeries};

/// This many external changes in a row get a pass at once. Later ones back off.
const EXTERNAL_CHANGES_WITHOUT_BACKOFF: u32 = 3;
const EXTERNAL_CHANGE_BACKOFF: Backoff =
    Backoff::new(Duration::from_secs(5), Duration::from_secs(300));
/// After this long without such a change, the count starts again.
const COUNT_RESETS_AFTER: Duration = Duration::from_secs(60);

/// Why the cloud is being changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Service,
    Nodes,
    /// Neither the Service nor the nodes have changed, so someone has changed the cloud.
    Drift,
}

pub struct Memory {
    /// The Service as the last pass left it.
    pub service: Arc<Service>,
    backends: Option<u64>,
    /// The fingerprints of the certificates in its Secrets.
    certificates: Vec<String>,
    /// When the next pass is needed even if nothing changes. None is never.
    pub due: Option<Instant>,
    pub cause: Cause,
    pub history: History,
    /// What the pass under way has seen, if the shared drift check can take over from it.
    pub settled_fingerprint: Option<Fingerprint>,
    /// Whether Octavia is still at work on the tags of a takeover.
    pub is_adopting: bool,
    pub monitor: DefaultMonitorState,
    pub replacement: ReplacementState,
    pub health: ShownHealth,
    external_changes: ExternalChanges,

    /// Whether an event has said that work has begun.
    pub is_announced: bool,
    /// What has been done since then.
    pub steps_taken: Vec<String>,
    pub reported: BTreeSet<Finding>,
    /// A load balancer that is gone and needs no further event, since we deleted it or said so.
    pub known_gone: Option<LoadBalancerId>,
    /// Whether the drift that is being repaired has been counted.
    pub is_drift_counted: bool,
    /// Passes in a row that failed or found a problem.
    pub failed_passes: u32,
    /// Passes in a row that made no progress for another reason.
    pub idle_passes: u32,
    pub waiting_since: Option<Instant>,
    /// When we first saw the Service, if it has had no address since.
    pub unserved_since: Option<Instant>,
    gauge: Option<Gauge>,
    pub not_ready: Option<NotReadySeries>,
}

/// Changes to a Service that are no edit, such as a tool's or another controller's undoing of our
/// writes. If each led to a pass at once, the two sides would loop.
#[derive(Default)]
struct ExternalChanges {
    count: u32,
    /// When the last such change got its pass.
    last: Option<Instant>,
    /// Set while one is waiting for its pass.
    due: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Trigger {
    pub needs_pass: bool,
    /// Whether our writes are undone so often that rewriting them has just been put off.
    pub is_contested: bool,
}

impl Memory {
    pub fn new(service: &Arc<Service>) -> Self {
        let mut history = History::default();
        history.create_may_be_in_flight = service.has_finalizer && service.ingress.is_empty();
        Self {
            service: service.clone(),
            backends: None,
            certificates: Vec::new(),
            due: None,
            cause: Cause::Service,
            history,
            settled_fingerprint: None,
            is_adopting: false,
            monitor: DefaultMonitorState::default(),
            replacement: ReplacementState::new(is_replacing(service)),
            health: ShownHealth::default(),
            external_changes: ExternalChanges::default(),
            is_announced: false,
            steps_taken: Vec::new(),
            reported: BTreeSet::new(),
            known_gone: None,
            is_drift_counted: false,
            failed_passes: 0,
            idle_passes: 0,
            waiting_since: None,
            unserved_since: service.ingress.is_empty().then(Instant::now),
            gauge: None,
            not_ready: None,
        }
    }

    /// Takes note of what has changed since the last pass. `backends` is their hash.
    pub fn note_changes(&mut self, new: &Service, backends: u64) -> Trigger {
        let old = self.service.clone();
        let backends_changed = self.backends.replace(backends) != Some(backends);
        let asks_to_adopt = new.meta.annotation(ADOPT.key) != old.meta.annotation(ADOPT.key);
        let (is_edited, is_overwritten) =
            (is_edit(&old, new) || asks_to_adopt, is_overwritten(&old, new));
        let is_external_change =
            !is_edited && (is_overwritten || old.meta.annotations != new.meta.annotations);
        let is_put_off = is_external_change && self.external_changes.note();
        let is_external_change_due =
            is_external_change && self.external_changes.due <= Some(Instant::now());

        // A person may change any annotation in order to have a failure tried again.
        if is_edited
            || (is_external_change_due
                && !self.is_contested()
                && old.meta.annotations != new.meta.annotations)
        {
            self.is_announced &= old.wants_load_balancer() == new.wants_load_balancer();
            (self.cause, self.failed_passes) = (Cause::Service, 0);
            self.history.forget_failures();
        } else if backends_changed {
            self.history.forget_backends();
            if self.cause == Cause::Drift {
                self.cause = Cause::Nodes;
            }
        }
        if !is_external_change {
            self.external_changes.due = None;
        }
        let is_due = self.due.is_some_and(|due| due <= Instant::now());
        Trigger {
            needs_pass: is_edited || is_external_change_due || backends_changed || is_due,
            is_contested: is_put_off && is_overwritten,
        }
    }

    /// A renewal changes the cloud as an edit does, and is no drift.
    pub fn note_certificates(&mut self, key_pairs: &KeyPairs) {
        let fingerprints = key_pairs.values().flatten().map(|it| it.fingerprint.clone()).collect();
        if std::mem::replace(&mut self.certificates, fingerprints) != self.certificates {
            self.cause = Cause::Service;
        }
    }

    /// A pass has ended, and has left the Service as given.
    pub fn note_pass(&mut self, service: Arc<Service>, next_pass: Option<Duration>) {
        self.service = service;
        self.due = next_pass.and_then(|delay| Instant::now().checked_add(delay));
        if self.external_changes.due.take().is_some() {
            self.external_changes.last = Some(Instant::now());
        }
    }

    /// Whether the Service has had a pass, and then wanted a load balancer.
    pub fn is_served(&self) -> bool {
        self.backends.is_some() && self.service.wants_load_balancer()
    }

    pub fn next_pass(&self) -> Option<Instant> {
        self.due.into_iter().chain(self.external_changes.due).min()
    }

    pub fn is_contested(&self) -> bool {
        let ExternalChanges { count, last, .. } = self.external_changes;
        count > EXTERNAL_CHANGES_WITHOUT_BACKOFF
            && last.is_some_and(|last| {
                last.elapsed() < EXTERNAL_CHANGE_BACKOFF.longest() + COUNT_RESETS_AFTER
            })
    }

    /// Returns how long Octavia has been busy with the latest step.
    pub fn waiting_time(&mut self) -> Duration {
        self.waiting_since.get_or_insert_with(Instant::now).elapsed()
    }

    /// Many quick steps in a row are not one long wait.
    pub fn note_progress(&mut self) {
        (self.idle_passes, self.waiting_since) = (0, None);
    }

    pub fn forget_problems(&mut self) {
        (self.cause, self.is_announced, self.failed_passes) = (Cause::Drift, false, 0);
        self.is_drift_counted = false;
        self.history.forget_problems();
        self.steps_taken.clear();
    }

    /// Counts the Service in this gauge, and no longer in the one before.
    pub fn set_state_gauge(&mut self, gauge: Gauge) {
        gauge.inc();
        if let Some(old) = self.gauge.replace(gauge) {
            old.dec();
        }
    }
}

impl ExternalChanges {
    /// Counts an external change. Returns true if its pass is delayed by the backoff.
    fn note(&mut self) -> bool {
        if self.due.is_some() {
            return false;
        }
        let is_in_a_row = self.last.is_some_and(|last| last.elapsed() < COUNT_RESETS_AFTER);
        self.count = if is_in_a_row { self.count.saturating_add(1) } else { 1 };
        let excess = self.count.saturating_sub(EXTERNAL_CHANGES_WITHOUT_BACKOFF);
        let delay = if excess > 0 { EXTERNAL_CHANGE_BACKOFF.after(excess) } else { Duration::ZERO };
        self.due = Some(Instant::now() + delay);
        excess > 0
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(gauge) = &self.gauge {
            gauge.dec();
        }
    }
}

#[cfg(test)]
mod tests {
    use kube_support::Object;
    use serde_json::json;
    use tokio::time::advance;

    use super::*;
    use crate::fixtures::parse;

    #[tokio::test(start_paused = true)]
    async fn a_wait_is_counted_from_the_latest_step() {
        let wire = json!({"metadata": {"name": "web"}, "spec": {"type": "LoadBalancer"}});
        let mut memory = Memory::new(&Arc::new(Service::from_wire(parse(wire)).unwrap()));
        let step = Duration::from_secs(20);
        for _ in 0..3 {
            assert_eq!(memory.waiting_time(), Duration::ZERO);
            advance(step).await;
            assert_eq!(memory.waiting_time(), step);
            memory.note_progress();
        }
    }
}
