//! Puts our tags on ports, and takes them off with their address pairs once their routes are gone.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use futures::{StreamExt, stream};
use ipnet::IpNet;
use openstack_client::{
    Error, PortId, Result,
    network::{Neutron, Port, Route, Router},
};
use tokio::time::Instant;
use tracing::{info, warn};

use super::{
    apply::{MAX_FAILED_PORTS, PORTS_AT_ONCE},
    ownership::RouteTags,
    plan::Plan,
    wanted::WantedRoutes,
};

/// The most existing routes that one pass tags, so that a takeover doesn't delay new nodes. Later
/// passes tag the rest.
const EXISTING_ROUTES_TAGGED_PER_PASS: usize = 100;

pub(super) struct Tagger {
    neutron: Neutron,
    /// How long to wait after a failure before tagging existing routes again.
    retry_after: Duration,
    failed_at: Option<Instant>,
    /// The ports that may have a tag without a route. None until all ports have been looked at,
    /// since an earlier leader may have stopped halfway.
    ports_to_check: Option<BTreeSet<PortId>>,
}

impl Tagger {
    pub fn new(neutron: Neutron, retry_after: Duration) -> Self {
        Self { neutron, retry_after, failed_at: None, ports_to_check: None }
    }

    /// Returns whether any port may have changed. A tag that fails doesn't hold back its route.
    pub async fn tag(&mut self, plan: &Plan<'_>) -> bool {
        let is_backing_off = self.failed_at.is_some_and(|at| at.elapsed() < self.retry_after);
        let (mut of_existing_routes, urgent): (Vec<_>, Vec<_>) =
            plan.tags().partition(|it| it.is_for_existing_route);
        // Shuffled, so that ports which always fail can't use up every pass's attempts.
        fastrand::shuffle(&mut of_existing_routes);
        of_existing_routes.truncate(if is_backing_off {
            0
        } else {
            EXISTING_ROUTES_TAGGED_PER_PASS
        });
        let mut by_port = BTreeMap::<_, Vec<_>>::new();
        for tag in urgent.into_iter().chain(of_existing_routes) {
            by_port.entry(&tag.port.id).or_default().push(tag.text.as_str());
        }

        let failed = AtomicUsize::new(0);
        let writes: Vec<_> =
            by_port.iter().map(|(port, tags)| self.tag_port(port, tags, &failed)).collect();
        stream::iter(writes).buffer_unordered(PORTS_AT_ONCE).collect::<()>().await;
        if failed.into_inner() > 0 {
            self.failed_at = Some(Instant::now());
        }
        !by_port.is_empty()
    }

    async fn tag_port(&self, port: &PortId, tags: &[&str], failed: &AtomicUsize) {
        for tag in tags {
            if failed.load(Relaxed) < MAX_FAILED_PORTS
                && let Err(error) = self.neutron.tag_port(port, tag).await
            {
                failed.fetch_add(1, Relaxed);
                warn!(%error, "cannot put the tag {tag} on port {port}; will try again");
            }
        }
    }

    /// Has the next [`Self::remove_stale_tags`] look at these ports.
    pub fn check_later<'a>(&mut self, ports: impl Iterator<Item = &'a Port>) {
        if let Some(ports_to_check) = &mut self.ports_to_check {
            ports_to_check.extend(ports.map(|port| port.id.clone()));
        }
    }

    /// Removes the tags and address pairs of routes that are gone. `router` must have been read
    /// after the last `check_later`.
    pub async fn remove_stale_tags(
        &mut self,
        tags: &RouteTags,
        router: &Router,
        wanted_routes: &[WantedRoutes],
    ) -> Result<()> {
        let ports = match &self.ports_to_check {
            Some(ids) => self.neutron.ports(&Vec::from_iter(ids.iter().cloned())).await?,
            None => ports_behind(&self.neutron, router).await?,
        };
        let (mut ports_to_check, mut outcome) = (BTreeSet::new(), Ok(()));
        for port in &ports {
            let Unrouted { awaited, former } = Unrouted::on(port, tags, router, wanted_routes);
            let mut is_done = former.is_empty();
            // While Neutron hangs, each port would take a timeout.
            if !is_done && !outcome.as_ref().is_err_and(Error::is_transient) {
                match self.untag(port, &former, tags).await {
                    Ok(()) => is_done = true,
                    Err(error) => outcome = Err(error),
                }
            }
            if !is_done || !awaited.is_empty() {
                ports_to_check.insert(port.id.clone());
            }
        }
        self.ports_to_check = Some(ports_to_check);
        outcome
    }

    /// A tag is the last record of its address pair, so it goes after it.
    async fn untag(&self, port: &Port, ranges: &[IpNet], tags: &RouteTags) -> Result<()> {
        self.neutron.change_address_pairs(port, &[], ranges).await?;
        for range in ranges {
            self.neutron.untag_port(&port.id, &tags.of(*range)).await?;
            info!("removed the tag of {range} from port {}", port.id);
        }
        Ok(())
    }
}

/// The ports that the router's routes can lead to.
pub(super) async fn ports_behind(neutron: &Neutron, router: &Router) -> Result<Vec<Port>> {
    let mut interfaces = neutron.ports_of_router(&router.id).await?;
    interfaces.retain(|port| port.device_owner != "network:router_gateway");
    let networks = Vec::from_iter(interfaces.into_iter().map(|port| port.network_id));
    neutron.ports_on_networks(&networks).await
}

/// The ranges that a port has our tag for, although no route leads them there.
pub(super) struct Unrouted {
    awaited: Vec<IpNet>,
    pub former: Vec<IpNet>,
}

impl Unrouted {
    pub fn on(port: &Port, tags: &RouteTags, router: &Router, wanted: &[WantedRoutes]) -> Self {
        let leads_here = |route: &Route, range: &IpNet| {
            route.destination == *range && port.has_address(route.next_hop)
        };
        let wanted = || wanted.iter().flat_map(|node_routes| &node_routes.routes);
        let (awaited, former) = (tags.ranges_on(port).into_iter())
            .filter(|range| !router.routes.iter().any(|route| leads_here(route, range)))
            .partition(|range| wanted().any(|route| leads_here(route, range)));
        Self { awaited, former }
    }
}
