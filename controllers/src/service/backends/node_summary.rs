//! One node, as far as load balancers care.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use load_balancer::spec::Server;
use openstack_client::network::IpFamily;

use crate::cluster::{AddressType, ConditionStatus, Labels, Node, SHUTDOWN_TAINT};

const EXCLUDE_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
const SCALE_DOWN_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
/// The second is from before Karpenter 1.0.
const KARPENTER_TAINTS: [&str; 2] = ["karpenter.sh/disrupted", "karpenter.sh/disruption"];

/// From the best member to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemberFitness {
    InService,
    /// Cluster API gives no other notice of a deletion, but a cordon may also last for weeks.
    Cordoned,
    /// Gardener or Karpenter is going to drain it.
    Disrupted,
    Deleting,
    Down,
    Excluded,
}

impl MemberFitness {
    /// Leaves out whether the node is unreachable, which only counts while most others aren't.
    pub fn of(node: &Node) -> Self {
        let is_false = |it: &str| matches!(it.to_ascii_lowercase().as_str(), "false" | "f" | "0");
        if !node.labels.get(EXCLUDE_LABEL).is_none_or(is_false) {
            Self::Excluded
        } else if node.has_taint(SHUTDOWN_TAINT) {
            Self::Down
        } else if node.meta.deleting || node.has_taint(SCALE_DOWN_TAINT) {
            Self::Deleting
        } else if node.is_terminating || KARPENTER_TAINTS.iter().any(|key| node.has_taint(key)) {
            Self::Disrupted
        } else if node.is_cordoned {
            Self::Cordoned
        } else {
            Self::InService
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct NodeSummary {
    pub server: Arc<Server>,
    pub labels: Labels,
    pub fitness: MemberFitness,
    /// Whether the kubelet reports Ready. `Server::is_ready` is also true for an unreachable node.
    pub reports_ready: bool,
    /// Kubernetes adds the taint that has this time a moment after the cordon.
    pub cordoned_at: Option<Timestamp>,
}

impl NodeSummary {
    pub fn of(node: &Node) -> Self {
        let cordon = node.taints.iter().find(|taint| taint.key == CORDON_TAINT);
        Self {
            server: Arc::new(server(node)),
            labels: node.labels.clone(),
            fitness: MemberFitness::of(node),
            reports_ready: node.ready == ConditionStatus::True,
            cordoned_at: cordon.and_then(|taint| Some(taint.time_added.as_ref()?.0)),
        }
    }
}

pub fn server(node: &Node) -> Server {
    let addresses =
        |kind| [IpFamily::V4, IpFamily::V6].into_iter().flat_map(|it| node.ips(kind, it)).collect();
    Server {
        name: node.meta.key.name.clone(),
        id: node.server_id(),
        zone: node.labels.get(ZONE_LABEL).map(Box::from),
        // One that is unreachable has run before. It is a candidate only if it may still be running.
        is_ready: node.ready == ConditionStatus::True || node.is_unreachable,
        internal_addresses: addresses(AddressType::InternalIp),
        external_addresses: addresses(AddressType::ExternalIp),
    }
}
