//! The cluster's nodes at one moment, as far as load balancers care.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use ipnet::IpNet;
use kube_support::Key;
use load_balancer::spec::ServerSet;
use parking_lot::Mutex;

use super::{
    node_summary::{MemberFitness, NodeSummary},
    select::MatchingNodes,
};
use crate::{
    cluster::{Node, SHUTDOWN_TAINT},
    service::annotations::NodeSelector,
};

/// Made once for all Services, and again only when a node changes.
#[derive(Default)]
pub struct Nodes {
    summaries: Vec<Arc<NodeSummary>>,
    selections: Mutex<HashMap<NodeSelector, Arc<MatchingNodes>>>,
    pub servers: Arc<ServerSet>,
    pub unreadable: Vec<Key>,
    pod_ranges: Vec<IpNet>,
}

impl Nodes {
    pub fn new(nodes: &[Arc<Node>], unreadable: Vec<Key>) -> Self {
        Self::default().updated(nodes, unreadable)
    }

    /// Shares the servers that haven't changed, since passes may hold on to many versions at once.
    pub fn updated(&self, nodes: &[Arc<Node>], unreadable: Vec<Key>) -> Self {
        // When most kubelets fall silent, the control plane is cut off, and the nodes still serve.
        let running = || nodes.iter().filter(|node| !node.has_taint(SHUTDOWN_TAINT));
        let most_are_reachable =
            2 * running().filter(|it| it.is_unreachable).count() <= running().count();

        let earlier: HashSet<_> = self.servers.all().iter().collect();
        let summarize = |node: &Arc<Node>| {
            let mut summary = NodeSummary::of(node);
            if let Some(&same) = earlier.get(&summary.server) {
                summary.server = same.clone();
            }
            if node.is_unreachable && most_are_reachable {
                summary.fitness = summary.fitness.max(MemberFitness::Down);
            }
            Arc::new(summary)
        };
        let summaries: Vec<_> = nodes.iter().map(summarize).collect();
        let pod_cidrs = nodes.iter().flat_map(|node| &node.pod_cidrs).copied().collect();
        Self {
            servers: Arc::new(summaries.iter().map(|it| it.server.clone()).collect()),
            summaries,
            selections: Mutex::default(),
            unreadable,
            pod_ranges: IpNet::aggregate(&pod_cidrs),
        }
    }

    /// Only the first Service with this selector has to search the nodes.
    pub fn matching(&self, selector: &NodeSelector) -> Arc<MatchingNodes> {
        let search = || {
            let is_match = |node: &&Arc<NodeSummary>| {
                node.fitness != MemberFitness::Excluded && selector.matches(&node.labels)
            };
            Arc::new(MatchingNodes::new(self.summaries.iter().filter(is_match).cloned().collect()))
        };
        self.selections.lock().entry(selector.clone()).or_insert_with(search).clone()
    }

    pub fn pod_ranges(&self, cluster_cidrs: &[IpNet]) -> Vec<IpNet> {
        IpNet::aggregate(&[cluster_cidrs, &self.pod_ranges].concat())
    }
}
