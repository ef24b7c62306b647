//! Security groups and their rules.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Neutron, list_any};
use crate::{
    Result, SecurityGroupId, SecurityRuleId,
    wire::{if_valid, or_default},
};

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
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
pub struct GroupLabel {
    pub id: SecurityGroupId,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub description: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(from = "WireRule")]
pub struct SecurityRule {
    pub id: SecurityRuleId,
    /// None for a rule of any other form.
    pub opening: Option<Opening>,
}

/// Lets one range in to one port.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Opening {
    pub protocol: IpProtocol,
    pub port: u16,
    pub from: IpNet,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum IpProtocol {
    Tcp,
    Udp,
    Sctp,
}

#[derive(Deserialize)]
struct WireRule {
    id: SecurityRuleId,
    direction: String,
    protocol: Option<String>,
    port_range_min: Option<u16>,
    port_range_max: Option<u16>,
    #[serde(default, deserialize_with = "if_valid")]
    remote_ip_prefix: Option<IpNet>,
}

impl From<WireRule> for SecurityRule {
    fn from(wire: WireRule) -> Self {
        let opening = || {
            let protocol = match wire.protocol.as_deref()?.to_ascii_lowercase().as_str() {
                "tcp" | "6" => IpProtocol::Tcp,
                "udp" | "17" => IpProtocol::Udp,
                "sctp" | "132" => IpProtocol::Sctp,
                _ => return None,
            };
            let port =
                wire.port_range_min.filter(|_| wire.port_range_min == wire.port_range_max)?;
            let from = wire.remote_ip_prefix?.trunc();
            (wire.direction == "ingress").then_some(Opening { protocol, port, from })
        };
        Self { opening: opening(), id: wire.id }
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

    /// All of the project's own groups.
    pub async fn security_group_labels(&self) -> Result<Vec<GroupLabel>> {
        let request = self.api.get("security_group_list", &["security-groups"]);
        let request = request.query("project_id", self.cloud.project().await?);
        let fields = ["id", "name", "description"].into_iter();
        fields
            .fold(request, |request, field| request.query("fields", field))
            .list("security_groups")
            .await
    }

    pub async fn describe_security_group(&self, id: &SecurityGroupId, text: &str) -> Result<()> {
        let request = self.api.put("security_group_update", &["security-groups", id.as_str()]);
        request.json(&json!({"security_group": {"description": text}})).send().await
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
        openings: &[Opening],
    ) -> Result<()> {
        let rule = |opening: &Opening| {
            json!({
                "security_group_id": group,
                "direction": "ingress",
                "ethertype": if opening.from.addr().is_ipv4() { "IPv4" } else { "IPv6" },
                "protocol": opening.protocol,
                "port_range_min": opening.port,
                "port_range_max": opening.port,
                "remote_ip_prefix": opening.from,
            })
        };
        let body = json!({"security_group_rules": openings.iter().map(rule).collect::<Vec<_>>()});
        self.api
            .post("security_group_rule_create", &["security-group-rules"])
            .json(&body)
            .send()
            .await
    }

    pub async fn delete_security_rule(&self, id: &SecurityRuleId) -> Result<()> {
        self.api
            .delete("security_group_rule_delete", &["security-group-rules", id.as_str()])
            .remove()
            .await
    }
}
