//! The few things about a Service that neither its spec nor the cloud can tell later. They are
//! kept on the Service as JSON, which later releases must go on reading.

use std::{collections::BTreeMap, net::IpAddr};

use openstack_client::LoadBalancerId;
use serde::{Deserialize, Serialize};

use super::{annotations::RECORD, values::Value};
use crate::cluster::Service;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub id: LoadBalancerId,
    /// Whether the Service made the load balancer, and may therefore make it again.
    pub owner: bool,
    /// How each setting was spelled that disagreed with the load balancer when we took it over.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub held: BTreeMap<Aspect, String>,
    /// A floating IP that we are about to allocate by address, and could not otherwise tell from
    /// one that the user had already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested: Option<IpAddr>,
    /// The load balancer's additional VIP, which a host name hides from the status.
    #[serde(default, rename = "second-vip", skip_serializing_if = "Option::is_none")]
    pub second_vip: Option<IpAddr>,
    /// Whether Barbican may hold certificates of the Service. It is set before one is stored.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub certificates: bool,
    /// The internal annotation's text while the Service is internal. Until that is edited, only an
    /// explicit `internal-lb=false` makes the Service public.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub internal: Option<String>,
    /// cloud.conf's `default-tls-container-ref`, which goes on counting if the key goes missing.
    #[serde(default, rename = "default-certificate", skip_serializing_if = "Option::is_none")]
    pub default_certificate: Option<String>,
    /// Whether the monitor that the Service got by default took every member down.
    #[serde(default, rename = "monitor-failed", skip_serializing_if = "std::ops::Not::not")]
    pub monitor_failed: bool,
    /// Stands in for `keep-floatingip` once `kubectl replace` has dropped that with the type.
    #[serde(default, rename = "keep-floatingip", skip_serializing_if = "std::ops::Not::not")]
    pub keep_floating_ip: bool,
    /// A detached floating IP, which the Service gets back if it turns public again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserved: Option<IpAddr>,
}

impl Record {
    pub fn owner_of(id: &LoadBalancerId) -> Self {
        Self {
            id: id.clone(),
            owner: true,
            held: BTreeMap::new(),
            requested: None,
            second_vip: None,
            certificates: false,
            internal: None,
            default_certificate: None,
            monitor_failed: false,
            keep_floating_ip: false,
            reserved: None,
        }
    }

    /// The one on a Service, if it is there and can be read.
    pub fn of(service: &Service) -> Option<Self> {
        Self::parse(service.meta.annotation(RECORD.key)?.trim())
    }

    /// Whether it says no more than the load balancer's tags do.
    pub fn is_redundant(&self) -> bool {
        *self == Self { owner: self.owner, second_vip: self.second_vip, ..Self::owner_of(&self.id) }
    }
}

/// A group of settings whose change interrupts traffic.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Aspect {
    Exposure,
    Address,
    Protocols,
    /// Of the ports that have such an annotation of their own.
    PortProtocols,
    MemberSubnet,
}

impl Aspect {
    pub fn settings(self) -> &'static str {
        match self {
            Self::Exposure => "the openstack-internal-load-balancer annotation",
            Self::Address => "spec.loadBalancerIP",
            Self::Protocols | Self::PortProtocols => {
                "proxy-protocol, x-forwarded-*, tls-secret or default-tls-container-ref"
            }
            Self::MemberSubnet => "member-subnet-id or node-address-type",
        }
    }
}

impl Value for Record {
    fn takes() -> String {
        "only what the controller wrote".to_owned()
    }

    fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_stable() {
        let stored = r#"{"id":"lb-1","owner":true,"held":{"exposure":"True","address":"192.0.2.1","protocols":"v2,,","member-subnet":"s"},"requested":"192.0.2.2"}"#;
        let record = Record::parse(stored).unwrap();
        assert_eq!(record.held[&Aspect::Exposure], "True");
        assert_eq!(serde_json::to_string(&record).unwrap(), stored);
        let stored = r#"{"id":"lb-1","owner":true,"held":{"port-protocols":",,"},"second-vip":"2001:db8::1","certificates":true}"#;
        assert_eq!(serde_json::to_string(&Record::parse(stored).unwrap()).unwrap(), stored);
        let stored = r#"{"id":"lb-1","owner":true,"internal":"","default-certificate":"u","monitor-failed":true,"keep-floatingip":true,"reserved":"192.0.2.1"}"#;
        assert_eq!(serde_json::to_string(&Record::parse(stored).unwrap()).unwrap(), stored);
    }
}
