//! What a Service's owner should know: why it isn't served as asked, or what is being ignored.

use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub reason: Reason,
    pub message: String,
}

/// Problems come first, the most telling one first of all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Paused,
    OctaviaMissing,
    NotOwned,
    LoadBalancerMissing,
    LoadBalancerError,
    InvalidConfiguration,
    InvalidMethod,
    SourceRangesUnenforceable,
    SharingRefused,
    AddressUnavailable,
    CertificateUnavailable,
    NoMembers,

    UnknownAnnotation,
    SettingImmutable,
    SettingIgnored,
    SingleStack,
    HeldAtTakeover,
    AddressChanged,
    AdoptionHalted,
    Duplicate,
    LeftAlone,
    MonitorMissing,
    NoNodePort,
    ForcedInternal,
    ExternalNetworkSearchFailed,
    FloatingIpSkipped,
    SourceRangesIgnored,
    ZonesIgnored,
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Finding {
        Finding { reason: self, message: message.into() }
    }

    /// A problem makes the Service not ready. Anything else is a warning.
    pub fn is_problem(self) -> bool {
        self <= Self::NoMembers
    }

    /// The reason of a problem in the `LoadBalancerReady` condition.
    pub fn condition(self) -> &'static str {
        match self {
            Self::Paused => "Paused",
            Self::OctaviaMissing => "OctaviaMissing",
            Self::NotOwned => "NotOwned",
            Self::LoadBalancerMissing => "LoadBalancerMissing",
            Self::LoadBalancerError => "LoadBalancerError",
            Self::SourceRangesUnenforceable => "SourceRangesUnenforceable",
            Self::SharingRefused => "SharingRefused",
            Self::AddressUnavailable => "AddressUnavailable",
            Self::CertificateUnavailable => "CertificateUnavailable",
            Self::NoMembers => "NoMembers",
            _ => "InvalidConfiguration",
        }
    }

    /// The reason of its event, where that isn't the general failure. Upstream's where it has one.
    pub fn event(self) -> Option<&'static str> {
        Some(match self {
            Self::OctaviaMissing
            | Self::NotOwned
            | Self::LoadBalancerMissing
            | Self::LoadBalancerError
            | Self::InvalidConfiguration
            | Self::SourceRangesUnenforceable
            | Self::SharingRefused
            | Self::AddressUnavailable => return None,
            Self::Paused => "LoadBalancerPaused",
            Self::InvalidMethod => "LoadBalancerLbMethodUnknown",
            Self::NoMembers => "UnAvailableLoadBalancer",
            Self::UnknownAnnotation => "LoadBalancerUnknownAnnotation",
            Self::SettingImmutable => "LoadBalancerSettingImmutable",
            Self::SettingIgnored => "LoadBalancerSettingIgnored",
            Self::CertificateUnavailable => "LoadBalancerCertificateUnavailable",
            Self::SingleStack => "LoadBalancerSingleStack",
            Self::HeldAtTakeover => "LoadBalancerSettingHeld",
            Self::AddressChanged => "LoadBalancerAddressChanged",
            Self::AdoptionHalted => "LoadBalancerAdoptionHalted",
            Self::Duplicate => "LoadBalancerDuplicate",
            Self::LeftAlone => "LoadBalancerLeftAlone",
            Self::MonitorMissing => "LoadBalancerMonitorMissing",
            Self::NoNodePort => "LoadBalancerNoNodePort",
            Self::ForcedInternal => "LoadBalancerForcedInternal",
            Self::ExternalNetworkSearchFailed => "LoadBalancerExternalNetworkSearchFailed",
            Self::FloatingIpSkipped => "LoadBalancerFloatingIPSkipped",
            Self::SourceRangesIgnored => "LoadBalancerSourceRangesIgnored",
            Self::ZonesIgnored => "LoadBalancerAvailabilityZonesIgnored",
        })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
