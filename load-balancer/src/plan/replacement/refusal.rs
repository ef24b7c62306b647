//! What a replacement would lose. Any of it is a reason not to move the floating IP.

use openstack_client::network::FloatingIp;

use super::super::exposure::{Exposure, ServedAt};
use crate::{
    capabilities::Capabilities,
    context::Context,
    finding::{Effect, Finding, Reason},
    naming::unmark_closed,
    ownership::Ownership,
    record::HeldSetting,
    resources::ListenerPort,
    validate::{ClientAccess, ResolvedSpec, second_vip},
};

/// `wanted` and `findings` are those of the load balancer that would take over.
pub fn obstacle(
    cx: Context,
    current: &Ownership,
    exposure: Exposure,
    wanted: &ResolvedSpec,
    findings: &[Finding],
) -> Option<String> {
    let can = Capabilities::new(cx.cloud.version, &current.load_balancer().provider);
    let unenforced = findings.iter().find(|it| it.reason == Reason::SourceRangesIgnored);
    let blocked = ClientAccess::new(cx.spec, findings).blocked;
    if !current.is_sole_owner() {
        Some("other Services share it".to_owned())
    } else if let Some(change) = change_by_hand(cx, current) {
        Some(format!("a new one would lack what was done by hand: {change}"))
    } else if let Some(obstacle) = why_address_cannot_move(cx, current, exposure) {
        Some(obstacle)
    } else if let Some(setting) = held_setting(cx, current, wanted, findings) {
        Some(format!("{} is held since the takeover; edit it first", setting.names()))
    } else if let Some(finding) =
        blocked.as_ref().or(if can.allowed_cidrs { unenforced } else { None })
    {
        Some(format!("a new one would have this fault: {finding}"))
    } else if wanted.can.keeps_client_address && !can.keeps_client_address && !cx.manages_group() {
        clients_kept_out(cx, wanted)
    } else {
        None
    }
}

/// The address that would move. It is detached while a load balancer in ERROR is closed.
pub fn floating_ip<'a>(cx: Context<'a>, current: &Ownership) -> Option<&'a FloatingIp> {
    cx.cloud.floating_ip_on(current.load_balancer()).or(cx.detached_address())
}

/// Says why a second load balancer couldn't take over all of the Service's addresses.
pub fn why_address_cannot_move(
    cx: Context,
    current: &Ownership,
    exposure: Exposure,
) -> Option<String> {
    let it = current.load_balancer();
    let port = cx.spec.creation.vip.as_ref().ok().and_then(|vip| vip.port.as_ref());
    let has_floating_ip = exposure.at != ServedAt::Vip && floating_ip(cx, current).is_some();
    let vip = second_vip(&cx.spec.address, it).address();
    if let Some(vip) = if has_floating_ip { vip } else { it.vip_address } {
        Some(format!("the address {vip} would be lost, since only a floating IP can move"))
    } else if !has_floating_ip {
        Some("it has no floating IP to move".to_owned())
    } else if port.is_some() && port == it.vip_port_id.as_ref() {
        Some("two load balancers can't have the port in port-id; name another".to_owned())
    } else if !cx.cloud.has_tags() {
        Some("telling the two apart needs tags, which came with Octavia's API 2.5".to_owned())
    } else {
        None
    }
}

/// Names something that passes leave alone, and that clients or their safety may depend on.
pub fn change_by_hand(cx: Context, current: &Ownership) -> Option<String> {
    if !current.load_balancer().admin_state_up {
        return Some("it is disabled".to_owned());
    }
    let is_ours = |url: &String| cx.cloud.certificates.iter().flatten().any(|it| it.url == *url);
    current.tree.listeners.iter().find_map(|it| {
        let is_disabled = (!it.admin_state_up && unmark_closed(&it.description).is_none())
            || current.tree.pool_of(it).is_some_and(|tree| !tree.pool.admin_state_up);
        let change = [
            (!current.owns(it), "has someone else's listener"),
            (is_disabled, "is disabled"),
            (!it.sni_container_refs.iter().all(is_ours), "has further certificates"),
            (it.client_ca_tls_container_ref.is_some(), "asks clients for certificates"),
            (!it.l7policies.is_empty(), "has L7 policies"),
        ];
        let (_, change) = change.into_iter().find(|(applies, _)| *applies)?;
        Some(format!("port {} {change}", ListenerPort::of(it)))
    })
}

/// A new load balancer would follow the setting, and so gain or lose TLS or the PROXY protocol.
fn held_setting(
    cx: Context,
    current: &Ownership,
    wanted: &ResolvedSpec,
    findings: &[Finding],
) -> Option<HeldSetting> {
    let of_listeners = wanted.listeners.iter().find_map(|wanted| {
        let (spec, asked) = (wanted.spec, wanted.spec.protocols.as_ref().ok()?);
        let listener = current.tree.listener_on(spec.port)?;
        let pool = current.tree.pool_of(listener).map(|tree| tree.pool.protocol);
        let is_as_asked = asked.of_listener(spec.port) == listener.protocol
            && pool.is_none_or(|protocol| asked.of_pool(listener.protocol) == Some(protocol));
        (!is_as_asked && cx.is_held(spec.held_as)).then_some(spec.held_as)
    });
    let moves_members = cx.recorded_holds().contains_key(&HeldSetting::MemberSubnet)
        || findings.iter().any(|it| it.effect == Effect::Holds(HeldSetting::MemberSubnet));
    of_listeners.or(moves_members.then_some(HeldSetting::MemberSubnet))
}

/// OVN's probes pass every security group, so they can't show that clients would be dropped.
fn clients_kept_out(cx: Context, wanted: &ResolvedSpec) -> Option<String> {
    let ranges = wanted.source_ranges.as_ref().ok()?;
    wanted.backends.iter().find_map(|backend| {
        let (port, range) = cx.spec.member_ports().find_map(|(protocol, port)| {
            let is_kept_out = |it: &&_| backend.admits(cx, protocol, port, **it) != Some(true);
            Some((port, ranges.iter().find(is_kept_out)?))
        })?;
        Some(format!(
            "the OVN provider keeps the client's address, and no security group of node {} is known to admit {range} to port {port}; add that rule, or set manage-security-groups=true",
            backend.target.name
        ))
    })
}
