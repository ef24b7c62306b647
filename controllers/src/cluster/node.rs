//! A Node, without what changes on every heartbeat.

use std::net::IpAddr;

use ipnet::IpNet;
use k8s_openapi::{api::core::v1::Taint, apimachinery::pkg::apis::meta::v1::Time};
use kube_support::{Meta, Object, Wire, if_valid};
use openstack_client::network::IpFamily;
use serde::{Deserialize, Serialize};

use super::labels::Labels;

pub const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
pub const SHUTDOWN_TAINT: &str = "node.cloudprovider.kubernetes.io/shutdown";
const UNREACHABLE_TAINT: &str = "node.kubernetes.io/unreachable";
pub const PROVIDED_NODE_IP: &str = "alpha.kubernetes.io/provided-node-ip";

#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    /// With [`PROVIDED_NODE_IP`] and the annotations under any `openstack.org/` prefix.
    pub meta: Meta,
    pub labels: Labels,
    pub provider_id: Option<String>,
    pub pod_cidrs: Vec<IpNet>,
    pub taints: Vec<Taint>,
    pub addresses: Vec<NodeAddress>,
    pub ready: ConditionStatus,
    /// Whether the kubelet has stopped reporting. One that has yet to start doesn't count.
    pub is_unreachable: bool,
    pub is_cordoned: bool,
    /// Whether it has the `Terminating` condition, which Gardener sets before it drains a node.
    pub is_terminating: bool,
    pub network_unavailable: Option<NodeCondition>,
    pub system_uuid: Option<String>,
}

impl Node {
    pub fn name(&self) -> &str {
        &self.meta.key.name
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    /// The node's IP addresses of one type and family, in order.
    pub fn ips(&self, kind: AddressType, family: IpFamily) -> impl Iterator<Item = IpAddr> {
        let of_kind = self.addresses.iter().filter(move |entry| entry.kind == kind);
        of_kind
            .filter_map(|entry| entry.address.parse().ok())
            .filter(move |ip| IpFamily::of(*ip) == family)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeAddress {
    #[serde(rename = "type")]
    pub kind: AddressType,
    /// An IP address or a host name, by `kind`. The API server checks neither.
    #[serde(default)]
    pub address: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum AddressType {
    Hostname,
    #[serde(rename = "InternalIP")]
    InternalIp,
    #[serde(rename = "ExternalIP")]
    ExternalIp,
    #[serde(rename = "InternalDNS")]
    InternalDns,
    #[serde(rename = "ExternalDNS")]
    ExternalDns,
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConditionStatus {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct NodeCondition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: ConditionStatus,
    pub reason: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
    #[serde(rename = "podCIDRs")]
    pod_cidrs: Vec<String>,
    taints: Vec<WireTaint>,
    unschedulable: bool,
}

/// The API server takes times that are too late for [`Time`].
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireTaint {
    key: String,
    value: Option<String>,
    effect: String,
    #[serde(deserialize_with = "if_valid")]
    time_added: Option<Time>,
}

impl From<WireTaint> for Taint {
    fn from(WireTaint { key, value, effect, time_added }: WireTaint) -> Self {
        Self { key, value, effect, time_added }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    addresses: Vec<NodeAddress>,
    conditions: Vec<NodeCondition>,
    node_info: NodeInfo,
}

#[derive(Clone, Default, Deserialize)]
struct NodeInfo {
    #[serde(rename = "systemUUID")]
    system_uuid: Option<String>,
}

impl Object for Node {
    const KIND: &'static str = "Node";
    const PLURAL: &'static str = "nodes";
    type Spec = NodeSpec;
    type Status = NodeStatus;

    fn from_wire(Wire { mut metadata, spec, status }: Wire<Self>) -> Option<Self> {
        let condition = |kind: &str| status.conditions.iter().find(|entry| entry.kind == kind);
        Some(Self {
            meta: Meta::take(&mut metadata, |key| {
                key == PROVIDED_NODE_IP || key.contains("openstack.org/")
            }),
            labels: metadata.labels.into_iter().flatten().collect(),
            provider_id: spec.provider_id.filter(|id| !id.is_empty()),
            pod_cidrs: spec.pod_cidrs.iter().filter_map(|cidr| cidr.parse().ok()).collect(),
            is_unreachable: condition("Ready")
                .is_some_and(|it| it.status == ConditionStatus::Unknown)
                || spec.taints.iter().any(|taint| taint.key == UNREACHABLE_TAINT),
            taints: spec.taints.into_iter().map(Taint::from).collect(),
            ready: condition("Ready").map(|entry| entry.status).unwrap_or_default(),
            is_cordoned: spec.unschedulable,
            is_terminating: condition("Terminating")
                .is_some_and(|it| it.status == ConditionStatus::True),
            network_unavailable: condition("NetworkUnavailable").cloned(),
            addresses: status.addresses,
            system_uuid: status.node_info.system_uuid.filter(|id| !id.is_empty()),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}
