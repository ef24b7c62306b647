//! What the Service's settings come to on a given provider and version of Octavia.

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use openstack_client::load_balancer::{Algorithm, ApiVersion, Member, Protocol};

use super::{Planner, families::Stack, members::Backends, monitors::Check};
use crate::{
    cluster::{IpFamily, Transport},
    service::{
        annotations::{IGNORE_SOURCE_RANGES, METHOD, Setting, Unreadable},
        desired::{PortRequest, Protocols, Tls},
        finding::Reason,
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
    /// Of those families, and never empty.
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

pub fn everyone(family: IpFamily) -> IpNet {
    match family {
        IpFamily::V4 => Ipv4Net::default().into(),
        IpFamily::V6 => Ipv6Net::default().into(),
    }
}

impl<'a> Planner<'a> {
    /// `present` are the members that the Service's pools have now.
    pub(super) fn shape(
        &mut self,
        can: Capabilities,
        stacks: &[Stack],
        present: &[&Member],
    ) -> Shape<'a> {
        let mut backends = self.backends(stacks, present);
        let families: Vec<_> = stacks.iter().map(|stack| stack.family).collect();
        let source_ranges = self.source_ranges(&families);
        let is_open = |ranges: &Vec<_>| families.iter().all(|it| ranges.contains(&everyone(*it)));
        if source_ranges.as_ref().is_ok_and(|ranges| !is_open(ranges)) {
            self.require_enforcement(can, &mut backends);
        }
        let desired = self.desired;
        let port = |asked| PortShape {
            asked,
            protocols: self.protocols(can, asked),
            method: self.method(can, asked),
            check: self.check(can, asked),
        };
        Shape {
            can,
            ports: desired.ports.iter().map(port).collect(),
            families,
            source_ranges,
            backends,
        }
    }

    fn source_ranges(&mut self, families: &[IpFamily]) -> Setting<Vec<IpNet>> {
        let mut ranges = self.desired.source_ranges.clone()?;
        if ranges.is_empty() {
            ranges.extend(families.iter().map(|family| everyone(*family)));
            ranges.sort();
        }
        ranges.retain(|range| families.contains(&IpFamily::of(range.addr())));
        let has_none =
            |family: &&IpFamily| ranges.iter().all(|it| IpFamily::of(it.addr()) != **family);
        match families.iter().find(has_none) {
            // To Octavia, an empty list means everyone.
            Some(family) if ranges.is_empty() => {
                self.refuse(Reason::InvalidConfiguration.because(format!(
                    "the load balancer's address is {family} and none of the source ranges is; add an {family} range"
                )));
                return Err(Unreadable);
            }
            Some(family) => self.report(Reason::SingleStack.because(format!(
                "none of the source ranges is {family}, so nobody may connect to the {family} address"
            ))),
            None => {}
        }
        Ok(ranges)
    }

    fn require_enforcement(&mut self, can: Capabilities, backends: &mut Backends) {
        if can.is_ovn
            && self.settings.manage_security_groups == Some(true)
            && !self.desired.ignore_source_ranges
            && let Some(node) = backends.refuse_unsecured().first()
        {
            self.report(Reason::SettingIgnored.because(format!(
                "node {node} is no member, because without port security it would let everyone past the source ranges"
            )));
        }
        let obstacle = if can.has(ApiVersion::ALLOWED_CIDRS) {
            return;
        } else if !can.is_ovn {
            "this Octavia is older than API 2.12"
        } else if self.settings.manage_security_groups != Some(true) {
            "the OVN provider needs manage-security-groups=true in cloud.conf for that"
        } else if !backends.all_secured() {
            "the OVN provider relies on security groups for that, and a node has no port with port security"
        } else {
            return;
        };
        let ignored = format!("the source ranges are not enforced: {obstacle}");
        if !self.desired.ignore_source_ranges {
            self.closed.get_or_insert(Reason::SourceRangesUnenforceable.because(format!(
                "nothing new is opened, because the source ranges can't be enforced: {obstacle}; set {}: \"true\" to serve everyone",
                IGNORE_SOURCE_RANGES.key
            )));
        }
        self.report(Reason::SourceRangesIgnored.because(ignored));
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
