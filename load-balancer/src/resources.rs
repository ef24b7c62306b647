//! The resources that a plan can change. Some may be other people's: being here proves nothing.

use std::{collections::HashSet, net::IpAddr, sync::Arc};

use derive_more::Display;
use openstack_client::{
    ListenerId, LoadBalancerId, ProjectId,
    key_manager::StoredSecret,
    load_balancer::{
        ApiVersion, Listener, LoadBalancer, Member, Monitor, Pool, Protocol, ProvisioningStatus,
    },
    network::{FloatingIp, IpProtocol, Port, SecurityGroup},
};

use crate::{finding::Finding, server_ports::ServerPorts};

#[derive(Debug, Clone)]
pub struct CloudResources {
    pub version: ApiVersion,
    pub project: ProjectId,
    /// Those with the owner's tags or names, or the ID that it claims.
    pub load_balancers: Vec<Arc<LoadBalancerTree>>,
    /// Those on the load balancers' VIPs, and at the addresses that the spec names.
    pub floating_ips: Vec<FloatingIp>,
    /// Those with the name of the owner's group.
    pub groups: Vec<SecurityGroup>,
    /// The ports in `groups`, and those behind members as far as the plan needs them.
    pub ports: Vec<Port>,
    /// Empty unless the plan needs them.
    pub server_ports: Arc<ServerPorts>,
    /// What Barbican holds for the owner, oldest first, or why that can't be known.
    pub certificates: Result<Vec<StoredSecret>, Finding>,
}

/// A load balancer and its parts: listeners, pools, members and monitors. The parts aren't read
/// while it is PENDING_*.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LoadBalancerTree {
    pub load_balancer: LoadBalancer,
    pub listeners: Vec<Listener>,
    pub pools: Vec<PoolTree>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PoolTree {
    pub pool: Pool,
    pub members: Vec<Member>,
    pub monitor: Option<Monitor>,
}

/// A port number and protocol, which only one listener of a load balancer can have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("{number}/{protocol}")]
pub struct ListenerPort {
    pub number: u16,
    pub protocol: IpProtocol,
}

impl ListenerPort {
    pub fn of(listener: &Listener) -> Self {
        Self::new(listener.protocol_port, listener.protocol)
    }

    pub fn new(number: u16, protocol: Protocol) -> Self {
        let protocol = match protocol {
            Protocol::Udp => IpProtocol::Udp,
            Protocol::Sctp => IpProtocol::Sctp,
            _ => IpProtocol::Tcp,
        };
        Self { number, protocol }
    }
}

impl LoadBalancerTree {
    pub fn without_parts(load_balancer: LoadBalancer) -> Self {
        Self { load_balancer, listeners: Vec::new(), pools: Vec::new() }
    }

    pub fn listener_on(&self, port: ListenerPort) -> Option<&Listener> {
        self.listeners.iter().find(|listener| ListenerPort::of(listener) == port)
    }

    pub fn pool_of(&self, listener: &Listener) -> Option<&PoolTree> {
        self.pools.iter().find(|tree| Some(&tree.pool.id) == listener.default_pool_id.as_ref())
    }

    pub fn listener_of(&self, pool: &Pool) -> Option<&Listener> {
        self.listeners.iter().find(|it| it.default_pool_id.as_ref() == Some(&pool.id))
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.pools.iter().flat_map(|pool| &pool.members)
    }

    /// The parts are read one list after another, so they may not fit each other.
    pub fn is_consistent(&self) -> bool {
        let is_listed = |id: &ListenerId| self.listeners.iter().any(|listener| listener.id == *id);
        let has_its_pool =
            |it: &Listener| it.default_pool_id.is_none() || self.pool_of(it).is_some();
        let has_its_monitor =
            |it: &PoolTree| it.pool.healthmonitor_id.is_some() == it.monitor.is_some();
        self.load_balancer.listeners.iter().all(is_listed)
            && self.listeners.iter().all(has_its_pool)
            && self.pools.iter().all(has_its_monitor)
    }

    /// OVN reports a load balancer ACTIVE while parts are still being created or deleted.
    pub fn has_pending_parts(&self) -> bool {
        let listeners = self.listeners.iter().map(|listener| listener.provisioning_status);
        listeners.chain(self.pools.iter().flat_map(PoolTree::statuses)).any(is_pending)
    }
}

/// Whether a part is being created or deleted. An update doesn't count, because it shows in the
/// part at once and OVN forgets to end some of them.
pub fn is_pending(status: ProvisioningStatus) -> bool {
    status.is_busy() && status != ProvisioningStatus::PendingUpdate
}

/// Whether a part is in ERROR or still pending. The planner acts on a pending part only after the
/// wait for it has timed out.
pub fn is_stuck(status: ProvisioningStatus) -> bool {
    status == ProvisioningStatus::Error || is_pending(status)
}

impl PoolTree {
    pub fn statuses(&self) -> impl Iterator<Item = ProvisioningStatus> {
        let members = self.members.iter().map(|member| member.provisioning_status);
        members
            .chain([self.pool.provisioning_status])
            .chain(self.monitor.iter().map(|monitor| monitor.provisioning_status))
    }
}

impl CloudResources {
    pub fn has_tags(&self) -> bool {
        self.version >= ApiVersion::TAGS
    }

    /// The groups with this name. The one to keep comes first: one that is in use, else the oldest.
    pub fn groups_named(&self, name: &str) -> Vec<&SecurityGroup> {
        let mut groups: Vec<_> = self.groups.iter().filter(|group| group.name == name).collect();
        groups.sort_by_key(|group| {
            let is_unused = self.ports.iter().all(|it| !it.security_groups.contains(&group.id));
            (is_unused, &group.created_at, &group.id)
        });
        groups
    }

    pub fn load_balancer(&self, id: &LoadBalancerId) -> Option<&LoadBalancer> {
        self.load_balancers.iter().map(|tree| &tree.load_balancer).find(|it| it.id == *id)
    }

    pub fn floating_ip_on(&self, load_balancer: &LoadBalancer) -> Option<&FloatingIp> {
        self.floating_ips.iter().find(|ip| ip.is_on(load_balancer.vip_port_id.as_ref()))
    }

    /// An address can exist once per external network. The project's own is preferred.
    pub fn floating_ip_at(&self, address: IpAddr) -> Option<&FloatingIp> {
        let at_address = self.floating_ips.iter().filter(|ip| ip.address == address);
        at_address.max_by_key(|ip| self.is_in_project(ip))
    }

    /// The project's floating IP at this address, if it is on no port.
    pub fn detached_ip_at(&self, address: Option<IpAddr>) -> Option<&FloatingIp> {
        self.floating_ip_at(address?).filter(|ip| ip.port.is_none() && self.is_in_project(ip))
    }

    pub fn is_in_project(&self, ip: &FloatingIp) -> bool {
        ip.project.as_ref().is_none_or(|project| *project == self.project)
    }

    /// The later reading of a port replaces the earlier one.
    pub fn add_ports(&mut self, mut ports: Vec<Port>) {
        ports.append(&mut self.ports);
        let mut seen = HashSet::new();
        ports.retain(|port| seen.insert(port.id.clone()));
        self.ports = ports;
    }

    /// A port may come twice.
    pub fn all_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().chain(self.server_ports.all())
    }
}
