//! What members, networks and floating IPs say about whose a load balancer is.

use std::{collections::HashSet, net::IpAddr};

use openstack_client::{
    SubnetId,
    load_balancer::{LoadBalancer, Member},
    network::{FloatingIp, Port},
};

use super::owned::{Ownership, Proof, Role};
use crate::{
    naming::{OwnershipTags, describe_same_service},
    resources::CloudResources,
    spec::LoadBalancerSpec,
};

/// Whether clients may be reaching the load balancer, or other Services depend on it.
pub fn is_in_use(spec: &LoadBalancerSpec, cloud: &CloudResources, it: &LoadBalancer) -> bool {
    cloud.floating_ip_on(it).is_some()
        || it.vips().any(|(vip, _)| spec.claim.publishes(vip))
        || OwnershipTags(&it.tags)
            .services()
            .any(|tag| tag != spec.names.load_balancer && tag != it.name)
}

/// Whether we allocated a floating IP for this Service. Callers look only at those that are on
/// its VIP or that it has recorded, since another cluster's can have the same description.
pub fn allocated_for(spec: &LoadBalancerSpec, cloud: &CloudResources, ip: &FloatingIp) -> bool {
    cloud.is_in_project(ip) && describe_same_service(&ip.description, &spec.names.description())
}

/// Whether a controller wrote the ID that the Service claims, rather than a user.
pub fn made_claimed_load_balancer(spec: &LoadBalancerSpec, cloud: &CloudResources) -> bool {
    match &spec.claim.record {
        Some(record) => record.owner && Some(&record.id) == spec.claim.id(),
        // Upstream keeps no record, but only an owner has a floating IP in its name.
        None => cloud
            .detached_ip_at(spec.claim.address)
            .is_some_and(|ip| allocated_for(spec, cloud, ip)),
    }
}

/// What proves a load balancer that lacks our tags to be this Service's, if anything does.
pub(super) fn proof_by_traffic(
    spec: &LoadBalancerSpec,
    cloud: &CloudResources,
    ownership: &Ownership,
) -> Option<Proof> {
    let (servers, ports) = (spec.backends.all.all(), &cloud.server_ports);
    let ours: Vec<&Port> = ports.all().collect();
    // A server that we can't find in Neutron is known by its address alone.
    let unlocated = servers.iter().filter(|server| ports.of(&server.id).is_empty());
    let unlocated: HashSet<IpAddr> = unlocated.flat_map(|server| server.addresses()).collect();

    let leads_to_us = |member: &Member| {
        spec.member_ports().any(|(_, port)| port == member.protocol_port)
            && (unlocated.contains(&member.address) || ours.iter().any(|it| is_on(member, it)))
    };
    if ownership.members().any(leads_to_us) {
        return Some(Proof::Member);
    }

    let our_ids: HashSet<_> = ours.iter().map(|port| &port.id).collect();
    let is_on_foreign_server =
        |port: &&Port| !port.device_id.is_empty() && !our_ids.contains(&port.id);
    let strangers: Vec<_> = cloud.ports.iter().filter(is_on_foreign_server).collect();
    let leads_elsewhere = |member: &Member| strangers.iter().any(|port| is_on(member, port));
    // An owner without listeners has no members of its own, so the members of the Services that
    // share the load balancer are examined.
    let serves_foreign_servers =
        if ownership.role == Role::Owner && ownership.listeners().count() == 0 {
            ownership.tree.members().any(leads_elsewhere)
        } else {
            ownership.members().any(leads_elsewhere)
        };
    let vip_network = ownership.load_balancer().vip_network_id.as_ref();
    let is_on_our_network = ours.iter().any(|port| Some(&port.network_id) == vip_network);
    (is_on_our_network && !serves_foreign_servers).then_some(Proof::Network)
}

/// Clusters on different networks can have the same addresses, so the subnet is compared too.
fn is_on(member: &Member, port: &Port) -> bool {
    let has_subnet = |subnet: &SubnetId| port.fixed_ips.iter().any(|ip| ip.subnet_id == *subnet);
    port.has_address(member.address) && member.subnet_id.as_ref().is_none_or(has_subnet)
}
