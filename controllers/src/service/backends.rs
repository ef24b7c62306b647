//! Turns Nodes into the servers of a load balancer, and picks those that are to be members.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Weak},
};

use ipnet::IpNet;
use kube_support::Key;
use load_balancer::spec::{LoadBalancerSpec, Server};
use openstack_client::network::IpFamily;

use super::annotations::NodeSelector;
use crate::cluster::{AddressType, Node, SHUTDOWN_TAINT};

pub const EXCLUDE_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
pub const SCALE_DOWN_TAINT: &str = "ToBeDeletedByClusterAutoscaler";

/// The cluster's nodes at one moment, converted once for all Services.
#[derive(Default)]
pub struct Nodes {
    readable: Vec<(Arc<Node>, Arc<Server>)>,
    pub unreadable: Vec<Key>,
    pod_ranges: Vec<IpNet>,
}

/// What the last list of nodes was converted to. Every pass asks for the current list, and must not
/// pay for converting, or keep a copy of, the nodes that haven't changed.
#[derive(Default)]
pub struct NodeCache {
    /// In the list's order. The references are weak, so that old versions of nodes are freed.
    servers: Vec<(Weak<Node>, Arc<Server>)>,
    pod_cidrs: Vec<IpNet>,
    pod_ranges: Vec<IpNet>,
}

impl NodeCache {
    pub fn convert(&mut self, nodes: Vec<Arc<Node>>, unreadable: Vec<Key>) -> Nodes {
        let pod_cidrs: Vec<_> = nodes.iter().flat_map(|it| &it.pod_cidrs).copied().collect();
        if pod_cidrs != self.pod_cidrs {
            (self.pod_ranges, self.pod_cidrs) = (IpNet::aggregate(&pod_cidrs), pod_cidrs);
        }
        let mut earlier = std::mem::take(&mut self.servers).into_iter();
        let convert = |node: &Arc<Node>| match earlier.next() {
            Some(cached) if cached.0.as_ptr() == Arc::as_ptr(node) => cached,
            _ => (Arc::downgrade(node), Arc::new(server(node))),
        };
        self.servers = nodes.iter().map(convert).collect();
        let servers = self.servers.iter().map(|(_, server)| server.clone());
        let readable = nodes.into_iter().zip(servers).collect();
        Nodes { readable, unreadable, pod_ranges: self.pod_ranges.clone() }
    }
}

impl Nodes {
    pub fn new(nodes: Vec<Arc<Node>>, unreadable: Vec<Key>) -> Self {
        NodeCache::default().convert(nodes, unreadable)
    }

    pub fn pod_ranges(&self, cluster_cidrs: &[IpNet]) -> Vec<IpNet> {
        IpNet::aggregate(&[cluster_cidrs, &self.pod_ranges].concat())
    }
}

pub fn server(node: &Node) -> Server {
    let addresses =
        |kind| [IpFamily::V4, IpFamily::V6].into_iter().flat_map(|it| node.ips(kind, it)).collect();
    Server {
        name: node.meta.key.name.clone(),
        id: node.server_id(),
        internal_addresses: addresses(AddressType::InternalIp),
        external_addresses: addresses(AddressType::ExternalIp),
    }
}

/// The servers that are to be in the pools, and all of them. With no selector, any node fits.
pub fn servers(
    nodes: &Nodes,
    selector: Option<&NodeSelector>,
) -> (Vec<Arc<Server>>, Vec<Arc<Server>>) {
    let all = || nodes.readable.iter();
    let running = || all().filter(|(node, _)| !is_shut_down(node));
    // When most kubelets fall silent, the control plane is cut off, and the nodes still serve.
    let unreachable = running().filter(|(node, _)| node.is_unreachable).count();
    let most_are_reachable = running().count() - unreachable >= unreachable;

    let (mut up, mut down) = (Vec::new(), Vec::new());
    for (node, server) in all() {
        if may_be_member(node) && selector.is_none_or(|it| it.matches(&node.labels)) {
            let is_down = is_shut_down(node) || (node.is_unreachable && most_are_reachable);
            if is_down { &mut down } else { &mut up }.push(server.clone());
        }
    }
    // An empty pool serves nobody, and nodes that are down serve again the moment they are back.
    (if up.is_empty() { down } else { up }, all().map(|(_, server)| server.clone()).collect())
}

/// Changes when the members, the managed group's ports or the default source ranges might, and
/// when the first or last node of the cluster gets or loses its addresses.
pub fn fingerprint(spec: &LoadBalancerSpec) -> u64 {
    let (backends, mut hasher) = (&spec.backends, DefaultHasher::new());
    let has_address = |server: &&Arc<Server>| server.usual_address(spec.address.family).is_some();
    backends.selected.iter().filter(has_address).for_each(|server| server.hash(&mut hasher));
    backends.all.iter().any(|server| has_address(&server)).hash(&mut hasher);
    // A node that is no member keeps the group, or its place in a pool that has no other.
    if spec.firewall.manage_group == Some(true) || backends.selected.is_empty() {
        backends.all.iter().for_each(|server| server.id.hash(&mut hasher));
    }
    if spec.address.is_internal() && spec.address.families().any(|it| it == IpFamily::V6) {
        spec.firewall.pod_ranges.hash(&mut hasher);
    }
    hasher.finish()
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{node, taint};

    #[test]
    fn nodes_that_are_leaving_or_excluded_are_no_members() {
        let is_member = |change: &dyn Fn(&mut Node)| {
            let mut node = node("worker");
            change(&mut node);
            may_be_member(&node)
        };
        let labelled = |value: &str| is_member(&|node| node.labels.set(EXCLUDE_LABEL, value));
        assert!(is_member(&|node| node.taints.push(taint("node.kubernetes.io/not-ready"))));
        assert!(!is_member(&|node| node.taints.push(taint(SCALE_DOWN_TAINT))));
        assert!(!is_member(&|node| node.meta.deleting = true));
        assert_eq!(["", "true", "False"].map(labelled), [false, false, true]);
    }

    #[test]
    fn a_node_that_is_down_leaves_unless_most_are_unreachable_or_it_is_the_last() {
        // Each letter is a node: running, unreachable or shut down.
        for (states, expected) in [
            ("rru", "rr"),
            ("ru", "r"),
            ("rruu", "rr"),
            ("ruu", "ruu"),
            ("rsss", "r"),
            ("ruus", "ruu"),
            ("ss", "ss"),
        ] {
            let in_state = |state: char| {
                let mut node = node(&state.to_string());
                node.is_unreachable = state != 'r';
                node.taints.extend((state == 's').then(|| taint(SHUTDOWN_TAINT)));
                Arc::new(node)
            };
            let all: Vec<_> = states.chars().map(in_state).collect();
            assert_eq!(
                servers(&Nodes::new(all, Vec::new()), None)
                    .0
                    .iter()
                    .map(|it| &*it.name)
                    .collect::<String>(),
                expected
            );
        }
    }
}
