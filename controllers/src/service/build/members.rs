//! Which servers a Service's members are on, and how many there may be.

use load_balancer::spec::{AddressKind, Backends, Setting};
use openstack_client::SubnetId;

use crate::{
    cluster::{Service, TrafficPolicy},
    service::{
        annotations::{self as a, Reader},
        backends::{Nodes, PodLocations},
        settings::LoadBalancerSettings,
    },
};

/// However many pools share `max-members`, each can lose a node.
const LEAST_SERVERS: usize = 2;

/// Also says whether only a subset of the nodes are members.
pub fn read(
    r: &mut Reader,
    service: &Service,
    conf: &LoadBalancerSettings,
    nodes: &Nodes,
    endpoints: &PodLocations,
    subnet: Setting<Option<SubnetId>>,
) -> (Backends, bool) {
    let selector = r.read(&a::NODE_SELECTOR, conf.node_selector.clone());
    let (matching, spec) = (nodes.matching(&selector.clone().unwrap_or_default()), &service.spec);
    let members_per_server = (spec.ports.len() * spec.ip_families.len().max(1)).max(1);
    let limit = conf.max_members.map_or(usize::MAX, |it| it.get() / members_per_server);
    let limit = limit.max(LEAST_SERVERS);
    let is_subset =
        spec.external_traffic_policy == TrafficPolicy::Cluster && matching.count() > limit;
    let backends = Backends {
        candidates: matching.candidates(spec.external_traffic_policy, endpoints),
        limit,
        all: nodes.servers.clone(),
        unknown: nodes.unreadable.iter().map(|key| key.name.clone()).collect(),
        selection: selector.map(drop),
        address_kind: r.read(&a::NODE_ADDRESS_TYPE, AddressKind::Internal),
        subnet,
        default_subnet: conf.placement.subnet.clone(),
    };
    (backends, is_subset)
}
