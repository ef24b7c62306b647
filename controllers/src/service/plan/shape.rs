//! What the Service's settings come to on a given provider and version of Octavia.

use ipnet::IpNet;
use openstack_client::load_balancer::{Algorithm, ApiVersion, Member, Protocol};

use super::{Planner, backends::Backends, families::Stack, monitors::Check};
use crate::{
    cluster::{IpFamily, Transport},
    service::{
        annotations::{METHOD, Setting, Unreadable},
        desired::{PortRequest, Protocols, Tls},
        finding::Reason,
        observed::{PoolTree, Slot},
    },
};

#[derive(Debug, Clone, Copy)]
pub struct Capabilities {
    version: ApiVersion,
    /// OVN balances in the network itself: it keeps client addresses and knows nothing of HTTP.
    pub is_ovn: bool,
}

impl Capabilities {
    pub fn new(version: ApiVersion, provider: &str) -> Self {
        Self { version, is_ovn: provider == "ovn" }
    }

    pub fn tags(self) -> bool {
        self.version >= ApiVersion::TAGS
    }

    /// For the features that OVN lacks at any version.
    pub fn has(self, feature: ApiVersion) -> bool {
        !self.is_ovn && self.version >= feature
    }

    pub fn session_persistence(self) -> bool {
        !self.is_ovn || self.version >= ApiVersion::OVN_PERSISTENCE
    }

    pub fn additive_batches(self) -> bool {
        self.version >= ApiVersion::ADDITIVE_BATCHES
    }

    pub fn http_monitor(self, transport: Transport) -> bool {
        match transport {
            Transport::Tcp => !self.is_ovn,
            Transport::Udp | Transport::Sctp => self.has(ApiVersion::HTTP_MONITORS_ON_UDP),
        }
    }

    fn balances_by(self, method: Algorithm) -> bool {
        match method {
            Algorithm::RoundRobin | Algorithm::LeastConnections => !self.is_ovn,
            Algorithm::SourceIpPort => self.is_ovn,
            Algorithm::SourceIp | Algorithm::Unknown => true,
        }
    }
}

pub struct Shape<'a> {
    pub can: Capabilities,
    /// Those that the Service is served in.
    pub families: Vec<IpFamily>,
    /// Of those families.
    pub source_ranges: Setting<Vec<IpNet>>,
    pub ports: Vec<PortShape<'a>>,
    pub backends: Backends<'a>,
}

pub struct PortShape<'a> {
    pub asked: &'a PortRequest,
    pub protocols: Setting<&'a Protocols>,
    pub method: Setting<Algorithm>,
    pub check: Setting<Option<Check>>,
}

impl Protocols {
    /// What the listener of a port accepts, and what its pool speaks.
    pub fn on(&self, transport: Transport) -> (Protocol, Protocol) {
        let listener = match transport {
            Transport::Udp => Protocol::Udp,
            Transport::Sctp => Protocol::Sctp,
            Transport::Tcp if self.tls.is_some() => Protocol::TerminatedHttps,
            Transport::Tcp if self.headers().any(|(_, is_on)| is_on) => Protocol::Http,
            Transport::Tcp => Protocol::Tcp,
        };
        (listener, self.behind(listener).unwrap_or(listener))
    }

    /// What the pool of such a listener speaks. None for a kind that no port of ours has.
    pub fn behind(&self, listener: Protocol) -> Option<Protocol> {
        match listener {
            Protocol::Udp | Protocol::Sctp => Some(listener),
            Protocol::Tcp => self.proxy.or(Some(Protocol::Tcp)),
            Protocol::Http | Protocol::TerminatedHttps => self.proxy.or(Some(Protocol::Http)),
            _ => None,
        }
    }
}

impl<'a> Planner<'a> {
    /// `pools` are those that the Service has now.
    pub(super) fn shape(
        &mut self,
        can: Capabilities,
        stacks: &[Stack],
        pools: &[(Slot, &PoolTree)],
    ) -> Shape<'a> {
        let present: Vec<&Member> = pools.iter().flat_map(|(_, pool)| &pool.members).collect();
        let mut backends = self.backends(stacks, &present);
        let mut families: Vec<_> = stacks.iter().map(|stack| stack.family).collect();
        let mut source_ranges = self.source_ranges(stacks);
        match &source_ranges {
            Ok(ranges) => self.require_enforcement(can, stacks, ranges, &mut backends, &present),
            Err(Unreadable) => self.keep_enforcement(can, stacks, &mut backends, &present),
        }
        if self.is_ipv6_closed {
            // Both VIPs share the listeners, so IPv6 is closed by having no members.
            families.retain(|family| *family == IpFamily::V4);
            if let Ok(ranges) = &mut source_ranges {
                ranges.retain(|range| range.addr().is_ipv4());
            }
            backends.leave_out(|node| node.address.is_ipv6());
        }
        let monitored_by_default = self.decide_default_monitor(can, &backends, pools);
        let desired = self.desired;
        let port = |asked: &'a PortRequest| PortShape {
            asked,
            protocols: self.protocols(can, asked),
            method: self.method(can, asked),
            check: self.check(can, asked, monitored_by_default.contains(&asked.slot)),
        };
        Shape {
            can,
            ports: desired.ports.iter().map(port).collect(),
            families,
            source_ranges,
            backends,
        }
    }

    fn protocols(&mut self, can: Capabilities, port: &'a PortRequest) -> Setting<&'a Protocols> {
        let asked = port.protocols.as_ref().map_err(|e| *e)?;
        let problem = match &asked.tls {
            _ if can.is_ovn && asked.on(Transport::Tcp) != (Protocol::Tcp, Protocol::Tcp) => {
                Some(Reason::InvalidConfiguration.because(
                    "the OVN provider supports none of proxy-protocol, x-forwarded-*, tls-secret and default-tls-container-ref; remove them or use another provider",
                ))
            }
            Some(Tls::Reference(url)) => self.observed.certificates.bad_references.get(url).cloned(),
            _ => None,
        };
        let Some(problem) = problem else { return Ok(asked) };
        self.refuse(problem);
        Err(Unreadable)
    }

    fn method(&mut self, can: Capabilities, port: &PortRequest) -> Setting<Algorithm> {
        // cloud.conf's method was chosen for cloud.conf's provider.
        let suits = |method: &Algorithm| {
            self.desired.annotated.provider.is_none() || can.balances_by(*method)
        };
        match port.method?.or(self.settings.method.filter(suits)) {
            None if can.is_ovn => Ok(Algorithm::SourceIpPort),
            None => Ok(Algorithm::RoundRobin),
            // Not left for OVN to refuse, since it would leak the VIP's port in doing so.
            Some(method) if can.is_ovn && !can.balances_by(method) => {
                self.refuse(Reason::InvalidMethod.because(format!(
                    "the OVN provider can't balance by {method}; set {} or cloud.conf's lb-method to SOURCE_IP_PORT",
                    METHOD.key
                )));
                Err(Unreadable)
            }
            Some(method) => Ok(method),
        }
    }
}
