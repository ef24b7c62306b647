//! What a Service asks for, with cloud.conf's defaults filled in. See `read` for how it is made.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use ipnet::IpNet;
use openstack_client::{
    FlavorId, LoadBalancerId, NetworkId, PortId, SubnetId,
    load_balancer::{Algorithm, MonitorTiming, Protocol, Timeouts},
};

use super::{
    annotations::Setting,
    finding::Finding,
    names::Names,
    observed::Slot,
    record::{Aspect, Record},
    selectors::{SubnetPattern, SubnetTags},
    values::{Hostname, SecretName, UrlPath},
};
use crate::cluster::{AddressType, IpFamily, Node, Service};

#[derive(Debug, Clone)]
pub struct Desired {
    pub service: Arc<Service>,
    pub names: Names,
    pub family: IpFamily,
    /// Of a dual-stack Service.
    pub second_family: Option<IpFamily>,
    pub claim: Claim,
    pub paused: bool,
    pub recreate_on_error: bool,

    pub internal: Setting<bool>,
    /// Whether an annotation that can't be read was visibly meant to make the Service internal.
    pub tries_to_be_internal: bool,
    /// `spec.loadBalancerIP`.
    pub address: Setting<Option<IpAddr>>,
    pub keep_floating_ip: bool,
    pub hostname: Setting<Option<Hostname>>,
    pub ingress_hostname: bool,
    pub vip: Setting<VipRequest>,
    pub floating: Setting<FloatingRequest>,
    pub flavor: Option<FlavorId>,
    pub zone: Option<String>,
    pub annotated: Annotated,
    pub tags: Vec<String>,

    /// Of both families. Empty means everyone.
    pub source_ranges: Setting<Vec<IpNet>>,
    pub ignore_source_ranges: bool,
    /// `--cluster-cidr`.
    pub cluster_cidrs: Vec<IpNet>,
    pub ports: Vec<PortRequest>,
    /// cloud.conf's, if a port has it.
    pub default_certificate: Option<String>,
    pub metrics: Setting<Option<MetricsRequest>>,

    pub address_type: Setting<AddressType>,
    pub member_subnet: Setting<Option<SubnetId>>,
    /// Every node of the cluster, as evidence of whose a load balancer is.
    pub cluster_nodes: Vec<Arc<Node>>,
    /// The nodes that may be members.
    pub nodes: Vec<Arc<Node>>,
    /// With an unreadable selector no node joins, but those that go still leave.
    pub selector: Setting<()>,

    /// How the Service spells each aspect now, to tell when one that is held has been edited.
    pub spellings: BTreeMap<Aspect, String>,
    pub findings: Vec<Finding>,
}

/// What the Service says it has already. Anyone can write these, so they prove nothing.
#[derive(Debug, Clone)]
pub struct Claim {
    pub id: Setting<Option<LoadBalancerId>>,
    pub address: Option<IpAddr>,
    pub record: Option<Record>,
    pub adopt: bool,
}

/// Where a new load balancer's VIP goes. A port beats a subnet.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct VipRequest {
    pub port: Option<PortId>,
    pub subnet: Option<SubnetId>,
    /// If `subnet` is on another network, that was the more general setting, and gives way.
    pub network: Option<NetworkId>,
}

/// Where a new floating IP comes from.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FloatingRequest {
    pub network: Option<NetworkId>,
    pub subnets: Option<SubnetChoice>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum SubnetChoice {
    Exactly(SubnetId),
    Matching { name: Option<SubnetPattern>, tags: Option<SubnetTags> },
}

/// Settings for creation that the Service itself gives. When one of these differs from the load
/// balancer its owner should hear of it; a new default in cloud.conf concerns only new Services.
#[derive(Debug, Clone, Default)]
pub struct Annotated {
    pub provider: Option<String>,
    pub flavor: Option<FlavorId>,
    pub zone: Option<String>,
    pub subnet: Option<SubnetId>,
    pub network: Option<NetworkId>,
    pub port: Option<PortId>,
    pub floating_network: Option<NetworkId>,
    pub has_timeouts: bool,
}

/// One port's listener, pool and monitor.
#[derive(Debug, Clone)]
pub struct PortRequest {
    /// Its place in the spec, which goes into names.
    pub index: usize,
    pub slot: Slot,
    pub node_port: Option<u16>,
    pub protocols: Setting<Protocols>,
    /// By an annotation, readable or not. Such a port is never served in the clear.
    pub asks_for_tls: bool,
    /// What a change of protocols is held under.
    pub aspect: Aspect,
    pub connection_limit: Setting<i32>,
    /// An unreadable one is `None`.
    pub timeouts: Timeouts,
    pub listener_tags: Vec<String>,
    /// Without cloud.conf's default, which may not suit the load balancer's provider.
    pub method: Setting<Option<Algorithm>>,
    pub monitor: Setting<Option<MonitorRequest>>,
    pub pool_tags: Vec<String>,
}

/// Only a TCP port has any of these.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Protocols {
    pub proxy: Option<Protocol>,
    pub forwarded_for: bool,
    /// People added these two headers by hand under upstream, so None leaves them alone.
    pub forwarded_port: Option<bool>,
    pub forwarded_proto: Option<bool>,
    pub tls: Option<Tls>,
}

impl Protocols {
    /// The headers that the Service has a say in, and whether each is inserted.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, bool)> + use<> {
        [
            ("X-Forwarded-For", Some(self.forwarded_for)),
            ("X-Forwarded-Port", self.forwarded_port),
            ("X-Forwarded-Proto", self.forwarded_proto),
        ]
        .into_iter()
        .filter_map(|(name, is_on)| Some((name, is_on?)))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Tls {
    /// The URL of what someone else has stored.
    Reference(String),
    /// The default certificate, then those for SNI.
    Secrets(Vec<SecretName>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MonitorRequest {
    pub timing: MonitorTiming,
    pub path: Option<UrlPath>,
    /// Where kube-proxy says whether a node has a pod of the Service.
    pub health_port: Option<u16>,
    /// Whether no setting asks for it, and only `externalTrafficPolicy: Local` does.
    pub is_default: bool,
}

/// Octavia's Prometheus listener.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MetricsRequest {
    pub port: u16,
    pub ranges: Vec<IpNet>,
}

impl Desired {
    /// In the order of `spec.ipFamilies`.
    pub fn families(&self) -> impl Iterator<Item = IpFamily> + use<> {
        [self.family].into_iter().chain(self.second_family)
    }

    /// `spec.loadBalancerIP`, unless it is meant for the load balancer's other family.
    pub fn address_in(&self, family: IpFamily) -> Setting<Option<IpAddr>> {
        let is_meant = |ip: &IpAddr| self.families().eq([family]) || IpFamily::of(*ip) == family;
        Ok(self.address?.filter(is_meant))
    }

    pub fn tls(&self) -> impl Iterator<Item = &Tls> {
        self.ports.iter().filter_map(|port| port.protocols.as_ref().ok()?.tls.as_ref())
    }

    /// The Secrets that the Service needs now.
    pub fn secrets(&self) -> BTreeSet<&SecretName> {
        let named = self.tls().flat_map(|tls| match tls {
            Tls::Secrets(names) if self.service.wants_load_balancer() => names.as_slice(),
            _ => &[],
        });
        named.collect()
    }

    pub fn claimed_id(&self) -> Option<&LoadBalancerId> {
        self.claim.id.as_ref().ok()?.as_ref()
    }

    /// Whether the status shows `address`, as itself or behind a host name. Only we write there.
    pub fn publishes(&self, address: IpAddr) -> bool {
        self.service.ingress.iter().any(|ingress| match &ingress.ip {
            Some(ip) => ip.parse() == Ok(address),
            None => self.claim.address == Some(address),
        })
    }

    /// Whether a VIP at this address is to admit only the cluster's surroundings. IPv6 has no
    /// floating IPs, so a global VIP is public unless it is narrowed.
    pub fn is_private_by_default(&self, vip: IpAddr) -> bool {
        (self.internal == Ok(true) || self.tries_to_be_internal)
            && self.source_ranges.as_ref().is_ok_and(Vec::is_empty)
            && matches!(vip, IpAddr::V6(vip) if !vip.is_unique_local())
    }

    pub fn pod_ranges(&self) -> Vec<IpNet> {
        let of_nodes = self.cluster_nodes.iter().flat_map(|node| &node.pod_cidrs);
        IpNet::aggregate(&self.cluster_cidrs.iter().chain(of_nodes).copied().collect())
    }

    /// The ports whose monitor no setting asks for.
    pub fn default_monitors(&self) -> impl Iterator<Item = (Slot, &MonitorRequest)> {
        let monitors = self
            .ports
            .iter()
            .filter_map(|port| Some((port.slot, port.monitor.as_ref().ok()?.as_ref()?)));
        monitors.filter(|(_, monitor)| monitor.is_default)
    }

    /// The floating IP that stays allocated for the Service while it is internal.
    pub fn reserved(&self) -> Option<IpAddr> {
        // A restored copy has the record too, but loses `owner` once it is found out.
        self.claim.record.as_ref().filter(|record| record.owner)?.reserved
    }

    /// Whether the load balancer needs a floating IP, if it is one that can have it.
    pub fn is_public(&self) -> bool {
        self.internal == Ok(false)
    }
}
