//! What the controller remembers of a Service between passes. It paces retries, words events and
//! avoids what the cloud has refused: after a restart the same end is reached without it.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use prometheus_client::metrics::gauge::Gauge;
use tokio::time::Instant;

use super::{
    desired::Desired,
    finding::Finding,
    monitor_rollout::MonitorWatch,
    observed::{Pacing, Part, Refusals},
    plan::addresses,
};
use crate::{
    cluster::{IpFamily, Node, Service},
    runtime::Backoff,
};

/// A create is the dearest thing that we can ask of a cloud, so failed ones are repeated slowly.
const CREATE_BACKOFF: Backoff =
    Backoff { first: Duration::from_secs(5), most: Duration::from_secs(300) };

/// A little quicker than the retries of a Service with a problem, so that each finds it due.
const RESEND_BACKOFF: Backoff =
    Backoff { first: Duration::from_secs(10), most: Duration::from_secs(240) };
/// OVN leaves some parts pending for good.
const PENDING_PARTS_PATIENCE: Duration = Duration::from_secs(120);

/// Why the cloud is being changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Service,
    Nodes,
    /// Nothing has changed on our side since all was in order.
    Drift,
}

pub struct Memory {
    /// The Service as the last pass left it.
    pub service: Arc<Service>,
    nodes: Option<u64>,
    /// When the next pass is needed even if nothing changes. None is never.
    pub due: Option<Instant>,
    pub cause: Cause,
    /// Whether an event has said that work has begun.
    pub announced: bool,
    /// What has been done since then.
    pub done: Vec<String>,
    pub reported: BTreeSet<Finding>,
    /// Passes in a row that failed or found a problem.
    pub setbacks: u32,
    /// Passes in a row that made no progress for another reason.
    pub idle_passes: u32,
    pub waiting_since: Option<Instant>,
    /// When we first saw it, if it has had no address since.
    pub unserved_since: Option<Instant>,
    /// Whether a create may be in flight whose reply we never got.
    pub create_in_doubt: bool,
    pub refusals: Refusals,
    failed_creates: u32,
    pub create_not_before: Option<Instant>,
    parts_pending_since: Option<Instant>,
    /// How often each part has been sent again, and when it may be next.
    resent: BTreeMap<Part, (u32, Instant)>,
    pub monitor: MonitorWatch,
    counted: Option<Gauge>,
}

impl Memory {
    pub fn new(service: &Arc<Service>) -> Self {
        Self {
            service: service.clone(),
            nodes: None,
            due: None,
            cause: Cause::Service,
            announced: false,
            done: Vec::new(),
            reported: BTreeSet::new(),
            setbacks: 0,
            idle_passes: 0,
            waiting_since: None,
            unserved_since: service.ingress.is_empty().then(Instant::now),
            create_in_doubt: service.has_finalizer && service.ingress.is_empty(),
            refusals: Refusals::default(),
            failed_creates: 0,
            create_not_before: None,
            parts_pending_since: None,
            resent: BTreeMap::new(),
            monitor: MonitorWatch::default(),
            counted: None,
        }
    }

    /// Takes note of what has changed since the last pass, and says whether another is needed.
    pub fn needs_pass(&mut self, desired: &Desired, manages_groups: bool) -> bool {
        let (old, new) = (&self.service, &desired.service);
        let is_edited = old.spec != new.spec
            || old.meta.annotations != new.meta.annotations
            || old.meta.deleting != new.meta.deleting;
        let is_tampered_with = old.has_finalizer != new.has_finalizer
            || old.ingress != new.ingress
            || old.ready != new.ready;
        let nodes = Some(fingerprint(desired, manages_groups));
        let nodes_changed = std::mem::replace(&mut self.nodes, nodes) != nodes;
        if is_edited {
            self.announced &= old.wants_load_balancer() == new.wants_load_balancer();
            (self.cause, self.setbacks, self.create_not_before) = (Cause::Service, 0, None);
            let refusals = &mut self.refusals;
            (refusals.attach, refusals.source_ranges, refusals.monitor) = (None, None, None);
        } else if nodes_changed && self.cause == Cause::Drift {
            self.cause = Cause::Nodes;
        }
        self.service = desired.service.clone();
        is_edited
            || is_tampered_with
            || nodes_changed
            || self.due.is_some_and(|due| due <= Instant::now())
    }

    /// Returns how long Octavia has been busy with the latest step.
    pub fn keep_waiting(&mut self) -> Duration {
        self.waiting_since.get_or_insert_with(Instant::now).elapsed()
    }

    /// Many quick steps in a row are not one long wait.
    pub fn made_progress(&mut self) {
        (self.idle_passes, self.waiting_since) = (0, None);
    }

    pub fn pacing(&self) -> Pacing {
        let resting = self.resent.iter().filter(|(_, (_, due))| Instant::now() < *due);
        Pacing {
            parts_are_overdue: self
                .parts_pending_since
                .is_some_and(|since| since.elapsed() >= PENDING_PARTS_PATIENCE),
            resting: resting.map(|(part, _)| part.clone()).collect(),
            ..Pacing::default()
        }
    }

    pub fn saw_parts(&mut self, some_are_pending: bool) {
        let since = self.parts_pending_since.unwrap_or_else(Instant::now);
        self.parts_pending_since = some_are_pending.then_some(since);
    }

    pub fn resent(&mut self, part: Part) {
        let times = self.resent.get(&part).map_or(1, |(times, _)| times.saturating_add(1));
        self.resent.insert(part, (times, Instant::now() + RESEND_BACKOFF.after(times)));
    }

    pub fn may_create(&self) -> bool {
        self.create_not_before.is_none_or(|time| time <= Instant::now())
    }

    pub fn create_failed(&mut self) {
        self.failed_creates = self.failed_creates.saturating_add(1);
        self.create_not_before = Some(Instant::now() + CREATE_BACKOFF.after(self.failed_creates));
    }

    pub fn all_is_well(&mut self) {
        (self.cause, self.announced, self.setbacks) = (Cause::Drift, false, 0);
        // Each try at a monitor rewrites the members, so a refused one waits for an edit.
        self.refusals = Refusals { monitor: self.refusals.monitor.take(), ..Refusals::default() };
        (self.failed_creates, self.create_not_before) = (0, None);
        self.resent.clear();
        self.done.clear();
    }

    /// Counts the Service in this gauge, and no longer in the one before.
    pub fn count_in(&mut self, gauge: Gauge) {
        gauge.inc();
        if let Some(old) = self.counted.replace(gauge) {
            old.dec();
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(gauge) = &self.counted {
            gauge.dec();
        }
    }
}

/// Changes when the members, the managed group's ports or the default source ranges might, and
/// when the first or last node of the cluster gets or loses its addresses.
fn fingerprint(desired: &Desired, manages_groups: bool) -> u64 {
    let mut hasher = DefaultHasher::new();
    let has_address = |node: &&Arc<Node>| addresses(node, desired.family).next().is_some();
    for node in desired.nodes.iter().filter(has_address) {
        (node.name(), &node.provider_id).hash(&mut hasher);
        node.addresses.iter().for_each(|entry| (entry.kind, &entry.address).hash(&mut hasher));
    }
    desired.cluster_nodes.iter().any(|node| has_address(&node)).hash(&mut hasher);
    // A node that is no member keeps the group, or its place in a pool that has no other.
    if manages_groups || desired.nodes.is_empty() {
        desired.cluster_nodes.iter().for_each(|node| node.provider_id.hash(&mut hasher));
    }
    if desired.internal == Ok(true) && desired.families().any(|it| it == IpFamily::V6) {
        desired.pod_ranges().hash(&mut hasher);
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::time::advance;

    use super::*;
    use crate::{cluster::Object, fixtures::parse};

    #[tokio::test(start_paused = true)]
    async fn a_wait_is_counted_from_the_latest_step() {
        let wire = json!({"metadata": {"name": "web"}, "spec": {"type": "LoadBalancer"}});
        let mut memory = Memory::new(&Arc::new(Service::from_wire(parse(wire)).unwrap()));
        let step = Duration::from_secs(20);
        for _ in 0..3 {
            assert_eq!(memory.keep_waiting(), Duration::ZERO);
            advance(step).await;
            assert_eq!(memory.keep_waiting(), step);
            memory.made_progress();
        }
    }
}
