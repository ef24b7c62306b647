//! Whose leaks are looked for, and what the project holds.

use std::collections::{HashMap, HashSet};

use openstack_client::{
    LoadBalancerId,
    key_manager::StoredSecret,
    load_balancer::{Listener, LoadBalancer},
    network::{FloatingIp, Port, SecurityGroupSummary},
};

use crate::{naming, resources::LoadBalancerTree, spec::Server};

#[derive(Debug, Clone)]
pub struct CleanupScope {
    pub name: String,
    /// The UID of the cluster's kube-system namespace. Without it, no load balancer can be proven
    /// ours.
    pub id: Option<String>,
    /// Whether the cluster is gone. Any Services and nodes that we can read are then another
    /// cluster's.
    pub is_destroyed: bool,
    pub cascade_delete: bool,
    /// Whether leaked floating IPs are released. If not, they are only detached, since their
    /// Services may have asked to keep them.
    pub release_floating_ips: bool,
}

impl CleanupScope {
    /// None unless `text` could be a cluster's ID.
    pub fn parse_id(text: &str) -> Option<String> {
        naming::uid(&text.to_ascii_lowercase()).map(str::to_owned)
    }
}

#[derive(Default)]
pub struct Project {
    pub load_balancers: Vec<LoadBalancer>,
    pub floating_ips: Vec<FloatingIp>,
    pub groups: Vec<SecurityGroupSummary>,
    pub secrets: Vec<StoredSecret>,
    /// This field and those below are read only when some resource has no Service.
    pub listeners: Vec<Listener>,
    pub trees: HashMap<LoadBalancerId, LoadBalancerTree>,
    /// The ports at those trees' members' addresses, and in those groups.
    pub ports: Vec<Port>,
    /// The servers of the cluster whose Services have been read.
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
    pub fn is_on_foreign_server(&self, port: &Port) -> bool {
        let is_machines = !port.device_id.is_empty() && !port.device_owner.starts_with("network:");
        // A server without an ID is known by its addresses alone.
        let unlocated = self.servers.iter().filter(|server| server.id.is_none());
        is_machines
            && !self.is_on_our_server(port)
            && !unlocated.flat_map(Server::addresses).any(|address| port.has_address(address))
    }
}
