//! The routes that the cluster's nodes call for.

use std::{cmp::Reverse, collections::HashMap, net::IpAddr, sync::Arc};

use ipnet::IpNet;
use openstack_client::{
    ServerId,
    network::{IpFamily, Port, Route},
};

use crate::{
    cluster::{AddressType, ConditionStatus, Node, UNINITIALIZED_TAINT},
    regions::RegionNames,
};

/// A node that has pod ranges.
#[derive(Debug, Clone)]
pub(super) struct WantedRoutes {
    pub node: Arc<Node>,
    pub routes: Vec<Route>,
    /// The ranges that can't have a route.
    pub unroutable: Vec<(IpNet, Problem)>,
    /// Whether the node may go without a route: it is uninitialized, or another provider's or
    /// region's.
    pub is_optional: bool,
}

/// Whether the node may well be out of the reach of a router in the home region.
pub(super) fn may_lack_route(node: &Node, region_names: &RegionNames) -> bool {
    node.is_foreign()
        || match &region_names.home {
            Some(home) if region_names.has_several() => !node.is_in(home),
            Some(home) => node.is_outside(home),
            None => node.proven_region().is_some(),
        }
}

/// The server that the provider ID names or, without such an ID, the firmware does.
pub(super) fn server_of(node: &Node) -> Option<ServerId> {
    node.server_id().or_else(|| node.firmware_server())
}

impl WantedRoutes {
    pub fn server(&self) -> Option<ServerId> {
        server_of(&self.node)
    }

    /// An address proves nothing: a node can outlive its server, or be on another network that has
    /// the same range.
    pub fn owns(&self, port: &Port) -> bool {
        self.server().is_some_and(|server| port.belongs_to(&server))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(super) enum Problem {
    #[error("the node has no {0} InternalIP to route to")]
    NoAddress(IpFamily),
    #[error("node {0} has the same range")]
    SharedRange(String),
    #[error(
        "the node has no port with the address {0} on a subnet of the router; \
         check [Route] router-id and the order of the node's addresses"
    )]
    NotOnRouter(IpAddr),
    #[error(
        "the port with the address {0} is not of the server that the node's provider ID or \
         system UUID names; check the node's addresses and the kubelet's --provider-id"
    )]
    ForeignPort(IpAddr),
    #[error(
        "the router has a route to that range via {0}, which is not known to be this cluster's; \
         give each cluster on the router its own pod range or, if the route is left over, \
         remove it with `openstack router remove route`"
    )]
    ForeignRoute(IpAddr),
}

pub(super) fn wanted_routes(
    nodes: &[Arc<Node>],
    existing: &[Route],
    region_names: &RegionNames,
) -> Vec<WantedRoutes> {
    let mut hops = HashMap::<IpNet, Vec<IpAddr>>::new();
    for route in existing {
        hops.entry(route.destination).or_default().push(route.next_hop);
    }
    // A route to any of the node's addresses carries traffic, so it isn't moved to the first.
    let hop_in_use = |node: &Node, range: IpNet| {
        let hops = hops.get(&range)?;
        addresses(node, range).find(|address| hops.contains(address))
    };

    // A range is briefly on two nodes when it is handed on before the old one has gone.
    let mut owners = HashMap::<IpNet, &Node>::new();
    for node in nodes {
        for range in ranges(node) {
            let claim = |node: &Node| {
                let ready = node.ready == ConditionStatus::True;
                (
                    !node.meta.deleting,
                    ready,
                    hop_in_use(node, range).is_some(),
                    Reverse(node.meta.key.clone()),
                )
            };
            let owner = owners.entry(range).or_insert(node);
            if owner.name() != node.name() && claim(node) > claim(owner) {
                *owner = node;
            }
        }
    }

    let node_routes = |node: &Arc<Node>| {
        // A node that awaits initialization doesn't have its addresses yet.
        let is_optional = may_lack_route(node, region_names) || node.has_taint(UNINITIALIZED_TAINT);
        let mut node_routes = WantedRoutes {
            node: node.clone(),
            routes: Vec::new(),
            unroutable: Vec::new(),
            is_optional,
        };
        for range in ranges(node) {
            let rival = owners.get(&range).filter(|owner| owner.name() != node.name());
            let hop = hop_in_use(node, range).or_else(|| addresses(node, range).next());
            match (rival, hop) {
                (Some(rival), _) => {
                    node_routes.unroutable.push((range, Problem::SharedRange(rival.name().into())))
                }
                (None, None) => node_routes
                    .unroutable
                    .push((range, Problem::NoAddress(IpFamily::of(range.addr())))),
                (None, Some(next_hop)) => {
                    node_routes.routes.push(Route { destination: range, next_hop })
                }
            }
        }
        node_routes
    };
    nodes.iter().filter(|node| !node.pod_cidrs.is_empty()).map(node_routes).collect()
}

fn ranges(node: &Node) -> impl Iterator<Item = IpNet> {
    node.pod_cidrs.iter().map(IpNet::trunc)
}

fn addresses(node: &Node, range: IpNet) -> impl Iterator<Item = IpAddr> {
    node.ips(AddressType::InternalIp, IpFamily::of(range.addr()))
}
