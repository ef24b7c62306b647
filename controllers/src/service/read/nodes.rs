//! Which nodes may be members.

use std::sync::Arc;

use crate::cluster::{Node, SHUTDOWN_TAINT};

pub const EXCLUDE_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
pub const SCALE_DOWN_TAINT: &str = "ToBeDeletedByClusterAutoscaler";

/// Those of the cluster's nodes that are to be in the pools.
pub fn members(all: &[Arc<Node>], is_selected: impl Fn(&Node) -> bool) -> Vec<Arc<Node>> {
    let running = || all.iter().filter(|node| !is_shut_down(node));
    // When most kubelets fall silent, the control plane is cut off, and the nodes still serve.
    let unreachable = running().filter(|node| node.is_unreachable).count();
    let most_are_reachable = running().count() - unreachable >= unreachable;
    let is_down = |node: &Node| is_shut_down(node) || (node.is_unreachable && most_are_reachable);

    let eligible = all.iter().filter(|node| is_selected(node) && may_be_member(node));
    let (down, up): (Vec<_>, Vec<_>) = eligible.cloned().partition(|node| is_down(node));
    // An empty pool serves nobody, and these serve again the moment that they are back.
    if up.is_empty() { down } else { up }
}

/// A node that reports itself not Ready may be one, since its kube-proxy usually still forwards.
pub fn may_be_member(node: &Node) -> bool {
    let is_false = |value: &str| matches!(value.to_ascii_lowercase().as_str(), "false" | "f" | "0");
    !node.meta.deleting
        && !node.has_taint(SCALE_DOWN_TAINT)
        && node.labels.get(EXCLUDE_LABEL).is_none_or(is_false)
}

pub fn is_shut_down(node: &Node) -> bool {
    node.has_taint(SHUTDOWN_TAINT)
}
