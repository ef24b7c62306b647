//! A Service of any type or class, for asking whether something is still in use.

use kube_support::{Meta, Object, Wire};
use serde::Deserialize;

use super::service::{Finalizer, ServiceStatus, ServiceType};

#[derive(Debug, Clone, PartialEq)]
pub struct AnyService {
    /// With the annotations under `loadbalancer.openstack.org/`.
    pub meta: Meta,
    /// Whether some controller gives it a load balancer, or has yet to take one away.
    pub has_load_balancer: bool,
    /// `spec.loadBalancerIP`.
    pub asked_address: String,
    /// Where clients reach it: its ingress and its external IPs.
    pub addresses: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct AnySpec {
    #[serde(rename = "type")]
    kind: ServiceType,
    #[serde(rename = "loadBalancerIP")]
    load_balancer_ip: String,
    #[serde(rename = "externalIPs")]
    external_ips: Vec<String>,
}

impl Object for AnyService {
    const KIND: &'static str = "Service";
    const PLURAL: &'static str = "services";
    type Spec = AnySpec;
    type Status = ServiceStatus;

    fn from_wire(Wire { mut metadata, spec, status }: Wire<Self>) -> Option<Self> {
        let has_finalizer =
            metadata.finalizers.iter().flatten().any(|name| Finalizer::is_of_any_class(name));
        let ingress = status.load_balancer.ingress.into_iter().flatten();
        Some(Self {
            meta: Meta::take(&mut metadata, |key| key.starts_with("loadbalancer.openstack.org/")),
            has_load_balancer: has_finalizer || spec.kind == ServiceType::LoadBalancer,
            asked_address: spec.load_balancer_ip,
            addresses: ingress.filter_map(|entry| entry.ip).chain(spec.external_ips).collect(),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}
