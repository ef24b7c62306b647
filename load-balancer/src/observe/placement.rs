//! Finds the subnet of a new VIP, and the network of a new floating IP.

use std::{collections::BTreeSet, slice};

use openstack_client::{
    Error, NetworkId, PortId, Result, SubnetId,
    network::{IpFamily, Network, Subnet},
};

use super::reader::{ReadReferenced, ReadResources};
use crate::{
    finding::{Finding, Reason},
    spec::{FloatingIpSpec, LoadBalancerSpec, SubnetChoice, VipSpec},
};

/// Servers whose ports are examined for a subnet. One would do, but a server may have just gone.
const SAMPLE: usize = 5;

/// The outcome of a search that only some plans need.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Lookup<T> {
    #[default]
    NotNeeded,
    Found(T),
    /// The settings name something that doesn't exist or doesn't fit.
    Invalid(Finding),
}

/// Where and by whom a new load balancer would be made.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VipPlacement {
    /// Of the first family.
    pub subnet: Subnet,
    /// Of the second family, on the same network.
    pub second_subnet: Option<Subnet>,
    pub providers: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FloatingSource {
    /// With no subnets, any of the network's will do.
    Network { network: NetworkId, subnets: Vec<SubnetId> },
    /// The cloud has no external network for IPv4.
    Nowhere,
}

impl VipPlacement {
    pub fn subnets(&self) -> impl Iterator<Item = &Subnet> {
        [&self.subnet].into_iter().chain(&self.second_subnet)
    }
}

enum SearchError {
    Cloud(Error),
    Settings(String),
}

impl From<Error> for SearchError {
    fn from(error: Error) -> Self {
        Self::Cloud(error)
    }
}

type Search<T> = Result<T, SearchError>;

fn invalid<T>(message: String) -> Search<T> {
    Err(SearchError::Settings(message))
}

fn into_lookup<T>(search: Search<T>) -> Result<Lookup<T>> {
    match search {
        Ok(found) => Ok(Lookup::Found(found)),
        Err(SearchError::Settings(it)) => {
            Ok(Lookup::Invalid(Reason::InvalidConfiguration.because(it)))
        }
        Err(SearchError::Cloud(error)) => Err(error),
    }
}

async fn existing(
    referenced: &impl ReadReferenced,
    id: &SubnetId,
    setting: &str,
) -> Search<Subnet> {
    match referenced.subnet(id).await? {
        Some(subnet) => Ok(subnet),
        None => invalid(format!(
            "subnet {id} doesn't exist, or this project can't see it; correct {setting}"
        )),
    }
}

/// `full` are the subnets that have had no free address.
pub async fn vip_placement(
    resources: &impl ReadResources,
    referenced: &impl ReadReferenced,
    spec: &LoadBalancerSpec,
    full: &BTreeSet<SubnetId>,
) -> Result<Lookup<VipPlacement>> {
    let Ok(vip) = &spec.creation.vip else {
        return into_lookup(invalid("no load balancer is made until that is corrected".to_owned()));
    };
    into_lookup(VipSearch { resources, referenced, spec, vip, full }.run().await)
}

struct VipSearch<'a, R, S> {
    resources: &'a R,
    referenced: &'a S,
    spec: &'a LoadBalancerSpec,
    vip: &'a VipSpec,
    full: &'a BTreeSet<SubnetId>,
}

impl<R: ReadResources, S: ReadReferenced> VipSearch<'_, R, S> {
    async fn run(&self) -> Search<VipPlacement> {
        let subnet = match &self.vip.port {
            Some(port) => self.subnet_of_port(port).await?,
            None => self.first_subnet().await?,
        };
        let second_subnet = match self.spec.address.second_family {
            Some(family) => self.best_subnet_on(&subnet.network_id, family).await?,
            None => None,
        };
        Ok(VipPlacement { subnet, second_subnet, providers: self.referenced.providers().await? })
    }

    async fn subnet_of_port(&self, id: &PortId) -> Search<Subnet> {
        let Some(port) = self.referenced.port(id).await? else {
            return invalid(format!(
                "port {id} doesn't exist, or this project can't see it; correct port-id"
            ));
        };
        if port.device_owner.starts_with("compute:") || port.device_owner.starts_with("network:") {
            return invalid(format!(
                "port {id} is in use by {} {}; port-id takes an unused port",
                port.device_owner, port.device_id
            ));
        }
        let family = self.spec.address.family;
        match port.fixed_ips.iter().find(|ip| IpFamily::of(ip.ip_address) == family) {
            Some(ip) => existing(self.referenced, &ip.subnet_id, "port-id").await,
            None => invalid(format!("port {id} has no {family} address; correct port-id")),
        }
    }

    async fn first_subnet(&self) -> Search<Subnet> {
        let (spec, vip, family) = (self.spec, self.vip, self.spec.address.family);
        let named = match &vip.subnet {
            Some(id) => Some(existing(self.referenced, id, "subnet-id").await?),
            None => None,
        };
        let named = named.filter(|it| vip.network.as_ref().is_none_or(|id| *id == it.network_id));
        let must_fit =
            spec.creation.explicit.subnet.is_some() && spec.address.second_family.is_none();
        let network = match (named, &vip.network) {
            (Some(subnet), _) if subnet.family() == family => return Ok(subnet),
            (Some(Subnet { id, .. }), _) if must_fit => {
                return invalid(format!(
                    "subnet {id} is not {family} like the Service; correct subnet-id"
                ));
            }
            // The named subnet is of the wrong IP family, so another on its network is used.
            (Some(subnet), _) => subnet.network_id,
            (None, Some(network)) => network.clone(),
            (None, None) => match self.subnet_of_servers().await? {
                subnet if self.full.contains(&subnet.id) => subnet.network_id,
                subnet => return Ok(subnet),
            },
        };
        match self.best_subnet_on(&network, family).await? {
            Some(subnet) => Ok(subnet),
            None => invalid(format!(
                "network {network} has no {family} subnet that this project can see; set subnet-id or network-id"
            )),
        }
    }

    async fn best_subnet_on(
        &self,
        network: &NetworkId,
        family: IpFamily,
    ) -> Search<Option<Subnet>> {
        let subnets = self.referenced.subnets_on(slice::from_ref(network)).await?;
        let spec = self.spec;
        let rank = |subnet: &Subnet| {
            let has = |address| subnet.cidr.contains(&address);
            let is_named = self.vip.subnet.as_ref() == Some(&subnet.id);
            let has_asked_address = spec.address.asked.ok().flatten().is_some_and(has);
            let is_full = self.full.contains(&subnet.id);
            let has_former_vip = spec.claim.address.is_some_and(has);
            let has_servers = spec.backends.candidates.has_address_in(subnet.cidr);
            (!is_named, !has_asked_address, is_full, !has_former_vip, !has_servers, subnet.cidr)
        };
        Ok(subnets.into_iter().filter(|subnet| subnet.family() == family).min_by_key(rank))
    }

    async fn subnet_of_servers(&self) -> Search<Subnet> {
        let (backends, family) = (&self.spec.backends, self.spec.address.family);
        let servers = backends.candidates.iter().chain(backends.all.all());
        let located = servers.filter_map(|it| it.id.clone().zip(it.usual_address(family)));
        let (ids, addresses): (Vec<_>, Vec<_>) = located.take(SAMPLE).unzip();
        let ports = self.resources.ports_of_servers(ids).await?;
        let fixed_ip = |address| {
            ports.iter().flat_map(|port| &port.fixed_ips).find(|ip| ip.ip_address == address)
        };
        match addresses.into_iter().find_map(fixed_ip) {
            Some(ip) => existing(self.referenced, &ip.subnet_id, "subnet-id").await,
            None => invalid(format!(
                "no node's {family} address is on a port that Neutron knows; set subnet-id"
            )),
        }
    }
}

/// `vip_subnet` chooses among several external networks, by its router.
pub async fn floating_source(
    referenced: &impl ReadReferenced,
    spec: &FloatingIpSpec,
    vip_subnet: Option<&SubnetId>,
) -> Result<Lookup<FloatingSource>> {
    into_lookup(search_floating_source(referenced, spec, vip_subnet).await)
}

async fn search_floating_source(
    referenced: &impl ReadReferenced,
    spec: &FloatingIpSpec,
    vip_subnet: Option<&SubnetId>,
) -> Search<FloatingSource> {
    if !referenced.has_floating_ips().await? {
        return Ok(FloatingSource::Nowhere);
    }
    if let Some(SubnetChoice::Exactly(id)) = &spec.subnets {
        // Many clouds let no project read an external subnet, so this goes by its network's list.
        let found =
            referenced.external_networks().await?.into_iter().find(|it| it.subnets.contains(id));
        return match (found.map(|network| network.id), &spec.network) {
            (Some(network), named) if named.as_ref().is_none_or(|named| *named == network) => {
                Ok(FloatingSource::Network { network, subnets: vec![id.clone()] })
            }
            (_, Some(named)) => invalid(format!(
                "the floating subnet {id} is not on network {named}; correct floating-subnet-id or floating-network-id"
            )),
            (_, None) => invalid(format!(
                "no external network that this project can see has subnet {id}; correct floating-subnet-id"
            )),
        };
    }
    let network = match &spec.network {
        Some(network) => Some(network.clone()),
        None => external_network(referenced, vip_subnet).await?,
    };
    let Some(network) = network else { return Ok(FloatingSource::Nowhere) };
    let Some(choice) = &spec.subnets else {
        return Ok(FloatingSource::Network { network, subnets: Vec::new() });
    };
    let mut subnets = referenced.subnets_on(slice::from_ref(&network)).await?;
    if subnets.is_empty() {
        return invalid(format!(
            "this project can read no subnet of network {network}; use floating-subnet-id instead"
        ));
    }
    subnets.sort_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
    let (subnets, others): (Vec<_>, Vec<_>) =
        subnets.into_iter().partition(|it| choice.matches(it));
    if subnets.is_empty() {
        let others = others.iter().take(10).map(|it| format!("{:?} ({})", it.name, it.cidr));
        return invalid(format!(
            "the choice of an IPv4 subnet of network {network} matches none of {}; correct floating-subnet or floating-subnet-tags",
            Vec::from_iter(others).join(", ")
        ));
    }
    Ok(FloatingSource::Network { network, subnets: subnets.into_iter().map(|it| it.id).collect() })
}

/// The external networks that may have a floating IP to give.
pub async fn ipv4_external_networks(referenced: &impl ReadReferenced) -> Result<Vec<Network>> {
    let mut networks = referenced.external_networks().await?;
    let ids: Vec<_> = networks.iter().map(|network| network.id.clone()).collect();
    let visible = referenced.subnets_on(&ids).await?;
    // Many clouds hide their external subnets from projects, so a hidden one may be IPv4.
    let is_ipv6 =
        |id: &SubnetId| visible.iter().any(|it| it.id == *id && it.family() == IpFamily::V6);
    networks.retain(|network| !network.subnets.iter().all(is_ipv6));
    Ok(networks)
}

async fn external_network(
    referenced: &impl ReadReferenced,
    vip_subnet: Option<&SubnetId>,
) -> Search<Option<NetworkId>> {
    let mut networks = ipv4_external_networks(referenced).await?;
    if networks.len() < 2 {
        return Ok(networks.pop().map(|network| network.id));
    }
    if let Some(subnet) = vip_subnet
        && let Some(gateway) = referenced.gateway_network(subnet).await?
    {
        return Ok(Some(gateway));
    }
    let names: Vec<_> = networks.iter().map(|it| format!("{} ({})", it.name, it.id)).collect();
    invalid(format!(
        "no router joins the VIP's subnet to an external network; set floating-network-id to one of {}",
        names.join(", ")
    ))
}
