//! Security groups and their rules.

use std::ops::RangeInclusive;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde::Deserialize;
use serde_json::json;

use super::{
    IpProtocol,
    api::{Neutron, list_any},
};
use crate::{
    Result, SecurityGroupId, SecurityRuleId,
    wire::{if_valid, or_default},
};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
pub struct SecurityGroup {
    pub id: SecurityGroupId,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    /// ISO 8601 in UTC, so it sorts by age.
    #[serde(default, deserialize_with = "or_default")]
    pub created_at: String,
    #[serde(rename = "security_group_rules", default, deserialize_with = "or_default")]
    pub rules: Vec<SecurityRule>,
}

/// A security group without its rules.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct SecurityGroupSummary {
    pub id: SecurityGroupId,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub description: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "WireRule")]
pub struct SecurityRule {
    pub id: SecurityRuleId,
    /// None for an egress rule.
    pub ingress: Option<IngressRule>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct IngressRule {
    pub protocol: RuleProtocol,
    pub ports: RangeInclusive<u16>,
    /// `remote_ip_prefix`, or else every address of the rule's `ethertype`.
    pub from: IpNet,
    /// Narrows `from` to the addresses in a group.
    pub remote: Option<RemoteGroup>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum RuleProtocol {
    Any,
    Only(IpProtocol),
    /// One that no Service can have, such as ICMP.
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum RemoteGroup {
    SecurityGroup(SecurityGroupId),
    AddressGroup(String),
}

impl SecurityRule {
    /// The rule as one protocol, port and source range. None for a rule of any other form.
    pub fn port_rule(&self) -> Option<PortRule> {
        let rule = self.ingress.as_ref()?;
        let RuleProtocol::Only(protocol) = rule.protocol else { return None };
        let port = *rule.ports.start();
        let port_rule = PortRule { protocol, port, from: rule.from };
        (rule.remote.is_none() && port == *rule.ports.end()).then_some(port_rule)
    }
}

impl IngressRule {
    /// Whether the rule lets anyone in to this port.
    pub fn opens(&self, protocol: IpProtocol, port: u16) -> bool {
        [RuleProtocol::Any, RuleProtocol::Only(protocol)].contains(&self.protocol)
            && self.ports.contains(&port)
    }
}

impl From<PortRule> for IngressRule {
    fn from(PortRule { protocol, port, from }: PortRule) -> Self {
        Self { protocol: RuleProtocol::Only(protocol), ports: port..=port, from, remote: None }
    }
}

/// Lets one range in to one port.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortRule {
    pub protocol: IpProtocol,
    pub port: u16,
    pub from: IpNet,
}

#[derive(Deserialize)]
struct WireRule {
    id: SecurityRuleId,
    direction: String,
    ethertype: Option<String>,
    protocol: Option<String>,
    port_range_min: Option<u16>,
    port_range_max: Option<u16>,
    #[serde(default, deserialize_with = "if_valid")]
    remote_ip_prefix: Option<IpNet>,
    remote_group_id: Option<SecurityGroupId>,
    remote_address_group_id: Option<String>,
}

impl From<WireRule> for SecurityRule {
    fn from(wire: WireRule) -> Self {
        let protocol = match wire.protocol.map(|name| name.to_ascii_lowercase()).as_deref() {
            None | Some("" | "0" | "any" | "ip") => RuleProtocol::Any,
            Some("tcp" | "6") => RuleProtocol::Only(IpProtocol::Tcp),
            Some("udp" | "17") => RuleProtocol::Only(IpProtocol::Udp),
            Some("sctp" | "132") => RuleProtocol::Only(IpProtocol::Sctp),
            Some(_) => RuleProtocol::Other,
        };
        let everyone = match wire.ethertype.as_deref() {
            Some("IPv6") => Ipv6Net::default().into(),
            _ => Ipv4Net::default().into(),
        };
        let address_group = wire.remote_address_group_id.map(RemoteGroup::AddressGroup);
        let rule = IngressRule {
            protocol,
            ports: wire.port_range_min.unwrap_or(0)..=wire.port_range_max.unwrap_or(u16::MAX),
            from: wire.remote_ip_prefix.map_or(everyone, |range| range.trunc()),
            remote: wire.remote_group_id.map(RemoteGroup::SecurityGroup).or(address_group),
        };
        Self { id: wire.id, ingress: (wire.direction == "ingress").then_some(rule) }
    }
}

impl Neutron {
    /// The project's own groups with any of these names.
    pub async fn security_groups_named(&self, names: &[String]) -> Result<Vec<SecurityGroup>> {
        let project = self.cloud.project().await?;
        let request = || {
            self.api.get("security_group_list", &["security-groups"]).query("project_id", &project)
        };
        list_any(request, "security_groups", "name", names).await
    }

    /// All of the project's own, with their rules.
    pub async fn all_security_groups(&self) -> Result<Vec<SecurityGroup>> {
        let request = self.api.get("security_group_list", &["security-groups"]);
        request.query("project_id", self.cloud.project().await?).list("security_groups").await
    }

    /// Those of these groups that the project can see.
    pub async fn security_groups(&self, ids: &[SecurityGroupId]) -> Result<Vec<SecurityGroup>> {
        let request = || self.api.get("security_group_list", &["security-groups"]);
        list_any(request, "security_groups", "id", ids).await
    }

    /// All of the project's own groups.
    pub async fn security_group_summaries(&self) -> Result<Vec<SecurityGroupSummary>> {
        let request = self.api.get("security_group_list", &["security-groups"]);
        let request = request.query("project_id", self.cloud.project().await?);
        request.query_all("fields", ["id", "name", "description"]).list("security_groups").await
    }

    pub async fn set_security_group_description(
        &self,
        id: &SecurityGroupId,
        text: &str,
    ) -> Result<()> {
        let request = self.api.put("security_group_update", &["security-groups", id.as_str()]);
        request.write("security_group", json!({"description": text})).await
    }

    pub async fn create_security_group(&self, name: &str, description: &str) -> Result<()> {
        let body = json!({"security_group": {"name": name, "description": description}});
        self.api.post("security_group_create", &["security-groups"]).json(&body).send().await
    }

    pub async fn delete_security_group(&self, id: &SecurityGroupId) -> Result<()> {
        self.api.delete("security_group_delete", &["security-groups", id.as_str()]).remove().await
    }

    pub async fn create_security_rules(
        &self,
        group: &SecurityGroupId,
        rules: &[PortRule],
    ) -> Result<()> {
        let fields = |rule: &PortRule| {
            json!({
                "security_group_id": group,
                "direction": "ingress",
                "ethertype": super::IpFamily::of(rule.from.addr()),
                "protocol": rule.protocol,
                "port_range_min": rule.port,
                "port_range_max": rule.port,
                "remote_ip_prefix": rule.from,
            })
        };
        let request = self.api.post("security_group_rule_create", &["security-group-rules"]);
        request.write("security_group_rules", Vec::from_iter(rules.iter().map(fields))).await
    }

    pub async fn delete_security_rule(&self, id: &SecurityRuleId) -> Result<()> {
        let path = ["security-group-rules", id.as_str()];
        self.api.delete("security_group_rule_delete", &path).remove().await
    }
}
