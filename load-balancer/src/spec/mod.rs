//! The load balancer that an owner asks for. The owner is the Kubernetes Service.

mod backends;
mod server_set;
mod sharing;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use ipnet::IpNet;
use openstack_client::{
    FlavorId, LoadBalancerId, NetworkId, PortId, SubnetId,
    load_balancer::{Algorithm, MonitorTiming, Protocol, Timeouts},
    network::{IpFamily, IpProtocol, Subnet},
};

use crate::{
    finding::Finding,
    key_pair::KeyPair,
    naming::Names,
    record::{HeldSetting, Record},
    resources::{CloudResources, ListenerPort},
    subnet_filter::{SubnetPattern, SubnetTags},
};

pub(crate) use self::server_set::KnownSubnets;
pub use self::{
    backends::{AddressKind, Backends, EligibleServers, Server},
    server_set::ServerSet,
    sharing::{Namespaces, OtherService},
};

/// Stands for a value that couldn't be understood, and has been reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Unreadable;

/// What depends on an unreadable setting stays as it is in the cloud.
pub type Setting<T> = Result<T, Unreadable>;

#[derive(Debug, Clone)]
pub struct LoadBalancerSpec {
    pub names: Names,
    pub intent: Intent,
    pub claim: Claim,
    pub creation: CreationSpec,
    pub address: AddressSpec,
    pub firewall: FirewallSpec,
    pub listeners: Vec<ListenerSpec>,
    pub backends: Backends,
    pub certificates: CertificateSpec,
    pub metrics: Setting<Option<MetricsSpec>>,
    pub tags: Arc<[String]>,
    pub policy: Policy,

    /// How each setting is written now, which tells when a held one has been edited.
    pub raw_values: BTreeMap<HeldSetting, String>,
    pub setting_names: &'static SettingNames,
    /// What is wrong with the settings.
    pub findings: Vec<Finding>,
    /// Forbids opening anything new. It is reported only when a step would have opened something.
    pub blocked: Option<Finding>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Serve,
    /// The owner is being deleted.
    Delete,
    /// The owner lives on without a load balancer.
    RemoveLoadBalancer,
}

/// What the owner says that it has already. Anyone can write most of this, so it proves nothing.
#[derive(Debug, Clone)]
pub struct Claim {
    pub id: Setting<Option<LoadBalancerId>>,
    pub address: Option<IpAddr>,
    pub record: Option<Record>,
    /// Whether a person has asked to take the load balancer from another cluster.
    pub asks_for_transfer: bool,
    /// The addresses that clients have been given. Only the controller writes these.
    pub published: Vec<IpAddr>,
    /// Whether clients have been given anything, if only a host name.
    pub is_published: bool,
    /// The cluster's other Services that name the same load balancer.
    pub others: Vec<OtherService>,
}

/// What can be chosen only for a new load balancer. Changing it takes a replacement.
#[derive(Debug, Clone)]
pub struct CreationSpec {
    pub provider: ProviderChoice,
    pub flavor: Option<FlavorId>,
    pub zone: Option<String>,
    pub vip: Setting<VipSpec>,
    pub explicit: ExplicitSettings,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ProviderChoice {
    /// Amphora where the cloud has it, else the cloud's default.
    Unset,
    CloudDefault,
    Named(String),
}

/// Where a new load balancer's VIP goes. A port beats a subnet.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct VipSpec {
    pub port: Option<PortId>,
    pub subnet: Option<SubnetId>,
    /// If `subnet` is on another network, it came from a more general setting, and this one wins.
    pub network: Option<NetworkId>,
}

/// The settings from the owner's own annotations. It is warned if its load balancer differs from
/// these. A changed default only affects new load balancers.
#[derive(Debug, Clone, Default)]
pub struct ExplicitSettings {
    pub provider: Option<String>,
    pub flavor: Option<FlavorId>,
    pub zone: Option<String>,
    pub subnet: Option<SubnetId>,
    pub network: Option<NetworkId>,
    pub port: Option<PortId>,
    pub floating_network: Option<NetworkId>,
    pub has_timeouts: bool,
}

#[derive(Debug, Clone)]
pub struct AddressSpec {
    pub family: IpFamily,
    pub second_family: Option<IpFamily>,
    pub requires_second_family: bool,
    pub visibility: Visibility,
    /// The floating IP or VIP that the owner wants.
    pub asked: Setting<Option<IpAddr>>,
    /// Another owner, for which that address is reserved.
    pub asked_is_reserved_by: Option<String>,
    pub floating: Setting<FloatingIpSpec>,
    pub keep_floating_ip: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    /// `is_explicit` is false if no setting says public or internal.
    Public {
        is_explicit: bool,
    },
    /// `is_forced` if the operator makes every load balancer internal.
    Internal {
        is_forced: bool,
    },
    Unreadable {
        seems_internal: bool,
    },
}

/// Where a new floating IP comes from.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FloatingIpSpec {
    pub network: Option<NetworkId>,
    pub subnets: Option<SubnetChoice>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum SubnetChoice {
    Exactly(SubnetId),
    Matching { name: Option<SubnetPattern>, tags: Option<SubnetTags> },
}

#[derive(Debug, Clone)]
pub struct FirewallSpec {
    /// Of both families. Empty means everyone.
    pub source_ranges: Setting<Vec<IpNet>>,
    /// Whether to serve everyone where the ranges can't be enforced.
    pub ignore_source_ranges: bool,
    /// The cluster's own ranges, beyond the subnets of its servers.
    pub pod_ranges: Vec<IpNet>,
    /// `manage-security-groups`. If it is unset, an existing group is kept and no new one is made.
    pub manage_group: Option<bool>,
    /// Where the servers answer health checks, if not on the members' own ports.
    pub health_check_port: Option<u16>,
}

#[derive(Debug, Clone)]
pub struct ListenerSpec {
    /// The listener's place among the owner's ports, which goes into names.
    pub index: usize,
    pub port: ListenerPort,
    pub protocols: Setting<Protocols>,
    /// Whether the owner asks for TLS, readably or not. Such a port is never served in the clear.
    pub asks_for_tls: bool,
    /// The setting that a change of protocols is held under.
    pub held_as: HeldSetting,
    pub connection_limit: Setting<i32>,
    /// An unreadable one is `None`.
    pub timeouts: Timeouts,
    pub tags: Arc<[String]>,
    pub pool: PoolSpec,
}

#[derive(Debug, Clone)]
pub struct PoolSpec {
    /// The port on the servers. A pool with none has no members.
    pub member_port: Option<u16>,
    /// With none, [`Policy::algorithm`] or else the provider's usual one.
    pub algorithm: Setting<Option<Algorithm>>,
    pub is_sticky: bool,
    pub monitor: Setting<Option<MonitorSpec>>,
    pub tags: Arc<[String]>,
}

/// A port's PROXY protocol, HTTP header and TLS settings. Only a TCP port has any.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Protocols {
    pub proxy: Option<Protocol>,
    pub forwarded_for: bool,
    /// People added these two headers by hand under upstream, so None leaves them alone.
    pub forwarded_port: Option<bool>,
    pub forwarded_proto: Option<bool>,
    pub tls: Option<Tls>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Tls {
    /// The URL of a certificate that someone else has stored.
    Reference(String),
    /// Keys of [`CertificateSpec::key_pairs`]: the default certificate, then those for SNI.
    Secrets(Vec<String>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MonitorSpec {
    pub timing: MonitorTiming,
    pub path: Option<String>,
    /// Where a server says whether it wants the traffic.
    pub health_check_port: Option<u16>,
    /// Whether no setting asks for the monitor. Such a one is removed if it does harm.
    pub is_default: bool,
}

/// Octavia's Prometheus listener.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MetricsSpec {
    pub port: u16,
    pub ranges: Vec<IpNet>,
}

#[derive(Debug, Clone, Default)]
pub struct CertificateSpec {
    /// What each Secret that a listener names holds, or why it can't be used.
    pub key_pairs: BTreeMap<String, Result<KeyPair, Finding>>,
    /// The operator's default certificate, if a listener has it.
    pub default_reference: Option<String>,
    /// Whether a [`Tls::Reference`] can be looked up in Barbican.
    pub references_are_in_barbican: bool,
}

#[derive(Debug, Clone)]
pub struct Policy {
    /// The operator's default, which was chosen for the operator's provider.
    pub algorithm: Option<Algorithm>,
    /// Whether each part takes a request of its own.
    pub serial_calls: bool,
    pub cascade_delete: bool,
    /// How many owners may share a load balancer.
    pub max_shared: usize,
    pub recreate_on_error: bool,
    pub allow_replacement: bool,
}

/// What the owner calls its settings, for messages that say which one to change.
#[derive(Debug)]
pub struct SettingNames {
    pub id: &'static str,
    pub address: &'static str,
    pub adopt: &'static str,
    pub share_with: &'static str,
    pub internal: &'static str,
    pub source_ranges: &'static str,
    pub ignore_source_ranges: &'static str,
    pub tls_secret: &'static str,
    pub algorithm: &'static str,
    pub provider: &'static str,
    pub monitor: &'static str,
    pub metrics: &'static str,
    pub metrics_ranges: &'static str,
    pub recreate_on_error: &'static str,
    pub allow_replacement: &'static str,
}

impl LoadBalancerSpec {
    pub fn tls(&self) -> impl Iterator<Item = &Tls> {
        self.listeners.iter().filter_map(|it| it.protocols.as_ref().ok()?.tls.as_ref())
    }

    /// The names of the Secrets that are needed now.
    pub fn secrets(&self) -> BTreeSet<&str> {
        let named = self.tls().flat_map(|tls| match tls {
            Tls::Secrets(names) if self.intent == Intent::Serve => names.as_slice(),
            _ => &[],
        });
        named.map(String::as_str).collect()
    }

    /// The ports whose monitor no setting asks for.
    pub fn default_monitors(&self) -> impl Iterator<Item = (ListenerPort, &MonitorSpec)> {
        self.listeners.iter().filter_map(|listener| {
            let monitor = listener.pool.monitor.as_ref().ok()?.as_ref()?;
            monitor.is_default.then_some((listener.port, monitor))
        })
    }

    /// The ports on the servers that get traffic.
    pub fn member_ports(&self) -> impl Iterator<Item = (IpProtocol, u16)> {
        self.listeners.iter().filter_map(|it| Some((it.port.protocol, it.pool.member_port?)))
    }

    /// Whether we manage a security group for the owner. If the setting is unset, we do only if it
    /// has one already.
    pub fn manages_group(&self, cloud: &CloudResources) -> bool {
        let has_group = || cloud.groups.iter().any(|group| group.name == self.names.group());
        self.firewall.manage_group.unwrap_or_else(has_group)
    }

    pub fn has_listener_on(&self, port: ListenerPort) -> bool {
        self.listeners.iter().any(|listener| listener.port == port)
    }

    /// Whether a VIP at this address admits only nearby subnets and the pod ranges. IPv6 has no
    /// floating IPs, so a global VIP is public unless it is restricted.
    pub fn is_private_by_default(&self, vip: IpAddr) -> bool {
        use Visibility::{Internal, Unreadable};
        matches!(self.address.visibility, Internal { .. } | Unreadable { seems_internal: true })
            && self.firewall.source_ranges.as_ref().is_ok_and(Vec::is_empty)
            && matches!(vip, IpAddr::V6(vip) if !vip.is_unique_local())
    }
}

impl Claim {
    pub fn id(&self) -> Option<&LoadBalancerId> {
        self.id.as_ref().ok()?.as_ref()
    }

    pub fn publishes(&self, address: IpAddr) -> bool {
        self.published.contains(&address)
    }

    /// The record, if it is about this load balancer.
    pub fn record_of(&self, id: &LoadBalancerId) -> Option<&Record> {
        self.record.as_ref().filter(|record| record.id == *id)
    }

    /// The floating IP that stays allocated for the owner while it is internal.
    pub fn reserved(&self) -> Option<IpAddr> {
        // A copy that was restored from a backup has the record too, but loses `owner`.
        self.record.as_ref().filter(|record| record.owner)?.reserved
    }

    /// The floating IP that was last allocated by address.
    pub fn requested(&self) -> Option<IpAddr> {
        self.record.as_ref()?.requested
    }

    /// The addresses that the owner has had, the main one first.
    pub fn former_addresses(&self) -> impl Iterator<Item = IpAddr> {
        let recorded = self.record.as_ref().and_then(|record| record.second_vip);
        self.address.into_iter().chain(recorded).chain(self.published.iter().copied())
    }
}

impl AddressSpec {
    /// In the owner's order.
    pub fn families(&self) -> impl Iterator<Item = IpFamily> + use<> {
        [self.family].into_iter().chain(self.second_family)
    }

    /// The address that is asked for, unless it is meant for the other family.
    pub fn asked_in(&self, family: IpFamily) -> Setting<Option<IpAddr>> {
        let is_meant = |ip: &IpAddr| self.families().eq([family]) || IpFamily::of(*ip) == family;
        Ok(self.asked?.filter(is_meant))
    }

    pub fn is_public(&self) -> bool {
        matches!(self.visibility, Visibility::Public { .. })
    }

    pub fn is_internal(&self) -> bool {
        matches!(self.visibility, Visibility::Internal { .. })
    }
}

impl SubnetChoice {
    /// Floating IPs are IPv4, so no other subnet matches a pattern.
    pub fn matches(&self, subnet: &Subnet) -> bool {
        match self {
            Self::Exactly(id) => subnet.id == *id,
            Self::Matching { name, tags } => {
                subnet.family() == IpFamily::V4
                    && name.as_ref().is_none_or(|name| name.matches(&subnet.name))
                    && tags.as_ref().is_none_or(|tags| tags.matches(&subnet.tags))
            }
        }
    }
}

impl Protocols {
    /// The headers that the owner has a say in, and whether each is inserted.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, bool)> + use<> {
        [
            ("X-Forwarded-For", Some(self.forwarded_for)),
            ("X-Forwarded-Port", self.forwarded_port),
            ("X-Forwarded-Proto", self.forwarded_proto),
        ]
        .into_iter()
        .filter_map(|(name, is_on)| Some((name, is_on?)))
    }

    /// What the listener of a port accepts.
    pub fn of_listener(&self, port: ListenerPort) -> Protocol {
        match port.protocol {
            IpProtocol::Udp => Protocol::Udp,
            IpProtocol::Sctp => Protocol::Sctp,
            IpProtocol::Tcp if self.tls.is_some() => Protocol::TerminatedHttps,
            IpProtocol::Tcp if self.headers().any(|(_, is_on)| is_on) => Protocol::Http,
            IpProtocol::Tcp => Protocol::Tcp,
        }
    }

    /// What the pool behind such a listener speaks. None for a kind that we never make.
    pub fn of_pool(&self, listener: Protocol) -> Option<Protocol> {
        match listener {
            Protocol::Udp | Protocol::Sctp => Some(listener),
            Protocol::Tcp => self.proxy.or(Some(Protocol::Tcp)),
            Protocol::Http | Protocol::TerminatedHttps => self.proxy.or(Some(Protocol::Http)),
            _ => None,
        }
    }
}
