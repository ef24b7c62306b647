//! Gives each node's pod ranges a route on the router, and an address pair on the node's port.
//!
//! A pass covers the whole router, so nodes that join together share its writes. One runs when a
//! node's ranges or addresses change, and after each resync period.

mod apply;
mod audit;
mod condition;
mod observe;
mod plan;
mod preview;
mod read;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use futures::{StreamExt, stream};
use openstack_client::{
    RouterId,
    network::{Neutron, Route, Router},
};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};
use tracing::warn;

pub(crate) use self::preview::preview;
use self::{
    apply::{Applier, Failures},
    audit::Audit,
    plan::Plan,
};
use crate::{
    cluster::{Node, REGION_ANNOTATION, REGION_LABEL, UNINITIALIZED_TAINT},
    regions::Atlas,
    runtime::{Backoff, Context, Event, Recorder, Reminders, WorkQueue, Writer},
    settings::RouteSettings,
};

/// Passes start at least this far apart, so that a burst of nodes makes few of them.
const PASS_SPACING: Duration = Duration::from_secs(1);
/// A write that Neutron has refused is tried again after this many resync periods.
const PERIODS_AFTER_REFUSAL: u32 = 6;
const CONDITIONS_AT_ONCE: usize = 10;

struct Controller {
    context: Context,
    settings: RouteSettings,
    atlas: Atlas,
    neutron: Neutron,
    writer: Writer<Node>,
    recorder: Recorder,
    reminders: Reminders,
    applier: Applier,
    audit: Audit,
    last_audit: Instant,
    failed_passes: u32,
}

/// What keeps a pass from planning anything.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("Neutron has no router {0} in this project; check [Route] router-id")]
    NoRouter(RouterId),
    #[error(transparent)]
    Cloud(#[from] openstack_client::Error),
}

pub(crate) async fn run(
    context: Context,
    atlas: Atlas,
    client: kube::Client,
    settings: RouteSettings,
) -> Infallible {
    // Before the first list, every route would look stale.
    context.nodes.synced().await;
    let queue = WorkQueue::new("route", &context.telemetry);
    queue.add(());
    let trigger = queue.clone();
    context.nodes.subscribe(move |change| {
        if change.old.and_then(inputs) != change.new.and_then(inputs) {
            trigger.add(());
        }
    });

    let (recorder, publishing) = Recorder::new(client.clone(), "route_controller");
    let neutron = context.cloud.network().for_nodes();
    let patience = settings.resync_period.saturating_mul(PERIODS_AFTER_REFUSAL);
    let controller = Mutex::new(Controller {
        applier: Applier::new(neutron.clone(), patience),
        writer: Writer::new(client, context.nodes.clone()),
        reminders: Reminders::default(),
        audit: Audit::default(),
        last_audit: Instant::now(),
        failed_passes: 0,
        atlas,
        context,
        settings,
        neutron,
        recorder,
    });
    let passes = queue.run_batches(|_| async {
        let started = Instant::now();
        queue.add_after((), controller.lock().await.pass().await);
        sleep_until(started + PASS_SPACING).await;
    });
    tokio::select! {
        never = passes => never,
        never = publishing => never,
    }
}

/// What a node's routes depend on.
fn inputs(node: &Node) -> Option<impl PartialEq> {
    let state = (node.meta.deleting, node.has_taint(UNINITIALIZED_TAINT));
    (!node.pod_cidrs.is_empty()).then_some((
        &node.meta.uid,
        &node.pod_cidrs,
        &node.addresses,
        (&node.provider_id, &node.system_uuid, node.labels.get(REGION_LABEL)),
        node.meta.annotation(REGION_ANNOTATION),
        state,
    ))
}

async fn read_router(neutron: &Neutron, id: &RouterId) -> Result<Router, Fault> {
    neutron.router(id).await?.ok_or_else(|| Fault::NoRouter(id.clone()))
}

impl Controller {
    /// Returns the time until the next one.
    async fn pass(&mut self) -> Duration {
        self.reminders.prune();
        let retry_soon = self.reconcile().await.unwrap_or_else(|fault| self.report(&fault));
        self.failed_passes = if retry_soon { self.failed_passes.saturating_add(1) } else { 0 };
        match self.failed_passes {
            0 => self.settings.resync_period,
            failures => Backoff::TRANSIENT.after(failures),
        }
    }

    /// Returns whether something failed that may work if it is tried again.
    async fn reconcile(&mut self) -> Result<bool, Fault> {
        let router = read_router(&self.neutron, &self.settings.router).await?;
        let wishes = read::wishes(&self.context.nodes.all(), &router.routes, &self.atlas);
        let cluster = &self.settings.cluster_cidrs;

        let mut examined = plan::stale(&wishes, &router.routes, cluster);
        examined.extend(self.audit.in_doubt(wishes.iter().flat_map(|w| &w.routes), &router.routes));
        if self.last_audit.elapsed() >= self.settings.resync_period {
            self.last_audit = Instant::now();
            examined.extend(self.audit.next_turn());
        }
        let hops = observe::hops(&self.neutron, &router.id, &examined, &wishes).await?;

        let plan = plan::plan(&wishes, &router.routes, &hops, cluster);
        let failures = self.applier.apply(router, &plan).await;
        let published = self.publish(&plan, &failures).await;
        Ok(!published || failures.values().any(|failure| failure.is_transient))
    }

    /// Tells each node how it fared. Returns whether every condition could be set.
    async fn publish(&mut self, plan: &Plan<'_>, failures: &Failures) -> bool {
        let mut in_order = BTreeSet::new();
        let mut conditions = Vec::new();
        for plan in &plan.nodes {
            let node = &plan.wish.node;
            let mut troubles: Vec<_> = plan
                .problems
                .iter()
                .map(|(range, problem)| (*range, problem.to_string()))
                .collect();
            for route in plan.written() {
                match failures.get(&route) {
                    Some(failure) => {
                        troubles.push((route.destination, failure.message.to_string()))
                    }
                    None => self.note_repair(node, route),
                }
            }
            let is_fine =
                |route: &&Route| troubles.iter().all(|(range, _)| *range != route.destination);
            in_order.extend(plan.wish.routes.iter().filter(is_fine));
            if plan.is_excused() {
                continue;
            }
            if let Some((range, why)) = troubles.first() {
                let message = format!("Could not create the route to {range}: {why}");
                let event = Event::warning("FailedToCreateRoute", message);
                self.reminders.record(&self.recorder, &**node, event);
            }
            if !condition::says(node, troubles.is_empty()) {
                conditions.push((node.clone(), troubles.is_empty()));
            }
        }
        self.audit.in_order = in_order;
        let patches = stream::iter(conditions)
            .map(|(node, routed)| condition::set(&self.writer, node, routed));
        !patches.buffer_unordered(CONDITIONS_AT_ONCE).collect::<Vec<_>>().await.contains(&false)
    }

    fn note_repair(&self, node: &Node, route: Route) {
        if self.audit.in_order.contains(&route) {
            self.context.telemetry.repaired_drift("route");
            let message =
                format!("Restored route {route} or its address pair, which had been removed");
            self.recorder.record(node, Event::normal("RouteRepaired", message));
        }
    }

    /// No condition changes, since nothing is known. Returns whether the fault is transient.
    fn report(&mut self, fault: &Fault) -> bool {
        warn!(error = %fault, "cannot reconcile routes");
        let is_transient = matches!(fault, Fault::Cloud(error) if error.is_transient());
        let waits = |node: &Node| {
            !node.pod_cidrs.is_empty()
                && !read::may_lack_route(node, &self.atlas)
                && !condition::says(node, true)
        };
        for node in self.context.nodes.all().iter().filter(|node| !is_transient && waits(node)) {
            let event =
                Event::warning("FailedToCreateRoute", format!("Could not create routes: {fault}"));
            self.reminders.record(&self.recorder, &**node, event);
        }
        is_transient
    }
}
