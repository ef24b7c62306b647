//! Whether a Service may join a load balancer. One that has joined is never asked again.

use openstack_client::load_balancer::LoadBalancer;

use super::listeners;
use crate::{
    capabilities::Capabilities,
    context::Context,
    finding::{Effect, Finding, Reason},
    naming::{Names, OwnershipTags, SERVICE_PREFIX, ServiceName, is_generated},
    ownership::{Ownership, Proof},
    spec::LoadBalancerSpec,
    validate::vip_in,
};

pub fn refusal(cx: Context, can: Capabilities, ownership: &Ownership) -> Option<Finding> {
    let load_balancer = ownership.load_balancer();
    let (id, family, most) = (&load_balancer.id, cx.spec.address.family, cx.spec.policy.max_shared);
    let refusal = if ownership.proof != Proof::Joining {
        return None;
    } else if !can.tags {
        format!("sharing load balancer {id} needs tags, which came with Octavia's API 2.5")
    } else if let Some(refusal) = namespace_refusal(cx.spec, load_balancer) {
        refusal
    } else if ownership.other_services() >= most {
        format!("load balancer {id} is full: max-shared-lb in cloud.conf allows {most} Services")
    } else if vip_in(load_balancer, family).is_none() {
        format!("load balancer {id} has no {family} address")
    } else {
        return listeners::conflict(cx.spec, ownership).map(|it| it.with(Effect::Blocks));
    };
    Some(Reason::SharingRefused.blocks(refusal))
}

/// Why the Service's namespace is kept off the load balancer. One that a person or another cluster
/// made belongs to none of this cluster's namespaces, and is open to all.
fn namespace_refusal(spec: &LoadBalancerSpec, it: &LoadBalancer) -> Option<String> {
    let (id, namespace, key) = (&it.id, spec.names.namespace(), spec.setting_names.share_with);
    let is_of_our_cluster = OwnershipTags(&it.tags).is_of_cluster(spec.names.cluster_id.as_deref());
    if is_of_our_cluster == Some(false) {
        return None;
    }
    if let Some(owner) = spec.claim.others.iter().find(|other| is_owner(&other.names, it)) {
        let (home, name) = (owner.names.namespace(), owner.names.name());
        let is_allowed = home == namespace || owner.shares_with.contains(namespace);
        return (!is_allowed).then(|| format!(
            "load balancer {id} belongs to Service {home}/{name}, which doesn't share it with namespace {namespace}; add {namespace} to that Service's annotation {key}"
        ));
    }
    let is_made_here = is_of_our_cluster.unwrap_or_else(|| may_be_named_by_us(&spec.names, it));
    (is_made_here && !is_used_by_our_namespace(&spec.names, it)).then(|| format!(
        "the Service that made load balancer {id} no longer uses it, so nobody can share it with namespace {namespace}; remove the annotation {} to get a new load balancer",
        spec.setting_names.id
    ))
}

fn is_owner(service: &Names, it: &LoadBalancer) -> bool {
    let tags = OwnershipTags(&it.tags);
    if tags.owners().next().is_some() {
        return tags.has(&service.owner_tag());
    }
    // Upstream's load balancers have only a name until they are taken over.
    service.is_ours_under_any_cluster_name(&it.name) || it.name == service.legacy()
}

/// A legacy name doesn't say which cluster chose it.
fn may_be_named_by_us(names: &Names, it: &LoadBalancer) -> bool {
    let is_legacy = is_generated(&it.name) && !it.name.starts_with(SERVICE_PREFIX);
    is_legacy || names.is_of_our_cluster_name(&it.name)
}

/// Whether a Service of our cluster and namespace made the load balancer, or is on it.
fn is_used_by_our_namespace(names: &Names, it: &LoadBalancer) -> bool {
    let services = OwnershipTags(&it.tags).services().chain([it.name.as_str()]);
    let ours = services.filter(|service| names.is_of_our_cluster_name(service));
    ours.filter_map(ServiceName::parse).any(|service| service.namespace == names.namespace())
}
