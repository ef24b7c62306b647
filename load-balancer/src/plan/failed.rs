//! A load balancer in ERROR. It takes no change but its deletion, and may still carry traffic.

use openstack_client::{
    load_balancer::{Listener, ProvisioningStatus},
    network::IpFamily,
};

use super::{
    address::{hold_on_move, publication},
    changes::Changes,
    closing::cause_to_close,
    create,
    exposure::{Exposure, ServedAt},
    floating_ips::{address_step, give_up_previous},
    groups,
    ordered::{Plan, ReplacementStage},
    record,
    replacement::{self, Replacement, Standby, change_by_hand, why_address_cannot_move},
    update_context::UpdateContext,
};
use crate::{
    capabilities::Capabilities,
    context::Context,
    finding::{Checked, Effect, Finding, Reason},
    observe::Lookup,
    ownership::{Ownership, Proof, is_in_use, made_claimed_load_balancer},
    record::Record,
    step::{Action, Change, DeleteReason, Goal, Priority, ServiceChange, Step},
    validate::{ClientAccess, ValidationTarget, second_vip, validate, vips_of},
};

/// `of_exposure` are the steps that `exposure::plan` returned. They only write to Neutron and the
/// Service.
pub fn plan(
    cx: Context,
    ownership: &Ownership,
    standby: Option<&Ownership>,
    exposure: Exposure,
    of_exposure: Changes,
) -> Plan {
    let (id, has_served) = (&ownership.load_balancer().id, has_served(cx, ownership));
    let mut changes = of_exposure;
    // Only a load balancer that is gone leaves its VIP to another.
    let is_deleted_first = ownership.is_sole_owner()
        && ownership.proof != Proof::Network
        && standby.is_none()
        && (!has_served
            || (cx.spec.policy.recreate_on_error
                && why_address_cannot_move(cx, ownership, exposure).is_some()
                && change_by_hand(cx, ownership).is_none()));
    if is_deleted_first {
        let (can_be_made, findings) = can_be_made_again(cx, ownership, &changes.findings);
        changes += findings;
        if can_be_made {
            if has_served {
                changes += record_for_successor(
                    cx,
                    ownership,
                    exposure,
                    &Replacement::default(),
                    &changes.findings,
                );
            }
            let delete = Change::Delete { cascade: true, why: DeleteReason::Failed };
            return (changes + Step::on(id, Priority::Tidy, delete).needing([Goal::AllDone]))
                .into();
        }
    }
    let replacement = if is_deleted_first {
        Replacement::default()
    } else {
        replacement::plan(cx, ownership, standby, exposure)
    };
    let is_being_replaced = replacement.stage != ReplacementStage::None;
    let is_closed = has_served && ownership.proof != Proof::Joining && {
        let standby = replacement.standby.as_ref();
        let (is_closed, kept_safe) =
            narrow_in_neutron(cx, ownership, standby, exposure, &changes.findings);
        changes += kept_safe;
        changes += if is_being_replaced {
            record_for_successor(cx, ownership, exposure, &replacement, &changes.findings)
        } else {
            record::amend(cx, ownership.load_balancer(), exposure, &changes.findings).into()
        };
        is_closed
    };
    // No listener can be disabled now, so the Service must not be told that it is closed.
    changes.findings.retain(|finding| is_closed || finding.effect != Effect::Closes);
    changes += in_error(cx, ownership, is_being_replaced);
    Plan {
        replacement: Some(replacement.stage.clone()),
        has_pending_parts: standby.map(|it| it.tree.has_pending_parts()),
        ..(changes + replacement.into_changes()).into()
    }
}

fn in_error(cx: Context, ownership: &Ownership, is_being_replaced: bool) -> Finding {
    let remedy = if !ownership.is_sole_owner() {
        "; it is shared, so it is never replaced".to_owned()
    } else if is_being_replaced {
        ", or wait for its replacement".to_owned()
    } else if cx.spec.policy.recreate_on_error {
        String::new()
    } else {
        let key = cx.spec.setting_names.recreate_on_error;
        format!(", or set {key}: \"true\" to replace it and keep the address")
    };
    Reason::LoadBalancerError.because(format!(
        "load balancer {} is in ERROR and can't be changed; ask the cloud's operator to fail it over{remedy}",
        ownership.load_balancer().id
    ))
}

/// Whether clients may have used the load balancer. Its ID is written on the Service once it is
/// first ACTIVE.
fn has_served(Context { spec, cloud, .. }: Context, ownership: &Ownership) -> bool {
    let it = ownership.load_balancer();
    match spec.claim.id() {
        Some(claimed) if *claimed == it.id => true,
        // A replacement has the published VIP from the start.
        Some(_) if made_claimed_load_balancer(spec, cloud) => cloud.floating_ip_on(it).is_some(),
        Some(_) => is_in_use(spec, cloud, it),
        None => spec.claim.is_published || is_in_use(spec, cloud, it),
    }
}

fn can_be_made_again(cx: Context, ownership: &Ownership, earlier: &[Finding]) -> Checked<bool> {
    let load_balancer = ownership.load_balancer();
    let (provider, mut findings) = match &cx.referenced.placement {
        Lookup::Found(placement) => {
            let (provider, findings) = create::provider(cx, placement);
            let of_vips = placement.subnets().flat_map(|it| create::vip_address(cx, it).1);
            (
                provider.expected,
                of_vips.filter(|it| it.effect == Effect::Blocks).chain(findings).collect(),
            )
        }
        Lookup::Invalid(problem) => (None, vec![problem.clone().with(Effect::Blocks)]),
        Lookup::NotNeeded => (None, Vec::new()),
    };
    let can = Capabilities::new(cx.cloud.version, provider.unwrap_or(&load_balancer.provider));
    let (vips, of_vips) = vips_of(&cx.spec.address, load_balancer);
    let is_internal = cx.spec.address.is_internal();
    let (wanted, of_spec) =
        validate(cx, &ValidationTarget::existing(ownership, can, &vips, is_internal));
    findings.extend(of_vips.into_iter().chain(of_spec));
    let blocked = ClientAccess::new(cx.spec, &[earlier, &findings].concat()).blocked;
    let can_be_made = blocked.is_none() && !wanted.backends.is_empty();
    findings.extend(blocked.map(|finding| finding.with(Effect::None)));
    (can_be_made, findings)
}

/// Stores what lets another load balancer take over, with the same address.
fn record_for_successor(
    cx: Context,
    ownership: &Ownership,
    exposure: Exposure,
    replacement: &Replacement,
    earlier: &[Finding],
) -> Changes {
    let (load_balancer, mut changes) = (ownership.load_balancer(), Changes::none());
    let current = cx.cloud.floating_ip_on(load_balancer);
    if exposure.at != ServedAt::Vip {
        // The replacement won't be a takeover, so this is the last chance to record a hold.
        if let (Some(ip), Ok(Some(asked))) =
            (current.or(cx.detached_address()), cx.spec.address.asked_in(IpFamily::V4))
        {
            changes += hold_on_move(cx, ip.address, asked);
            // At the end of a move, the Service is about to stop claiming the old address.
            if ip.address == asked {
                changes +=
                    give_up_previous(cx, Priority::Address, &[Some(asked), exposure.reserved]);
            }
        }
        changes += current.filter(|ip| cx.spec.claim.address != Some(ip.address)).map(|ip| {
            address_step(
                Priority::Address,
                ServiceChange::Publish(publication(cx, ownership, Some(ip.address))),
            )
        });
    }
    let old = cx.spec.claim.record_of(&load_balancer.id).cloned();
    let old = replacement.noted_in(cx, old.unwrap_or_else(|| Record::owner_of(&load_balancer.id)));
    let findings = [earlier, &changes.findings].concat();
    let second_vip = second_vip(&cx.spec.address, load_balancer).address();
    let record = record::with_settings(cx, old, load_balancer, exposure, &findings);
    changes + record::save(cx, Record { owner: true, second_vip, ..record })
}

/// Does Neutron's part of narrowing access. Says whether that closes the Service.
fn narrow_in_neutron(
    cx: Context,
    ownership: &Ownership,
    standby: Option<&Standby>,
    exposure: Exposure,
    earlier: &[Finding],
) -> (bool, Changes) {
    let load_balancer = ownership.load_balancer();
    let can = Capabilities::new(cx.cloud.version, &load_balancer.provider);
    let (vips, of_vips) = vips_of(&cx.spec.address, load_balancer);
    let is_internal = cx.spec.address.is_internal();
    let (wanted, of_spec) =
        validate(cx, &ValidationTarget::existing(ownership, can, &vips, is_internal));
    let access = ClientAccess::new(cx.spec, &[earlier, &of_spec].concat());
    let update = UpdateContext { cx, ownership, wanted: &wanted, access: &access };

    let mut changes = Changes::from(of_vips) + of_spec;
    if standby.is_some() {
        changes += groups::plan(update, standby.map(|it| it.update(cx)));
    } else if can.keeps_client_address {
        changes += groups::narrow(cx, load_balancer, false);
    }
    let is_too_open = |it: &Listener| {
        it.admin_state_up
            && (cause_to_close(update, it, false).is_some() || wanted.is_wider_than_asked(it))
    };
    let mut members = ownership.members().map(|member| member.address);
    let has_exposing_member =
        members.any(|it| it.is_ipv4() && wanted.excluded_addresses.contains(&it));
    if !ownership.is_sole_owner() {
        (false, changes)
    } else if has_exposing_member || ownership.listeners().any(is_too_open) {
        let closing = close_by_detaching(update);
        (closing.is_some() && load_balancer.vips().count() < 2, changes + closing)
    } else {
        (false, changes + reopen_by_attaching(update, exposure))
    }
}

/// The floating IP is detached in place of disabling the listeners. It stays the Service's.
fn close_by_detaching(update: UpdateContext) -> Option<Changes> {
    let (cx, load_balancer) = (update.cx, update.load_balancer());
    let claimed = || cx.cloud.floating_ip_at(cx.spec.claim.address?);
    let ip = cx.cloud.floating_ip_on(load_balancer).or_else(claimed)?;
    if cx.spec.address.is_internal() {
        return None;
    }
    let effect = match load_balancer.vips().nth(1) {
        Some((vip, _)) => format!("the address {vip} can't be closed, but"),
        None => "the Service is closed and".to_owned(),
    };
    let cause = Reason::LoadBalancerError.because(format!(
        "{effect} floating IP {} is detached, because load balancer {} lets in more than was asked for; undo that setting to open it again",
        ip.address, load_balancer.id
    ));
    let detach = ip.is_on(load_balancer.vip_port_id.as_ref()).then(|| {
        Step::new(Priority::Close, Action::DetachAddress { ip: ip.clone(), disown: false })
    });
    // A detached floating IP is found again only through the Service's address annotation, so that
    // is written first.
    let stays = cx.is_takeover || cx.detached_address().is_none();
    let publish = (stays && cx.spec.claim.address != Some(ip.address)).then(|| {
        let publication = publication(cx, update.ownership, Some(ip.address));
        address_step(Priority::Close, ServiceChange::Publish(publication))
    });
    let detach = detach.map(|step| step.needing([Goal::AddressSet]));
    Some(Changes::from(cause.shutting_out_clients()) + publish + detach)
}

fn reopen_by_attaching(update: UpdateContext, exposure: Exposure) -> Option<Changes> {
    let (cx, tree) = (update.cx, &update.ownership.tree);
    let (ip, port) = (cx.detached_address()?, tree.load_balancer.vip_port_id.clone()?);
    // A listener that isn't ACTIVE may not enforce the settings that Octavia shows.
    let is_in_effect = |it: &Listener| it.provisioning_status == ProvisioningStatus::Active;
    let is_right = exposure.at == ServedAt::FloatingIp
        && tree.is_consistent()
        && tree.listeners.iter().all(is_in_effect)
        && cx.cloud.floating_ip_on(&tree.load_balancer).is_none()
        && cx
            .spec
            .address
            .asked_in(IpFamily::V4)
            .is_ok_and(|it| it.is_none_or(|it| it == ip.address));
    let attach =
        Step::new(Priority::Reopen, Action::AttachAddress { ip: ip.clone(), port, disown: false });
    is_right
        .then(|| Changes::from(attach.needing([Goal::AllNarrowed])).unless_blocked(update.access))
}
