//! Removes what a Service has, when it is deleted or no longer wants a load balancer. None of its
//! settings need be valid for this, and no server need exist.

use openstack_client::{
    LoadBalancerId,
    load_balancer::{LoadBalancerFields, ProvisioningStatus},
};

use super::{
    certificates,
    changes::{Changes, Wait},
    floating_ips::{address_step, give_up, give_up_previous, give_up_requested, release_or_keep},
    groups, listeners,
    ordered::Plan,
    pools, record,
    update_context::retagged,
};
use crate::{
    context::Context,
    finding::{Finding, Reason},
    naming::{OwnershipTags, SERVICE_PREFIX, describe_same_service},
    ownership::{Ownership, Proof, Resolution, Role, is_paired_with, made_claimed_load_balancer},
    record::Record,
    resources::{ListenerPort, LoadBalancerTree},
    spec::Intent,
    step::{Action, Change, DeleteReason, Goal, Priority, ServiceChange, Step},
};

pub fn plan(cx: Context, resolution: &Resolution) -> Plan {
    let claim = &cx.spec.claim;
    let mut forget_id = made_claimed_load_balancer(cx.spec, cx.cloud);
    let mut has_pending_parts = None;
    let mut changes = match resolution {
        Resolution::Undecided(load_balancer) => Wait::on(load_balancer).into(),
        Resolution::Absent => record_ownership(cx) + give_up_detached(cx) + give_up_reserved(cx),
        Resolution::Refused(it) if it.reason == Reason::NotOwned => {
            claim.id().map(left_alone).into()
        }
        Resolution::Refused(_) => Changes::none(),
        Resolution::Found { ownership, .. } if ownership.proof == Proof::Joining => Changes::none(),
        Resolution::Found { ownership, .. } if may_be_another_clusters(cx, ownership) => {
            give_up_detached(cx) + left_alone(&ownership.load_balancer().id)
        }
        Resolution::Found { ownership, duplicates } => {
            if ownership.role == Role::Owner {
                let it = ownership.load_balancer();
                forget_id =
                    claim.id().is_some_and(|id| *id == it.id || is_paired_with(cx.cloud, it, id));
            }
            if !ownership.load_balancer().provisioning_status.is_busy() {
                let mut all = duplicates.iter().chain([ownership]);
                has_pending_parts = Some(all.any(|it| it.tree.has_pending_parts()));
            }
            leave_all(cx, ownership, duplicates)
        }
    };
    // The listeners of a busy load balancer aren't known, nor are the certificates that they use.
    if changes.wait.is_none() {
        changes += certificates::delete_unused(cx);
    }
    if changes.wait.is_none() && !changes.findings.iter().any(|it| it.reason.is_problem()) {
        changes += groups::delete(cx, &cx.our_groups());
        changes +=
            Step::new(Priority::Tag, ServiceChange::Finish { forget_id }).needing([Goal::AllDone]);
    }
    Plan { has_pending_parts, ..changes.into() }
}

fn leave_all(cx: Context, ownership: &Ownership, duplicates: &[Ownership]) -> Changes {
    let is_claimed = cx.spec.claim.id() == Some(&ownership.load_balancer().id);
    let mut changes = Changes::none();
    if ownership.role == Role::Owner {
        changes += is_claimed.then(|| record_ownership(cx));
        changes += give_up_detached(cx) + give_up_reserved(cx);
    }
    let proven = duplicates.iter().filter(|it| it.proof != Proof::Network);
    changes += [ownership].into_iter().chain(proven).map(|it| leave(cx, it)).collect::<Changes>();
    // The published address may be all that ties an untagged load balancer to the Service.
    let is_tied_otherwise = ownership.proof != Proof::Network || is_claimed;
    if is_tied_otherwise && changes.steps.iter().any(|step| step.action.is_in_cloud()) {
        changes += address_step(Priority::Close, ServiceChange::Unpublish(None));
    }
    changes
}

fn give_up_detached(cx: Context) -> Changes {
    give_up_requested(cx, None)
        + give_up_previous(cx, Priority::Address, &[cx.spec.claim.reserved()])
}

fn give_up_reserved(cx: Context) -> Changes {
    give_up(cx, Priority::Address, cx.cloud.detached_ip_at(cx.spec.claim.reserved()))
}

/// Whether the only evidence of ownership is the name and the network, which a Service in another
/// cluster can have too. A load balancer that we made would have our tag.
fn may_be_another_clusters(cx: Context, ownership: &Ownership) -> bool {
    let (claim, it) = (&cx.spec.claim, ownership.load_balancer());
    let address = cx.cloud.floating_ip_on(it).map(|ip| ip.address).or(it.vip_address);
    ownership.proof == Proof::Network
        && cx.cloud.has_tags()
        && claim.id() != Some(&it.id)
        && !address.is_some_and(|address| claim.publishes(address))
}

/// A Service that lives on must lose the ID that upstream wrote, but keep one that a user chose.
/// Once the load balancer is gone, only the record can tell the two apart.
fn record_ownership(cx: Context) -> Changes {
    let claim = &cx.spec.claim;
    let unrecorded = claim
        .id()
        .filter(|id| cx.spec.intent == Intent::RemoveLoadBalancer && claim.record_of(id).is_none());
    unrecorded.map(|id| record::save(cx, Record::owner_of(id))).into()
}

fn leave(cx: Context, ownership: &Ownership) -> Changes {
    let load_balancer = ownership.load_balancer();
    if load_balancer.provisioning_status.is_busy() {
        return Wait::on(load_balancer).into();
    }
    if !is_last_user(cx, ownership) {
        return leave_to_others(cx, ownership);
    }
    // The address goes first, because afterwards nothing might lead to it any more.
    let of_address = match cx.cloud.floating_ip_on(load_balancer) {
        // The owner has left, and would have disowned an address that it wanted kept.
        Some(ip)
            if ownership.role == Role::Guest
                && describe_same_service(&ip.description, &load_balancer.description) =>
        {
            address_step(Priority::Address, release_or_keep(ip, cx.spec.address.keep_floating_ip))
                .into()
        }
        ip => give_up(cx, Priority::Address, ip),
    };
    of_address + delete_load_balancer(cx, &ownership.tree, DeleteReason::Unwanted)
}

/// Takes the Service's listeners and tags off a load balancer that others go on using.
fn leave_to_others(cx: Context, ownership: &Ownership) -> Changes {
    let (load_balancer, tags) = (ownership.load_balancer(), cx.spec.names.marks());
    let id = &load_balancer.id;
    let is_ours =
        |tag: &str| ownership.names().chain(tags.iter().map(String::as_str)).any(|it| it == tag);
    let tags = retagged(&load_balancer.tags, [], is_ours);
    if tags.is_none() && ownership.listeners().next().is_none() {
        return Changes::none();
    }
    if load_balancer.provisioning_status == ProvisioningStatus::Error {
        return Reason::LoadBalancerError.because(format!(
            "the shared load balancer {id} is in ERROR, so this Service's listeners can't be removed; ask the cloud's operator to fail it over"
        )).into();
    }
    if !cx.is_settled(&ownership.tree) {
        return Wait::Parts(id.clone()).into();
    }
    // A guest may have the owner's name in another cluster, and so fit the description too.
    let keeps_address = ownership.role == Role::Owner && cx.spec.address.keep_floating_ip;
    let kept =
        cx.cloud.floating_ip_on(load_balancer).filter(|ip| keeps_address && cx.allocated(ip));
    let untag = tags.map(|tags| {
        let fields = LoadBalancerFields { tags: Some(tags), ..LoadBalancerFields::default() };
        Step::on(id, Priority::Tidy, Change::Update(fields)).needing([Goal::AllDone])
    });
    let listeners =
        ownership.listeners().map(|it| listeners::delete(ownership, it, Priority::RemovePorts));
    Changes::from(kept.map(|ip| address_step(Priority::Narrow, Action::DisownAddress(ip.clone()))))
        + listeners.collect::<Changes>()
        + pools::delete_unused(ownership)
        + untag
}

/// Whether the load balancer goes with this Service.
fn is_last_user(cx: Context, ownership: &Ownership) -> bool {
    let (names, load_balancer) = (&cx.spec.names, ownership.load_balancer());
    let foreign: Vec<_> =
        ownership.tree.listeners.iter().filter(|it| !ownership.owns(it)).collect();
    // A guest's listeners count even if its tag on the load balancer has been lost.
    let has_guests = ownership.other_services() > 0
        || foreign.iter().any(|listener| OwnershipTags(&listener.tags).services().next().is_some());
    if has_guests || ownership.role == Role::Owner {
        return !has_guests;
    }
    // A guest deletes only what a Service of this cluster made and has left.
    let tags = OwnershipTags(&load_balancer.tags);
    let is_of_cluster = tags.is_of_cluster(names.cluster_id.as_deref());
    is_of_cluster.unwrap_or_else(|| names.is_of_our_cluster_name(&load_balancer.name))
        && load_balancer.name.starts_with(SERVICE_PREFIX)
        && tags.owners().next().is_none()
        && foreign.is_empty()
}

pub fn delete_load_balancer(cx: Context, tree: &LoadBalancerTree, why: DeleteReason) -> Changes {
    let (id, changes) =
        (&tree.load_balancer.id, deletion(tree, cx.spec.policy.cascade_delete, why));
    if !matches!(changes[..], [Change::Delete { cascade: true, .. }]) && !cx.is_settled(tree) {
        return Wait::Parts(id.clone()).into();
    }
    let needs = [Goal::Recorded, Goal::AddressSet, Goal::OctaviaDone];
    changes.into_iter().map(|change| Step::on(id, Priority::Tidy, change).needing(needs)).collect()
}

/// The writes that delete a load balancer, in order.
pub fn deletion(tree: &LoadBalancerTree, cascade: bool, why: DeleteReason) -> Vec<Change> {
    // The parts of a load balancer in ERROR can't be deleted one by one.
    if cascade || tree.load_balancer.provisioning_status == ProvisioningStatus::Error {
        return vec![Change::Delete { cascade: true, why }];
    }
    let pools = tree.pools.iter().flat_map(|it| {
        let port = tree.listener_of(&it.pool).map(ListenerPort::of);
        let monitor = it.monitor.iter().map(move |it| Change::DeleteMonitor(it.id.clone(), port));
        monitor.chain([Change::DeletePool(it.pool.id.clone(), port)])
    });
    let listeners =
        tree.listeners.iter().map(|it| Change::DeleteListener(it.id.clone(), ListenerPort::of(it)));
    pools.chain(listeners).chain([Change::Delete { cascade, why }]).collect()
}

fn left_alone(id: &LoadBalancerId) -> Finding {
    Reason::LeftAlone.because(format!(
        "load balancer {id} is left as it is, because nothing proves that it is this Service's"
    ))
}
