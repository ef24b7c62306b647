//! One listener for each port of the Service.

use std::collections::BTreeMap;

use ipnet::IpNet;
use openstack_client::{
    load_balancer::{
        Listener, ListenerFields, LoadBalancer, NewListener, Protocol, ProvisioningStatus, Timeouts,
    },
    network::IpFamily,
};

use super::{
    certificates,
    changes::Changes,
    pools,
    update_context::{UpdateContext, if_changed, part_in_error, retagged},
};
use crate::{
    context::Context,
    finding::{Effect, Finding, Reason},
    naming::{OwnershipTags, Part},
    ownership::Ownership,
    resources::ListenerPort,
    spec::{LoadBalancerSpec, Protocols},
    step::{Change, Goal, ListenerPorts, Priority, Step},
    validate::{ResolvedListener, ResolvedSpec, everyone},
};

/// What has to hold before a listener is made.
pub const MAY_OPEN: [Goal; 3] =
    [Goal::Recorded, Goal::JoinedOrTransferred, Goal::Narrowed(ListenerPorts::All)];

/// Plans the listeners, and the pools behind those that stay.
pub fn plan(update: UpdateContext) -> Changes {
    let UpdateContext { cx, ownership, wanted, .. } = update;
    let mut changes = Changes::none();
    for listener in &wanted.listeners {
        changes += match ownership.tree.listener_on(listener.spec.port) {
            Some(present) if !ownership.owns(present) => port_taken(ownership, present).into(),
            Some(present) if present.protocol != Protocol::Prometheus => {
                existing(update, listener, present)
            }
            // The metrics listener must never get the Service's ranges. `metrics` deletes it.
            _ => Changes::from(create(update, listener)).unless_blocked(update.access),
        };
    }
    let is_unwanted = |it: &&Listener| {
        it.protocol != Protocol::Prometheus && !cx.spec.has_listener_on(ListenerPort::of(it))
    };
    for listener in ownership.listeners().filter(is_unwanted) {
        // Its ranges aren't corrected, so one that is too wide goes at once.
        let is_too_wide = wanted.is_wider_than_asked(listener);
        let priority = if is_too_wide { Priority::Narrow } else { Priority::RemovePorts };
        changes += delete_to_narrow(ownership, listener, priority);
    }
    changes + pools::delete_unused(ownership)
}

/// The first port of the Service that someone else listens on.
pub fn conflict(spec: &LoadBalancerSpec, ownership: &Ownership) -> Option<Finding> {
    let mut foreign = ownership.tree.listeners.iter().filter(|it| !ownership.owns(it));
    Some(port_taken(ownership, foreign.find(|it| spec.has_listener_on(ListenerPort::of(it)))?))
}

/// A listener in ERROR may not enforce the ranges that Octavia shows, so no address may be added.
pub fn unenforced_ranges(ownership: &Ownership, wanted: &ResolvedSpec) -> Vec<Finding> {
    let failed =
        ownership.listeners().filter(|it| it.provisioning_status == ProvisioningStatus::Error);
    let ports = failed.map(ListenerPort::of).filter(|port| {
        !wanted.is_open_to_everyone() && wanted.listeners.iter().any(|it| it.spec.port == *port)
    });
    ports
        .map(|port| part_in_error(&ownership.load_balancer().id, port).with(Effect::Blocks))
        .collect()
}

fn existing(update: UpdateContext, wanted: &ResolvedListener, listener: &Listener) -> Changes {
    let (cx, port) = (update.cx, wanted.spec.port);
    let protocols = wanted.protocols.ok();
    if protocols.is_none_or(|protocols| protocols.of_listener(port) == listener.protocol) {
        return correct(update, wanted, protocols, listener);
    }
    let keep = || correct(update, wanted, None, listener);
    let gains_tls = wanted.spec.asks_for_tls && listener.protocol != Protocol::TerminatedHttps;
    let hold = cx.hold(wanted.spec.held_as, format_args!("replace the listener of {port}"));
    if hold.is_some() && !gains_tls {
        return keep() + hold;
    }
    if update.access.blocked.is_some() {
        return keep() + update.access.blocked.clone();
    }
    // Without its certificate there would be nothing to put in this listener's place.
    let Some(create) = create(update, wanted) else { return keep() };
    if !gains_tls {
        let delete = delete(update.ownership, listener, Priority::Build).into_iter();
        return delete.map(|step| step.needing(MAY_OPEN)).collect::<Changes>() + create;
    }
    let notice = hold.map(|_| {
        Reason::ExposureNarrowed.because(format!(
            "port {port} asks for TLS and was served without, so its listener is replaced; to serve it as it was, remove tls-secret and default-tls-container-ref"
        )).shutting_out_clients()
    });
    delete_to_narrow(update.ownership, listener, Priority::Narrow) + create + notice
}

/// With no `protocols`, the headers and certificates stay as they are.
fn correct(
    update: UpdateContext,
    wanted: &ResolvedListener,
    protocols: Option<&Protocols>,
    listener: &Listener,
) -> Changes {
    let mut fields = corrections(update, wanted, protocols, listener);
    let ranges = update.wanted.source_ranges.as_deref().ok();
    let ranges = if update.wanted.can.allowed_cidrs { ranges } else { None };
    if listener.provisioning_status != ProvisioningStatus::Error {
        let ranges =
            ranges.filter(|ranges| !admits_exactly(update.load_balancer(), listener, ranges));
        let ranges = ranges.map(|ranges| set_ranges(update, listener, ranges));
        return Changes::from(ranges)
            + set(update, listener, fields)
            + pools::plan(update, wanted, listener);
    }
    // The listener is in ERROR, so the amphora may lack what Octavia shows, and it is sent again.
    // The pool waits, since changing it would clear the ERROR without a resend.
    if ranges.is_none() {
        fields.name.get_or_insert_with(|| listener.name.clone());
    }
    let steps = ranges.map(|ranges| set_ranges(update, listener, ranges)).into_iter();
    let steps =
        steps.chain(set(update, listener, fields)).map(|step| Step { is_resend: true, ..step });
    steps.collect::<Changes>()
        + part_in_error(&update.load_balancer().id, wanted.spec.port)
        + pools::hold(update, wanted, listener)
}

/// The ranges take a request of their own, so that nothing else can get them refused.
pub fn set_ranges(update: UpdateContext, listener: &Listener, ranges: &[IpNet]) -> Step {
    let port = ListenerPort::of(listener);
    let fields =
        ListenerFields { allowed_cidrs: Some(ranges.to_vec()), ..ListenerFields::default() };
    let step = update.step(
        Priority::Narrow,
        Change::UpdateListener(listener.id.clone(), port, Box::new(fields)),
    );
    let present = admitted(update.load_balancer(), listener);
    // Wider ranges may be meant for an internal address, so they wait until a public one is gone.
    step.achieving(exceeds(&present, ranges).then_some(Goal::Narrowed(ListenerPorts::One(port))))
        .needing(exceeds(ranges, &present).then_some(Goal::Narrowed(ListenerPorts::All)))
}

pub fn set(update: UpdateContext, listener: &Listener, fields: ListenerFields) -> Option<Step> {
    let fields = Box::new(if_changed(fields, &ListenerFields::default())?);
    let change = Change::UpdateListener(listener.id.clone(), ListenerPort::of(listener), fields);
    Some(update.step(Priority::Build, change))
}

fn create(update: UpdateContext, wanted: &ResolvedListener) -> Option<Step> {
    let change = Change::CreateListener(Box::new(new_listener(update.cx, update.wanted, wanted)?));
    let step = update.step(Priority::Build, change);
    Some(step.needing(MAY_OPEN).needing([Goal::ListenerRemoved(wanted.spec.port)]))
}

/// The pool goes first, because without its listener only its name would say that it was ours.
pub fn delete(ownership: &Ownership, listener: &Listener, priority: Priority) -> Vec<Step> {
    let (on, port) = (&ownership.load_balancer().id, ListenerPort::of(listener));
    let pool = ownership.tree.pool_of(listener).map(|tree| &tree.pool);
    let pool = pool.filter(|pool| pool.listeners.iter().all(|id| *id == listener.id)).map(|pool| {
        let change = Change::DeletePool(pool.id.clone(), Some(port));
        Step::on(on, priority, change).achieving([Goal::PoolRemoved(port)])
    });
    let listener = Step::on(on, priority, Change::DeleteListener(listener.id.clone(), port));
    let listener =
        listener.achieving([Goal::ListenerRemoved(port)]).needing([Goal::PoolRemoved(port)]);
    pool.into_iter().chain([listener]).collect()
}

/// Deletes a listener that clients are not to reach, and so is closed if that fails.
pub fn delete_to_narrow(ownership: &Ownership, listener: &Listener, priority: Priority) -> Changes {
    let narrowed = Goal::Narrowed(ListenerPorts::One(ListenerPort::of(listener)));
    delete(ownership, listener, priority)
        .into_iter()
        .map(|step| step.achieving([narrowed]))
        .collect()
}

/// A new listener, without its pool. None if a setting that it needs can't be used.
pub fn new_listener(
    cx: Context,
    all: &ResolvedSpec,
    wanted: &ResolvedListener,
) -> Option<NewListener> {
    let (name, spec, protocols) =
        (&cx.spec.names.load_balancer, wanted.spec, wanted.protocols.ok()?);
    let mut fields = ListenerFields {
        name: Some(Part::Listener.name(spec.index, name)),
        connection_limit: Some(spec.connection_limit.ok()?),
        insert_headers: corrected_headers(&BTreeMap::new(), protocols),
        ..ListenerFields::default()
    };
    if let Some(tls) = &protocols.tls {
        let presented = certificates::presented(cx, tls, &[])?;
        fields.default_tls_container_ref = Some(presented.default);
        fields.sni_container_refs = if_changed(presented.sni, &Vec::new());
    }
    let ranges = all.source_ranges.as_ref().ok()?;
    if all.can.allowed_cidrs {
        fields.allowed_cidrs = Some(ranges.clone());
    }
    if all.can.tags {
        fields.tags = retagged(&[], [name].into_iter().chain(spec.tags.iter()), |_| false);
    }
    if all.can.timeouts {
        fields.timeouts = spec.timeouts;
    }
    let (protocol, protocol_port) = (protocols.of_listener(spec.port), spec.port.number);
    Some(NewListener { protocol, protocol_port, fields, default_pool: None })
}

/// The listener's fields that need an update, except for the source ranges.
fn corrections(
    update: UpdateContext,
    ResolvedListener { spec, .. }: &ResolvedListener,
    protocols: Option<&Protocols>,
    listener: &Listener,
) -> ListenerFields {
    let UpdateContext { cx, ownership, wanted, .. } = update;
    let limit = spec.connection_limit.ok();
    let mut fields = ListenerFields {
        name: update.renamed(Part::Listener, &listener.name),
        connection_limit: limit.filter(|limit| *limit != listener.connection_limit.unwrap_or(-1)),
        ..ListenerFields::default()
    };
    if wanted.can.tags {
        let tags = [&cx.spec.names.load_balancer].into_iter().chain(spec.tags.iter());
        fields.tags = retagged(&listener.tags, tags, |tag| ownership.is_former_name(tag));
    }
    if wanted.can.timeouts {
        let (new, old) = (spec.timeouts, listener.timeouts);
        fields.timeouts = Timeouts {
            client_data: if_changed(new.client_data, &old.client_data).flatten(),
            member_connect: if_changed(new.member_connect, &old.member_connect).flatten(),
            member_data: if_changed(new.member_data, &old.member_data).flatten(),
            tcp_inspect: if_changed(new.tcp_inspect, &old.tcp_inspect).flatten(),
        };
    }
    let (Some(protocols), Protocol::Http | Protocol::TerminatedHttps) =
        (protocols, listener.protocol)
    else {
        return fields;
    };
    fields.insert_headers = corrected_headers(&listener.insert_headers, protocols);
    let sni = &listener.sni_container_refs;
    if let Some(new) = protocols.tls.as_ref().and_then(|tls| certificates::presented(cx, tls, sni))
    {
        fields.default_tls_container_ref =
            if_changed(Some(new.default), &listener.default_tls_container_ref).flatten();
        // Octavia doesn't keep their order.
        let is_same = new.sni.len() == sni.len() && new.sni.iter().all(|url| sni.contains(url));
        fields.sni_container_refs = (!is_same).then_some(new.sni);
    }
    fields
}

/// The `insert_headers` to send, or None if they are right. Octavia replaces the whole map, so
/// headers that other people added are included.
fn corrected_headers(
    present: &BTreeMap<String, String>,
    protocols: &Protocols,
) -> Option<BTreeMap<String, String>> {
    let (mut headers, mut is_changed) = (present.clone(), false);
    for (name, is_on) in protocols.headers() {
        is_changed |=
            is_on != headers.remove(name).is_some_and(|it| it.eq_ignore_ascii_case("true"));
        headers.extend(is_on.then(|| (name.to_owned(), "true".to_owned())));
    }
    is_changed.then_some(headers)
}

/// The ranges that a listener lets in, sorted.
pub fn admitted(on: &LoadBalancer, listener: &Listener) -> Vec<IpNet> {
    let mut ranges: Vec<_> = listener.allowed_cidrs.iter().map(IpNet::trunc).collect();
    if ranges.is_empty() {
        ranges.extend(on.vips().map(|(vip, _)| everyone(IpFamily::of(vip))));
    }
    ranges.sort();
    ranges.dedup();
    ranges
}

/// Whether `some` take a client that `others` don't.
pub fn exceeds(some: &[IpNet], others: &[IpNet]) -> bool {
    some.iter().any(|range| !others.iter().any(|other| other.contains(range)))
}

pub fn admits_exactly(on: &LoadBalancer, listener: &Listener, ranges: &[IpNet]) -> bool {
    let admitted = admitted(on, listener);
    admitted == ranges
        || (listener.allowed_cidrs.is_empty() && admitted.iter().all(|it| ranges.contains(it)))
}

fn port_taken(ownership: &Ownership, listener: &Listener) -> Finding {
    let service = OwnershipTags(&listener.tags).services().next();
    let user = service.map_or_else(|| format!("listener {}", listener.id), str::to_owned);
    Reason::SharingRefused.because(format!(
        "port {} of load balancer {} is taken by {user}; choose another port",
        ListenerPort::of(listener),
        ownership.load_balancer().id
    ))
}
