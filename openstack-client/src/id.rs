//! Identifiers, one type per kind of resource, so that they can't be mixed up.

use std::{str::FromStr, sync::Arc};

use derive_more::Display;
use serde::{Deserialize, Serialize};

/// Text that can't be an OpenStack identifier.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected an OpenStack ID, which has only letters, digits, '-' and '_'")]
pub struct InvalidId;

/// Most IDs are UUIDs, but the APIs don't promise it. This keeps out whatever would be more than
/// one segment of a URL.
fn is_id(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    (1..=255).contains(&text.len()) && text.bytes().all(allowed)
}

/// Starts the IDs that stand for things which don't exist yet.
pub const PLACEHOLDER_PREFIX: &str = "new-";

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }

            /// An ID for something that doesn't exist yet, in a model of the cloud.
            pub fn placeholder(kind: &'static str, number: usize) -> Self {
                Self(format!("{PLACEHOLDER_PREFIX}{kind}-{number}").into())
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                if is_id(text) { Ok(Self(text.into())) } else { Err(InvalidId) }
            }
        }
    )*};
}

ids! {
    /// A Keystone project.
    ProjectId,
    /// A Nova server.
    ServerId,
    /// A Neutron network.
    NetworkId,
    /// A Neutron subnet.
    SubnetId,
    /// A Neutron port.
    PortId,
    /// A Neutron router.
    RouterId,
    /// A Neutron floating IP, as opposed to its address.
    FloatingIpId,
    /// A Neutron security group.
    SecurityGroupId,
    /// A rule of a Neutron security group.
    SecurityRuleId,
    /// An Octavia load balancer.
    LoadBalancerId,
    /// An Octavia L7 policy.
    L7PolicyId,
    /// An Octavia listener.
    ListenerId,
    /// An Octavia pool.
    PoolId,
    /// A member of an Octavia pool.
    MemberId,
    /// An Octavia health monitor.
    MonitorId,
    /// An Octavia flavor.
    FlavorId,
    /// A Barbican secret or container.
    BarbicanId,
    /// A Cinder volume.
    VolumeId,
    /// A Cinder snapshot or backup. CSI has one kind of handle for both.
    SnapshotId,
    /// Cinder's record that a volume is attached, or about to be.
    AttachmentId,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_one_url_segment() {
        assert!("0b9c4b9e-6a0f-4a55-9d3c-0c1f5a2b7e11".parse::<PortId>().is_ok());
        for text in ["", "..", "a/b", "a?b", "a b", "a%2f"] {
            assert_eq!(text.parse::<PortId>(), Err(InvalidId), "{text:?}");
        }
    }
}
