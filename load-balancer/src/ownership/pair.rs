//! During a replacement a Service has two load balancers. A tag on the newer one names the older.

use openstack_client::{LoadBalancerId, load_balancer::LoadBalancer};

use super::{
    evidence::is_in_use,
    owned::{Ownership, Role},
};
use crate::{naming::OwnershipTags, resources::CloudResources, spec::LoadBalancerSpec};

pub fn replaces(new: &LoadBalancer, old: &LoadBalancerId) -> bool {
    OwnershipTags(&new.tags).replaced() == Some(old.as_str())
}

/// Whether either was made to replace the other.
pub fn is_paired_with(cloud: &CloudResources, one: &LoadBalancer, other: &LoadBalancerId) -> bool {
    replaces(one, other) || cloud.load_balancer(other).is_some_and(|it| replaces(it, &one.id))
}

/// Whether the floating IP has moved here from the load balancer that the Service still claims.
pub(super) fn has_been_moved_to(
    spec: &LoadBalancerSpec,
    cloud: &CloudResources,
    it: &LoadBalancer,
) -> bool {
    spec.claim.id().is_some_and(|claimed| is_paired_with(cloud, it, claimed))
        && cloud.floating_ip_on(it).is_some_and(|ip| Some(ip.address) == spec.claim.address)
}

/// The load balancer of a pair that has no clients: the new one until the floating IP moves, and
/// the old one afterwards.
pub fn standby_among<'a>(
    spec: &LoadBalancerSpec,
    cloud: &CloudResources,
    current: &Ownership,
    others: &'a [Ownership],
) -> Option<&'a Ownership> {
    others.iter().find(|other| {
        other.role == Role::Owner
            && is_paired_with(cloud, current.load_balancer(), &other.load_balancer().id)
            && !is_in_use(spec, cloud, other.load_balancer())
    })
}
