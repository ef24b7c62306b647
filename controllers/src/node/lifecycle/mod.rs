//! Taints the nodes whose servers are shut down, and deletes those whose servers are gone.
//!
//! The cloud is asked only about nodes that are not Ready, and about all of them together.

mod observe;
mod plan;
mod preview;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use kube::{
    Api,
    api::{DeleteParams, Preconditions},
};
use kube_support::{
    Backoff, Event, EventThrottle, Key, KubeError, Received, Recorder, Uid, WorkQueue, Writer,
};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tracing::{Instrument, info, warn};

use self::{
    observe::{Observation, Observer},
    plan::{Missing, OurTaint, Plan, ServerState, TaintChange, plan, recovery, taints_after},
};
use super::{Partition, on_latest, run_all};
use crate::{
    cluster::{ConditionStatus, Node},
    context::Context,
    regions::Regions,
    settings::LifecycleSettings,
};

pub(super) use self::preview::preview;

/// The longest wait for the second "not found", however long the monitor period is.
const CONFIRMATION_DELAY: Duration = Duration::from_secs(5);
/// Each check of a missing server is a request of its own, so one that is kept is checked seldom.
const RECHECK_KEPT_NODE_AFTER: Duration = Duration::from_secs(60);
const WRITES_AT_ONCE: usize = 10;

struct Controller {
    context: Context,
    settings: LifecycleSettings,
    client: kube::Client,
    writer: Writer<Node>,
    recorder: Recorder,
}

pub(crate) async fn run(
    context: Context,
    regions: Regions,
    client: kube::Client,
    settings: LifecycleSettings,
) -> Infallible {
    let (recorder, publishing) = Recorder::new(client.clone(), "cloud-node-lifecycle-controller");
    let writer = Writer::new(client.clone(), context.nodes.clone());
    let this = Controller { context, settings, client, writer, recorder };
    this.context.nodes.synced().await;

    // A node that is Ready again doesn't wait for the next check, or for the cloud.
    let recovered = WorkQueue::new("node_lifecycle", &this.context.telemetry.queues);
    let queue = recovered.clone();
    this.context.nodes.subscribe(move |change| {
        if change.new.is_some_and(|node| recovery(node) != Plan::Nothing) {
            queue.add(change.key.clone());
        }
    });
    let mut monitors = Vec::new();
    for partition in Partition::all(&regions) {
        let span = partition.span();
        monitors.push(this.monitor(Observer::new(partition)).instrument(span));
    }
    tokio::select! {
        never = run_all(monitors) => never,
        never = recovered.run(WRITES_AT_ONCE, |key| this.recover(&recovered, key)) => never,
        never = publishing => never,
    }
}

impl Controller {
    async fn monitor(&self, mut observer: Observer) -> Infallible {
        let mut kept_since = HashMap::<Uid, Instant>::new();
        let mut event_throttle = EventThrottle::default();
        loop {
            let busy = self.context.telemetry.queues.start_pass("node_lifecycle");
            kept_since.retain(|_, since| since.elapsed() < RECHECK_KEPT_NODE_AFTER);
            event_throttle.prune();
            let due = |node: &Node| !kept_since.contains_key(&node.meta.uid);
            // Nearly always every node is Ready, and copying thousands of them would be wasted.
            let is_any_down = self.context.nodes.any(|node| node.ready != ConditionStatus::True);
            let nodes = if is_any_down { self.context.nodes.all() } else { Vec::new() };
            let observations = observer.check(&nodes, due).await;
            drop(nodes);

            let failures: Vec<_> =
                observations.iter().filter_map(|o| o.server.as_ref().err()).collect();
            if let Some(error) = failures.first() {
                warn!(nodes = failures.len(), %error, "cannot check nodes that are not Ready; keeping them");
            }
            let unconfirmed = (observations.iter()).any(|o| {
                matches!(o.server, Ok(ServerState::Missing(Missing { twice: false, .. })))
            });

            let mut outcomes = stream::iter(observations)
                .map(|Observation { node, server }| async move {
                    let plan = self.act(&node, &server.ok()?).await.ok()?;
                    Some((node, plan))
                })
                .buffer_unordered(WRITES_AT_ONCE);
            while let Some(outcome) = outcomes.next().await {
                if let Some((node, Plan::Keep(server, keep_reason))) = outcome {
                    kept_since.insert(node.meta.uid.clone(), Instant::now());
                    let event = Event::warning("NodeNotDeleted", keep_reason.explain(&server));
                    event_throttle.record(&self.recorder, &*node, event);
                }
            }
            drop(busy);
            let period = self.settings.monitor_period;
            sleep(if unconfirmed { period.min(CONFIRMATION_DELAY) } else { period }).await;
        }
    }

    async fn recover(&self, queue: &WorkQueue<Key>, key: Key) {
        if let Some(node) = self.context.nodes.get(&key)
            && self.act(&node, &ServerState::MayBeUp).await.is_err()
        {
            queue.add_after(key, Backoff::TRANSIENT.after(3));
        }
    }

    /// Plans on the latest version of the node, which may be Ready by now, and reports the outcome.
    async fn act(&self, observed: &Node, server: &ServerState) -> Result<Plan, KubeError> {
        let is_same = |node: &Node| {
            node.meta.uid == observed.meta.uid && node.provider_id == observed.provider_id
        };
        let Some(node) = self.context.nodes.get(&observed.meta.key) else {
            return Ok(Plan::Nothing);
        };
        let write = |node: Arc<Node>| async move {
            let plan =
                if is_same(&node) { plan(&node, server, &self.settings) } else { Plan::Nothing };
            self.apply(&node, &plan).await.map(|()| plan)
        };
        let outcome = on_latest(&self.writer, node, write).await;
        let outcome = outcome.map(|plan| plan.unwrap_or(Plan::Nothing));
        self.report(observed, server, &outcome);
        outcome
    }

    /// Every write names the version that was planned on.
    async fn apply(&self, node: &Node, plan: &Plan) -> Result<(), KubeError> {
        let version = &node.meta.resource_version;
        match plan {
            Plan::Nothing | Plan::Keep(..) => Ok(()),
            Plan::Retaint(changes) => {
                let patch = json!({
                    "metadata": {"resourceVersion": version},
                    "spec": {"taints": taints_after(node, changes)},
                });
                self.writer.patch(node, patch).await.map(drop)
            }
            Plan::Delete(_) => {
                let params = DeleteParams::default().preconditions(Preconditions {
                    uid: Some(node.meta.uid.to_string()),
                    resource_version: Some(version.clone()),
                });
                let api = Api::<Received<Node>>::all(self.client.clone());
                let deletion = api.delete(node.name(), &params).await;
                deletion
                    .map(drop)
                    .map_err(|e| KubeError::new(format!("delete Node {}", node.name()), e))
            }
        }
    }

    fn report(&self, node: &Node, server: &ServerState, outcome: &Result<Plan, KubeError>) {
        match outcome {
            Ok(Plan::Nothing | Plan::Keep(..)) => {}
            Ok(Plan::Delete(server)) => {
                let message = format!("Deleting node {}: Nova has no server {server}", node.name());
                self.recorder.record(node, Event::normal("DeletingNode", message));
            }
            Ok(Plan::Retaint(changes)) => {
                changes.iter().for_each(|change| info!(object = node.name(), "{change}"));
                if changes.contains(&TaintChange::Add(OurTaint::OutOfService)) {
                    let message = "The server has been shut down for [Node] out-of-service-after; \
                                   its pods and volumes may now move";
                    self.recorder.record(node, Event::warning("NodeOutOfService", message));
                }
            }
            Err(error) if matches!(server, ServerState::Missing(_)) => {
                self.recorder.record(node, Event::warning("DeletingNodeFailed", error.to_string()));
            }
            Err(error) => warn!(object = node.name(), %error, "cannot change the node's taints"),
        }
    }
}
