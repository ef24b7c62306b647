//! The name and tags that say whose a load balancer is.

use openstack_client::load_balancer::LoadBalancerFields;

use super::update_context::{UpdateContext, retagged};
use crate::{
    naming::{ADOPTED_TAG, OwnershipTags},
    ownership::{Proof, Role},
    step::{Change, Goal, Priority, Step},
};

/// `is_internal` is None while it is undecided whether the Service is public or internal.
pub fn plan(update: UpdateContext, is_internal: Option<bool>) -> Option<Step> {
    let (spec, ownership) = (update.cx.spec, update.ownership);
    let (names, tags) = (&spec.names, &update.load_balancer().tags);
    let present = OwnershipTags(tags);
    let is_adoption = matches!(ownership.proof, Proof::Name | Proof::Member | Proof::Network);
    let is_claim = matches!(ownership.proof, Proof::Joining | Proof::Transfer);
    // The former name is what finds the listeners that still carry it, so it goes after them.
    let is_renamed = ownership.former_name.is_some() && !is_claim;

    let (mut add, mut remove) = (Vec::new(), vec![names.keep_tag()]);
    if is_renamed || ownership.former_name.is_none() {
        add.push(names.load_balancer.clone());
        remove.extend(ownership.former_name.clone());
    }
    match ownership.role {
        Role::Owner => {
            add.extend([names.owner_tag()].into_iter().chain(names.cluster_tag()));
            add.extend(spec.tags.iter().cloned());
            remove.extend(present.owners().map(str::to_owned));
            if names.cluster_id.is_some() || ownership.proof == Proof::Transfer {
                remove.extend(present.clusters().map(str::to_owned));
            }
        }
        Role::Guest => {
            add.push(names.guest_tag(is_internal.unwrap_or(present.has(&names.guest_tag(true)))));
            remove.extend(names.marks());
        }
    }
    add.extend(spec.address.keep_floating_ip.then(|| names.keep_tag()));
    add.extend(is_adoption.then(|| ADOPTED_TAG.to_owned()));

    let mut fields = LoadBalancerFields::default();
    if is_renamed && ownership.role == Role::Owner {
        (fields.name, fields.description) =
            (Some(names.load_balancer.clone()), Some(names.description()));
    }
    if update.wanted.can.tags {
        fields.tags = retagged(tags, &add, |tag| remove.iter().any(|removed| removed == tag));
    }
    if fields == LoadBalancerFields::default() {
        return None;
    }
    let step = if is_claim {
        update
            .step(Priority::JoinOrTransfer, Change::Update(fields))
            .achieving([Goal::JoinedOrTransferred])
    } else if is_adoption && update.wanted.can.tags {
        update.step(Priority::Tag, Change::Adopt(fields))
    } else {
        update.step(Priority::Tag, Change::Update(fields))
    };
    Some(step.needing([Goal::Recorded]).needing(is_renamed.then_some(Goal::OctaviaDone)))
}
