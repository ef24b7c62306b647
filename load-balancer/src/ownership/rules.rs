//! Decides who owns one load balancer. The first rule that has an answer decides.

use std::sync::Arc;

use openstack_client::load_balancer::LoadBalancer;

use super::{
    evidence::proof_by_traffic,
    owned::{Ownership, Proof, Role},
};
use crate::{
    naming::{Names, OwnershipTags},
    resources::{CloudResources, LoadBalancerTree},
    spec::LoadBalancerSpec,
};

pub enum OwnershipVerdict {
    Ours(Ownership),
    /// The load balancer is busy, so its members can't be examined.
    Undecided,
    Foreign,
}

const RULES: [fn(&Candidate) -> Option<OwnershipVerdict>; 8] = [
    is_in_another_project,
    has_owner_tag,
    has_guest_tag,
    has_legacy_name,
    has_service_name,
    cannot_be_shared,
    has_guest_listeners,
    can_be_joined,
];

pub fn judge(
    spec: &LoadBalancerSpec,
    cloud: &CloudResources,
    tree: &Arc<LoadBalancerTree>,
) -> OwnershipVerdict {
    let load_balancer = &tree.load_balancer;
    let (names, tags) = (&spec.names, OwnershipTags(&load_balancer.tags));
    let candidate = Candidate { spec, names, cloud, tree, load_balancer, tags };
    RULES.iter().find_map(|rule| rule(&candidate)).unwrap_or(OwnershipVerdict::Foreign)
}

struct Candidate<'a> {
    spec: &'a LoadBalancerSpec,
    names: &'a Names,
    cloud: &'a CloudResources,
    tree: &'a Arc<LoadBalancerTree>,
    load_balancer: &'a LoadBalancer,
    tags: OwnershipTags<'a>,
}

impl Candidate<'_> {
    fn is_claimed(&self) -> bool {
        self.spec.claim.id() == Some(&self.load_balancer.id)
    }

    fn is_to_be_transferred(&self) -> bool {
        self.is_claimed() && self.spec.claim.asks_for_transfer
    }

    fn is_of_our_cluster(&self) -> Option<bool> {
        self.tags.is_of_cluster(self.names.cluster_id.as_deref())
    }

    /// Its name, if that is this Service's under another cluster name.
    fn former_name(&self) -> Option<&str> {
        let name = self.load_balancer.name.as_str();
        (name != self.names.load_balancer && self.names.is_ours_under_any_cluster_name(name))
            .then_some(name)
    }

    /// The tags of guests that have this Service's name, under any cluster name.
    fn guests_with_our_name(&self) -> impl Iterator<Item = &str> {
        let guests = self.tags.services().filter(|tag| *tag != self.load_balancer.name);
        guests.filter(|tag| self.names.is_ours_under_any_cluster_name(tag))
    }

    fn as_owner(&self) -> Ownership {
        Ownership::new(self.spec, self.tree, Role::Owner, self.former_name())
    }

    fn as_guest(&self) -> Ownership {
        let former_name = match self.guests_with_our_name().collect::<Vec<_>>()[..] {
            [only] if only != self.names.load_balancer => Some(only),
            _ => None,
        };
        Ownership::new(self.spec, self.tree, Role::Guest, former_name)
    }
}

fn proven(mut ownership: Ownership, proof: Proof) -> Option<OwnershipVerdict> {
    ownership.proof = proof;
    Some(OwnershipVerdict::Ours(ownership))
}

fn is_in_another_project(it: &Candidate) -> Option<OwnershipVerdict> {
    (it.load_balancer.project_id != it.cloud.project).then_some(OwnershipVerdict::Foreign)
}

fn has_owner_tag(it: &Candidate) -> Option<OwnershipVerdict> {
    let is_ours = it.tags.has(&it.names.owner_tag()) && it.is_of_our_cluster() != Some(false);
    if is_ours { proven(it.as_owner(), Proof::Tag) } else { None }
}

fn has_guest_tag(it: &Candidate) -> Option<OwnershipVerdict> {
    let is_ours = [false, true].iter().any(|internal| it.tags.has(&it.names.guest_tag(*internal)));
    if is_ours { proven(it.as_guest(), Proof::Tag) } else { None }
}

fn has_legacy_name(it: &Candidate) -> Option<OwnershipVerdict> {
    let is_ours = it.load_balancer.name == it.names.legacy();
    if is_ours { proven(it.as_owner(), Proof::Name) } else { None }
}

fn has_service_name(it: &Candidate) -> Option<OwnershipVerdict> {
    // A guest from another cluster can have the owner's namespace and name, so its members don't
    // prove that we are the owner.
    let is_renamed = it.former_name().is_some();
    let is_former = is_renamed && it.is_claimed() && it.guests_with_our_name().next().is_none();
    if it.load_balancer.name != it.names.load_balancer && !is_former {
        return None;
    }
    if it.is_to_be_transferred() {
        return proven(it.as_owner(), Proof::Transfer);
    }
    if it.is_of_our_cluster() == Some(true) && it.names.is_unique_in_cluster() {
        return proven(it.as_owner(), Proof::Name);
    }
    if it.is_of_our_cluster() == Some(false) || it.tags.owners().next().is_some() {
        return None;
    }
    if it.load_balancer.provisioning_status.is_busy() {
        return Some(OwnershipVerdict::Undecided);
    }
    // If we had replaced the load balancer that the Service claims, this one would have our tag.
    let claims_another = !it.is_claimed() && it.spec.claim.id().is_some();
    // If its owner has taken its tag away, this Service may just have left it as a guest.
    let owner_has_left = is_renamed && !it.tags.has(&it.load_balancer.name);
    let owner = it.as_owner();
    match proof_by_traffic(it.spec, it.cloud, &owner)? {
        Proof::Network if it.cloud.has_tags() && (claims_another || owner_has_left) => None,
        proof => proven(owner, proof),
    }
}

fn cannot_be_shared(it: &Candidate) -> Option<OwnershipVerdict> {
    // A guest with the owner's name could not tell its listeners from the owner's.
    if !it.is_claimed() || it.load_balancer.name == it.names.load_balancer {
        return Some(OwnershipVerdict::Foreign);
    }
    it.load_balancer.provisioning_status.is_busy().then_some(OwnershipVerdict::Undecided)
}

fn has_guest_listeners(it: &Candidate) -> Option<OwnershipVerdict> {
    let guest = it.as_guest();
    let has_listeners = guest.listeners().next().is_some();
    let proof = proof_by_traffic(it.spec, it.cloud, &guest);
    match (guest.former_name.is_some(), has_listeners) {
        (true, _) if proof == Some(Proof::Member) => proven(guest, Proof::Member),
        // A guest is transferred only if no guest has a UID tag. We couldn't tell which tag to
        // remove, and both Services would then manage the listeners.
        (false, true) if it.is_to_be_transferred() && !it.tags.has_marked_guests() => {
            proven(guest, Proof::Transfer)
        }
        (false, true) => {
            proof.map_or(Some(OwnershipVerdict::Foreign), |proof| proven(guest, proof))
        }
        (false, false) if it.tags.has(&it.names.load_balancer) => proven(guest, Proof::Name),
        _ => None,
    }
}

fn can_be_joined(it: &Candidate) -> Option<OwnershipVerdict> {
    // A guest gets its address only after joining, so a Service with one is a copy of the owner.
    if it.former_name().is_some() && it.spec.claim.address.is_some() {
        return None;
    }
    proven(Ownership::new(it.spec, it.tree, Role::Guest, None), Proof::Joining)
}
