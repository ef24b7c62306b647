//! Whose leaks are looked for, and what the project holds.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
};

use openstack_client::{
    LoadBalancerId, ServerId,
    key_manager::StoredSecret,
    load_balancer::{Listener, LoadBalancer, Member},
    network::{FloatingIp, GroupLabel, Port},
};

use super::labels;
use crate::cluster::{Node, Uid};

#[derive(Debug, Clone)]
pub struct Scope {
    pub name: String,
    /// The UID of its kube-system namespace. Without it, no load balancer can be proven ours.
    pub id: Option<Uid>,
    /// The Services and nodes that can be read are then those of another cluster.
    pub is_destroyed: bool,
    pub cascade_delete: bool,
    /// Otherwise a leaked floating IP is only detached: its Service's last wish is not known.
    pub release_floating_ips: bool,
}

impl Scope {
    /// None unless `text` could be a cluster's ID.
    pub fn parse_id(text: &str) -> Option<Uid> {
        labels::uid(&text.to_ascii_lowercase())
    }
}

#[derive(Default)]
pub struct Stock {
    pub load_balancers: Vec<LoadBalancer>,
    pub floating_ips: Vec<FloatingIp>,
    pub groups: Vec<GroupLabel>,
    pub secrets: Vec<StoredSecret>,
    /// The rest is read only for what no Service accounts for.
    pub listeners: Vec<Listener>,
    pub members: HashMap<LoadBalancerId, Vec<Member>>,
    /// The ports at those members' addresses, and in those groups.
    pub ports: Vec<Port>,
    pub nodes: Nodes,
}

impl Stock {
    pub fn ids(&self) -> HashSet<String> {
        let ids = (self.load_balancers.iter().map(|it| it.id.as_str()))
            .chain(self.floating_ips.iter().map(|it| it.id.as_str()))
            .chain(self.groups.iter().map(|it| it.id.as_str()))
            .chain(self.secrets.iter().map(|it| it.id.as_str()));
        ids.map(str::to_owned).collect()
    }
}

/// The nodes of the cluster whose Services have been read.
#[derive(Default)]
pub struct Nodes {
    servers: HashSet<ServerId>,
    /// A node without a provider ID is known by its addresses alone.
    unlocated: HashSet<IpAddr>,
}

impl Nodes {
    pub fn add(&mut self, node: &Node) {
        match node.server_id() {
            Some(server) => self.servers.extend([server]),
            None => self
                .unlocated
                .extend(node.addresses.iter().filter_map(|it| it.address.parse::<IpAddr>().ok())),
        }
    }

    pub fn own(&self, port: &Port) -> bool {
        port.device_id.parse().is_ok_and(|server| self.servers.contains(&server))
    }

    /// Whether the port is in use by a machine whose Services we can't see.
    pub fn is_strangers(&self, port: &Port) -> bool {
        let is_machines = !port.device_id.is_empty() && !port.device_owner.starts_with("network:");
        is_machines
            && !self.own(port)
            && !port.fixed_ips.iter().any(|ip| self.unlocated.contains(&ip.ip_address))
    }
}
