//! Networks and subnets.

use ipnet::IpNet;
use serde::Deserialize;

use super::{
    IpFamily,
    api::{Neutron, list_any},
};
use crate::{NetworkId, Result, SubnetId, wire::or_default};

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Network {
    pub id: NetworkId,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    /// Also those that the project isn't allowed to read.
    #[serde(default, deserialize_with = "or_default")]
    pub subnets: Vec<SubnetId>,
    #[serde(rename = "router:external", default, deserialize_with = "or_default")]
    pub external: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Subnet {
    pub id: SubnetId,
    pub network_id: NetworkId,
    pub cidr: IpNet,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub tags: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub ipv6_address_mode: AddressMode,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub enum AddressMode {
    /// A port's address comes from its MAC address, and can't be asked for.
    #[serde(rename = "slaac", alias = "dhcpv6-stateless")]
    Automatic,
    #[default]
    #[serde(other)]
    Assigned,
}

impl Subnet {
    pub fn family(&self) -> IpFamily {
        IpFamily::of(self.cidr.addr())
    }
}

impl Neutron {
    pub async fn network(&self, id: &NetworkId) -> Result<Option<Network>> {
        self.api.get("network_get", &["networks", id.as_str()]).find("network").await
    }

    pub async fn networks(&self, ids: &[NetworkId]) -> Result<Vec<Network>> {
        list_any(|| self.api.get("network_list", &["networks"]), "networks", "id", ids).await
    }

    pub async fn external_networks(&self) -> Result<Vec<Network>> {
        let request = self.api.get("network_list", &["networks"]).query("router:external", true);
        let networks: Vec<Network> = request.list("networks").await?;
        Ok(networks.into_iter().filter(|network| network.external).collect())
    }

    pub async fn subnet(&self, id: &SubnetId) -> Result<Option<Subnet>> {
        self.api.get("subnet_get", &["subnets", id.as_str()]).find("subnet").await
    }

    pub async fn subnets_on(&self, networks: &[NetworkId]) -> Result<Vec<Subnet>> {
        list_any(|| self.api.get("subnet_list", &["subnets"]), "subnets", "network_id", networks)
            .await
    }
}
