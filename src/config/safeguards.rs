//! The keys whose absence exposes, unencrypts or deletes something.

use cloud_config::{
    schema::{Declaration, Key},
    spelling::nearest_within_two_edits,
    value::FromText,
};
use controllers::service::settings::BlockedServices::{self, AllServices, PublicServices};

use super::keys::{self, Section};

pub(super) struct Safeguard {
    pub key: Declaration,
    pub section: Section,
    /// The Services that get nothing new while the key has a near miss.
    pub blocks: Option<BlockedServices>,
    /// The value of a boolean key that restricts nothing. Of any other key, the empty one.
    permissive: Option<bool>,
}

const fn switch(key: &Key<bool>, permissive: bool, blocks: Option<BlockedServices>) -> Safeguard {
    Safeguard { key: key.0, section: Section::LoadBalancer, blocks, permissive: Some(permissive) }
}

const fn limit<T>(key: &Key<T>, blocks: Option<BlockedServices>) -> Safeguard {
    Safeguard { key: key.0, section: Section::LoadBalancer, blocks, permissive: None }
}

pub(super) static SAFEGUARDS: [Safeguard; 14] = [
    // These keep a Service from the Internet, or choose the network from which it is reached.
    switch(&keys::INTERNAL, false, Some(PublicServices)),
    limit(&keys::FLOATING_NETWORK_ID, Some(PublicServices)),
    limit(&keys::FLOATING_SUBNET_ID, Some(PublicServices)),
    limit(&keys::FLOATING_SUBNET, Some(PublicServices)),
    limit(&keys::FLOATING_SUBNET_TAGS, Some(PublicServices)),
    limit(&keys::SUBNET_ID, Some(AllServices)),
    limit(&keys::NETWORK_ID, Some(AllServices)),
    limit(&keys::TLS_CONTAINER_REF, Some(AllServices)),
    // A near miss of this key blocks nothing: existing groups are kept, and a Service whose source
    // ranges need one is closed.
    switch(&keys::MANAGE_SECURITY_GROUPS, false, None),
    // These narrow what is behind an address, and make no address more reachable.
    limit(&keys::NODE_SELECTOR, None),
    limit(&keys::MAX_SHARED, None),
    // These keep the controller away from objects, so a near miss of one is obeyed.
    limit(&keys::LOAD_BALANCER_CLASS, Some(AllServices)),
    switch(&keys::ENABLED, true, None),
    Safeguard { section: Section::Node, ..switch(&keys::DELETE_MISSING, true, None) },
];

impl Safeguard {
    /// The safeguard that `name` is, or resembles.
    pub fn resembling(name: &str) -> Option<&'static Self> {
        let nearest = nearest_within_two_edits(name, SAFEGUARDS.iter().map(|it| it.key.name))?;
        SAFEGUARDS.iter().find(|it| it.key.name == nearest)
    }

    /// Whether the key would prevent anything with this value. One that can't be read might.
    pub fn restricts(&self, value: Option<&str>) -> bool {
        match self.permissive {
            Some(permissive) => value.map_or(Ok(true), bool::from_text) != Ok(permissive),
            None => value.is_some_and(|value| !value.is_empty()),
        }
    }
}
