//! Initializes new nodes, and keeps the addresses and the host label of the others current.
//!
//! One planner does both. They have separate queues, so that a refresh never delays a new node.

mod addresses;
mod apply;
mod labels;
mod observe;
mod plan;
mod preview;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use kube_support::{
    Backoff, Event, EventThrottle, Key, KubeError, Recorder, WorkQueue, Writer, jittered,
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{Instrument, debug, info, info_span, warn};

use self::{
    addresses::AddressError,
    observe::{ServerDetails, observe},
    plan::{Plan, Step, plan},
};
use super::{
    NodeIdentity, NotOurs, Partition, Unmatched, on_latest,
    partition::{Region, RegionBatch},
    run_all,
};
use crate::{
    cluster::{Node, PROVIDED_NODE_IP, REGION_LABEL, UNINITIALIZED_TAINT},
    context::Context,
    regions::Regions,
    settings::NodeSettings,
};

pub(super) use self::preview::preview;

/// Passes start at least this far apart, so that nodes which join together share requests.
const PASS_SPACING: Duration = Duration::from_secs(1);
/// Ports take much memory, so a large batch has them read part by part.
const OBSERVED_AT_ONCE: usize = 500;
/// Long enough for Nova to catch up with Neutron.
const SETTLING_TIME: Duration = Duration::from_secs(10);
/// How long each region may look for a node of unknown region before all are asked together.
const ALL_REGIONS_DELAY: Duration = Duration::from_secs(3);
/// A server may be just about to get its name or its address.
const WHILE_BLOCKED: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));

/// One for each partition.
struct Controller {
    context: Context,
    settings: NodeSettings,
    partition: Arc<Partition>,
    writer: Writer<Node>,
    recorder: Recorder,
    event_throttle: Arc<Mutex<EventThrottle>>,
    new: WorkQueue<Key>,
    refresh: WorkQueue<Key>,
    /// Only for nodes that are new or failing.
    progress: Arc<Mutex<HashMap<Key, RetryState>>>,
}

struct RetryState {
    since: Instant,
    failures: u32,
}

struct SyncOutcome {
    node: Arc<Node>,
    identity: NodeIdentity,
    result: Result<bool, SyncError>,
}

#[derive(Debug, thiserror::Error)]
enum SyncError {
    #[error(transparent)]
    Unmatched(#[from] Unmatched),
    #[error(transparent)]
    AddressError(#[from] AddressError),
    #[error(transparent)]
    Kubernetes(#[from] KubeError),
}

pub(crate) async fn run(
    context: Context,
    regions: Regions,
    client: kube::Client,
    settings: NodeSettings,
) -> Infallible {
    let (recorder, publishing) = Recorder::new(client.clone(), "cloud-node-controller");
    let event_throttle = Arc::default();
    context.nodes.synced().await;
    let mut partitions = Vec::new();
    for partition in Partition::all(&regions) {
        let span = partition.span();
        let controller = Controller {
            partition: Arc::new(partition),
            writer: Writer::new(client.clone(), context.nodes.clone()),
            new: WorkQueue::new("node", &context.telemetry.queues),
            refresh: WorkQueue::new("node_refresh", &context.telemetry.queues),
            progress: Arc::default(),
            event_throttle: Arc::clone(&event_throttle),
            recorder: recorder.clone(),
            settings: settings.clone(),
            context: context.clone(),
        };
        partitions.push(controller.run().instrument(span));
    }
    tokio::select! {
        never = run_all(partitions) => never,
        never = publishing => never,
    }
}

impl Controller {
    async fn run(self) -> Infallible {
        self.watch();
        let NodeSettings { concurrency, refresh_concurrency, .. } = self.settings;
        tokio::select! {
            never = self.new.run_batches(|keys| self.pass(keys, true, concurrency.get())) => never,
            never = self.refresh.run_batches(|keys| self.pass(keys, false, refresh_concurrency.get())) => never,
            never = self.refresh_periodically() => never,
        }
    }

    fn watch(&self) {
        let (new, refresh) = (self.new.clone(), self.refresh.clone());
        let (partition, progress) = (self.partition.clone(), self.progress.clone());
        self.context.nodes.subscribe(move |change| {
            let concerns_us = |node: &Node| partition.has(node) || partition.guess(node).is_some();
            let Some(node) = change.new.filter(|node| concerns_us(node)) else {
                progress.lock().remove(change.key);
                return;
            };
            if change.old.is_some_and(|old| {
                inputs(old) == inputs(node) && partition.has(old) == partition.has(node)
            }) {
                return;
            }
            let queue = if node.has_taint(UNINITIALIZED_TAINT) {
                progress.lock().entry(change.key.clone()).or_insert_with(RetryState::new);
                &new
            } else if change.old.is_none_or(|old| !old.has_taint(UNINITIALIZED_TAINT)) {
                &refresh
            } else {
                return;
            };
            match partition.is_fallback_for(node) {
                true => queue.add_after(change.key.clone(), ALL_REGIONS_DELAY),
                false => queue.add(change.key.clone()),
            }
        });
    }

    /// Queues all nodes at the same moment, so that they share one listing of servers.
    async fn refresh_periodically(&self) -> Infallible {
        loop {
            sleep(jittered(self.settings.refresh_period)).await;
            for node in self.context.nodes.all() {
                self.refresh.add(node.meta.key.clone());
            }
        }
    }

    async fn pass(&self, keys: Vec<Key>, initializing: bool, concurrency: usize) {
        let started = Instant::now();
        let nodes = &self.context.nodes;
        let batch: Vec<_> = (keys.iter().filter_map(|key| nodes.get(key)))
            .filter(|node| node.has_taint(UNINITIALIZED_TAINT) == initializing)
            .filter_map(|node| Some((node.clone(), self.identify(&node)?)))
            .collect();
        if batch.is_empty() {
            return;
        }
        let mut outcomes = Vec::with_capacity(batch.len());
        for found_in in self.partition.find(batch, &nodes.all()).await {
            outcomes.extend(self.sync_all(found_in, concurrency).await);
        }
        self.follow_up(outcomes, initializing);
        sleep_until(started + PASS_SPACING).await;
    }

    async fn sync_all(&self, found_in: RegionBatch<'_>, concurrency: usize) -> Vec<SyncOutcome> {
        let (region, mut found) = (found_in.region, found_in.servers.into_iter());
        let mut outcomes = Vec::with_capacity(found_in.nodes.len());
        for part in found_in.nodes.chunks(OBSERVED_AT_ONCE) {
            let servers = found.by_ref().take(part.len()).collect();
            let all_details =
                observe(&region.cloud, &self.settings.networking, part, servers).await;
            let syncs = stream::iter(part.iter().cloned().zip(all_details).collect::<Vec<_>>())
                .map(|((node, identity), details)| async move {
                    let span = info_span!("node", object = node.name());
                    let result =
                        self.sync(region, &node, &identity, details).instrument(span).await;
                    SyncOutcome { node, identity, result }
                })
                .buffer_unordered(concurrency);
            outcomes.extend(syncs.collect::<Vec<_>>().await);
        }
        outcomes
    }

    fn identify(&self, node: &Node) -> Option<NodeIdentity> {
        let identity = self.partition.identify(node);
        if identity == Err(NotOurs::OtherPartition) {
            return self.partition.guess(node);
        }
        if let Err(reason @ (NotOurs::OtherRegion(_) | NotOurs::Malformed(_))) = &identity
            && node.has_taint(UNINITIALIZED_TAINT)
        {
            self.report(node, reason);
        }
        identity.ok()
    }

    /// Returns whether the node should be looked at again soon.
    async fn sync(
        &self,
        region: &Region,
        node: &Arc<Node>,
        identity: &NodeIdentity,
        details: Result<ServerDetails, Unmatched>,
    ) -> Result<bool, SyncError> {
        let details = &details?;
        let cached = self.context.nodes.get(&node.meta.key);
        let Some(node) = cached.filter(|cached| cached.meta.uid == node.meta.uid) else {
            return Ok(false);
        };
        // The write may take the node out of this partition, and its progress with it.
        let since = self.progress.lock().get(&node.meta.key).map(|progress| progress.since);
        let write = |node: Arc<Node>| async move {
            // If it no longer fits, that change has queued the node again.
            if !identity.still_fits(&node, &details.server.id) {
                return Ok(Plan::default());
            }
            let plan = plan(&node, details, &self.settings, region.cloud.region(), region.role);
            apply::apply(&self.writer, node, &plan.steps).await.map(|()| plan)
        };
        let Plan { steps, blocked } =
            on_latest(&self.writer, node.clone(), write).await?.unwrap_or_default();
        if steps.contains(&Step::RemoveTaint) {
            self.recorder.record(&*node, Event::normal("Synced", "Node synced successfully"));
            if let Some(since) = since {
                self.context.telemetry.became_ready("node", since.elapsed());
            }
        } else {
            steps.iter().for_each(|step| info!("{step}"));
        }
        match blocked {
            Some(blocked) => Err(blocked.into()),
            None => Ok(!steps.is_empty() && details.may_be_stale()),
        }
    }

    /// Nodes that failed alike are due at the very same instant, so that they stay one batch.
    fn follow_up(&self, outcomes: Vec<SyncOutcome>, initializing: bool) {
        self.event_throttle.lock().prune();
        let now = Instant::now();
        let mut delays = HashMap::new();
        let mut unrefreshed = Vec::new();
        for SyncOutcome { node, identity, result } in outcomes {
            let key = node.meta.key.clone();
            let failure = match result {
                Ok(again) => {
                    self.progress.lock().remove(&key);
                    if again {
                        self.refresh.add_at(key, now + SETTLING_TIME);
                    }
                    continue;
                }
                Err(failure) => failure,
            };
            let transient = failure.is_transient();
            match &failure {
                // The partition that asks every region reports this node.
                SyncError::Unmatched(_)
                    if matches!(identity, NodeIdentity::Guess(_)) && !transient =>
                {
                    continue;
                }
                SyncError::Unmatched(_) if matches!(identity, NodeIdentity::Guess(_)) => {}
                _ if initializing => self.report(&node, &failure),
                SyncError::AddressError(reason) => {
                    let message = format!("Cannot update the node's addresses: {reason}");
                    self.recorder
                        .record(&*node, Event::warning("FailedToUpdateAddresses", message));
                }
                SyncError::Unmatched(Unmatched::Cloud(_)) | SyncError::Kubernetes(_) => {
                    unrefreshed.push((key.clone(), failure));
                }
                // A node that has lost its server is the lifecycle controller's business.
                SyncError::Unmatched(reason) => debug!(object = %key, "not refreshed: {reason}"),
            }
            if (initializing || transient) && self.context.nodes.get(&key).is_some() {
                let failures = self.count_failure(&key);
                let backoff = if transient { Backoff::TRANSIENT } else { WHILE_BLOCKED };
                let delay = *delays.entry((transient, failures)).or_insert(backoff.after(failures));
                if initializing { &self.new } else { &self.refresh }.add_at(key, now + delay);
            }
        }
        if let Some((key, error)) = unrefreshed.first() {
            warn!(object = %key, nodes = unrefreshed.len(), %error, "cannot refresh nodes");
        }
    }

    fn count_failure(&self, key: &Key) -> u32 {
        let mut all = self.progress.lock();
        let progress = all.entry(key.clone()).or_insert_with(RetryState::new);
        progress.failures = progress.failures.saturating_add(1);
        progress.failures
    }

    fn report(&self, node: &Node, reason: &impl std::fmt::Display) {
        let message = format!("Cannot initialize the node: {reason}");
        let event = Event::warning("FailedToInitializeNode", message);
        self.event_throttle.lock().record(&self.recorder, node, event);
    }
}

/// What a node's plan depends on, apart from what the plan itself writes.
fn inputs(node: &Node) -> impl PartialEq {
    (
        &node.meta.uid,
        &node.provider_id,
        &node.system_uuid,
        if node.provider_id.is_none() { node.labels.get(REGION_LABEL) } else { None },
        node.meta.annotation(PROVIDED_NODE_IP),
        node.has_taint(UNINITIALIZED_TAINT),
    )
}

impl RetryState {
    fn new() -> Self {
        Self { since: Instant::now(), failures: 0 }
    }
}

impl SyncError {
    fn is_transient(&self) -> bool {
        match self {
            Self::Unmatched(Unmatched::Cloud(error)) => error.is_transient(),
            Self::Kubernetes(error) => error.code() != Some(422),
            Self::Unmatched(_) | Self::AddressError(_) => false,
        }
    }
}
