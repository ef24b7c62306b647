//! What a Service's owner should know: why it isn't served as asked, or what is being ignored.

use std::fmt;

use crate::cluster::Key;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub reason: Reason,
    pub message: String,
    /// Whether it shuts out clients that the Service has had. `plan` and `check` list these first.
    pub closes: bool,
    /// A Node that gets the event too.
    pub node: Option<Key>,
}

/// The most telling one comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    // Problems. The Service is not Ready, and is tried again with backoff.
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
    Disabled,
    NoMembers,

    // The Service is served, but not quite as it asks, so it is not Ready.
    MisspeltAnnotation,
    SettingImmutable,
    SettingIgnored,
    ZoneIgnored,
    DualStackUnavailable,
    HeldAtTakeover,
    MonitorMissing,
    NoNodePort,

    // Warnings.
    UnknownAnnotation,
    SingleStack,
    ExposureNarrowed,
    AddressReserved,
    AddressChanged,
    KeyMissing,
    AdoptionHalted,
    Duplicate,
    LeftAlone,
    NodeSkipped,
    MemberPortMissing,
    MonitorOff,
    MonitorUnsupported,
    ForcedInternal,
    ExternalNetworkSearchFailed,
    FloatingIpSkipped,
    SourceRangesIgnored,
    DefaultZoneIgnored,
}

impl Finding {
    #[must_use]
    pub fn closing(self) -> Self {
        Self { closes: true, ..self }
    }
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Finding {
        Finding { reason: self, message: message.into(), closes: false, node: None }
    }

    pub fn is_problem(self) -> bool {
        self <= Self::NoMembers
    }

    /// The reason in the `LoadBalancerReady` condition. None for a warning, which leaves it true.
    pub fn condition(self) -> Option<&'static str> {
        Some(match self {
            Self::Paused => "Paused",
            Self::OctaviaMissing => "OctaviaMissing",
            Self::NotOwned => "NotOwned",
            Self::LoadBalancerMissing => "LoadBalancerMissing",
            Self::LoadBalancerError => "LoadBalancerError",
            Self::InvalidConfiguration | Self::InvalidMethod => "InvalidConfiguration",
            Self::SourceRangesUnenforceable => "SourceRangesUnenforceable",
            Self::SharingRefused => "SharingRefused",
            Self::AddressUnavailable => "AddressUnavailable",
            Self::CertificateUnavailable => "CertificateUnavailable",
            Self::Disabled => "Disabled",
            Self::NoMembers => "NoMembers",
            _ if self <= Self::NoNodePort => "PartlyApplied",
            _ => return None,
        })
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
            Self::Disabled => "LoadBalancerDisabled",
            Self::NoMembers => "UnAvailableLoadBalancer",
            Self::UnknownAnnotation | Self::MisspeltAnnotation => "LoadBalancerUnknownAnnotation",
            Self::SettingImmutable => "LoadBalancerSettingImmutable",
            Self::SettingIgnored | Self::NodeSkipped | Self::MonitorUnsupported => {
                "LoadBalancerSettingIgnored"
            }
            Self::CertificateUnavailable => "LoadBalancerCertificateUnavailable",
            Self::SingleStack | Self::DualStackUnavailable => "LoadBalancerSingleStack",
            Self::HeldAtTakeover => "LoadBalancerSettingHeld",
            Self::ExposureNarrowed => "LoadBalancerExposureNarrowed",
            Self::AddressReserved => "LoadBalancerAddressReserved",
            Self::AddressChanged => "LoadBalancerAddressChanged",
            Self::KeyMissing => "LoadBalancerSettingKept",
            Self::AdoptionHalted => "LoadBalancerAdoptionHalted",
            Self::Duplicate => "LoadBalancerDuplicate",
            Self::LeftAlone => "LoadBalancerLeftAlone",
            Self::MemberPortMissing => "LoadBalancerMemberPortMissing",
            Self::MonitorMissing | Self::MonitorOff => "LoadBalancerMonitorMissing",
            Self::NoNodePort => "LoadBalancerNoNodePort",
            Self::ForcedInternal => "LoadBalancerForcedInternal",
            Self::ExternalNetworkSearchFailed => "LoadBalancerExternalNetworkSearchFailed",
            Self::FloatingIpSkipped => "LoadBalancerFloatingIPSkipped",
            Self::SourceRangesIgnored => "LoadBalancerSourceRangesIgnored",
            Self::ZoneIgnored | Self::DefaultZoneIgnored => "LoadBalancerAvailabilityZonesIgnored",
        })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
