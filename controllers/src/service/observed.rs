//! What the cloud holds that concerns one Service. It may hold other people's resources too:
//! being here proves nothing.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    net::IpAddr,
};

use ipnet::IpNet;
use openstack_client::{
    ListenerId, MonitorId, NetworkId, PoolId, ProjectId, SecurityGroupId, SubnetId,
    key_manager::StoredSecret,
    load_balancer::{
        ApiVersion, Listener, LoadBalancer, Member, Monitor, Pool, Protocol, ProvisioningStatus,
    },
    network::{FloatingIp, Port, SecurityGroup, Subnet},
};

use super::{desired::Desired, finding::Finding, settings::LoadBalancerSettings, tls::KeyPairs};
use crate::cluster::{Key, Node, ServicePort, Transport, Uid};

#[derive(Debug, Clone)]
pub struct Observed {
    pub version: ApiVersion,
    pub project: ProjectId,
    /// The UID of the kube-system namespace, if we may read it.
    pub cluster: Option<Uid>,
    /// Those with our marks, our names, or the ID that the Service names.
    pub load_balancers: Vec<Tree>,
    /// Those on the load balancers' VIPs, and at the addresses that the Service names.
    pub floating_ips: Vec<FloatingIp>,
    /// Those with the name of this Service's group.
    pub groups: Vec<SecurityGroup>,
    /// Of nodes, of members, and in `groups`, as far as the plan depends on them.
    pub ports: Vec<Port>,
    /// Those on the nodes' ports that the project can see, if the plan depends on their rules.
    pub node_groups: Vec<SecurityGroup>,
    /// Those of the VIPs, and those that may be a member's.
    pub subnets: Vec<Subnet>,
    /// The subnets of the VIP's network and routers, if its IPv6 VIP is to admit only those.
    pub surrounding_ranges: Vec<IpNet>,
    /// The names of the servers that have members' addresses, by ID. Read only when no node is left.
    pub member_servers: Option<HashMap<String, String>>,
    /// Another Service for which the address in `spec.loadBalancerIP` is reserved.
    pub address_holder: Option<Key>,
    /// Another Service whose default monitor took all its members down.
    pub failed_monitor: Option<Key>,
    /// Looked for only when a load balancer may have to be made.
    pub site: Option<Result<Site, Finding>>,
    /// Looked for only when a floating IP may have to be allocated.
    pub floating_source: Option<Result<FloatingSource, Finding>>,
    pub certificates: Certificates,
    pub refusals: Refusals,
    pub pacing: Pacing,
}

#[derive(Debug, Clone)]
pub struct Certificates {
    /// The URLs that the Service gives and that can't be used, and why.
    pub bad_references: HashMap<String, Finding>,
    pub secrets: KeyPairs,
    /// What we have stored for the Service, oldest first, or why that can't be known.
    pub stored: Result<Vec<StoredSecret>, Finding>,
}

/// What the cloud has refused to do for this Service, and the planner works around.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Refusals {
    pub create: bool,
    /// A create, because it asked for these addresses, which are taken.
    pub vips: BTreeSet<IpAddr>,
    /// A create, because the provider gives no load balancer a second VIP.
    pub second_vip: bool,
    /// A create, because these subnets have no free address.
    pub full_subnets: BTreeSet<SubnetId>,
    /// To attach this floating IP, in these words.
    pub attach: Option<(IpAddr, String)>,
    /// To change a listener's source ranges, in these words.
    pub source_ranges: Option<String>,
    /// To create a monitor, in these words.
    pub monitor: Option<String>,
}

/// What the controller's timers say, since the planner has no clock.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pacing {
    /// Parts have been pending for so long that the rest goes on without them.
    pub parts_are_overdue: bool,
    /// These were sent again a moment ago, and are not to be yet.
    pub resting: BTreeSet<Part>,
    /// The Service may get its default monitor now.
    pub has_monitor_turn: bool,
    /// The default monitor has had every member down for a while, although there are pods.
    pub members_stay_down: bool,
}

/// What one update sends again.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Listener(ListenerId),
    Pool(PoolId),
    Members(PoolId),
    Monitor(MonitorId),
}

/// Where and by whom a new load balancer would be made.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Site {
    /// Of the Service's first family.
    pub subnet: Subnet,
    /// Of its second family, on the same network.
    pub second_subnet: Option<Subnet>,
    pub providers: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FloatingSource {
    /// With no subnets, any of the network's will do.
    Network { network: NetworkId, subnets: Vec<SubnetId> },
    /// The cloud has no external network for IPv4.
    Nowhere,
}

/// A load balancer and its parts. The parts of one that is busy are not read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tree {
    pub root: LoadBalancer,
    pub listeners: Vec<Listener>,
    pub pools: Vec<PoolTree>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PoolTree {
    pub pool: Pool,
    pub members: Vec<Member>,
    pub monitor: Option<Monitor>,
}

/// What only one listener of a load balancer can have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub port: u16,
    pub transport: Transport,
}

impl Slot {
    pub fn of_port(port: &ServicePort) -> Self {
        Self { port: port.port, transport: port.protocol }
    }

    pub fn of_listener(listener: &Listener) -> Self {
        Self::new(listener.protocol_port, listener.protocol)
    }

    pub fn new(port: u16, protocol: Protocol) -> Self {
        let transport = match protocol {
            Protocol::Udp => Transport::Udp,
            Protocol::Sctp => Transport::Sctp,
            _ => Transport::Tcp,
        };
        Self { port, transport }
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.port, self.transport)
    }
}

impl Tree {
    pub fn pool_of(&self, listener: &Listener) -> Option<&PoolTree> {
        self.pools.iter().find(|tree| Some(&tree.pool.id) == listener.default_pool_id.as_ref())
    }

    /// The parts are read one list after another, so they may not fit each other.
    pub fn is_consistent(&self) -> bool {
        let listeners_fit = self
            .root
            .listeners
            .iter()
            .all(|id| self.listeners.iter().any(|listener| listener.id == *id));
        let pools_fit = self
            .listeners
            .iter()
            .all(|listener| listener.default_pool_id.is_none() || self.pool_of(listener).is_some());
        let monitors_fit = self
            .pools
            .iter()
            .all(|tree| tree.pool.healthmonitor_id.is_some() == tree.monitor.is_some());
        listeners_fit && pools_fit && monitors_fit
    }

    /// OVN reports a load balancer ACTIVE while parts are still being created or deleted.
    pub fn has_pending_parts(&self) -> bool {
        self.statuses().any(comes_or_goes)
    }

    fn statuses(&self) -> impl Iterator<Item = ProvisioningStatus> {
        let listeners = self.listeners.iter().map(|listener| listener.provisioning_status);
        listeners.chain(self.pools.iter().flat_map(PoolTree::statuses))
    }
}

/// An update doesn't count: it shows in the part at once, and OVN forgets to end some of them.
pub fn comes_or_goes(status: ProvisioningStatus) -> bool {
    status.is_busy() && status != ProvisioningStatus::PendingUpdate
}

impl PoolTree {
    pub fn statuses(&self) -> impl Iterator<Item = ProvisioningStatus> {
        let members = self.members.iter().map(|member| member.provisioning_status);
        members
            .chain([self.pool.provisioning_status])
            .chain(self.monitor.iter().map(|monitor| monitor.provisioning_status))
    }
}

impl Observed {
    pub fn floating_ip_on(&self, load_balancer: &LoadBalancer) -> Option<&FloatingIp> {
        self.floating_ips
            .iter()
            .find(|ip| ip.port.is_some() && ip.port == load_balancer.vip_port_id)
    }

    /// An address can exist once per external network; ours is preferred.
    pub fn floating_ip_at(&self, address: IpAddr) -> Option<&FloatingIp> {
        self.floating_ips
            .iter()
            .filter(|ip| ip.address == address)
            .max_by_key(|ip| self.is_in_project(ip))
    }

    pub fn is_in_project(&self, ip: &FloatingIp) -> bool {
        ip.project.as_ref().is_none_or(|project| *project == self.project)
    }

    pub fn subnet(&self, id: &SubnetId) -> Option<&Subnet> {
        self.subnets.iter().find(|subnet| subnet.id == *id)
    }

    pub fn node_group(&self, id: &SecurityGroupId) -> Option<&SecurityGroup> {
        self.node_groups.iter().find(|group| group.id == *id)
    }

    /// While cloud.conf lacks the key, a Service that has a group keeps it.
    pub fn manages_group(&self, desired: &Desired, settings: &LoadBalancerSettings) -> bool {
        let has_group = || self.groups.iter().any(|group| group.name == desired.names.group());
        settings.manage_security_groups.unwrap_or_else(has_group)
    }

    /// The ports of each server, for looking up those of many nodes.
    pub fn node_ports(&self) -> NodePorts<'_> {
        let mut by_server = HashMap::<_, Vec<_>>::new();
        for port in &self.ports {
            by_server.entry(port.device_id.as_str()).or_default().push(port);
        }
        NodePorts(by_server)
    }
}

pub struct NodePorts<'a>(HashMap<&'a str, Vec<&'a Port>>);

impl<'a> NodePorts<'a> {
    pub fn of(&self, node: &Node) -> &[&'a Port] {
        node.server_id().and_then(|server| self.0.get(server.as_str())).map_or(&[], Vec::as_slice)
    }
}
