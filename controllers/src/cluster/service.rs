//! A Service that wants a load balancer, or still has one.

use std::borrow::Cow;

use k8s_openapi::{
    api::core::v1::{LoadBalancerIngress, LoadBalancerStatus},
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use kube_support::{Meta, Object, Wire, if_valid};
use load_balancer::naming::short_digest;
use openstack_client::network::{IpFamily, IpProtocol};
use serde::{Deserialize, Serialize};

use crate::spelling::is_near_miss;

const CLEANUP_FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";
const CLASS_FINALIZER_PREFIX: &str = "loadbalancer.openstack.org/cleanup-";
pub const READY_CONDITION: &str = "LoadBalancerReady";
pub const HEALTHY_CONDITION: &str = "LoadBalancerHealthy";

/// The finalizer that says which controller cleans up a Service. Each `spec.loadBalancerClass` has
/// its own, because the field is wiped when the Service's type changes, and other implementations
/// use the standard one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finalizer(Cow<'static, str>);

impl Finalizer {
    pub fn of_class(class: Option<&str>) -> Self {
        Self(class.map_or(CLEANUP_FINALIZER.into(), |class| {
            format!("{CLASS_FINALIZER_PREFIX}{}", short_digest::<6>([class.as_bytes()])).into()
        }))
    }

    pub(super) fn is_of_any_class(name: &str) -> bool {
        name == CLEANUP_FINALIZER || name.starts_with(CLASS_FINALIZER_PREFIX)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Service {
    /// With the annotations that may be meant for us.
    pub meta: Meta,
    pub generation: Option<i64>,
    /// The finalizer that it has, or is to get.
    pub finalizer: Finalizer,
    pub has_finalizer: bool,
    pub spec: ServiceSpec,
    pub ingress: Vec<LoadBalancerIngress>,
    pub ready: Option<Condition>,
    pub healthy: Option<Condition>,
}

impl Service {
    pub fn namespace(&self) -> &str {
        self.meta.key.namespace.as_deref().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        &self.meta.key.name
    }

    pub fn wants_load_balancer(&self) -> bool {
        self.spec.kind == ServiceType::LoadBalancer
            && !self.meta.deleting
            && self.finalizer == Finalizer::of_class(self.spec.load_balancer_class.as_deref())
    }

    /// Whether its members depend on where its pods are.
    pub fn follows_endpoints(&self) -> bool {
        self.wants_load_balancer() && self.spec.external_traffic_policy == TrafficPolicy::Local
    }

    pub fn is_ready(&self) -> bool {
        self.ready.as_ref().is_some_and(|condition| condition.status == "True")
    }

    /// The reason in its `LoadBalancerReady` condition.
    pub fn ready_reason(&self) -> Option<&str> {
        Some(&self.ready.as_ref()?.reason)
    }

    /// Whether the controller of this `spec.loadBalancerClass` has anything to do for it.
    pub fn is_work_for(&self, class: Option<&str>) -> bool {
        self.finalizer == Finalizer::of_class(class)
            && (self.has_finalizer || self.wants_load_balancer())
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
    pub ip_family_policy: IpFamilyPolicy,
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
pub enum IpFamilyPolicy {
    RequireDualStack,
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
    pub name: String,
    pub protocol: IpProtocol,
    pub port: u16,
    pub node_port: Option<u16>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceStatus {
    pub(super) load_balancer: LoadBalancerStatus,
    conditions: Vec<WireCondition>,
}

/// The API server doesn't validate a Service's conditions, so any field may be missing.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireCondition {
    #[serde(rename = "type")]
    type_: String,
    status: String,
    reason: String,
    message: String,
    observed_generation: Option<i64>,
    #[serde(deserialize_with = "if_valid")]
    last_transition_time: Option<Time>,
}

impl From<WireCondition> for Condition {
    fn from(wire: WireCondition) -> Self {
        Self {
            type_: wire.type_,
            status: wire.status,
            reason: wire.reason,
            message: wire.message,
            observed_generation: wire.observed_generation,
            last_transition_time: wire.last_transition_time.unwrap_or(Time(Timestamp::UNIX_EPOCH)),
        }
    }
}

/// Whether an annotation's key is under a prefix that we read, a misspelling of one, or none.
/// Other providers have prefixes of their own, under which they use some of our names.
fn may_be_for_us(key: &str) -> bool {
    const PREFIXES: [&str; 4] = [
        "loadbalancer.openstack.org",
        "service.beta.kubernetes.io",
        "service.alpha.kubernetes.io",
        "service.kubernetes.io",
    ];
    let Some((prefix, _)) = key.split_once('/') else { return true };
    key.contains("openstack") || PREFIXES.iter().any(|ours| is_near_miss(prefix, ours))
}

impl Object for Service {
    const KIND: &'static str = "Service";
    const PLURAL: &'static str = "services";
    type Spec = ServiceSpec;
    type Status = ServiceStatus;

    fn from_wire(Wire { mut metadata, spec, status }: Wire<Self>) -> Option<Self> {
        let present = || metadata.finalizers.iter().flatten();
        // An earlier class cleans up before the present one starts.
        let finalizer =
            present().find(|name| name.starts_with(CLASS_FINALIZER_PREFIX)).map_or_else(
                || Finalizer::of_class(spec.load_balancer_class.as_deref()),
                |name| Finalizer(name.clone().into()),
            );
        let has_finalizer = present().any(|name| *name == finalizer.0);
        if !(has_finalizer || spec.kind == ServiceType::LoadBalancer) {
            return None;
        }
        let condition = |kind| {
            status.conditions.iter().find(|it| it.type_ == kind).cloned().map(Condition::from)
        };
        let (ready, healthy) = (condition(READY_CONDITION), condition(HEALTHY_CONDITION));
        Some(Self {
            meta: Meta::take(&mut metadata, may_be_for_us),
            generation: metadata.generation,
            finalizer,
            has_finalizer,
            spec,
            ingress: status.load_balancer.ingress.unwrap_or_default(),
            ready,
            healthy,
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures;

    const OURS: &str = "example.com/octavia";
    const OUR_FINALIZER: &str = "loadbalancer.openstack.org/cleanup-775da5d04b3d";

    /// Whether it is work for the default class and for ours, and whether it is to be served.
    fn work(kind: &str, class: Option<&str>, finalizers: &[&str]) -> [bool; 3] {
        let wire = json!({
            "metadata": {"name": "web", "finalizers": finalizers},
            "spec": {"type": kind, "loadBalancerClass": class},
        });
        Service::from_wire(fixtures::parse(wire)).map_or([false; 3], |it| {
            [it.is_work_for(None), it.is_work_for(Some(OURS)), it.wants_load_balancer()]
        })
    }

    #[test]
    fn a_service_is_the_work_of_one_class_until_that_has_cleaned_up() {
        assert_eq!(Finalizer::of_class(Some(OURS)).0, OUR_FINALIZER);
        assert_eq!(work("LoadBalancer", None, &[]), [true, false, true]);
        assert_eq!(work("LoadBalancer", Some(OURS), &[]), [false, true, true]);
        assert_eq!(work("LoadBalancer", Some("a/b"), &[CLEANUP_FINALIZER]), [false, false, true]);
        assert_eq!(work("ClusterIP", None, &[CLEANUP_FINALIZER]), [true, false, false]);
        assert_eq!(work("ClusterIP", None, &[OUR_FINALIZER]), [false, true, false]);
        assert_eq!(work("LoadBalancer", None, &[OUR_FINALIZER]), [false, true, false]);
    }
}
