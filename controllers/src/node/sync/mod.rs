//! Initializes new nodes, and keeps the addresses and the host label of the others current.
//!
//! One planner does both. They have separate queues, so that a refresh never delays a new node.

mod addresses;
mod apply;
mod labels;
mod observe;
mod plan;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use openstack_client::Cloud;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{Instrument, debug, info, info_span, warn};

use self::{
    observe::{Machine, find, observe},
    plan::{Blocked, Plan, Step, plan},
};
use super::{Directory, Identity, Unmatched, Unserved, on_latest};
use crate::{
    Change, Preview,
    cluster::{Key, Node, PROVIDED_NODE_IP, UNINITIALIZED_TAINT},
    runtime::{
        Backoff, Context, Event, KubeError, Recorder, Reminders, WorkQueue, Writer, jittered,
    },
    settings::NodeSettings,
};

/// Passes start at least this far apart, so that nodes which join together share requests.
const PASS_SPACING: Duration = Duration::from_secs(1);
/// Ports take much memory, so a large batch has them read part by part.
const OBSERVED_AT_ONCE: usize = 500;
/// Long enough for Nova to catch up with Neutron.
const SETTLING_TIME: Duration = Duration::from_secs(10);
/// A server may be just about to get its name or its address.
const WHILE_BLOCKED: Backoff =
    Backoff { first: Duration::from_secs(1), most: Duration::from_secs(60) };

struct Controller {
    context: Context,
    settings: NodeSettings,
    directory: Directory,
    writer: Writer<Node>,
    recorder: Recorder,
    reminders: Mutex<Reminders>,
    new: WorkQueue<Key>,
    refresh: WorkQueue<Key>,
    /// Only for nodes that are new or failing.
    progress: Arc<Mutex<HashMap<Key, Progress>>>,
}

struct Progress {
    since: Instant,
    failures: u32,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Unmatched(#[from] Unmatched),
    #[error(transparent)]
    Blocked(#[from] Blocked),
    #[error(transparent)]
    Kubernetes(#[from] KubeError),
}

pub(crate) async fn run(
    context: Context,
    client: kube::Client,
    settings: NodeSettings,
) -> Infallible {
    let (recorder, publishing) = Recorder::new(client.clone(), "cloud-node-controller");
    let this = Controller {
        directory: Directory::new(&context.cloud),
        writer: Writer::new(client, context.nodes.clone()),
        new: WorkQueue::new("node", &context.telemetry),
        refresh: WorkQueue::new("node_refresh", &context.telemetry),
        progress: Arc::default(),
        reminders: Mutex::default(),
        recorder,
        settings,
        context,
    };
    this.context.nodes.synced().await;
    this.watch();
    let NodeSettings { concurrency, refresh_concurrency, .. } = this.settings;
    tokio::select! {
        never = this.new.run_batches(|keys| this.pass(keys, true, concurrency.get())) => never,
        never = this.refresh.run_batches(|keys| this.pass(keys, false, refresh_concurrency.get())) => never,
        never = this.refresh_periodically() => never,
        never = publishing => never,
    }
}

impl Controller {
    fn watch(&self) {
        let (new, refresh, progress) =
            (self.new.clone(), self.refresh.clone(), self.progress.clone());
        self.context.nodes.subscribe(move |change| {
            let Some(node) = change.new else {
                progress.lock().remove(change.key);
                return;
            };
            if change.old.is_some_and(|old| inputs(old) == inputs(node)) {
                return;
            }
            if node.has_taint(UNINITIALIZED_TAINT) {
                progress.lock().entry(change.key.clone()).or_insert_with(Progress::new);
                new.add(change.key.clone());
            } else if change.old.is_none_or(|old| !old.has_taint(UNINITIALIZED_TAINT)) {
                refresh.add(change.key.clone());
            }
        });
    }

    /// All at the same moment, so that they share a listing.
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
        let Context { cloud, nodes, .. } = &self.context;
        let batch: Vec<_> = (keys.iter().filter_map(|key| nodes.get(key)))
            .filter(|node| node.has_taint(UNINITIALIZED_TAINT) == initializing)
            .filter_map(|node| Some((node.clone(), self.identify(&node)?)))
            .collect();
        if batch.is_empty() {
            return;
        }
        let mut found = find(&self.directory, &batch, &nodes.all()).await.into_iter();
        let mut outcomes = Vec::with_capacity(batch.len());
        for part in batch.chunks(OBSERVED_AT_ONCE) {
            let servers = found.by_ref().take(part.len()).collect();
            let machines = observe(cloud, &self.settings.networking, part, servers).await;
            let syncs = stream::iter(part.iter().cloned().zip(machines).collect::<Vec<_>>())
                .map(|((node, identity), machine)| async move {
                    let span = info_span!("node", object = node.name());
                    let outcome = self.sync(&node, &identity, machine).instrument(span).await;
                    (node, outcome)
                })
                .buffer_unordered(concurrency);
            outcomes.extend(syncs.collect::<Vec<_>>().await);
        }
        self.follow_up(outcomes, initializing);
        sleep_until(started + PASS_SPACING).await;
    }

    fn identify(&self, node: &Node) -> Option<Identity> {
        let identity = Identity::of(node, self.context.cloud.region());
        if let Err(reason @ (Unserved::OtherRegion(_) | Unserved::Malformed(_))) = &identity
            && node.has_taint(UNINITIALIZED_TAINT)
        {
            self.report(node, reason);
        }
        identity.ok()
    }

    /// Returns whether the node should be looked at again soon.
    async fn sync(
        &self,
        node: &Arc<Node>,
        identity: &Identity,
        machine: Result<Machine, Unmatched>,
    ) -> Result<bool, Failure> {
        let machine = &machine?;
        let cached = self.context.nodes.get(&node.meta.key);
        let Some(node) = cached.filter(|cached| cached.meta.uid == node.meta.uid) else {
            return Ok(false);
        };
        let write = |node: Arc<Node>| async move {
            // If it no longer fits, that change has queued the node again.
            if !identity.still_fits(&node, &machine.server.id) {
                return Ok(Plan::default());
            }
            let plan = plan(&node, machine, &self.settings, self.context.cloud.region());
            apply::apply(&self.writer, node, &plan.steps).await.map(|()| plan)
        };
        let Plan { steps, blocked } =
            on_latest(&self.writer, node.clone(), write).await?.unwrap_or_default();
        if steps.contains(&Step::RemoveTaint) {
            self.recorder.record(&*node, Event::normal("Synced", "Node synced successfully"));
            if let Some(progress) = self.progress.lock().get(&node.meta.key) {
                self.context.telemetry.became_ready("node", progress.since.elapsed());
            }
        } else {
            steps.iter().for_each(|step| info!("{step}"));
        }
        match blocked {
            Some(blocked) => Err(blocked.into()),
            None => Ok(!steps.is_empty() && machine.may_be_stale()),
        }
    }

    /// Nodes that failed alike get the very same delay, so that they stay one batch.
    fn follow_up(&self, outcomes: Vec<(Arc<Node>, Result<bool, Failure>)>, initializing: bool) {
        self.reminders.lock().prune();
        let mut delays = HashMap::new();
        let mut unrefreshed = Vec::new();
        for (node, outcome) in outcomes {
            let key = node.meta.key.clone();
            let failure = match outcome {
                Ok(again) => {
                    self.progress.lock().remove(&key);
                    if again {
                        self.refresh.add_after(key, SETTLING_TIME);
                    }
                    continue;
                }
                Err(failure) => failure,
            };
            let transient = failure.is_transient();
            match &failure {
                _ if initializing => self.report(&node, &failure),
                Failure::Blocked(reason) => {
                    let message = format!("Cannot update the node's addresses: {reason}");
                    self.recorder
                        .record(&*node, Event::warning("FailedToUpdateAddresses", message));
                }
                Failure::Unmatched(Unmatched::Cloud(_)) | Failure::Kubernetes(_) => {
                    unrefreshed.push((key.clone(), failure));
                }
                // A node that has lost its server is the lifecycle controller's business.
                Failure::Unmatched(reason) => debug!(object = %key, "not refreshed: {reason}"),
            }
            if (initializing || transient) && self.context.nodes.get(&key).is_some() {
                let failures = self.count_failure(&key);
                let backoff = if transient { Backoff::TRANSIENT } else { WHILE_BLOCKED };
                let delay = *delays.entry((transient, failures)).or_insert(backoff.after(failures));
                if initializing { &self.new } else { &self.refresh }.add_after(key, delay);
            }
        }
        if let Some((key, error)) = unrefreshed.first() {
            warn!(object = %key, nodes = unrefreshed.len(), %error, "cannot refresh nodes");
        }
    }

    fn count_failure(&self, key: &Key) -> u32 {
        let mut all = self.progress.lock();
        let progress = all.entry(key.clone()).or_insert_with(Progress::new);
        progress.failures = progress.failures.saturating_add(1);
        progress.failures
    }

    fn report(&self, node: &Node, reason: &impl std::fmt::Display) {
        let message = format!("Cannot initialize the node: {reason}");
        let event = Event::warning("FailedToInitializeNode", message);
        self.reminders.lock().record(&self.recorder, node, event);
    }
}

/// What a node's plan depends on, apart from what the plan itself writes.
fn inputs(node: &Node) -> impl PartialEq {
    (
        &node.meta.uid,
        &node.provider_id,
        &node.system_uuid,
        node.meta.annotation(PROVIDED_NODE_IP),
        node.has_taint(UNINITIALIZED_TAINT),
    )
}

impl Progress {
    fn new() -> Self {
        Self { since: Instant::now(), failures: 0 }
    }
}

impl Failure {
    fn is_transient(&self) -> bool {
        match self {
            Self::Unmatched(Unmatched::Cloud(error)) => error.is_transient(),
            Self::Kubernetes(error) => error.code() != Some(422),
            Self::Unmatched(_) | Self::Blocked(_) => false,
        }
    }
}

/// Adds to the preview of each of `nodes`, which `previews` has in the same order.
pub(super) async fn preview(
    cloud: &Cloud,
    settings: &NodeSettings,
    nodes: &[Arc<Node>],
    previews: &mut [Preview],
) {
    let (mut batch, mut served) = (Vec::new(), Vec::new());
    for (node, preview) in nodes.iter().zip(previews) {
        match Identity::of(node, cloud.region()) {
            Ok(identity) => {
                batch.push((node.clone(), identity));
                served.push(preview);
            }
            Err(reason) => preview.notes.push(format!("left alone: {reason}")),
        }
    }
    let found = find(&Directory::new(cloud), &batch, nodes).await;
    let machines = observe(cloud, &settings.networking, &batch, found).await;
    for (((node, _), machine), preview) in batch.iter().zip(machines).zip(served) {
        let initializing = node.has_taint(UNINITIALIZED_TAINT);
        match machine.map(|machine| plan(node, &machine, settings, cloud.region())) {
            Ok(Plan { steps, blocked }) => {
                preview.changes.extend(steps.iter().map(|step| Change {
                    description: step.to_string(),
                    interrupts_traffic: step.interrupts_traffic(node),
                }));
                preview.error = blocked.map(|reason| reason.to_string());
            }
            Err(reason) if initializing || matches!(reason, Unmatched::Cloud(_)) => {
                preview.error = Some(reason.to_string());
            }
            Err(reason) => preview.notes.push(reason.to_string()),
        }
    }
}
