//! Octavia's enumerations. Each has room for values that are newer than this code.

use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};

macro_rules! enums {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display)]
#[display("{}", self.as_str())]
        pub enum $name {
            $(#[serde(rename = $text)] $variant,)*
            #[serde(other)]
            Unknown,
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                    Self::Unknown => "unknown",
                }
            }
        }
    )*};
}

enums! {
    ProvisioningStatus {
        Active = "ACTIVE",
        Deleted = "DELETED",
        Error = "ERROR",
        PendingCreate = "PENDING_CREATE",
        PendingUpdate = "PENDING_UPDATE",
        PendingDelete = "PENDING_DELETE",
    }

    /// What the health monitor last found.
    OperatingStatus {
        Online = "ONLINE",
        Offline = "OFFLINE",
        Degraded = "DEGRADED",
        Error = "ERROR",
    }

    /// What a listener accepts, or a pool speaks to its members.
    Protocol {
        Tcp = "TCP",
        Udp = "UDP",
        Sctp = "SCTP",
        Http = "HTTP",
        Https = "HTTPS",
        TerminatedHttps = "TERMINATED_HTTPS",
        Prometheus = "PROMETHEUS",
        Proxy = "PROXY",
        ProxyV2 = "PROXYV2",
    }

    /// How a pool picks a member.
    Algorithm {
        RoundRobin = "ROUND_ROBIN",
        LeastConnections = "LEAST_CONNECTIONS",
        SourceIp = "SOURCE_IP",
        SourceIpPort = "SOURCE_IP_PORT",
    }

    Persistence {
        SourceIp = "SOURCE_IP",
        HttpCookie = "HTTP_COOKIE",
        AppCookie = "APP_COOKIE",
    }

    MonitorType {
        Tcp = "TCP",
        UdpConnect = "UDP-CONNECT",
        Sctp = "SCTP",
        Http = "HTTP",
    }
}

impl ProvisioningStatus {
    pub fn is_deleting_or_deleted(self) -> bool {
        matches!(self, Self::PendingDelete | Self::Deleted)
    }

    /// Whether Octavia is at work on the resource. A status that we don't know counts as that.
    pub fn is_busy(self) -> bool {
        !matches!(self, Self::Active | Self::Deleted | Self::Error)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected ROUND_ROBIN, LEAST_CONNECTIONS, SOURCE_IP or SOURCE_IP_PORT")]
pub struct InvalidAlgorithm;

impl FromStr for Algorithm {
    type Err = InvalidAlgorithm;

    fn from_str(text: &str) -> Result<Self, InvalidAlgorithm> {
        [Self::RoundRobin, Self::LeastConnections, Self::SourceIp, Self::SourceIpPort]
            .into_iter()
            .find(|algorithm| algorithm.as_str().eq_ignore_ascii_case(text))
            .ok_or(InvalidAlgorithm)
    }
}
