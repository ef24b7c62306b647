//! Floating IPs. Neutron moves one that is in use without complaint, so every change here is
//! conditional on the revision that the caller saw.

use std::{fmt::Display, net::IpAddr};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Neutron, list_any};
use crate::{
    Error, ErrorKind, FloatingIpId, NetworkId, PortId, ProjectId, Result, SubnetId,
    wire::{if_valid, or_default},
};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
pub struct FloatingIp {
    pub id: FloatingIpId,
    #[serde(rename = "floating_ip_address")]
    pub address: IpAddr,
    #[serde(rename = "floating_network_id")]
    pub network: NetworkId,
    #[serde(rename = "port_id", default, deserialize_with = "if_valid")]
    pub port: Option<PortId>,
    #[serde(rename = "project_id", default, deserialize_with = "if_valid")]
    pub project: Option<ProjectId>,
    #[serde(default, deserialize_with = "or_default")]
    pub description: String,
    pub revision_number: Option<u64>,
}

impl FloatingIp {
    /// Whether it is attached to `port`. False for `None`.
    pub fn is_on(&self, port: Option<&PortId>) -> bool {
        port.is_some() && self.port.as_ref() == port
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct NewFloatingIp {
    #[serde(rename = "floating_network_id")]
    pub network: NetworkId,
    /// Tried in order until one has a free address. With none, Neutron chooses.
    #[serde(skip)]
    pub subnets: Vec<SubnetId>,
    #[serde(rename = "floating_ip_address", skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    #[serde(rename = "port_id", skip_serializing_if = "Option::is_none")]
    pub port: Option<PortId>,
    pub description: String,
}

impl Neutron {
    /// Floating IPs come with the router extension. Without it, even their list is a 404.
    pub async fn has_floating_ips(&self) -> Result<bool> {
        self.has_extension("router").await
    }

    /// All of the project's own.
    pub async fn floating_ips(&self) -> Result<Vec<FloatingIp>> {
        let project = self.cloud.project().await?;
        let request = self.api.get("floating_ip_list", &["floatingips"]);
        let listed = request.query("project_id", &project).list("floatingips").await;
        let listed = self.none_if_unsupported(listed).await?;
        Ok(listed
            .into_iter()
            .filter(|ip| ip.project.as_ref().is_none_or(|it| *it == project))
            .collect())
    }

    pub async fn floating_ips_on(&self, ports: &[PortId]) -> Result<Vec<FloatingIp>> {
        self.floating_ips_with("port_id", ports).await
    }

    pub async fn floating_ips_at(&self, addresses: &[IpAddr]) -> Result<Vec<FloatingIp>> {
        self.floating_ips_with("floating_ip_address", addresses).await
    }

    async fn floating_ips_with(
        &self,
        field: &str,
        values: &[impl Display],
    ) -> Result<Vec<FloatingIp>> {
        let request = || self.api.get("floating_ip_list", &["floatingips"]);
        self.none_if_unsupported(list_any(request, "floatingips", field, values).await).await
    }

    /// A proxy's 404 looks the same, so the list of extensions decides.
    async fn none_if_unsupported(
        &self,
        listed: Result<Vec<FloatingIp>>,
    ) -> Result<Vec<FloatingIp>> {
        let is_refused =
            |error: &Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Malformed);
        match listed {
            Err(error) if is_refused(&error) && !self.has_floating_ips().await? => Ok(Vec::new()),
            listed => listed,
        }
    }

    pub async fn allocate_floating_ip(&self, new: &NewFloatingIp) -> Result<FloatingIp> {
        let mut subnets = new.subnets.iter().peekable();
        loop {
            let mut fields = json!(new);
            if let Some(subnet) = subnets.next() {
                fields["subnet_id"] = json!(subnet);
            }
            let request = self.api.post("floating_ip_create", &["floatingips"]);
            match request.json(&json!({ "floatingip": fields })).fetch("floatingip").await {
                Err(error) if error.is_out_of_addresses() && subnets.peek().is_some() => {}
                result => return result,
            }
        }
    }

    /// With `disown`, the description is cleared in the same write.
    pub async fn attach_floating_ip(
        &self,
        seen: &FloatingIp,
        port: &PortId,
        disown: bool,
    ) -> Result<()> {
        self.update_floating_ip(seen, json!({ "port_id": port }), disown).await
    }

    pub async fn detach_floating_ip(&self, seen: &FloatingIp, disown: bool) -> Result<()> {
        self.update_floating_ip(seen, json!({ "port_id": null }), disown).await
    }

    /// Clears the description, and leaves the address where it is.
    pub async fn disown_floating_ip(&self, seen: &FloatingIp) -> Result<()> {
        self.update_floating_ip(seen, json!({}), true).await
    }

    pub async fn release_floating_ip(&self, seen: &FloatingIp) -> Result<()> {
        let request = self.api.delete("floating_ip_delete", &["floatingips", seen.id.as_str()]);
        request.if_revision(seen.revision_number).remove().await
    }

    async fn update_floating_ip(
        &self,
        seen: &FloatingIp,
        mut fields: Value,
        disown: bool,
    ) -> Result<()> {
        if disown {
            fields["description"] = json!("");
        }
        let request = self.api.put("floating_ip_update", &["floatingips", seen.id.as_str()]);
        request.if_revision(seen.revision_number).write("floatingip", fields).await
    }
}
