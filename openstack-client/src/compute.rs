//! Nova: servers, and what their statuses mean.

use std::{fmt, iter, net::IpAddr};

use derive_more::Display;
use osauth::ApiVersion;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};

use crate::{
    Cloud, Error, ErrorKind, ProjectId, Result, ServerId,
    config::Service,
    request::Api,
    wire::{if_valid, or_default},
};

/// The first microversion at which a server carries its flavor's name.
const EMBEDDED_FLAVOR: ApiVersion = ApiVersion(2, 47);

#[derive(Debug, Clone)]
pub struct Nova(pub(crate) Api);

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Server {
    pub id: ServerId,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub status: ServerStatus,
    /// What Nova is doing to the server, such as `powering-on`.
    #[serde(rename = "OS-EXT-STS:task_state")]
    pub task: Option<String>,
    #[serde(rename = "tenant_id")]
    pub project: Option<ProjectId>,
    /// Stands for the hypervisor, within this project. Empty while the server is on none.
    #[serde(rename = "hostId", default, deserialize_with = "or_default")]
    pub host_id: String,
    #[serde(rename = "OS-EXT-AZ:availability_zone", default, deserialize_with = "or_default")]
    pub zone: String,
    #[serde(default, deserialize_with = "or_default")]
    pub flavor: FlavorRef,
    #[serde(rename = "accessIPv4", default, deserialize_with = "if_valid")]
    pub access_ipv4: Option<IpAddr>,
    #[serde(rename = "accessIPv6", default, deserialize_with = "if_valid")]
    pub access_ipv6: Option<IpAddr>,
    #[serde(default, deserialize_with = "or_default")]
    pub metadata: ServerMetadata,
    /// This is Nova's cache of Neutron, and lags it by seconds.
    #[serde(rename = "addresses", default, deserialize_with = "in_order")]
    pub networks: Networks,
}

/// Addresses by network name, in the order of the server's NICs.
pub type Networks = Vec<(String, Vec<ServerAddress>)>;

/// Nova's word for a server's state. Clouds add their own, so it is not an enum.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, Display)]
#[serde(transparent)]
pub struct ServerStatus(String);

/// What a server's status says about the machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Power {
    Running,
    /// Off, with nothing in memory to resume from.
    ShutDown,
    /// Building, rebooting, moving, paused, in error, or in a state that we don't know.
    Unknown,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
pub struct FlavorRef {
    /// Any text that an administrator chose.
    pub id: Option<String>,
    pub original_name: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
pub struct ServerMetadata {
    pub hostname: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct ServerAddress {
    #[serde(rename = "addr")]
    pub address: IpAddr,
    #[serde(rename = "OS-EXT-IPS:type", default)]
    pub kind: AddressKind,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AddressKind {
    Floating,
    #[default]
    #[serde(other)]
    Fixed,
}

impl Cloud {
    pub fn compute(&self) -> Nova {
        Nova(self.api(Service::Compute).for_nodes())
    }
}

impl Nova {
    /// `None` only if Nova itself says that this very server doesn't exist. It says the same of a
    /// server in another project.
    pub async fn server(&self, id: &ServerId) -> Result<Option<Server>> {
        let request = self.0.get("server_get", &["servers", id.as_str()]);
        match request.find_by_id::<Server>("server", id.as_str()).await? {
            Some(server) if !server.id.as_str().eq_ignore_ascii_case(id.as_str()) => {
                Err(Error::malformed(Service::Compute, "it describes another server"))
            }
            server => Ok(server),
        }
    }

    pub async fn zones(&self) -> Result<Vec<String>> {
        self.0.zones().await
    }

    /// The project's servers. Those in a cell that Nova can't reach are silently left out, so
    /// absence from this list proves nothing.
    pub async fn servers(&self) -> Result<Vec<Server>> {
        self.0.get("server_list", &["servers", "detail"]).list("servers").await
    }

    /// The servers named `host`, with or without a domain after it, and perhaps in another case.
    pub async fn servers_with_host_name(&self, host: &str) -> Result<Vec<Server>> {
        let request = self.0.get("server_list", &["servers", "detail"]);
        request.query("name", format!(r"^{}(\..*)?$", regex::escape(host))).list("servers").await
    }

    /// The name of the flavor that `server` was made with, even if that is now deleted or private.
    pub async fn flavor_name(&self, server: &Server) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Flavor {
            name: String,
        }

        let FlavorRef { id: Some(id), original_name: None } = &server.flavor else {
            return Ok(server.flavor.original_name.clone());
        };
        match self.0.get("flavor_get", &["flavors", id]).fetch::<Flavor>("flavor").await {
            Ok(flavor) => return Ok(Some(flavor.name)),
            Err(error) if error.is_transient() && error.fault_type() != Some("itemNotFound") => {
                return Err(error);
            }
            Err(_) => {}
        }
        let request = self.0.get("server_get", &["servers", server.id.as_str()]);
        match request.nova_microversion(EMBEDDED_FLAVOR).fetch::<Server>("server").await {
            Ok(server) => Ok(server.flavor.original_name),
            // This Nova is older than that.
            Err(error) if error.kind() == ErrorKind::Invalid => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl Server {
    /// In the order of the server's NICs.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.networks.iter().flat_map(|(_, addresses)| addresses).map(|entry| entry.address)
    }

    pub fn power(&self) -> Power {
        match self.status.0.as_str() {
            "ACTIVE" => Power::Running,
            "SHUTOFF" | "SHELVED" | "SHELVED_OFFLOADED" => Power::ShutDown,
            _ => Power::Unknown,
        }
    }
}

impl ServerStatus {
    pub fn is_shelved(&self) -> bool {
        self.0.starts_with("SHELVED")
    }
}

/// A JSON object as a list, since a map would lose the order of its fields.
fn in_order<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Networks, D::Error> {
    struct InOrder;
    impl<'de> Visitor<'de> for InOrder {
        type Value = Networks;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("addresses by network")
        }

        fn visit_unit<E>(self) -> Result<Networks, E> {
            Ok(Vec::new())
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Networks, A::Error> {
            iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    deserializer.deserialize_any(InOrder)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_server_that_is_off_counts_as_shut_down() {
        let power = |status| {
            serde_json::from_value::<Server>(json!({"id": "a", "status": status})).unwrap().power()
        };
        for status in ["SHUTOFF", "SHELVED", "SHELVED_OFFLOADED"] {
            assert_eq!(power(status), Power::ShutDown, "{status}");
        }
        for status in ["REBOOT", "RESIZE", "MIGRATING", "ERROR", "PAUSED", "SUSPENDED", "NEW", ""] {
            assert_eq!(power(status), Power::Unknown, "{status}");
        }
        assert_eq!(power("ACTIVE"), Power::Running);
    }

    #[test]
    fn a_server_that_is_on_no_host_yet_can_be_read() {
        let server = json!({
            "id": "a", "name": "n", "status": "BUILD", "hostId": "", "accessIPv4": "",
            "accessIPv6": null, "OS-EXT-AZ:availability_zone": null, "addresses": {},
        });
        let server: Server = serde_json::from_value(server).unwrap();
        assert_eq!((server.zone.as_str(), server.access_ipv4), ("", None));
    }
}
