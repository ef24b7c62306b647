//! What a Service's user should know: why it isn't served as asked, or what is being ignored.

use std::sync::Arc;

use derive_more::Display;

use crate::record::HeldSetting;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("{message}")]
pub struct Finding {
    pub reason: Reason,
    pub message: String,
    pub effect: Effect,
    /// Whether clients that the Service has had are shut out. `plan` and `check` list these first.
    pub shuts_out_clients: bool,
    /// The name of a backend server that it concerns too.
    pub server: Option<Arc<str>>,
}

/// What a finding does to the plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    None,
    /// No load balancer, listener or public address is added.
    Blocks,
    /// The listeners that exist are disabled too.
    Closes,
    /// This setting isn't followed until it is edited.
    Holds(HeldSetting),
}

/// A value, and what was found in working it out.
pub type Checked<T> = (T, Vec<Finding>);

/// Ordered by severity, the worst first. `is_problem` and `is_warning` depend on this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    // Problems. The Service is not Ready, and is tried again with backoff.
    Paused,
    OctaviaMissing,
    NotOwned,
    LoadBalancerMissing,
    LoadBalancerError,
    ReplacementFailed,
    InvalidConfiguration,
    InvalidMethod,
    SourceRangesUnenforceable,
    SharingRefused,
    AddressUnavailable,
    CertificateUnavailable,
    Disabled,
    /// The cloud accepts a write, and doesn't store it.
    WriteIgnored,
    NoMembers,

    // The Service is served, but not quite as it asks, so it is not Ready.
    Replacing,
    ReplacementRefused,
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
    /// A setting tunes something that the provider doesn't have.
    Inapplicable,
    ForcedInternal,
    ExternalNetworkSearchFailed,
    FloatingIpSkipped,
    SourceRangesIgnored,
    DefaultZoneIgnored,
}

impl Finding {
    #[must_use]
    pub fn with(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    #[must_use]
    pub fn shutting_out_clients(self) -> Self {
        Self { shuts_out_clients: true, ..self }
    }
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Finding {
        let (message, effect) = (message.into(), Effect::None);
        Finding { reason: self, message, effect, shuts_out_clients: false, server: None }
    }

    /// As [`Self::because`], with [`Effect::Blocks`].
    pub fn blocks(self, message: impl Into<String>) -> Finding {
        self.because(message).with(Effect::Blocks)
    }

    /// As [`Self::because`], with [`Effect::Closes`].
    pub fn closes(self, message: impl Into<String>) -> Finding {
        self.because(message).with(Effect::Closes)
    }

    pub fn is_problem(self) -> bool {
        self <= Self::NoMembers
    }

    /// Whether the Service is served as it asks nonetheless.
    pub fn is_warning(self) -> bool {
        self > Self::NoNodePort
    }
}
