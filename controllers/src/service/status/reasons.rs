//! The reasons of the `LoadBalancerReady` condition, and what can be read from them.

use derive_more::Display;
use load_balancer::finding::Reason;

use crate::cluster::Service;

pub const READY: &str = "Ready";
pub const PROVISIONING: &str = "Provisioning";
pub const DELETING: &str = "Deleting";
pub const QUOTA_EXCEEDED: &str = "QuotaExceeded";
pub const CREATE_FAILED: &str = "CreateFailed";
pub const CLOUD_REFUSED: &str = "CloudRefused";
const PAUSED: &str = "Paused";
const REPLACING: &str = "Replacing";
const ADDRESS_UNAVAILABLE: &str = "AddressUnavailable";
const SHARING_REFUSED: &str = "SharingRefused";

/// The reason in the `LoadBalancerReady` condition. None for a warning, which leaves it true.
pub fn condition_reason(reason: Reason) -> Option<&'static str> {
    use Reason::*;
    Some(match reason {
        Paused => PAUSED,
        OctaviaMissing => "OctaviaMissing",
        NotOwned => "NotOwned",
        LoadBalancerMissing => "LoadBalancerMissing",
        LoadBalancerError => "LoadBalancerError",
        InvalidConfiguration | InvalidMethod => "InvalidConfiguration",
        SourceRangesUnenforceable => "SourceRangesUnenforceable",
        SharingRefused => SHARING_REFUSED,
        AddressUnavailable => ADDRESS_UNAVAILABLE,
        CertificateUnavailable => "CertificateUnavailable",
        Replacing => REPLACING,
        ReplacementRefused => "ReplacementRefused",
        ReplacementFailed => CREATE_FAILED,
        Disabled => "Disabled",
        NoMembers => "NoMembers",
        WriteIgnored => CLOUD_REFUSED,
        _ if reason.is_warning() => return None,
        _ => "PartlyApplied",
    })
}

/// Whether the Service may be waiting for an address, a port or a place that another has.
pub fn waits_for_another(service: &Service) -> bool {
    matches!(service.ready_reason(), Some(ADDRESS_UNAVAILABLE | SHARING_REFUSED | QUOTA_EXCEEDED))
}

/// What metrics and `status` show. Only `status` has the last two.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Display, serde::Serialize)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum ServiceState {
    Ready,
    Paused,
    Deleting,
    Provisioning,
    Failed,
    Unhealthy,
    /// The Service or its load balancer can't be read.
    #[default]
    Unknown,
}

impl ServiceState {
    pub fn of(service: &Service) -> Self {
        match service.ready_reason() {
            Some(READY) => Self::Ready,
            Some(PAUSED) => Self::Paused,
            Some(DELETING) => Self::Deleting,
            Some(PROVISIONING | REPLACING) | None => Self::Provisioning,
            Some(_) => Self::Failed,
        }
    }
}
