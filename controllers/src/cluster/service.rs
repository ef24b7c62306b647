//! A Service that wants a load balancer from us, or still has one.

use std::fmt;

use k8s_openapi::{
    api::core::v1::{LoadBalancerIngress, LoadBalancerStatus},
    apimachinery::pkg::apis::meta::v1::Condition,
};
use serde::Deserialize;

use super::{IpFamily, Meta, Object, Wire};

pub const CLEANUP_FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";
pub const READY_CONDITION: &str = "LoadBalancerReady";

#[derive(Debug, Clone, PartialEq)]
pub struct Service {
    /// With the annotations under `loadbalancer.openstack.org/` and `service.beta.kubernetes.io/`.
    pub meta: Meta,
    pub generation: Option<i64>,
    pub has_finalizer: bool,
    pub spec: ServiceSpec,
    pub ingress: Vec<LoadBalancerIngress>,
    pub ready: Option<Condition>,
}

impl Service {
    pub fn namespace(&self) -> &str {
        self.meta.key.namespace.as_deref().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        &self.meta.key.name
    }

    pub fn wants_load_balancer(&self) -> bool {
        self.spec.kind == ServiceType::LoadBalancer && !self.meta.deleting
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec {
    #[serde(rename = "type")]
    pub kind: ServiceType,
    pub load_balancer_class: Option<String>,
    pub ports: Vec<ServicePort>,
    pub ip_families: Vec<IpFamily>,
    /// The API server doesn't check that this is an address.
    #[serde(rename = "loadBalancerIP")]
    pub load_balancer_ip: String,
    pub load_balancer_source_ranges: Vec<String>,
    pub session_affinity: SessionAffinity,
    pub external_traffic_policy: TrafficPolicy,
    pub health_check_node_port: Option<u16>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub enum ServiceType {
    LoadBalancer,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub enum SessionAffinity {
    #[serde(rename = "ClientIP")]
    ClientIp,
    #[default]
    #[serde(other)]
    None,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub enum TrafficPolicy {
    Local,
    #[default]
    #[serde(other)]
    Cluster,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServicePort {
    pub protocol: Transport,
    pub port: u16,
    pub node_port: Option<u16>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Transport {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tcp => "TCP",
            Self::Udp => "UDP",
            Self::Sctp => "SCTP",
        })
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceStatus {
    load_balancer: LoadBalancerStatus,
    conditions: Vec<Condition>,
}

impl Object for Service {
    const KIND: &'static str = "Service";
    const PLURAL: &'static str = "services";
    type Spec = ServiceSpec;
    type Status = ServiceStatus;

    fn from_wire(Wire { mut metadata, spec, status }: Wire<Self>) -> Option<Self> {
        let has_finalizer =
            metadata.finalizers.iter().flatten().any(|name| name == CLEANUP_FINALIZER);
        // Other implementations use the same finalizer, so a class rules a Service out in any case.
        if spec.load_balancer_class.is_some()
            || !(has_finalizer || spec.kind == ServiceType::LoadBalancer)
        {
            return None;
        }
        let wanted = |key: &str| {
            key.starts_with("loadbalancer.openstack.org/")
                || key.starts_with("service.beta.kubernetes.io/")
        };
        Some(Self {
            meta: Meta::take(&mut metadata, wanted),
            generation: metadata.generation,
            has_finalizer,
            spec,
            ingress: status.load_balancer.ingress.unwrap_or_default(),
            ready: status
                .conditions
                .into_iter()
                .find(|condition| condition.type_ == READY_CONDITION),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}
