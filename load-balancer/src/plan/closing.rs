//! Closing the listeners that would let in more than a Service asks for, and reopening them.
//!
//! A closed listener is disabled and has a mark in its description. One that a person has disabled
//! lacks the mark, and so is never enabled.

use std::collections::HashSet;

use openstack_client::{
    load_balancer::{Listener, Protocol, ProvisioningStatus},
    network::IpFamily,
};

use super::{
    changes::Changes,
    update_context::{UpdateContext, disabled_by_hand},
};
use crate::{
    finding::{Finding, Reason},
    naming::{mark_closed, unmark_closed},
    resources::{ListenerPort, is_pending},
    step::{Change, Goal, ListenerPorts, Priority, Step},
    validate::Vip,
};

/// `others` are the rest of the plan's steps, which may narrow or delete a listener instead.
pub fn plan(update: UpdateContext, others: &[Step]) -> Changes {
    let load_balancer = update.load_balancer();
    let goals: HashSet<_> = others.iter().flat_map(|step| &step.goals).copied().collect();
    let mut changes = Changes::none();
    if !load_balancer.admin_state_up {
        let id = &load_balancer.id;
        changes += disabled_by_hand(&format!("load balancer {id}"), "loadbalancer", id);
    }
    for listener in update.ownership.listeners() {
        let port = ListenerPort::of(listener);
        let is_deleted = goals.contains(&Goal::ListenerRemoved(port));
        let cause = cause_to_close(update, listener, is_deleted)
            .or_else(|| open_metrics(update, listener))
            .or_else(|| stuck_exposing_member(update, listener));
        changes += match cause.or_else(|| refused_narrowing(update, port, &goals)) {
            Some(cause) => close(update, listener) + cause.shutting_out_clients(),
            None if is_deleted => Changes::none(),
            None => reopen(update, listener),
        };
    }
    changes
}

fn close(update: UpdateContext, listener: &Listener) -> Changes {
    let (id, description) = (listener.id.clone(), mark_closed(&listener.description));
    let port = ListenerPort::of(listener);
    let step = update.step(Priority::Close, Change::CloseListener(id, port, description));
    listener
        .admin_state_up
        .then(|| step.achieving([Goal::Narrowed(ListenerPorts::One(port)), Goal::Closed]))
        .into()
}

fn reopen(update: UpdateContext, listener: &Listener) -> Changes {
    let (id, port) = (listener.id.clone(), ListenerPort::of(listener));
    let Some(description) = unmark_closed(&listener.description) else {
        let finding =
            || disabled_by_hand(&format!("the listener of {port}"), "loadbalancer listener", &id);
        return (!listener.admin_state_up).then(finding).into();
    };
    let step =
        update.step(Priority::Reopen, Change::ReopenListener(id, port, description.to_owned()));
    Changes::from(
        step.needing([
            Goal::Narrowed(ListenerPorts::All),
            Goal::Narrowed(ListenerPorts::One(port)),
        ]),
    )
    .unless_blocked(update.access)
}

pub fn cause_to_close(
    update: UpdateContext,
    listener: &Listener,
    is_deleted: bool,
) -> Option<Finding> {
    let UpdateContext { cx, wanted, access, .. } = update;
    let (port, names) = (ListenerPort::of(listener), cx.spec.setting_names);
    if access.closed.is_some() {
        return access.closed.clone();
    }
    // The causes below are about the Service's own ports. The metrics have ranges of their own.
    if listener.protocol == Protocol::Prometheus {
        return None;
    }
    // With unreadable source ranges, a restricted listener keeps its old ones. Only a listener that
    // is open to everyone is closed.
    if wanted.source_ranges.is_err() && is_open_to_everyone(update, listener) {
        return Some(Reason::InvalidConfiguration.because(format!(
            "the Service is closed, because its source ranges can't be read and it would be open to everyone; correct them, or remove spec.loadBalancerSourceRanges and {} to serve everyone",
            names.source_ranges
        )));
    }
    let asks_for_tls = cx.spec.listeners.iter().any(|it| it.port == port && it.asks_for_tls);
    (asks_for_tls && listener.protocol != Protocol::TerminatedHttps && !is_deleted).then(|| {
        Reason::ExposureNarrowed.because(format!(
            "port {port} asks for TLS, and is closed until it has a certificate; to serve it as it was, set {}.{} to the empty value",
            names.tls_secret, port.number
        ))
    })
}

fn is_open_to_everyone(update: UpdateContext, listener: &Listener) -> bool {
    let UpdateContext { cx, wanted, .. } = update;
    wanted.families.iter().any(|family| wanted.admits_everyone(cx, listener, *family))
}

fn open_metrics(update: UpdateContext, listener: &Listener) -> Option<Finding> {
    let is_exposed = listener.protocol == Protocol::Prometheus
        && update.wanted.metrics.is_err()
        && is_open_to_everyone(update, listener);
    is_exposed.then(|| {
        Reason::InvalidConfiguration.because(
            "the metrics are closed, because their settings can't be used and they would be open to everyone; correct those",
        )
    })
}

fn stuck_exposing_member(update: UpdateContext, listener: &Listener) -> Option<Finding> {
    let tree = update.ownership.tree.pool_of(listener)?;
    let status = tree.pool.provisioning_status;
    let is_stuck = [status, listener.provisioning_status].contains(&ProvisioningStatus::Error)
        || (is_pending(status) && update.cx.feedback.parts_are_overdue);
    let excluded = &update.wanted.excluded_addresses;
    (is_stuck && tree.members.iter().any(|it| excluded.contains(&it.address))).then(|| {
        Reason::SourceRangesUnenforceable.because(format!(
            "port {} is closed, because a member lets in more than was asked for, and can't be removed while the listener or pool is in ERROR or stuck",
            ListenerPort::of(listener)
        ))
    })
}

/// Set if the plan still has to narrow access to a port, and the cloud has refused that.
fn refused_narrowing(
    update: UpdateContext,
    port: ListenerPort,
    goals: &HashSet<Goal>,
) -> Option<Finding> {
    let outstanding = [ListenerPorts::All, ListenerPorts::One(port)]
        .into_iter()
        .filter(|it| goals.contains(&Goal::Narrowed(*it)));
    let refusals = &update.cx.feedback.refusals.narrowing;
    let (scope, refusal) = outstanding.filter_map(|scope| refusals.get_key_value(&scope)).next()?;
    let what = match scope {
        ListenerPorts::All => "the Service".to_owned(),
        ListenerPorts::One(port) => format!("port {port}"),
    };
    Some(Reason::SourceRangesUnenforceable.because(format!(
        "{what} is closed, because it can't be narrowed to the clients that were asked for: {refusal}"
    )))
}

/// Warns that an internal Service's IPv6 address is about to stop admitting everyone.
pub fn private_ipv6_notice(update: UpdateContext, vips: &[Vip]) -> Option<Finding> {
    let UpdateContext { cx, ownership, wanted, access } = update;
    let is_open = |it: &Listener| {
        cx.spec.has_listener_on(ListenerPort::of(it))
            && wanted.admits_everyone(cx, it, IpFamily::V6)
    };
    let is_narrowed_now = vips.iter().any(|vip| vip.is_private(cx.spec))
        && access.closed.is_none()
        && !wanted.is_ipv6_closed
        && ownership.listeners().any(is_open)
        && (wanted.can.allowed_cidrs || !cx.our_groups().is_empty());
    is_narrowed_now.then(|| {
        Reason::ExposureNarrowed.because(
            "the Service is internal, so its global IPv6 address now takes only unique local addresses, the pod ranges, and the subnets of its network and router; to serve everyone, add the source ranges 0.0.0.0/0 and ::/0",
        ).shutting_out_clients()
    })
}
