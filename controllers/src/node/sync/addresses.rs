//! Which addresses a node gets, of which types, and in which order.

use std::{collections::BTreeMap, net::IpAddr};

use openstack_client::{compute::AddressKind, network::PortStatus};

use super::observe::{Interface, ServerDetails};
use crate::{
    cluster::{
        AddressType::{self, ExternalIp, Hostname, InternalIp},
        Node, NodeAddress, PROVIDED_NODE_IP, UNINITIALIZED_TAINT,
    },
    settings::Networking,
};

/// Why a node's addresses can't be set.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(super) enum AddressError {
    #[error("the server has no address for the node; check its ports and [Networking]")]
    NoAddress,
    #[error("the kubelet's --node-ip {0:?} is neither an address nor one of each family")]
    MalformedNodeIp(String),
    #[error(
        "the kubelet's --node-ip {wanted} is not among the server's addresses {reported:?}; \
         check that flag and [Networking]"
    )]
    UnknownNodeIp { wanted: IpAddr, reported: Vec<IpAddr> },
}

pub(super) fn wanted(
    node: &Node,
    details: &ServerDetails,
    networking: &Networking,
) -> Result<Vec<NodeAddress>, AddressError> {
    let mut addresses = reported(details, networking);
    let has_ip = |addresses: &[NodeAddress]| addresses.iter().any(|entry| ip(entry).is_some());
    let provided = provided_ips(node)?;
    if !has_ip(&addresses) && provided.is_empty() {
        // Addresses that the kubelet found are better than none.
        return if has_ip(&node.addresses) {
            Ok(node.addresses.clone())
        } else {
            Err(AddressError::NoAddress)
        };
    }
    if !addresses.iter().any(|entry| entry.kind == Hostname) {
        addresses.extend(node.addresses.iter().filter(|entry| entry.kind == Hostname).cloned());
    }
    if !node.has_taint(UNINITIALIZED_TAINT) {
        // Routes and load balancers use the first address, so one in use never loses its place.
        let location = |entry: &NodeAddress| node.addresses.iter().position(|other| other == entry);
        addresses.sort_by_key(|entry| location(entry).unwrap_or(usize::MAX));
    }
    addresses.sort_by_key(|entry| {
        let range = |ip| networking.sort_order.iter().position(|range| range.contains(&ip));
        ip(entry).and_then(|ip| Some((range(ip)?, Some(ip)))).unwrap_or((usize::MAX, None))
    });
    restrict(without_repeats(addresses), &provided).map(grouped_by_type)
}

fn reported(details: &ServerDetails, networking: &Networking) -> Vec<NodeAddress> {
    let server = &details.server;
    let interfaces = in_boot_order(details);
    let by_network = by_network(details, &interfaces, networking);
    // An address on a public or an ignored network is not also listed as the port's own.
    let unclaimed = |ip: &IpAddr| {
        let mut types = by_network.iter().filter(|(other, _)| other == ip).peekable();
        types.peek().is_none() || types.any(|(_, kind)| *kind == Some(InternalIp))
    };
    let not_ignored = |ip: &IpAddr| !by_network.contains(&(*ip, None));

    let own = interfaces.iter().filter(|nic| is_up(nic)).flat_map(|nic| fixed(nic));
    let own = own.filter(unclaimed).map(|ip| entry(InternalIp, ip));
    let access = [server.access_ipv4, server.access_ipv6].into_iter().flatten();
    let access = access.filter(not_ignored).map(|ip| entry(ExternalIp, ip));
    let hostname = server.metadata.hostname.iter().filter(|name| !name.is_empty());
    let hostname = hostname.map(|name| entry(Hostname, name));
    let rest = by_network.iter().filter_map(|(ip, kind)| Some(entry((*kind)?, ip)));
    (own.chain(access).chain(hostname).chain(rest))
        .filter(|entry| !(networking.ipv6_disabled && ip(entry).is_some_and(|ip| ip.is_ipv6())))
        .collect()
}

/// Nova lists addresses in the order of the server's NICs; Neutron lists ports in any order.
fn in_boot_order(details: &ServerDetails) -> Vec<&Interface> {
    let mut interfaces: Vec<_> = details.interfaces.iter().collect();
    interfaces.sort_by_key(|Interface { port, .. }| {
        let location = details.server.addresses().position(|ip| port.has_address(ip));
        (location.unwrap_or(usize::MAX), &port.created_at, &port.id)
    });
    interfaces
}

/// Nova's addresses and those that only Neutron has, by network name, each with its type or `None`
/// if it is to be ignored.
fn by_network(
    details: &ServerDetails,
    interfaces: &[&Interface],
    networking: &Networking,
) -> Vec<(IpAddr, Option<AddressType>)> {
    let mut networks = BTreeMap::<&str, Vec<_>>::new();
    for (name, addresses) in &details.server.networks {
        networks.entry(name).or_default().extend(addresses.iter().map(|a| (a.address, a.kind)));
    }
    let is_unknown_to_nova = |ip: &IpAddr| !details.server.addresses().any(|known| known == *ip);
    for nic in interfaces {
        let network = networks.entry(nic.network_name.as_deref().unwrap_or_default()).or_default();
        if nic.is_subport || is_up(nic) {
            network
                .extend(fixed(nic).filter(is_unknown_to_nova).map(|ip| (ip, AddressKind::Fixed)));
        }
        let floating = nic.floating.iter().copied().filter(is_unknown_to_nova);
        network.extend(floating.map(|ip| (ip, AddressKind::Floating)));
    }

    let Networking { public_networks: public, internal_networks: internal, .. } = networking;
    let type_of = |network: &str, kind| {
        if kind == AddressKind::Floating || public.iter().any(|name| name == network) {
            Some(ExternalIp)
        } else {
            (internal.is_empty() || internal.iter().any(|name| name == network))
                .then_some(InternalIp)
        }
    };
    (networks.into_iter())
        .flat_map(|(name, all)| all.into_iter().map(move |(ip, kind)| (ip, type_of(name, kind))))
        .collect()
}

/// The kubelet's `--node-ip`: one address, or one of each family.
fn provided_ips(node: &Node) -> Result<Vec<IpAddr>, AddressError> {
    let text = node.meta.annotation(PROVIDED_NODE_IP).unwrap_or_default().trim();
    if text.is_empty() {
        return Ok(Vec::new());
    }
    match text.split(',').map(|ip| ip.trim().parse()).collect::<Result<Vec<IpAddr>, _>>() {
        Ok(ips) if ips.len() == 1 || matches!(ips[..], [a, b] if a.is_ipv4() != b.is_ipv4()) => {
            Ok(ips)
        }
        _ => Err(AddressError::MalformedNodeIp(text.chars().take(100).collect())),
    }
}

/// Puts the provided addresses first, as the only ones of their types.
fn restrict(
    addresses: Vec<NodeAddress>,
    provided: &[IpAddr],
) -> Result<Vec<NodeAddress>, AddressError> {
    let mut first = Vec::new();
    for &wanted in provided {
        let before = first.len();
        first.extend(addresses.iter().filter(|entry| ip(entry) == Some(wanted)).cloned());
        if first.len() == before {
            let reported = addresses.iter().filter_map(ip).collect();
            return Err(AddressError::UnknownNodeIp { wanted, reported });
        }
    }
    let taken: Vec<_> = first.iter().map(|entry| entry.kind).collect();
    first.extend(addresses.into_iter().filter(|entry| !taken.contains(&entry.kind)));
    Ok(first)
}

/// The API server stores a patched list this way, and any other order would never compare equal.
fn grouped_by_type(mut addresses: Vec<NodeAddress>) -> Vec<NodeAddress> {
    let types: Vec<_> = addresses.iter().map(|entry| entry.kind).collect();
    addresses.sort_by_key(|entry| types.iter().position(|kind| *kind == entry.kind));
    addresses
}

fn without_repeats(addresses: Vec<NodeAddress>) -> Vec<NodeAddress> {
    addresses.into_iter().fold(Vec::new(), |mut unique, entry| {
        if !unique.contains(&entry) {
            unique.push(entry);
        }
        unique
    })
}

fn is_up(nic: &Interface) -> bool {
    !nic.is_subport && nic.port.status == PortStatus::Active
}

fn fixed(nic: &Interface) -> impl Iterator<Item = IpAddr> {
    nic.port.fixed_ips.iter().map(|fixed| fixed.ip_address)
}

fn entry(kind: AddressType, address: impl ToString) -> NodeAddress {
    NodeAddress { kind, address: address.to_string() }
}

fn ip(entry: &NodeAddress) -> Option<IpAddr> {
    if matches!(entry.kind, InternalIp | ExternalIp) { entry.address.parse().ok() } else { None }
}
