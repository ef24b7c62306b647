//! The keys whose absence exposes, unencrypts or deletes something.

use controllers::service::settings::Blocked::{self, AllServices, PublicServices};

use super::{
    document::Document,
    keys::{self, Declaration, Key, Section},
    near_miss::NearMisses,
    spelling::nearest_within_two_edits,
    value::FromText,
};

pub(super) struct Safeguard {
    pub key: Declaration,
    pub section: Section,
    /// The Services that get nothing new while the key has a near miss.
    pub blocks: Option<Blocked>,
    /// The value of a boolean key that restricts nothing. Of any other key, the empty one.
    permissive: Option<bool>,
}

const fn switch(key: &Key<bool>, permissive: bool, blocks: Option<Blocked>) -> Safeguard {
    Safeguard { key: key.0, section: Section::LoadBalancer, blocks, permissive: Some(permissive) }
}

const fn limit<T>(key: &Key<T>, blocks: Option<Blocked>) -> Safeguard {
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
    // The service controller keeps a group whose key is missing, and a Service without one is shut.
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

/// What a file says of the keys that keep the controller away from Services and Nodes. Nothing in
/// the cluster records those, so only the previous file can show that one has gone missing.
#[derive(Debug, Clone)]
pub struct Restraints([Restraint; 3]);

#[derive(Debug, Clone)]
struct Restraint {
    section: Section,
    key: &'static str,
    lifted_by: &'static str,
    state: State,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    InForce,
    Lifted,
    Missing,
}

impl Restraints {
    pub(super) fn read(document: &Document, near_misses: &NearMisses) -> Self {
        let restraint = |section, key: Declaration, lifted_by| {
            let safeguard = Safeguard::resembling(key.name);
            let state = match document.text(&(section, None), &key) {
                Some(text) if safeguard.is_some_and(|it| it.restricts(Some(text))) => {
                    State::InForce
                }
                Some(_) => State::Lifted,
                None if near_misses.value(&key).is_some() => State::InForce,
                None => State::Missing,
            };
            Restraint { section, key: key.name, lifted_by, state }
        };
        Self([
            restraint(Section::LoadBalancer, keys::ENABLED.0, "true"),
            restraint(Section::LoadBalancer, keys::LOAD_BALANCER_CLASS.0, "\"\""),
            restraint(Section::Node, keys::DELETE_MISSING.0, "true"),
        ])
    }

    /// One message for each restraint of `earlier` that is neither kept nor explicitly lifted.
    pub fn gone_missing_since(&self, earlier: &Self) -> impl Iterator<Item = String> {
        let pairs = earlier.0.iter().zip(&self.0);
        let gone =
            pairs.filter(|(old, new)| (old.state, new.state) == (State::InForce, State::Missing));
        gone.map(|(Restraint { section, key, lifted_by, .. }, _)| {
            let section = section.name();
            format!(
                "[{section}] {key} has gone missing; put it back, or write {key} = {lifted_by} \
                 if that is meant"
            )
        })
    }
}
