//! Tells whether a later reading shows the same cloud, without keeping the earlier one.

use openstack_client::network::{Port, SecurityGroup};

use super::Observed;
use crate::{
    hashing::{hash, in_any_order},
    resources::{CloudResources, LoadBalancerTree},
    server_ports::hash_without_groups,
};

/// Covers what a plan for a working load balancer reads in Octavia and Neutron. Octavia can't list
/// members in bulk, so the load balancer's `updated_at` stands for them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fingerprint(u64);

impl Fingerprint {
    /// None if there is no load balancer, or Octavia doesn't say when it was changed.
    pub fn of(observed: &Observed) -> Option<Self> {
        observed.ownership()?.load_balancer().updated_at.as_ref()?;
        let CloudResources { load_balancers, floating_ips, groups, ports, server_ports, .. } =
            &observed.resources;
        // Other Services' groups count only where the plan looks at their rules.
        let reads_rules = !observed.referenced.server_groups.is_empty();
        Some(Self(hash([
            in_any_order(load_balancers.iter().map(|tree| without_members(tree))),
            in_any_order(floating_ips),
            in_any_order(groups),
            in_any_order(ports.iter().map(|port| with_own_groups(port, groups))),
            server_ports.hash_without_groups,
            if reads_rules { server_ports.hash_of_groups } else { 0 },
            in_any_order(&observed.referenced.server_groups),
            in_any_order(&observed.referenced.nearby_ranges),
        ])))
    }
}

fn without_members(tree: &LoadBalancerTree) -> u64 {
    let pools = tree.pools.iter().map(|it| (&it.pool, &it.monitor));
    hash((&tree.load_balancer, in_any_order(&tree.listeners), in_any_order(pools)))
}

/// The port's groups count only as far as they are the Service's own.
fn with_own_groups(port: &Port, own: &[SecurityGroup]) -> u64 {
    let groups = port.security_groups.iter().filter(|id| own.iter().any(|it| it.id == **id));
    hash((hash_without_groups(port), in_any_order(groups)))
}
