//! A node's `NetworkUnavailable` condition, which keeps pods off it until it has its routes.

use std::{
    collections::{HashMap, HashSet},
    future::ready,
    sync::Arc,
};

use futures::{Stream, StreamExt};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube_support::{Key, Writer};
use openstack_client::network::Route;
use serde_json::json;
use tracing::warn;

use super::{plan::Plan, wanted::may_lack_route};
use crate::{
    cluster::{ConditionStatus, Node},
    regions::RegionNames,
};

pub(super) const AT_ONCE: usize = 10;

fn status(routed: bool) -> ConditionStatus {
    if routed { ConditionStatus::False } else { ConditionStatus::True }
}

/// Only the status counts, since network plugins write reasons of their own.
pub(super) fn is_shown(node: &Node, routed: bool) -> bool {
    node.network_unavailable.as_ref().is_some_and(|condition| condition.status == status(routed))
}

/// Whether the node is kept from running pods for want of a route.
pub(crate) fn lacks_route(node: &Node, region_names: &RegionNames) -> bool {
    !node.pod_cidrs.is_empty() && !is_shown(node, true) && !may_lack_route(node, region_names)
}

/// Opens each node to pods once all that the plan writes for it is `in_place`, so that the first of
/// a thousand doesn't wait for the last. Returns the nodes whose condition it has set.
pub(super) async fn set_when_routed(
    writer: &Writer<Node>,
    plan: &Plan<'_>,
    in_place: impl Stream<Item = Route>,
) -> HashSet<Key> {
    let waiting = plan
        .nodes
        .iter()
        .filter(|it| it.problems.is_empty() && !is_shown(&it.node_routes.node, true));
    let mut awaited: HashMap<_, _> =
        waiting.flat_map(|it| it.written().into_iter().map(move |route| (route, it))).collect();
    let routed = in_place.filter_map(move |route| {
        let plan = awaited.remove(&route);
        let plan = plan.filter(|it| it.written().iter().all(|other| !awaited.contains_key(other)));
        ready(plan.map(|it| it.node_routes.node.clone()))
    });
    let patches = routed.map(|node| async move {
        set(writer, node.clone(), true).await.then(|| node.meta.key.clone())
    });
    patches.buffer_unordered(AT_ONCE).filter_map(ready).collect().await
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
