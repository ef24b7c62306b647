//! The `controller-record` annotation: the few facts that neither the spec nor the cloud can tell
//! later. It is JSON, which later releases must go on reading.

use std::{collections::BTreeMap, net::IpAddr};

use openstack_client::LoadBalancerId;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Hash)]
pub struct Record {
    pub id: LoadBalancerId,
    /// Whether the Service made the load balancer, and may therefore make it again.
    pub owner: bool,
    /// The raw value of each setting that disagreed with the load balancer when we took it over.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub held: BTreeMap<HeldSetting, String>,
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
    /// Whether a replacement has begun. After a restart, such a Service has the first turn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replacing: bool,
    /// The load balancer that this one has replaced, until it is deleted. It may lack our tags.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced: Option<LoadBalancerId>,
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
            replacing: false,
            replaced: None,
        }
    }

    /// Whether it says no more than the load balancer's tags do.
    pub fn is_redundant(&self) -> bool {
        *self == Self { owner: self.owner, second_vip: self.second_vip, ..Self::owner_of(&self.id) }
    }
}

/// A group of settings whose change interrupts traffic, and so can be held back at a takeover.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HeldSetting {
    Exposure,
    Address,
    Protocols,
    /// The protocols of the ports that have a per-port protocol annotation.
    PortProtocols,
    MemberSubnet,
}

impl HeldSetting {
    pub fn names(self) -> &'static str {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_stable() {
        let stored = r#"{"id":"lb-1","owner":true,"held":{"exposure":"True","address":"192.0.2.1","protocols":"v2,,","member-subnet":"s"},"requested":"192.0.2.2"}"#;
        let record = serde_json::from_str::<Record>(stored).unwrap();
        assert_eq!(record.held[&HeldSetting::Exposure], "True");
        assert_eq!(serde_json::to_string(&record).unwrap(), stored);
        let stored = r#"{"id":"lb-1","owner":true,"held":{"port-protocols":",,"},"second-vip":"2001:db8::1","certificates":true}"#;
        assert_eq!(
            serde_json::to_string(&serde_json::from_str::<Record>(stored).unwrap()).unwrap(),
            stored
        );
        let stored = r#"{"id":"lb-1","owner":true,"internal":"","default-certificate":"u","monitor-failed":true,"keep-floatingip":true,"reserved":"192.0.2.1","replacing":true,"replaced":"lb-0"}"#;
        assert_eq!(
            serde_json::to_string(&serde_json::from_str::<Record>(stored).unwrap()).unwrap(),
            stored
        );
    }
}
