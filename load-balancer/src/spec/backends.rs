//! The servers that a load balancer's members are chosen from.

use std::{net::IpAddr, sync::Arc};

use ipnet::IpNet;
use openstack_client::{ServerId, SubnetId, network::IpFamily};

use super::{ServerSet, Setting};

/// The servers that members are made for.
#[derive(Debug, Clone)]
pub struct Backends {
    pub candidates: EligibleServers,
    /// How many servers a pool is to have at most, where `candidates` leave a choice.
    pub limit: usize,
    /// All of the cluster's, which are evidence of whose a load balancer is.
    pub all: Arc<ServerSet>,
    /// The names of servers about which nothing is known. Their members stay as they are.
    pub unknown: Vec<Arc<str>>,
    /// While the selection is unreadable, members leave but none joins.
    pub selection: Setting<()>,
    pub address_kind: Setting<AddressKind>,
    /// The subnet on which to reach the servers.
    pub subnet: Setting<Option<SubnetId>>,
    /// The operator's subnet for every load balancer, which members name if there is no other.
    pub default_subnet: Option<SubnetId>,
}

/// The servers that may be members, by what is known of which can answer a request.
#[derive(Debug, Clone)]
pub enum EligibleServers {
    /// Each can answer, so a subset will do.
    Interchangeable(Arc<ServerSet>),
    /// Only some can answer, and it takes a health monitor to tell which.
    EndpointsUnknown(Arc<ServerSet>),
    /// The `draining` ones still answer. Those of `usable` that are neither serving nor draining are
    /// idle, and don't answer yet. Both get traffic only while none of the `serving` ones answers.
    ByEndpoint { serving: Vec<Arc<Server>>, draining: Vec<Arc<Server>>, usable: Arc<ServerSet> },
    /// The endpoints have yet to be read, so the members stay as they are.
    Pending,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Server {
    pub name: Arc<str>,
    pub id: Option<ServerId>,
    pub zone: Option<Box<str>>,
    /// One that isn't ready may not forward yet. It stays a member, but doesn't become one.
    pub is_ready: bool,
    pub internal_addresses: Vec<IpAddr>,
    pub external_addresses: Vec<IpAddr>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AddressKind {
    Internal,
    External,
}

impl EligibleServers {
    /// A server may come twice.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.with_pods().chain(self.server_set().into_iter().flat_map(ServerSet::all))
    }

    pub fn has_family(&self, family: IpFamily) -> bool {
        self.server_set().is_some_and(|set| set.has_family(family))
            || self.with_pods().any(|server| server.usual_address(family).is_some())
    }

    pub(crate) fn has_address_in(&self, range: IpNet) -> bool {
        self.server_set().is_some_and(|set| set.has_address_in(range))
            || self.with_pods().flat_map(|it| it.addresses()).any(|ip| range.contains(&ip))
    }

    /// Those that are known to have the Service's pods.
    pub fn with_pods(&self) -> impl Iterator<Item = &Arc<Server>> {
        let lists: [&[_]; 2] = match self {
            Self::ByEndpoint { serving, draining, .. } => [serving, draining],
            _ => [&[]; 2],
        };
        lists.into_iter().flatten()
    }

    /// The servers that are shared with other Services' specs. There may be thousands.
    pub fn server_set(&self) -> Option<&ServerSet> {
        match self {
            Self::Interchangeable(servers)
            | Self::EndpointsUnknown(servers)
            | Self::ByEndpoint { usable: servers, .. } => Some(servers),
            Self::Pending => None,
        }
    }
}

impl Server {
    /// The usual address comes first.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.internal_addresses.iter().chain(&self.external_addresses).copied()
    }

    pub fn usual_address(&self, family: IpFamily) -> Option<IpAddr> {
        self.addresses().find(|address| IpFamily::of(*address) == family)
    }

    pub fn address_of_kind(&self, kind: AddressKind, family: IpFamily) -> Option<IpAddr> {
        let addresses = match kind {
            AddressKind::Internal => &self.internal_addresses,
            AddressKind::External => &self.external_addresses,
        };
        addresses.iter().copied().find(|address| IpFamily::of(*address) == family)
    }
}
