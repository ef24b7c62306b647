//! What the diffs of a running load balancer's parts work from, and the small tools they share.

use std::{collections::HashSet, fmt::Display};

use openstack_client::{LoadBalancerId, load_balancer::LoadBalancer};

use crate::{
    context::Context,
    finding::{Finding, Reason},
    naming::Part,
    ownership::Ownership,
    resources::ListenerPort,
    step::{Change, Priority, Step},
    validate::{ClientAccess, ResolvedSpec},
};

#[derive(Clone, Copy)]
pub struct UpdateContext<'a> {
    pub cx: Context<'a>,
    pub ownership: &'a Ownership,
    pub wanted: &'a ResolvedSpec<'a>,
    pub access: &'a ClientAccess,
}

impl<'a> UpdateContext<'a> {
    pub fn load_balancer(self) -> &'a LoadBalancer {
        self.ownership.load_balancer()
    }

    pub fn step(self, priority: Priority, change: Change) -> Step {
        Step::on(&self.load_balancer().id, priority, change)
    }

    /// A part's name after a change of the cluster's name. Its index is never corrected.
    pub fn renamed(self, part: Part, name: &str) -> Option<String> {
        let index = part.index_in(name, self.ownership.former_name.as_ref()?)?;
        Some(part.name(index, &self.cx.spec.names.load_balancer)).filter(|new| new != name)
    }
}

/// `Some(wanted)` if it has to be written.
pub fn if_changed<T: PartialEq>(wanted: T, present: &T) -> Option<T> {
    (wanted != *present).then_some(wanted)
}

/// The tags after adding and removing some, or None if they stay as they are.
pub fn retagged<'t>(
    present: &'t [String],
    add: impl IntoIterator<Item = &'t String>,
    remove: impl Fn(&str) -> bool,
) -> Option<Vec<String>> {
    let add: Vec<_> = add.into_iter().collect();
    let kept = present.iter().filter(|tag| !remove(tag) || add.contains(tag));
    let mut seen = HashSet::new();
    let tags: Vec<_> = kept.chain(add.iter().copied()).filter(|tag| seen.insert(*tag)).collect();
    (!tags.iter().copied().eq(present)).then(|| tags.into_iter().cloned().collect())
}

pub fn part_in_error(on: &LoadBalancerId, port: ListenerPort) -> Finding {
    Reason::LoadBalancerError.because(format!(
        "a part of {port} is in ERROR or stuck, and is sent again from time to time; `openstack loadbalancer status show {on}` says which"
    ))
}

/// `noun` is what the `openstack` command calls it.
pub fn disabled_by_hand(what: &str, noun: &str, id: &impl Display) -> Finding {
    Reason::Disabled.because(format!(
        "{what} has been disabled by hand; `openstack {noun} set --enable {id}` enables it"
    ))
}
