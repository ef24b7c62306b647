//! Gives each node's pod ranges a route on the router, and an address pair on the node's port.
//!
//! A pass covers the whole router, so nodes that join together share its writes. One runs when a
//! node's ranges or addresses change, and after each resync period.

mod apply;
mod audit;
mod condition;
mod firewall;
mod observe;
mod ownership;
mod plan;
mod preview;
mod read;
mod tagger;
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
    firewall::Firewall,
    ownership::{Evidence, RouteTags},
    plan::Plan,
    read::Wish,
    tagger::Tagger,
};
pub use self::{firewall::MissingRule, preview::missing_rules};
use crate::{
    cluster::{Node, REGION_ANNOTATION, REGION_LABEL, UNINITIALIZED_TAINT},
    regions::Atlas,
    runtime::{Backoff, Context, Event, KubeError, Recorder, Reminders, WorkQueue, Writer},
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
    tagger: Tagger,
    evidence: Evidence,
    has_warned_of_tags: bool,
    firewall: Firewall,
    rule_reminders: Reminders,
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
    #[error(transparent)]
    Kubernetes(#[from] KubeError),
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
        tagger: Tagger::new(neutron.clone(), patience),
        evidence: Evidence::default(),
        has_warned_of_tags: false,
        firewall: Firewall::default(),
        rule_reminders: Reminders::default(),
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
        self.rule_reminders.prune();
        let retry_soon = self.reconcile().await.unwrap_or_else(|fault| self.report(&fault));
        self.failed_passes = if retry_soon { self.failed_passes.saturating_add(1) } else { 0 };
        match self.failed_passes {
            0 => self.settings.resync_period,
            failures => Backoff::TRANSIENT.after(failures),
        }
    }

    /// Returns whether something is left that another pass may get done.
    async fn reconcile(&mut self) -> Result<bool, Fault> {
        let router = read_router(&self.neutron, &self.settings.router).await?;
        self.read_tags().await?;
        self.evidence.has_unreadable_nodes = !self.context.nodes.unreadable().is_empty();
        let nodes = self.context.nodes.all();
        self.evidence.servers = nodes.iter().filter_map(|node| read::server_of(node)).collect();
        let wishes = read::wishes(&nodes, &router.routes, &self.atlas);
        let (existing, cluster) = (&router.routes, &self.settings.cluster_cidrs);

        let mut examined = plan::unwanted(&wishes, existing, cluster);
        examined.extend(self.audit.in_doubt(wishes.iter().flat_map(|w| &w.routes), existing));
        if self.last_audit.elapsed() >= self.settings.resync_period {
            self.last_audit = Instant::now();
            examined.extend(self.audit.next_turn());
        }
        let mut hops = observe::hops(&self.neutron, &router.id, &examined, &wishes).await?;
        if self.tagger.tag(&plan::plan(&wishes, existing, &hops, cluster, &self.evidence)).await {
            // A tag changes its port's revision, on which the write of an address pair depends.
            hops = observe::hops(&self.neutron, &router.id, &examined, &wishes).await?;
        }

        let plan = plan::plan(&wishes, existing, &hops, cluster, &self.evidence);
        self.evidence.remember(&wishes, existing, &hops);
        let failures = self.applier.apply(router.clone(), &plan).await;
        let published = self.publish(&plan, &failures).await;

        let is_tidy = self.tidy(&router, &wishes).await;
        let removed = || plan.removals.iter().map(|removal| &removal.route);
        self.tagger
            .suspect(removed().chain(failures.keys()).filter_map(|it| hops.get(&it.next_hop)));
        let has_left_tags = removed().any(|route| !failures.contains_key(route));

        self.firewall.observe(&wishes, &hops);
        if self.firewall.is_due() {
            self.report_missing_rules(&wishes).await;
        }
        let may_pass = failures.values().any(|failure| failure.is_transient);
        Ok(!published || !is_tidy || has_left_tags || may_pass)
    }

    async fn read_tags(&mut self) -> Result<(), Fault> {
        if self.evidence.tags.is_none() {
            self.evidence.tags = RouteTags::read(&self.context.reader, &self.neutron).await?;
        }
        if self.evidence.tags.is_none() && !std::mem::replace(&mut self.has_warned_of_tags, true) {
            warn!(
                "ports get no tags, which take Neutron's standard-attr-tag extension and the right \
                 to list Services; the route of a Node that is deleted while the controller is \
                 down will stay until its server is deleted"
            );
        }
        Ok(())
    }

    /// Returns false if it failed in a way that may pass.
    async fn tidy(&mut self, router: &Router, wishes: &[Wish]) -> bool {
        let Some(tags) = &self.evidence.tags else { return true };
        let Err(error) = self.tagger.tidy(tags, router, wishes).await else { return true };
        warn!(%error, "cannot remove the tags and address pairs of former routes");
        !error.is_transient()
    }

    /// The condition stays as it is: pods on one node still reach each other and the outside.
    async fn report_missing_rules(&mut self, wishes: &[Wish]) {
        let cluster = &self.settings.cluster_cidrs;
        let missing = match self.firewall.missing_rules(&self.neutron, cluster).await {
            Ok(missing) => missing,
            Err(error) => return warn!(%error, "cannot read the nodes' security groups"),
        };
        for wish in wishes {
            let rules = wish.routes.iter().filter_map(|route| missing.get(route));
            let rules = Vec::from_iter(rules.map(|rule| format!("`{rule}`")));
            if !rules.is_empty() {
                let message = format!(
                    "The security groups of the node's port don't admit the pod range, so other \
                     nodes' pods can't reach its pods. Run {}",
                    rules.join(" and ")
                );
                let event = Event::warning("PodTrafficBlocked", message);
                self.rule_reminders.record(&self.recorder, &*wish.node, event);
            }
        }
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
        let is_transient = match fault {
            Fault::NoRouter(_) => false,
            Fault::Cloud(error) => error.is_transient(),
            Fault::Kubernetes(_) => true,
        };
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
