//! From Nodes and EndpointSlices to the servers that a load balancer may send traffic to.

mod endpoints;
mod node_summary;
mod nodes;
mod select;

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    mem::discriminant,
};

use load_balancer::spec::{EligibleServers, LoadBalancerSpec};
use openstack_client::network::IpFamily;

#[cfg(test)]
pub use self::endpoints::PodState;
pub use self::{
    endpoints::{PodLocations, PodStateByNode, best_per_node, pods_of, read_endpoints, slices_of},
    node_summary::{MemberFitness, NodeSummary, server},
    nodes::Nodes,
};

/// Changes when the members, the managed group's ports or the default source ranges might, and
/// when the first or last node of the cluster gets or loses its addresses.
pub fn hash(spec: &LoadBalancerSpec) -> u64 {
    let (backends, mut hasher) = (&spec.backends, DefaultHasher::new());
    backends.candidates.with_pods().for_each(|server| server.hash(&mut hasher));
    for family in spec.address.families() {
        backends.candidates.server_set().map(|it| it.hash_in(family)).hash(&mut hasher);
    }
    backends.unknown.hash(&mut hasher);
    discriminant(&backends.candidates).hash(&mut hasher);
    if let EligibleServers::ByEndpoint { serving, draining, .. } = &backends.candidates {
        (serving.len(), draining.len()).hash(&mut hasher);
    }
    backends.all.has_family(spec.address.family).hash(&mut hasher);
    // Nodes that aren't members matter too: they have the managed security group, and stay in a
    // pool that would be empty.
    if spec.firewall.manage_group == Some(true) || backends.candidates.iter().next().is_none() {
        backends.all.hash_of_ids().hash(&mut hasher);
    }
    if spec.address.is_internal() && spec.address.families().any(|it| it == IpFamily::V6) {
        spec.firewall.pod_ranges.hash(&mut hasher);
    }
    hasher.finish()
}
