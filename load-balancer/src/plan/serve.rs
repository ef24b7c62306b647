//! Brings an existing load balancer into line with its spec.

use std::{collections::HashSet, ptr};

use openstack_client::load_balancer::ProvisioningStatus;

use super::{
    address, certificates,
    changes::{Changes, Wait},
    closing,
    exposure::{self, Exposure, ServedAt},
    failed, groups, joining, listeners,
    members::{MemberUpdates, PoolMembers},
    metrics,
    ordered::Plan,
    record, removal,
    replacement::{self, Replacement, Standby},
    tags,
    update_context::UpdateContext,
};
use crate::{
    capabilities::Capabilities,
    context::Context,
    finding::{Effect, Reason},
    ownership::{Ownership, Proof, Role, is_in_use, standby_among},
    record::Record,
    step::{Change, DeleteReason, Goal, Priority, ServiceChange, Step},
    validate::{
        ClientAccess, DefaultMonitor, ValidationTarget, dropped_vip, immutable_settings,
        second_vip, unsupported_settings, validate, vip_in, vips_of,
    },
};

pub fn plan(cx: Context, ownership: &Ownership, duplicates: &[Ownership]) -> Plan {
    let load_balancer = ownership.load_balancer();
    let can = Capabilities::new(cx.cloud.version, &load_balancer.provider);
    let (exposure, mut changes) = exposure::plan(cx, ownership);
    let standby = standby_among(cx.spec, cx.cloud, ownership, duplicates);
    let wait = match load_balancer.provisioning_status {
        ProvisioningStatus::Active | ProvisioningStatus::Error
            if lacks_first_vip(cx, ownership) =>
        {
            let delete = Change::Delete { cascade: true, why: DeleteReason::LacksVip };
            return (changes + Step::on(&load_balancer.id, Priority::Tidy, delete)).into();
        }
        ProvisioningStatus::Error => {
            return failed::plan(cx, ownership, standby, exposure, changes);
        }
        ProvisioningStatus::Active if ownership.tree.is_consistent() => {
            return running(cx, can, ownership, duplicates, exposure, changes);
        }
        ProvisioningStatus::Active => Wait::Parts(load_balancer.id.clone()),
        _ => Wait::on(load_balancer),
    };
    // Narrowing in Neutron must not wait for Octavia.
    if can.keeps_client_address {
        changes += groups::narrow(cx, load_balancer, standby.is_some());
    }
    changes += record::amend(cx, load_balancer, exposure, &changes.findings);
    // No listener can be disabled now, so the Service must not be told that it is closed already.
    for finding in changes.findings.iter_mut().filter(|it| it.effect == Effect::Closes) {
        finding.message.insert_str(0, "once Octavia is done with the load balancer, ");
    }
    (changes + wait).into()
}

/// Plans an ACTIVE load balancer. `changes` are the steps that `exposure::plan` returned.
fn running(
    cx: Context,
    can: Capabilities,
    ownership: &Ownership,
    duplicates: &[Ownership],
    exposure: Exposure,
    mut changes: Changes,
) -> Plan {
    let (tree, load_balancer) = (&ownership.tree, ownership.load_balancer());
    let (vips, of_vips) = vips_of(&cx.spec.address, load_balancer);
    let is_internal = exposure.at == ServedAt::Vip && cx.spec.address.is_internal();
    let (wanted, of_spec) =
        validate(cx, &ValidationTarget::existing(ownership, can, &vips, is_internal));
    changes += [of_vips, of_spec, listeners::unenforced_ranges(ownership, &wanted)].concat();
    changes += joining::refusal(cx, can, ownership);
    let access = ClientAccess::new(cx.spec, &changes.findings);
    let update = UpdateContext { cx, ownership, wanted: &wanted, access: &access };

    let mut stage = None;
    if ownership.proof == Proof::Joining && access.blocked.is_some() {
        changes += access.blocked.clone();
    } else {
        let standby = standby_among(cx.spec, cx.cloud, ownership, duplicates);
        let replacement = replacement::plan(cx, ownership, standby, exposure);
        let is_duplicate = |it: &&Ownership| standby.is_none_or(|standby| !ptr::eq(*it, standby));
        stage = Some(replacement.stage.clone());
        changes = with_parts(update, exposure, &replacement, changes)
            + replacement.into_changes()
            + duplicates
                .iter()
                .filter(is_duplicate)
                .map(|it| delete_duplicate(cx, it))
                .collect::<Changes>()
            + unsupported_settings(cx, can)
            + immutable_settings(cx, load_balancer)
            + dropped_vip(cx, can, tree)
            + closing::private_ipv6_notice(update, &vips);
        if !cx.is_settled(tree) {
            changes.wait = Some(Wait::Parts(load_balancer.id.clone()));
        }
    }
    let plan = Plan::from(changes);
    Plan {
        has_pending_parts: Some(
            duplicates.iter().chain([ownership]).any(|it| it.tree.has_pending_parts()),
        ),
        replacement: stage,
        default_monitor: Some(wanted.default_monitor),
        member_updates: member_updates(update, &plan.steps),
        ..plan
    }
}

fn with_parts(
    update: UpdateContext,
    exposure: Exposure,
    replacement: &Replacement,
    mut changes: Changes,
) -> Changes {
    let UpdateContext { cx, ownership, wanted, .. } = update;
    let load_balancer = update.load_balancer();
    let is_internal = match exposure.at {
        // A guest that can't be made internal still gets the internal tag, so that the owner can
        // tell that it doesn't need the floating IP.
        ServedAt::Unchanged => cx.spec.address.is_internal().then_some(true),
        at => Some(at == ServedAt::Vip),
    };
    changes += tags::plan(update, is_internal);
    changes += groups::plan(update, replacement.standby.as_ref().map(|it| it.update(cx)));
    changes += wanted.can.http.then(|| certificates::store_new(cx));
    changes += listeners::plan(update) + metrics::plan(update);
    changes += closing::plan(update, &changes.steps);
    // A busy standby's listeners aren't read, so it may present any certificate.
    if !replacement.standby.as_ref().is_some_and(Standby::is_busy) {
        changes += certificates::delete_unused(cx);
    }
    let (detached, of_address) = address::plan(update, exposure);
    changes += of_address;

    let record = replacement.noted_in(cx, Record::owner_of(&load_balancer.id));
    changes += record::save(
        cx,
        Record {
            owner: ownership.role == Role::Owner,
            requested: detached.requested,
            reserved: detached.reserved,
            second_vip: second_vip(&cx.spec.address, load_balancer).address(),
            monitor_failed: wanted.default_monitor == DefaultMonitor::Failed,
            ..record::with_settings(cx, record, load_balancer, exposure, &changes.findings)
        },
    );
    let is_transferred = cx.spec.claim.asks_for_transfer && ownership.proof == Proof::Tag;
    changes
        + is_transferred.then(|| Step::new(Priority::Record, ServiceChange::RemoveAdoptAnnotation))
}

/// The pools whose member steps rest on nothing but the list of backends, in the plan's order.
fn member_updates(update: UpdateContext, steps: &[Step]) -> MemberUpdates {
    let UpdateContext { cx, ownership, wanted, .. } = update;
    if wanted.backends.is_empty() || !cx.spec.backends.unknown.is_empty() {
        return MemberUpdates::new();
    }
    let goals: HashSet<_> = steps.iter().flat_map(|step| &step.goals).collect();
    let mut seen = HashSet::new();
    let pool_of = |step: &Step| {
        let (Some(port), None, false) = (step.sets_members(), step.narrows(), step.is_resend)
        else {
            return None;
        };
        if step.priority == Priority::Replacement {
            return None;
        }
        let waits = |need: &Goal| *need != Goal::MembersAdded(port) && goals.contains(need);
        if !seen.insert(port) || step.needs.iter().any(waits) {
            return None;
        }
        let listener = wanted.listeners.iter().find(|it| it.spec.port == port)?;
        Some(PoolMembers::new(
            update,
            listener,
            ownership.tree.pool_of(ownership.tree.listener_on(port)?)?,
        ))
    };
    steps.iter().filter_map(pool_of).collect()
}

/// The OVN provider of 2023.1 and 2023.2 takes a second VIP and gives it no address. If that is
/// the Service's first family, a load balancer that nobody uses yet is made again with only it.
fn lacks_first_vip(cx: Context, ownership: &Ownership) -> bool {
    let it = ownership.load_balancer();
    it.additional_vips.iter().any(|vip| vip.ip_address.is_none())
        && vip_in(it, cx.spec.address.family).is_none()
        && (ownership.role, ownership.proof) == (Role::Owner, Proof::Tag)
        && !is_in_use(cx.spec, cx.cloud, it)
}

fn delete_duplicate(cx: Context, duplicate: &Ownership) -> Changes {
    let it = duplicate.load_balancer();
    let is_proven =
        duplicate.role == Role::Owner && matches!(duplicate.proof, Proof::Tag | Proof::Member);
    if !is_proven || is_in_use(cx.spec, cx.cloud, it) {
        Reason::Duplicate.because(format!(
            "load balancer {} also seems to be this Service's, but may be in use; delete it by hand if it isn't",
            it.id
        )).into()
    } else if it.provisioning_status.is_busy() {
        Wait::on(it).into()
    } else {
        removal::delete_load_balancer(cx, &duplicate.tree, DeleteReason::Duplicate)
    }
}
