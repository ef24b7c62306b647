//! The version of an API, and what an Octavia can do by its version.

use std::str::FromStr;

use derive_more::Display;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("{_0}.{_1}")]
pub struct ApiVersion(pub u32, pub u32);

impl ApiVersion {
    pub const TIMEOUTS: Self = Self(2, 1);
    pub const BACKUP_MEMBERS: Self = Self(2, 1);
    pub const TAGS: Self = Self(2, 5);
    pub const FLAVORS: Self = Self(2, 6);
    pub const ADDITIVE_BATCHES: Self = Self(2, 11);
    pub const ALLOWED_CIDRS: Self = Self(2, 12);
    pub const ZONES: Self = Self(2, 14);
    pub const HTTP_MONITORS_ON_UDP: Self = Self(2, 16);
    pub const PROMETHEUS: Self = Self(2, 25);
    pub const ADDITIONAL_VIPS: Self = Self(2, 26);
    /// The version in OpenStack 2023.2, whose OVN provider is the first to follow
    /// `session_persistence`.
    pub const OVN_PERSISTENCE: Self = Self(2, 27);
    /// The first version after OpenStack 2024.1. There, creating a load balancer together with
    /// `allowed_cidrs` mostly gives a 500, and leaks the VIP's port.
    pub const POPULATED_CIDRS: Self = Self(2, 29);
    /// The first version after OpenStack 2024.2. Until then, the OVN provider stops probing an
    /// address in every pool when it is removed from one.
    pub const OVN_PROBES_BY_POOL: Self = Self(2, 29);
}

impl FromStr for ApiVersion {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (major, minor) = text.trim_start_matches('v').split_once('.').ok_or(())?;
        Ok(Self(major.parse().map_err(drop)?, minor.parse().map_err(drop)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        assert!("v2.9".parse::<ApiVersion>().unwrap() < ApiVersion::ALLOWED_CIDRS);
        assert!("v2.30".parse::<ApiVersion>().unwrap() > ApiVersion::TAGS);
        assert!("v2".parse::<ApiVersion>().is_err());
    }
}
