//! Whose leaks are looked for, and what the project holds.

use std::collections::{HashMap, HashSet};

use openstack_client::{
    LoadBalancerId,
    key_manager::StoredSecret,
    load_balancer::{Listener, LoadBalancer},
    network::{FloatingIp, GroupLabel, Port},
};

use crate::{naming, resources::LoadBalancerTree, spec::Server};

#[derive(Debug, Clone)]
pub struct Scope {
    pub name: String,
    /// The UID of its kube-system namespace. Without it, no load balancer can be proven ours.
    pub id: Option<String>,
    /// The Services and nodes that can be read are then those of another cluster.
    pub is_destroyed: bool,
    pub cascade_delete: bool,
    /// Otherwise a leaked floating IP is only detached: its Service may have asked to keep it.
    pub release_floating_ips: bool,
}

impl Scope {
    /// None unless `text` could be a cluster's ID.
    pub fn parse_id(text: &str) -> Option<String> {
        naming::uid(&text.to_ascii_lowercase()).map(str::to_owned)
    }
}

#[derive(Default)]
pub struct Project {
    pub load_balancers: Vec<LoadBalancer>,
    pub floating_ips: Vec<FloatingIp>,
    pub groups: Vec<GroupLabel>,
    pub secrets: Vec<StoredSecret>,
    /// The rest is read only for what no Service accounts for.
    pub listeners: Vec<Listener>,
    pub trees: HashMap<LoadBalancerId, LoadBalancerTree>,
    /// The ports at those trees' members' addresses, and in those groups.
    pub ports: Vec<Port>,
    /// Those of the cluster whose Services have been read.
    pub servers: Vec<Server>,
}

impl Project {
    pub fn ids(&self) -> HashSet<String> {
        let ids = (self.load_balancers.iter().map(|it| it.id.as_str()))
            .chain(self.floating_ips.iter().map(|it| it.id.as_str()))
            .chain(self.groups.iter().map(|it| it.id.as_str()))
            .chain(self.secrets.iter().map(|it| it.id.as_str()));
        ids.map(str::to_owned).collect()
    }

    pub fn is_on_our_server(&self, port: &Port) -> bool {
        self.servers.iter().flat_map(|server| &server.id).any(|id| port.belongs_to(id))
    }

    /// Whether the port is in use by a machine whose Services we can't see.
    pub fn is_strangers(&self, port: &Port) -> bool {
        let is_machines = !port.device_id.is_empty() && !port.device_owner.starts_with("network:");
        // A server without an ID is known by its addresses alone.
        let unlocated = self.servers.iter().filter(|server| server.id.is_none());
        is_machines
            && !self.is_on_our_server(port)
            && !unlocated.flat_map(Server::addresses).any(|address| port.has_address(address))
    }
}
