//! Whose route it is. Neutron stores no owner on a route, and another cluster on the router may
//! have the same pod range and the same kind of address pair. So the proof is a tag on the port
//! behind the next hop.

use std::collections::{BTreeSet, HashSet};

use ipnet::IpNet;
use k8s_openapi::api::core::v1::Service;
use kube::{Api, api::ListParams};
use kube_support::unless_forbidden;
use load_balancer::naming::short_digest;
use openstack_client::{
    ServerId,
    network::{Neutron, Port, Route},
};

use super::{
    observe::{NextHopPorts, PassError},
    wanted::WantedRoutes,
};

/// Writes and parses this cluster's tags, `kube_route_<cluster>_<address>_<prefix length>`.
#[derive(Debug, Clone)]
pub(super) struct RouteTags {
    prefix: String,
}

impl RouteTags {
    pub fn new(cluster_uid: &str) -> Self {
        Self { prefix: format!("kube_route_{}_", short_digest::<6>([cluster_uid.as_bytes()])) }
    }

    /// The cluster is identified by the UID of its `kubernetes` Service, since names repeat and
    /// upstream's role can't read the kube-system namespace. None if that Service can't be read, or
    /// Neutron has no tags.
    pub async fn read(client: &kube::Client, neutron: &Neutron) -> Result<Option<Self>, PassError> {
        if !neutron.has_port_tags().await? {
            return Ok(None);
        }
        let query = ListParams::default().fields("metadata.name=kubernetes");
        let list =
            Api::<Service>::namespaced(client.clone(), "default").list_metadata(&query).await;
        let list = unless_forbidden(list, || "read Service default/kubernetes".into())?;
        Ok(list.iter().flatten().find_map(|it| it.metadata.uid.as_deref()).map(Self::new))
    }

    /// A tag is a segment of a URL, so it has no slash.
    pub fn of(&self, range: IpNet) -> String {
        format!("{}{}_{}", self.prefix, range.addr(), range.prefix_len())
    }

    /// The ranges that this cluster has routed to the port, or was about to.
    pub fn ranges_on(&self, port: &Port) -> Vec<IpNet> {
        let range = |tag: &String| tag.strip_prefix(&self.prefix)?.replace('_', "/").parse().ok();
        port.tags.iter().filter_map(range).collect()
    }
}

/// What tells our routes from other people's.
#[derive(Debug, Default)]
pub(super) struct RouteOwnership {
    pub tags: Option<RouteTags>,
    /// The servers of the cluster's nodes.
    pub servers: HashSet<ServerId>,
    /// The routes that this process has seen leading to their nodes.
    pub seen: BTreeSet<Route>,
    /// Whether some Node can't be parsed. Any route that seems stale may then be that Node's.
    pub has_unreadable_nodes: bool,
}

impl RouteOwnership {
    /// Whether a route that no node calls for is ours to remove. `hop` has its next hop's address.
    pub fn may_remove(&self, route: &Route, hop: Option<&Port>) -> bool {
        // A tag goes with its port, and a route to no port carries nobody's traffic.
        let Some(port) = hop else { return true };
        // A route to a port whose server is deleted carries no traffic either. The address pair
        // tells such a port from a virtual IP's.
        let is_left_over = port.device_id.is_empty()
            && port.device_owner.is_empty()
            && port.allows(route.destination);
        self.tags.as_ref().is_some_and(|tags| tags.ranges_on(port).contains(&route.destination))
            || port.device_id.parse().is_ok_and(|server| self.servers.contains(&server))
            || self.seen.contains(route)
            || is_left_over
    }

    /// Notes the routes that lead to their nodes, and forgets those that have left the router. An
    /// address can go to a stranger's server before its Node is deleted, and the tag is then gone.
    pub fn remember(
        &mut self,
        wanted_routes: &[WantedRoutes],
        existing: &[Route],
        hops: &NextHopPorts,
    ) {
        let existing: HashSet<_> = existing.iter().collect();
        self.seen.retain(|route| existing.contains(route));
        for node_routes in wanted_routes {
            let is_its =
                |route: &&Route| hops.get(&route.next_hop).is_some_and(|it| node_routes.owns(it));
            self.seen.extend(node_routes.routes.iter().filter(is_its));
        }
    }

    /// The tag that proves the route ours, if the port lacks it.
    pub fn missing_tag(&self, route: &Route, port: &Port) -> Option<String> {
        let tag = self.tags.as_ref()?.of(route.destination);
        (!port.tags.contains(&tag)).then_some(tag)
    }
}
