//! The keys that a reload must not lose.

use cloud_config::{
    document::Document,
    schema::{Declaration, Section as _},
};

use super::{
    keys::{self, Section},
    near_miss::NearMisses,
    safeguards::Safeguard,
};

/// What a file says of the keys that keep the controller away from Services and Nodes. Nothing in
/// the cluster records those, so only the previous file can show that one has gone missing.
#[derive(Debug, Clone)]
pub struct OptOutKeys([OptOutKey; 3]);

#[derive(Debug, Clone)]
struct OptOutKey {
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

impl OptOutKeys {
    pub(super) fn read(document: &Document<Section>, near_misses: &NearMisses) -> Self {
        let opt_out = |section, key: Declaration, lifted_by| {
            let safeguard = Safeguard::resembling(key.name);
            let state = match document.text(&(section, None), &key) {
                Some(text) if safeguard.is_some_and(|it| it.restricts(Some(text))) => {
                    State::InForce
                }
                Some(_) => State::Lifted,
                None if near_misses.value(&key).is_some() => State::InForce,
                None => State::Missing,
            };
            OptOutKey { section, key: key.name, lifted_by, state }
        };
        Self([
            opt_out(Section::LoadBalancer, keys::ENABLED.0, "true"),
            opt_out(Section::LoadBalancer, keys::LOAD_BALANCER_CLASS.0, "\"\""),
            opt_out(Section::Node, keys::DELETE_MISSING.0, "true"),
        ])
    }

    /// One message for each restraint of `earlier` that is neither kept nor explicitly lifted.
    pub fn gone_missing_since(&self, earlier: &Self) -> impl Iterator<Item = String> {
        let pairs = earlier.0.iter().zip(&self.0);
        let gone =
            pairs.filter(|(old, new)| (old.state, new.state) == (State::InForce, State::Missing));
        gone.map(|(OptOutKey { section, key, lifted_by, .. }, _)| {
            let section = section.name();
            format!(
                "[{section}] {key} has gone missing; put it back, or write {key} = {lifted_by} \
                 if that is meant"
            )
        })
    }
}
