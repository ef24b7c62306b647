//! Reads the load balancers that may be a Service's, and the evidence of whose they are.

use std::{collections::HashSet, net::IpAddr, sync::Arc};

use futures::future::try_join_all;
use openstack_client::{
    ErrorKind, Result,
    key_manager::StoredSecret,
    load_balancer::{ApiVersion, Filter, LoadBalancer, Member},
    network::{FloatingIp, IpFamily},
};

use super::reader::{ReadReferenced, ReadResources};
use crate::{
    finding::{Finding, Reason},
    naming::{Names, OwnershipTags},
    resources::{CloudResources, LoadBalancerTree},
    server_ports::ServerPorts,
    spec::LoadBalancerSpec,
};

pub async fn read_resources(
    reader: &impl ReadResources,
    referenced: &impl ReadReferenced,
    spec: &LoadBalancerSpec,
) -> Result<CloudResources> {
    let version = referenced.version().await?;
    let candidates = candidates(reader, spec, version >= ApiVersion::TAGS).await?;
    let trees: Vec<_> = candidates.iter().map(|it| tree(reader, it.clone())).collect();
    let (load_balancers, floating_ips, groups) = tokio::try_join!(
        try_join_all(trees),
        floating_ips(reader, spec, &candidates),
        reader.groups_named(spec.names.group())
    )?;
    Ok(CloudResources {
        version,
        project: referenced.project().await?,
        ports: reader.ports_in_groups(groups.iter().map(|it| it.id.clone()).collect()).await?,
        server_ports: Arc::default(),
        certificates: certificates(reader, spec).await,
        load_balancers,
        floating_ips,
        groups,
    })
}

async fn tree(reader: &impl ReadResources, it: LoadBalancer) -> Result<Arc<LoadBalancerTree>> {
    if it.provisioning_status.is_busy() {
        return Ok(Arc::new(LoadBalancerTree::without_parts(it)));
    }
    reader.with_parts(it).await.map(Arc::new)
}

async fn candidates(
    reader: &impl ReadResources,
    spec: &LoadBalancerSpec,
    has_tags: bool,
) -> Result<Vec<LoadBalancer>> {
    let (names, claimed) = (&spec.names, spec.claim.id());
    let our_names = [names.load_balancer.clone(), names.legacy()];
    let by_name = || our_names.iter().cloned().map(Filter::Named).collect();
    let first = if has_tags { vec![Filter::AnyTag(names.marks())] } else { by_name() };
    let mut listing = reader.load_balancers(first).await?;
    let is_wanted = |it: &&LoadBalancer| has_our_tag(names, it) || claimed == Some(&it.id);
    let mut found: Vec<_> = listing.found.iter().filter(is_wanted).cloned().collect();

    // Absence from a list proves nothing, so the claimed load balancer is asked for by ID.
    if let Some(id) = claimed.filter(|id| found.iter().all(|it| it.id != **id)) {
        match reader.load_balancer(id).await {
            // Octavia answers 403 for another project's. For our own, the list would have failed.
            Err(it) if it.kind() == ErrorKind::Forbidden && spec.claim.record_of(id).is_none() => {}
            result => found.extend(result?),
        }
    }
    let replaced = spec.claim.record.as_ref().and_then(|record| record.replaced.as_ref());
    if let Some(id) = replaced.filter(|id| found.iter().all(|it| it.id != **id)) {
        found.extend(reader.load_balancer(id).await?);
    }
    if found.is_empty() || !has_tags {
        if has_tags && !listing.is_complete {
            listing = reader.load_balancers(by_name()).await?;
        }
        found.extend(listing.found.iter().filter(|it| our_names.contains(&it.name)).cloned());
    }
    let mut seen = HashSet::new();
    found.retain(|it| seen.insert(it.id.clone()));
    Ok(found)
}

fn has_our_tag(names: &Names, it: &LoadBalancer) -> bool {
    // The first test needs no allocation, and rules out nearly all of a long list.
    it.tags.iter().any(|tag| tag.ends_with(&names.uid))
        && names.marks().iter().any(|mark| OwnershipTags(&it.tags).has(mark))
}

async fn floating_ips(
    reader: &impl ReadResources,
    spec: &LoadBalancerSpec,
    candidates: &[LoadBalancer],
) -> Result<Vec<FloatingIp>> {
    let vip_ports = candidates.iter().filter_map(|it| it.vip_port_id.clone());
    let vip_ports = vip_ports.chain(spec.creation.explicit.port.clone());
    let mut found = reader.floating_ips_on(vip_ports.collect()).await?;
    let (claim, address) = (&spec.claim, &spec.address);
    let asked = if address.is_public() { address.asked_in(IpFamily::V4) } else { Ok(None) };
    let is_unknown = |address: &IpAddr| {
        address.is_ipv4()
            && found.iter().all(|ip| ip.address != *address)
            && candidates.iter().flat_map(LoadBalancer::vips).all(|(vip, _)| vip != *address)
    };
    let named = [asked.unwrap_or_default(), claim.address, claim.requested(), claim.reserved()];
    let unknown = named.into_iter().flatten().filter(is_unknown).collect();
    found.extend(reader.floating_ips_at(unknown).await?);
    Ok(found)
}

/// Trouble with Barbican is a finding, so that the members still follow the servers.
async fn certificates(
    reader: &impl ReadResources,
    spec: &LoadBalancerSpec,
) -> Result<Vec<StoredSecret>, Finding> {
    let is_needed = !spec.secrets().is_empty();
    if !is_needed && spec.claim.record.as_ref().is_none_or(|record| !record.certificates) {
        return Ok(Vec::new());
    }
    let obstacle = match reader.certificates_named(&spec.names.certificate_prefix()).await {
        Ok(None) if is_needed => {
            "tls-secret needs Barbican, and the catalog has no key-manager endpoint".to_owned()
        }
        Ok(stored) => return Ok(stored.unwrap_or_default()),
        Err(error) => format!("cannot list the stored certificates: {error}"),
    };
    Err(Reason::CertificateUnavailable.because(obstacle))
}

/// Reads the ports behind the members of untagged load balancers, as evidence of ownership. Returns
/// true if it has read the ports of all our servers.
pub async fn add_evidence(
    reader: &impl ReadResources,
    spec: &LoadBalancerSpec,
    cloud: &mut CloudResources,
) -> Result<bool> {
    let is_in_question =
        |it: &LoadBalancer| !has_our_tag(&spec.names, it) && !it.provisioning_status.is_busy();
    let trees = cloud.load_balancers.iter().filter(|tree| is_in_question(&tree.load_balancer));
    let trees: Vec<_> = trees.collect();
    if trees.is_empty() {
        return Ok(false);
    }
    let ports = reader.all_server_ports(&spec.backends.all).await?;
    let unknown = unknown_member_addresses(trees.iter().flat_map(|tree| tree.members()), &ports);
    cloud.add_ports(reader.ports_with_addresses(&unknown).await?);
    cloud.server_ports = ports;
    Ok(true)
}

/// The addresses of the members that are on none of `ports`.
pub fn unknown_member_addresses<'a>(
    members: impl Iterator<Item = &'a Member>,
    ports: &ServerPorts,
) -> Vec<IpAddr> {
    let fixed_ips = ports.all().flat_map(|port| &port.fixed_ips);
    let known: HashSet<_> = fixed_ips.map(|ip| (ip.ip_address, Some(&ip.subnet_id))).collect();
    let unknown = members.filter(|it| !known.contains(&(it.address, it.subnet_id.as_ref())));
    unknown.map(|member| member.address).collect()
}
