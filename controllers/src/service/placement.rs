//! Finds the subnet of a new VIP, and the network of a new floating IP.

use std::collections::BTreeSet;

use openstack_client::{
    Error, NetworkId, PortId, SubnetId,
    load_balancer::Octavia,
    network::{Network, Subnet},
};

use super::{
    desired::{Desired, FloatingRequest, SubnetChoice, VipRequest},
    finding::{Finding, Reason},
    inventory::Inventory,
    observed::{FloatingSource, Site},
    plan::addresses,
};
use crate::cluster::IpFamily;

/// Nodes whose ports are examined for a subnet. One would do, but a server may have just gone.
const SAMPLE: usize = 5;

/// A search can fail because the cloud didn't answer, or because of what it answered.
enum Failure {
    Cloud(Error),
    Settings(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Cloud(error)
    }
}

type Search<T> = Result<T, Failure>;

fn sort_out<T>(search: Search<T>) -> Result<Result<T, Finding>, Error> {
    match search {
        Ok(found) => Ok(Ok(found)),
        Err(Failure::Settings(message)) => Ok(Err(Reason::InvalidConfiguration.because(message))),
        Err(Failure::Cloud(error)) => Err(error),
    }
}

fn fail<T>(message: String) -> Search<T> {
    Err(Failure::Settings(message))
}

fn family_of(subnet: &Subnet) -> IpFamily {
    IpFamily::of(subnet.cidr.addr())
}

async fn existing(inventory: &Inventory, id: &SubnetId, setting: &str) -> Search<Subnet> {
    let missing = || {
        Failure::Settings(format!(
            "subnet {id} doesn't exist, or this project can't see it; correct {setting}"
        ))
    };
    inventory.subnet(id).await?.ok_or_else(missing)
}

/// `full` are the subnets that have had no free address.
pub async fn site(
    octavia: &Octavia,
    inventory: &Inventory,
    desired: &Desired,
    full: &BTreeSet<SubnetId>,
) -> Result<Result<Site, Finding>, Error> {
    let Ok(request) = &desired.vip else {
        return Ok(Err(Reason::InvalidConfiguration
            .because("no load balancer is made until that is corrected")));
    };
    let search = async {
        let subnet = match &request.port {
            Some(port) => subnet_of_port(inventory, port, desired.family).await?,
            None => vip_subnet(inventory, request, desired, full).await?,
        };
        let second_subnet = match desired.second_family {
            Some(family) => {
                subnet_on(inventory, &subnet.network_id, family, request, desired, full).await?
            }
            None => None,
        };
        Ok(Site { subnet, second_subnet, providers: octavia.providers().await? })
    };
    sort_out(search.await)
}

async fn subnet_of_port(inventory: &Inventory, id: &PortId, family: IpFamily) -> Search<Subnet> {
    let Some(port) = inventory.neutron.port(id).await? else {
        return fail(format!(
            "port {id} doesn't exist, or this project can't see it; correct port-id"
        ));
    };
    if port.device_owner.starts_with("compute:") || port.device_owner.starts_with("network:") {
        return fail(format!(
            "port {id} is in use by {} {}; port-id takes an unused port",
            port.device_owner, port.device_id
        ));
    }
    match port.fixed_ips.iter().find(|ip| IpFamily::of(ip.ip_address) == family) {
        Some(ip) => existing(inventory, &ip.subnet_id, "port-id").await,
        None => fail(format!("port {id} has no {family} address; correct port-id")),
    }
}

async fn vip_subnet(
    inventory: &Inventory,
    request: &VipRequest,
    desired: &Desired,
    full: &BTreeSet<SubnetId>,
) -> Search<Subnet> {
    let family = desired.family;
    let subnet = match &request.subnet {
        Some(id) => Some(existing(inventory, id, "subnet-id").await?),
        None => None,
    };
    let subnet = subnet.filter(|subnet| {
        request.network.as_ref().is_none_or(|network| *network == subnet.network_id)
    });
    let network = match (subnet, &request.network) {
        (Some(subnet), _) if family_of(&subnet) == family => return Ok(subnet),
        (Some(subnet), _)
            if desired.annotated.subnet.is_some() && desired.second_family.is_none() =>
        {
            return fail(format!(
                "subnet {} is not {family} like the Service; correct subnet-id",
                subnet.id
            ));
        }
        // One subnet stands for its network where a VIP of the other family is needed.
        (Some(subnet), _) => subnet.network_id,
        (None, Some(network)) => network.clone(),
        (None, None) => match subnet_of_nodes(inventory, desired).await? {
            subnet if full.contains(&subnet.id) => subnet.network_id,
            subnet => return Ok(subnet),
        },
    };
    let best = subnet_on(inventory, &network, family, request, desired, full).await?;
    best.map_or_else(|| fail(format!("network {network} has no {family} subnet that this project can see; set subnet-id or network-id")), Ok)
}

/// The subnet of a family that suits the Service best.
async fn subnet_on(
    inventory: &Inventory,
    network: &NetworkId,
    family: IpFamily,
    request: &VipRequest,
    desired: &Desired,
    full: &BTreeSet<SubnetId>,
) -> Search<Option<Subnet>> {
    let subnets = inventory.neutron.subnets_on(std::slice::from_ref(network)).await?;
    let preference = |subnet: &Subnet| {
        let has_asked_address =
            desired.address.ok().flatten().is_some_and(|ip| subnet.cidr.contains(&ip));
        let has_nodes = desired
            .nodes
            .iter()
            .any(|node| addresses(node, family).any(|ip| subnet.cidr.contains(&ip)));
        let has_former_vip = desired.claim.address.is_some_and(|ip| subnet.cidr.contains(&ip));
        let is_named = request.subnet.as_ref() == Some(&subnet.id);
        let is_full = full.contains(&subnet.id);
        (!is_named, !has_asked_address, is_full, !has_former_vip, !has_nodes, subnet.cidr)
    };
    Ok(subnets.into_iter().filter(|subnet| family_of(subnet) == family).min_by_key(preference))
}

async fn subnet_of_nodes(inventory: &Inventory, desired: &Desired) -> Search<Subnet> {
    let nodes = desired.nodes.iter().chain(&desired.cluster_nodes);
    let located =
        nodes.filter_map(|node| Some((node.server_id()?, addresses(node, desired.family).next()?)));
    let (servers, addresses): (Vec<_>, Vec<_>) = located.take(SAMPLE).unzip();
    let ports = inventory.ports_of_servers(servers).await?;
    let subnet_of =
        |address| ports.iter().flat_map(|port| &port.fixed_ips).find(|ip| ip.ip_address == address);
    match addresses.into_iter().find_map(subnet_of) {
        Some(ip) => existing(inventory, &ip.subnet_id, "subnet-id").await,
        None => fail(format!(
            "no node's {} address is on a port that Neutron knows; set subnet-id",
            desired.family
        )),
    }
}

pub async fn floating_source(
    inventory: &Inventory,
    request: &FloatingRequest,
    vip_subnet: Option<&SubnetId>,
) -> Result<Result<FloatingSource, Finding>, Error> {
    let search = async {
        if !inventory.neutron.has_floating_ips().await? {
            return Ok(FloatingSource::Nowhere);
        }
        if let Some(SubnetChoice::Exactly(id)) = &request.subnets {
            return exactly(inventory, id, request.network.as_ref()).await;
        }
        let network = match &request.network {
            Some(network) => Some(network.clone()),
            None => external_network(inventory, vip_subnet).await?,
        };
        let Some(network) = network else { return Ok(FloatingSource::Nowhere) };
        let Some(SubnetChoice::Matching { name, tags }) = &request.subnets else {
            return Ok(FloatingSource::Network { network, subnets: Vec::new() });
        };
        let mut subnets = inventory.neutron.subnets_on(std::slice::from_ref(&network)).await?;
        subnets.retain(|subnet| {
            let named = name.as_ref().is_none_or(|name| name.matches(&subnet.name));
            named
                && family_of(subnet) == IpFamily::V4
                && tags.as_ref().is_none_or(|tags| tags.matches(&subnet.tags))
        });
        subnets.sort_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
        if subnets.is_empty() {
            return fail(format!(
                "no IPv4 subnet of network {network} matches; correct floating-subnet or floating-subnet-tags"
            ));
        }
        Ok(FloatingSource::Network {
            network,
            subnets: subnets.into_iter().map(|subnet| subnet.id).collect(),
        })
    };
    sort_out(search.await)
}

async fn exactly(
    inventory: &Inventory,
    id: &SubnetId,
    network: Option<&NetworkId>,
) -> Search<FloatingSource> {
    let subnet = existing(inventory, id, "floating-subnet-id").await?;
    match network.filter(|network| **network != subnet.network_id) {
        Some(network) => fail(format!(
            "the floating subnet {id} is not on network {network}; correct floating-subnet-id or floating-network-id"
        )),
        None => {
            Ok(FloatingSource::Network { network: subnet.network_id, subnets: vec![subnet.id] })
        }
    }
}

async fn external_network(
    inventory: &Inventory,
    vip_subnet: Option<&SubnetId>,
) -> Search<Option<NetworkId>> {
    let mut networks = inventory.neutron.external_networks().await?;
    let ids: Vec<_> = networks.iter().map(|network| network.id.clone()).collect();
    let visible = inventory.neutron.subnets_on(&ids).await?;
    // Many clouds hide their external subnets from projects, so a hidden one may be IPv4.
    let is_ipv6 = |id: &SubnetId| {
        visible.iter().any(|subnet| subnet.id == *id && family_of(subnet) == IpFamily::V6)
    };
    networks.retain(|network| !network.subnets.iter().all(is_ipv6));
    if networks.len() < 2 {
        return Ok(networks.pop().map(|network| network.id));
    }
    if let Some(subnet) = vip_subnet
        && let Some(gateway) = inventory.neutron.gateway_network(subnet).await?
    {
        return Ok(Some(gateway));
    }
    let names: Vec<_> =
        networks.iter().map(|Network { name, id, .. }| format!("{name} ({id})")).collect();
    fail(format!(
        "no router joins the VIP's subnet to an external network; set floating-network-id to one of {}",
        names.join(", ")
    ))
}
