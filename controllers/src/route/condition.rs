//! A node's `NetworkUnavailable` condition, which keeps pods off it until it has its routes.

use std::sync::Arc;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube_support::Writer;
use serde_json::json;
use tracing::warn;

use crate::cluster::{ConditionStatus, Node};

fn status(routed: bool) -> ConditionStatus {
    if routed { ConditionStatus::False } else { ConditionStatus::True }
}

/// Only the status counts, since network plugins write reasons of their own.
pub(super) fn says(node: &Node, routed: bool) -> bool {
    node.network_unavailable.as_ref().is_some_and(|condition| condition.status == status(routed))
}

/// Returns whether that worked.
pub(super) async fn set(writer: &Writer<Node>, node: Arc<Node>, routed: bool) -> bool {
    let (reason, message) = match routed {
        true => ("RouteCreated", "The router has a route to each of the node's pod ranges"),
        false => ("NoRouteCreated", "A pod range has no route; the node's events say why"),
    };
    let now = Time(Timestamp::now());
    let patch = json!({"status": {"conditions": [{
        "type": "NetworkUnavailable",
        "status": status(routed),
        "reason": reason,
        "message": message,
        "lastTransitionTime": now,
        "lastHeartbeatTime": now,
    }]}});
    match writer.patch_status(&node, patch).await {
        Err(error) if !error.is_outdated() => {
            warn!(object = node.name(), %error, "cannot set NetworkUnavailable");
            false
        }
        _ => true,
    }
}
