//! Ports. Neutron replaces a port's lists whole, so every update is checked against its revision.

use std::{collections::BTreeSet, net::IpAddr, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Neutron, list_any};
use crate::{
    Error, ErrorKind, NetworkId, PortId, Result, RouterId, SecurityGroupId, ServerId, SubnetId,
    wire::or_default,
};

pub(super) const CONTENTION: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_times(6)
    .with_jitter();

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Port {
    pub id: PortId,
    pub network_id: NetworkId,
    /// A server's ID, a router's, or any other text that the port's user chose.
    #[serde(default, deserialize_with = "or_default")]
    pub device_id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub device_owner: String,
    #[serde(default)]
    pub status: PortStatus,
    #[serde(default, deserialize_with = "or_default")]
    pub fixed_ips: Vec<FixedIp>,
    #[serde(default, deserialize_with = "or_default")]
    pub security_groups: Vec<SecurityGroupId>,
    /// None where Neutron lacks the port-security extension, and so secures every port.
    pub port_security_enabled: Option<bool>,
    pub mac_address: Option<String>,
    /// None where Neutron lacks the allowed-address-pairs extension.
    pub allowed_address_pairs: Option<Vec<AddressPair>>,
    /// Set on the parent port of a trunk.
    pub trunk_details: Option<Trunk>,
    /// In a format that sorts by time.
    pub created_at: Option<String>,
    pub revision_number: Option<u64>,
    #[serde(default, deserialize_with = "or_default")]
    pub tags: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Trunk {
    #[serde(default, deserialize_with = "or_default")]
    sub_ports: Vec<Subport>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
struct Subport {
    port_id: PortId,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum PortStatus {
    Active,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct FixedIp {
    pub subnet_id: SubnetId,
    pub ip_address: IpAddr,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddressPair {
    /// An address or a range, kept as text so that others' pairs go back exactly as they came.
    pub ip_address: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mac_address: Option<String>,
}

impl Port {
    pub fn is_secured(&self) -> bool {
        self.port_security_enabled != Some(false)
    }

    pub fn belongs_to(&self, server: &ServerId) -> bool {
        self.device_id == server.as_str()
    }

    pub fn has_address(&self, address: IpAddr) -> bool {
        self.fixed_ips.iter().any(|fixed| fixed.ip_address == address)
    }

    pub fn subports(&self) -> impl Iterator<Item = &PortId> {
        self.trunk_details.iter().flat_map(|trunk| &trunk.sub_ports).map(|subport| &subport.port_id)
    }

    pub fn is_subport(&self) -> bool {
        self.device_owner == "trunk:subport"
    }

    pub fn takes_address_pairs(&self) -> bool {
        self.is_secured() && self.allowed_address_pairs.is_some()
    }

    /// Whether the port has an address pair for exactly `range`.
    pub fn allows(&self, range: IpNet) -> bool {
        self.allowed_address_pairs.iter().flatten().any(|pair| self.own_range(pair) == Some(range))
    }

    /// A pair with another MAC address does nothing for the port's own traffic.
    fn own_range(&self, pair: &AddressPair) -> Option<IpNet> {
        let macs = pair.mac_address.as_ref().zip(self.mac_address.as_ref());
        let is_own = macs.is_none_or(|(pair, port)| pair.eq_ignore_ascii_case(port));
        if is_own { pair.ip_address.parse().ok() } else { None }
    }
}

impl Neutron {
    pub async fn port(&self, id: &PortId) -> Result<Option<Port>> {
        self.api.get("port_get", &["ports", id.as_str()]).find("port").await
    }

    pub async fn ports(&self, ids: &[PortId]) -> Result<Vec<Port>> {
        list_any(|| self.api.get("port_list", &["ports"]), "ports", "id", ids).await
    }

    pub async fn ports_of_router(&self, router: &RouterId) -> Result<Vec<Port>> {
        self.api.get("port_list", &["ports"]).query("device_id", router).list("ports").await
    }

    pub async fn ports_of_servers(&self, servers: &[ServerId]) -> Result<Vec<Port>> {
        list_any(|| self.api.get("port_list", &["ports"]), "ports", "device_id", servers).await
    }

    pub async fn ports_on_networks(&self, networks: &[NetworkId]) -> Result<Vec<Port>> {
        list_any(|| self.api.get("port_list", &["ports"]), "ports", "network_id", networks).await
    }

    /// Whether Neutron shows that OVN implements these networks. Only an administrator may ask
    /// directly, so this looks for an extension or a metadata port that only OVN has.
    pub async fn looks_like_ovn(&self, networks: &[NetworkId]) -> Result<bool> {
        if self.has_extension("external-gateway-multihoming").await? {
            return Ok(true);
        }
        let devices: Vec<_> = networks.iter().map(|network| format!("ovnmeta-{network}")).collect();
        let request = || self.api.get("port_list", &["ports"]);
        Ok(!list_any::<Port>(request, "ports", "device_id", devices).await?.is_empty())
    }

    /// Those of `subnets` that have the port from which the OVN provider's monitors probe.
    pub async fn subnets_with_monitor_port(
        &self,
        subnets: &BTreeSet<SubnetId>,
    ) -> Result<BTreeSet<SubnetId>> {
        let names = Vec::from_iter(subnets.iter().map(|subnet| format!("ovn-lb-hm-{subnet}")));
        let request = || self.api.get("port_list", &["ports"]);
        let ports: Vec<Port> = list_any(request, "ports", "name", names).await?;
        Ok(ports.into_iter().flat_map(|port| port.fixed_ips).map(|ip| ip.subnet_id).collect())
    }

    pub async fn ports_with_addresses(&self, addresses: &[IpAddr]) -> Result<Vec<Port>> {
        let filters: Vec<_> =
            addresses.iter().map(|address| format!("ip_address={address}")).collect();
        list_any(|| self.api.get("port_list", &["ports"]), "ports", "fixed_ips", filters).await
    }

    pub async fn ports_in_groups(&self, groups: &[SecurityGroupId]) -> Result<Vec<Port>> {
        list_any(|| self.api.get("port_list", &["ports"]), "ports", "security_groups", groups).await
    }

    /// Adds and removes security groups, and keeps all others. A port that is gone needs neither.
    pub async fn change_port_groups(
        &self,
        port: &Port,
        add: &[SecurityGroupId],
        remove: &[SecurityGroupId],
    ) -> Result<()> {
        self.update_port(port, |port| {
            let kept = port.security_groups.iter().filter(|group| !remove.contains(group));
            let added = add.iter().filter(|group| !port.security_groups.contains(group));
            let groups: Vec<_> = kept.chain(added).cloned().collect();
            (groups != port.security_groups).then(|| json!({ "security_groups": groups }))
        })
        .await
    }

    /// Adds and removes address pairs, and keeps all others. A port that is gone needs neither.
    pub async fn change_address_pairs(
        &self,
        port: &Port,
        add: &[IpNet],
        remove: &[IpNet],
    ) -> Result<()> {
        self.update_port(port, |port| {
            let present = port.allowed_address_pairs.as_deref().unwrap_or_default();
            let stays = |pair: &&AddressPair| {
                port.own_range(pair).is_none_or(|range| !remove.contains(&range))
            };
            let added = (add.iter().filter(|range| !port.allows(**range)))
                .map(|range| AddressPair { ip_address: range.to_string(), mac_address: None });
            let pairs: Vec<_> = present.iter().filter(stays).cloned().chain(added).collect();
            (pairs != present).then(|| json!({ "allowed_address_pairs": pairs }))
        })
        .await
    }

    /// Writes the fields that `change` derives from the port, if any. When someone else has
    /// written since `seen` was read, it reads the port again and repeats.
    async fn update_port(
        &self,
        seen: &Port,
        change: impl Fn(&Port) -> Option<Value>,
    ) -> Result<()> {
        let write = async |port: &Port| {
            let Some(fields) = change(port) else { return Ok(()) };
            let request = self.api.put("port_update", &["ports", port.id.as_str()]);
            request.if_revision(port.revision_number).write("port", fields).await
        };
        let lost_the_race = |error: &Error| error.kind() == ErrorKind::PreconditionFailed;
        let reread_and_write = || async {
            match self.port(&seen.id).await? {
                Some(port) => write(&port).await,
                None => Ok(()),
            }
        };
        let result = match write(seen).await {
            // Neutron looks the groups up before it compares revisions, and a stale list may name
            // one that has been deleted.
            Err(error)
                if lost_the_race(&error) || error.fault_type() == Some("SecurityGroupNotFound") =>
            {
                reread_and_write.retry(CONTENTION).when(lost_the_race).await
            }
            result => result,
        };
        match result {
            Err(error) if error.fault_type() == Some("PortNotFound") => Ok(()),
            result => result,
        }
    }
}
