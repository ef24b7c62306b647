//! What the Service's settings come to on a given provider and version of Octavia.

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use openstack_client::load_balancer::{Algorithm, ApiVersion, Protocol};

use super::{Planner, members::Backends};
use crate::{
    cluster::{IpFamily, Transport},
    service::{
        annotations::{IGNORE_SOURCE_RANGES, METHOD, Setting, Unreadable},
        desired::Protocols,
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
}

pub struct Shape<'a> {
    pub can: Capabilities,
    /// Of the VIP's family, and never empty.
    pub source_ranges: Setting<Vec<IpNet>>,
    pub protocols: Setting<Protocols>,
    pub method: Setting<Algorithm>,
    pub backends: Backends<'a>,
}

impl Protocols {
    /// What the listener of a port accepts, and what its pool speaks.
    pub fn on(&self, transport: Transport) -> (Protocol, Protocol) {
        let listener = match transport {
            Transport::Udp => return (Protocol::Udp, Protocol::Udp),
            Transport::Sctp => return (Protocol::Sctp, Protocol::Sctp),
            Transport::Tcp if self.certificate.is_some() => Protocol::TerminatedHttps,
            Transport::Tcp if self.forwarded_for => Protocol::Http,
            Transport::Tcp => Protocol::Tcp,
        };
        let plain = if listener == Protocol::Tcp { Protocol::Tcp } else { Protocol::Http };
        (listener, self.proxy.unwrap_or(plain))
    }
}

pub fn everyone(family: IpFamily) -> IpNet {
    match family {
        IpFamily::V4 => Ipv4Net::default().into(),
        IpFamily::V6 => Ipv6Net::default().into(),
    }
}

impl<'a> Planner<'a> {
    pub(super) fn shape(
        &mut self,
        can: Capabilities,
        vip_family: IpFamily,
        mut backends: Backends<'a>,
    ) -> Shape<'a> {
        let source_ranges = self.source_ranges(vip_family);
        if source_ranges
            .as_ref()
            .is_ok_and(|ranges| ranges.iter().all(|range| range.prefix_len() > 0))
        {
            self.require_enforcement(can, &mut backends);
        }
        Shape {
            can,
            source_ranges,
            protocols: self.protocols(can),
            method: self.method(can),
            backends,
        }
    }

    fn source_ranges(&mut self, family: IpFamily) -> Setting<Vec<IpNet>> {
        let asked = self.desired.source_ranges.as_ref().map_err(|e| *e)?;
        if asked.is_empty() {
            return Ok(vec![everyone(family)]);
        }
        let ranges: Vec<_> =
            asked.iter().filter(|range| IpFamily::of(range.addr()) == family).copied().collect();
        if ranges.is_empty() {
            // To Octavia, an empty list means everyone.
            self.refuse(Reason::InvalidConfiguration.because(format!(
                "the load balancer's address is {family} and none of the source ranges is; add an {family} range"
            )));
            return Err(Unreadable);
        }
        Ok(ranges)
    }

    fn require_enforcement(&mut self, can: Capabilities, backends: &mut Backends) {
        if can.is_ovn
            && self.settings.manage_security_groups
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
        } else if !self.settings.manage_security_groups {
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

    fn protocols(&mut self, can: Capabilities) -> Setting<Protocols> {
        let asked = self.desired.protocols.clone()?;
        if !self.desired.service.spec.ports.iter().any(|port| port.protocol == Transport::Tcp) {
            return Ok(Protocols::default());
        }
        let unsupported = (can.is_ovn && asked != Protocols::default()).then(|| {
            Reason::InvalidConfiguration.because(
                "the OVN provider supports none of proxy-protocol, x-forwarded-for and default-tls-container-ref; remove them or use another provider",
            )
        });
        match unsupported.or_else(|| self.observed.certificate_problem.clone()) {
            Some(problem) => {
                self.refuse(problem);
                Err(Unreadable)
            }
            None => Ok(asked),
        }
    }

    fn method(&mut self, can: Capabilities) -> Setting<Algorithm> {
        match self.desired.method? {
            None if can.is_ovn => Ok(Algorithm::SourceIpPort),
            None => Ok(Algorithm::RoundRobin),
            // Not left for OVN to refuse, since it would leak the VIP's port in doing so.
            Some(method @ (Algorithm::RoundRobin | Algorithm::LeastConnections)) if can.is_ovn => {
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
