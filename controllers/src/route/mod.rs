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
mod tagger;
#[cfg(test)]
mod tests;
mod wanted;

use std::{
    collections::{BTreeSet, HashSet},
    convert::Infallible,
    time::Duration,
};

use futures::{StreamExt, channel::mpsc, stream};
use kube_support::{Backoff, Event, EventThrottle, Key, Recorder, WorkQueue, Writer};
use openstack_client::network::{Neutron, Route, Router};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};
use tracing::warn;

pub(crate) use self::condition::lacks_route;
use self::{
    apply::{Applier, RouteErrors},
    audit::VerifiedRoutes,
    firewall::Firewall,
    observe::{PassError, read_router},
    ownership::{RouteOwnership, RouteTags},
    plan::Plan,
    tagger::Tagger,
    wanted::WantedRoutes,
};
use crate::{
    cluster::{Node, REGION_ANNOTATION, REGION_LABEL, UNINITIALIZED_TAINT},
    context::Context,
    regions::RegionNames,
    settings::RouteSettings,
};

pub(crate) use self::preview::preview;
pub use self::{firewall::MissingRule, preview::missing_rules};

/// Passes start at least this far apart, so that a burst of nodes makes few of them.
const PASS_SPACING: Duration = Duration::from_secs(1);
/// A write that Neutron has refused is tried again after this many resync periods.
const PERIODS_AFTER_REFUSAL: u32 = 6;

struct Controller {
    context: Context,
    settings: RouteSettings,
    region_names: RegionNames,
    neutron: Neutron,
    writer: Writer<Node>,
    recorder: Recorder,
    event_throttle: EventThrottle,
    applier: Applier,
    tagger: Tagger,
    route_ownership: RouteOwnership,
    has_warned_of_tags: bool,
    firewall: Firewall,
    rule_event_throttle: EventThrottle,
    audit: VerifiedRoutes,
    last_audit: Instant,
    failed_passes: u32,
}

pub(crate) async fn run(
    context: Context,
    region_names: RegionNames,
    client: kube::Client,
    settings: RouteSettings,
) -> Infallible {
    // Before the first list, every route would look stale.
    context.nodes.synced().await;
    let queue = WorkQueue::new("route", &context.telemetry.queues);
    queue.add(());
    let trigger = queue.clone();
    context.nodes.subscribe(move |change| {
        if change.old.and_then(inputs) != change.new.and_then(inputs) {
            trigger.add(());
        }
    });

    let (recorder, publishing) = Recorder::new(client.clone(), "route_controller");
    let neutron = context.cloud.network().for_nodes();
    let retry_after = settings.resync_period.saturating_mul(PERIODS_AFTER_REFUSAL);
    let controller = Mutex::new(Controller {
        applier: Applier::new(neutron.clone(), retry_after),
        tagger: Tagger::new(neutron.clone(), retry_after),
        route_ownership: RouteOwnership::default(),
        has_warned_of_tags: false,
        firewall: Firewall::default(),
        rule_event_throttle: EventThrottle::default(),
        writer: Writer::new(client, context.nodes.clone()),
        event_throttle: EventThrottle::default(),
        audit: VerifiedRoutes::default(),
        last_audit: Instant::now(),
        failed_passes: 0,
        region_names,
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

impl Controller {
    /// Runs one pass, and returns the time until the next.
    async fn pass(&mut self) -> Duration {
        self.event_throttle.prune();
        self.rule_event_throttle.prune();
        let retry_soon = self.reconcile().await.unwrap_or_else(|error| self.report(&error));
        self.failed_passes = if retry_soon { self.failed_passes.saturating_add(1) } else { 0 };
        match self.failed_passes {
            0 => self.settings.resync_period,
            failures => Backoff::TRANSIENT.after(failures),
        }
    }

    /// Returns whether something is left that another pass may get done.
    async fn reconcile(&mut self) -> Result<bool, PassError> {
        let router = read_router(&self.neutron, &self.settings.router).await?;
        self.read_tags().await?;
        self.route_ownership.has_unreadable_nodes = !self.context.nodes.unreadable().is_empty();
        let nodes = self.context.nodes.all();
        self.route_ownership.servers =
            nodes.iter().filter_map(|node| wanted::server_of(node)).collect();
        let wanted_routes = wanted::wanted_routes(&nodes, &router.routes, &self.region_names);
        let (existing, cluster) = (&router.routes, &self.settings.cluster_cidrs);

        let mut examined = plan::unwanted(&wanted_routes, existing, cluster);
        examined
            .extend(self.audit.unverified(wanted_routes.iter().flat_map(|w| &w.routes), existing));
        if self.last_audit.elapsed() >= self.settings.resync_period {
            self.last_audit = Instant::now();
            examined.extend(self.audit.next_to_recheck());
        }
        let mut hops = observe::hops(&self.neutron, &router.id, &examined, &wanted_routes).await?;
        if self
            .tagger
            .tag(&plan::plan(&wanted_routes, existing, &hops, cluster, &self.route_ownership))
            .await
        {
            // A tag changes its port's revision, on which the write of an address pair depends.
            hops = observe::hops(&self.neutron, &router.id, &examined, &wanted_routes).await?;
        }

        let plan = plan::plan(&wanted_routes, existing, &hops, cluster, &self.route_ownership);
        self.route_ownership.remember(&wanted_routes, existing, &hops);
        let (tell, in_place) = mpsc::unbounded();
        let (failures, already_set) = tokio::join!(
            self.applier.apply(router.clone(), &plan, tell),
            condition::set_when_routed(&self.writer, &plan, in_place)
        );
        let published = self.publish(&plan, &failures, &already_set).await;

        let tags_are_clean = self.remove_stale_tags(&router, &wanted_routes).await;
        let removed = || plan.removals.iter().map(|removal| &removal.route);
        self.tagger
            .check_later(removed().chain(failures.keys()).filter_map(|it| hops.get(&it.next_hop)));
        let has_left_tags = removed().any(|route| !failures.contains_key(route));

        self.firewall.observe(&wanted_routes, &hops);
        if self.firewall.is_due() {
            self.report_missing_rules(&wanted_routes).await;
        }
        let has_transient_failure = failures.values().any(|failure| failure.is_transient);
        Ok(!published || !tags_are_clean || has_left_tags || has_transient_failure)
    }

    async fn read_tags(&mut self) -> Result<(), PassError> {
        if self.route_ownership.tags.is_none() {
            self.route_ownership.tags =
                RouteTags::read(&self.context.reader, &self.neutron).await?;
        }
        if self.route_ownership.tags.is_none()
            && !std::mem::replace(&mut self.has_warned_of_tags, true)
        {
            warn!(
                "ports get no tags, which take Neutron's standard-attr-tag extension and the right \
                 to list Services; the route of a Node that is deleted while the controller is \
                 down will stay until its server is deleted"
            );
        }
        Ok(())
    }

    /// Returns false after a transient failure.
    async fn remove_stale_tags(&mut self, router: &Router, wanted_routes: &[WantedRoutes]) -> bool {
        let Some(tags) = &self.route_ownership.tags else { return true };
        let Err(error) = self.tagger.remove_stale_tags(tags, router, wanted_routes).await else {
            return true;
        };
        warn!(%error, "cannot remove the tags and address pairs of former routes");
        !error.is_transient()
    }

    /// Emits an event for each node that lacks a rule. `NetworkUnavailable` isn't set, since the
    /// node's pods still reach each other and the outside.
    async fn report_missing_rules(&mut self, wanted_routes: &[WantedRoutes]) {
        let cluster = &self.settings.cluster_cidrs;
        let missing = match self.firewall.missing_rules(&self.neutron, cluster).await {
            Ok(missing) => missing,
            Err(error) => return warn!(%error, "cannot read the nodes' security groups"),
        };
        for node_routes in wanted_routes {
            let rules = node_routes.routes.iter().filter_map(|route| missing.get(route));
            let rules = Vec::from_iter(rules.map(|rule| format!("`{rule}`")));
            if !rules.is_empty() {
                let message = format!(
                    "The security groups of the node's port don't admit the pod range, so other \
                     nodes' pods can't reach its pods. Run {}",
                    rules.join(" and ")
                );
                let event = Event::warning("PodTrafficBlocked", message);
                self.rule_event_throttle.record(&self.recorder, &*node_routes.node, event);
            }
        }
    }

    /// Tells each node how it fared. Returns whether every condition is set.
    async fn publish(
        &mut self,
        plan: &Plan<'_>,
        failures: &RouteErrors,
        already_set: &HashSet<Key>,
    ) -> bool {
        let mut verified = BTreeSet::new();
        let mut conditions = Vec::new();
        for plan in &plan.nodes {
            let node = &plan.node_routes.node;
            let mut problems: Vec<_> = plan
                .problems
                .iter()
                .map(|(range, problem)| (*range, problem.to_string()))
                .collect();
            for route in plan.written() {
                match failures.get(&route) {
                    Some(failure) => {
                        problems.push((route.destination, failure.message.to_string()))
                    }
                    None => self.note_repair(node, route),
                }
            }
            let is_fine =
                |route: &&Route| problems.iter().all(|(range, _)| *range != route.destination);
            verified.extend(plan.node_routes.routes.iter().filter(is_fine));
            if plan.may_lack_routes() {
                continue;
            }
            if let Some((range, why)) = problems.first() {
                let message = format!("Could not create the route to {range}: {why}");
                let event = Event::warning("FailedToCreateRoute", message);
                self.event_throttle.record(&self.recorder, &**node, event);
            }
            if !condition::is_shown(node, problems.is_empty())
                && !already_set.contains(&node.meta.key)
            {
                conditions.push((node.clone(), problems.is_empty()));
            }
        }
        self.audit.verified = verified;
        let patches = stream::iter(conditions)
            .map(|(node, routed)| condition::set(&self.writer, node, routed));
        !patches.buffer_unordered(condition::AT_ONCE).collect::<Vec<_>>().await.contains(&false)
    }

    fn note_repair(&self, node: &Node, route: Route) {
        if self.audit.verified.contains(&route) {
            self.context.telemetry.repaired_drift("route");
            let message =
                format!("Restored route {route} or its address pair, which had been removed");
            self.recorder.record(node, Event::normal("RouteRepaired", message));
        }
    }

    /// No condition changes, since nothing is known. Returns whether the error is transient.
    fn report(&mut self, error: &PassError) -> bool {
        warn!(error = %error, "cannot reconcile routes");
        let is_transient = match error {
            PassError::NoRouter(_) => false,
            PassError::Cloud(error) => error.is_transient(),
            PassError::Kubernetes(_) => true,
        };
        let waits = |node: &Node| {
            !node.pod_cidrs.is_empty()
                && !wanted::may_lack_route(node, &self.region_names)
                && !condition::is_shown(node, true)
        };
        for node in self.context.nodes.all().iter().filter(|node| !is_transient && waits(node)) {
            let event =
                Event::warning("FailedToCreateRoute", format!("Could not create routes: {error}"));
            self.event_throttle.record(&self.recorder, &**node, event);
        }
        is_transient
    }
}
