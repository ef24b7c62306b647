//! IP families and transport protocols.

use std::net::IpAddr;

use derive_more::Display;
use serde::{Deserialize, Serialize};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display,
)]
pub enum IpFamily {
    #[serde(rename = "IPv4")]
    #[display("IPv4")]
    V4,
    #[serde(rename = "IPv6")]
    #[display("IPv6")]
    V6,
}

impl IpFamily {
    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }
}

/// Neutron takes these in lower case. Octavia and Kubernetes write them in capitals.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
)]
#[serde(rename_all(serialize = "lowercase", deserialize = "UPPERCASE"))]
#[display(rename_all = "UPPERCASE")]
pub enum IpProtocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}
