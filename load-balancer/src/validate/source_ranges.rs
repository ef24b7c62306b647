//! Who may connect to a Service, and whether the cloud can enforce that.

use std::{collections::BTreeSet, net::Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use openstack_client::{
    load_balancer::Member,
    network::{IngressRule, IpFamily, Port, RemoteGroup},
};

use super::{families::Vip, members::Backend};
use crate::{
    capabilities::Capabilities,
    context::Context,
    finding::{Checked, Finding, Reason},
    spec::{Setting, Unreadable},
};

const UNIQUE_LOCAL: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0xfc00, 0, 0, 0, 0, 0, 0, 0), 7);

pub fn everyone(family: IpFamily) -> IpNet {
    match family {
        IpFamily::V4 => Ipv4Net::default().into(),
        IpFamily::V6 => Ipv6Net::default().into(),
    }
}

/// The ranges of the families that are served. Never empty, which to Octavia means everyone.
pub fn source_ranges(cx: Context, vips: &[Vip]) -> Checked<Setting<Vec<IpNet>>> {
    let Ok(mut ranges) = cx.spec.firewall.source_ranges.clone() else {
        return (Err(Unreadable), Vec::new());
    };
    if ranges.is_empty() {
        ranges = vips.iter().flat_map(|vip| default_ranges(cx, vip)).collect();
        ranges.sort();
    }
    let is_of = |range: &IpNet, vip: &Vip| IpFamily::of(range.addr()) == vip.family;
    ranges.retain(|range| vips.iter().any(|vip| is_of(range, vip)));
    let Some(Vip { family, .. }) = vips.iter().find(|vip| !ranges.iter().any(|it| is_of(it, vip)))
    else {
        return (Ok(ranges), Vec::new());
    };
    if ranges.is_empty() {
        return (Err(Unreadable), vec![Reason::InvalidConfiguration.closes(format!(
            "the Service is closed, because the load balancer's address is {family} and none of the source ranges is; add an {family} range"
        ))]);
    }
    (
        Ok(ranges),
        vec![Reason::SingleStack.because(format!(
            "none of the source ranges is {family}, so nobody may connect to the {family} address"
        ))],
    )
}

fn default_ranges(cx: Context, vip: &Vip) -> Vec<IpNet> {
    if !vip.is_private(cx.spec) {
        return vec![everyone(vip.family)];
    }
    let near = cx.referenced.nearby_ranges.iter().chain(&cx.spec.firewall.pod_ranges).copied();
    IpNet::aggregate(&near.filter(|it| it.addr().is_ipv6()).chain([UNIQUE_LOCAL.into()]).collect())
}

/// How source ranges are enforced where listeners have no `allowed_cidrs`.
#[derive(Default)]
pub struct Enforcement {
    /// Servers that no security group can guard are no members.
    pub leaves_out_unsecured: bool,
    /// Both VIPs share the listeners, so IPv6 is closed by having no members.
    pub is_ipv6_closed: bool,
}

/// Why the source ranges of one family may not hold.
enum EnforcementGap {
    Open(String),
    /// The servers have a group whose rules can't be read.
    Unknown(String),
}

/// Checks that `ranges` can be enforced. If not, it closes IPv6 alone where that is enough, and
/// otherwise the Service. `present` are the Service's current members.
pub fn enforcement(
    cx: Context,
    can: Capabilities,
    vips: &[Vip],
    ranges: &Setting<Vec<IpNet>>,
    backends: &[Backend],
    present: &[&Member],
) -> Checked<Enforcement> {
    let is_restricted =
        |vip: &&Vip| !ranges.as_ref().is_ok_and(|it| it.contains(&everyone(vip.family)));
    let mut restricted: Vec<_> = vips.iter().filter(is_restricted).collect();
    if can.allowed_cidrs || restricted.is_empty() {
        return (Enforcement::default(), Vec::new());
    }
    let is_ignored = cx.spec.firewall.ignore_source_ranges;
    let leaves_out_unsecured = can.keeps_client_address
        && cx.manages_group()
        && !is_ignored
        && backends.iter().any(Backend::is_secured);
    let (guarded, left_out): (Vec<_>, Vec<_>) =
        backends.iter().partition(|it| it.is_secured() || !leaves_out_unsecured);
    let mut findings: Vec<_> = left_out.into_iter().map(unsecured).collect();

    // While nothing better is known, IPv6 stays closed if it is.
    let was_ipv6_closed =
        vips.len() > 1 && !present.is_empty() && present.iter().all(|it| it.address.is_ipv4());
    let Ok(ranges) = ranges else {
        let is_ipv6_closed = was_ipv6_closed && !is_ignored;
        return (Enforcement { leaves_out_unsecured, is_ipv6_closed }, findings);
    };
    restricted.sort_by_key(|vip| vip.family);
    let ports = ports_behind_members(cx, &guarded, present);
    let gaps = restricted
        .into_iter()
        .filter_map(|vip| Some((vip, gap(cx, can, vip.family, ranges, &ports)?)));
    let mut gaps: Vec<_> = gaps.collect();
    gaps.sort_by_key(|(_, gap)| matches!(gap, EnforcementGap::Unknown(_)));

    let mut is_ipv6_closed = false;
    for (vip, gap) in gaps {
        let (limit, remedy) = limit_and_remedy(cx, vip);
        let cause = |effect: &str, obstacle: &str| {
            format!(
                "{effect}, because {limit} can't be enforced: {obstacle}; to serve everyone, {remedy}"
            )
        };
        let reason = Reason::SourceRangesUnenforceable;
        findings.push(match gap {
            EnforcementGap::Open(obstacle) | EnforcementGap::Unknown(obstacle) if is_ignored => {
                Reason::SourceRangesIgnored.because(format!("{limit} are not enforced: {obstacle}"))
            }
            EnforcementGap::Open(obstacle) if vip.family == IpFamily::V6 && vips.len() > 1 => {
                is_ipv6_closed = true;
                let finding = reason.because(cause("the IPv6 address is closed", &obstacle));
                findings.push(Finding { shuts_out_clients: !present.is_empty(), ..finding });
                continue;
            }
            EnforcementGap::Open(obstacle) => {
                reason.closes(cause("the Service is closed", &obstacle))
            }
            EnforcementGap::Unknown(obstacle) => {
                is_ipv6_closed |= was_ipv6_closed;
                reason.blocks(cause("nothing new is opened", &obstacle))
            }
        });
        break;
    }
    (Enforcement { leaves_out_unsecured, is_ipv6_closed }, findings)
}

fn unsecured(backend: &Backend) -> Finding {
    Reason::NodeSkipped.because(format!(
        "node {} is no member, because without a port with port security it would let everyone past the source ranges",
        backend.target.name
    ))
}

fn limit_and_remedy(cx: Context, vip: &Vip) -> (&'static str, String) {
    if vip.is_private(cx.spec) {
        let remedy = "add the source ranges 0.0.0.0/0 and ::/0".to_owned();
        return ("an internal Service's limits on its global IPv6 address", remedy);
    }
    let key = cx.spec.setting_names.ignore_source_ranges;
    (
        "the source ranges",
        format!("set {key}: \"true\", or ignore-source-ranges=true in cloud.conf"),
    )
}

/// The ports that get the traffic. None stands for a member whose port isn't known.
fn ports_behind_members<'a>(
    cx: Context<'a>,
    backends: &[&Backend<'a>],
    present: &[&Member],
) -> Vec<Option<&'a Port>> {
    if !backends.is_empty() {
        return backends.iter().map(|backend| backend.port).collect();
    }
    let is_member = |port: &&Port| present.iter().any(|member| port.has_address(member.address));
    cx.cloud.all_ports().filter(is_member).map(Some).collect()
}

fn gap(
    cx: Context,
    can: Capabilities,
    family: IpFamily,
    ranges: &[IpNet],
    ports: &[Option<&Port>],
) -> Option<EnforcementGap> {
    let obstacle = if !can.keeps_client_address {
        "this Octavia is older than API 2.12"
    } else if !cx.manages_group() {
        "the OVN provider needs manage-security-groups=true in cloud.conf for that"
    } else if !ports.iter().all(|port| port.is_some_and(Port::is_secured)) {
        "the OVN provider relies on security groups for that, and no node has a port with port security"
    } else {
        return gap_in_other_groups(cx, family, ranges, ports);
    };
    Some(EnforcementGap::Open(obstacle.to_owned()))
}

/// Where members see the client's address, any group on a server can let a client in.
fn gap_in_other_groups(
    cx: Context,
    family: IpFamily,
    ranges: &[IpNet],
    ports: &[Option<&Port>],
) -> Option<EnforcementGap> {
    let cluster_groups = &cx.cloud.server_ports.groups;
    let subnets = cx.cloud.server_ports.subnets.iter().filter_map(|id| cx.referenced.subnet(id));
    let allowed = subnets.map(|it| &it.cidr).chain(&cx.spec.firewall.pod_ranges).chain(ranges);
    let allowed = IpNet::aggregate(&allowed.copied().collect());
    let is_wider = |rule: &IngressRule| {
        let is_within_cluster = matches!(&rule.remote, Some(RemoteGroup::SecurityGroup(id)) if cluster_groups.contains(id));
        IpFamily::of(rule.from.addr()) == family
            && !is_within_cluster
            && !allowed.iter().any(|range| range.contains(&rule.from))
    };

    let ours = cx.our_groups();
    let groups = ports.iter().flatten().flat_map(|port| &port.security_groups);
    let others: BTreeSet<_> = groups.filter(|id| ours.iter().all(|it| it.id != **id)).collect();
    for group in others.iter().filter_map(|id| cx.referenced.server_group(id)) {
        let rules = group.rules.iter().filter_map(|it| Some((&it.id, it.ingress.as_ref()?)));
        for (id, rule) in rules.filter(|(_, rule)| is_wider(rule)) {
            if let Some((_, port)) = cx.spec.member_ports().find(|it| rule.opens(it.0, it.1)) {
                return Some(EnforcementGap::Open(format!(
                    "rule {id} of the nodes' security group {:?} ({}) opens node port {port} to others too; narrow that rule to the nodes' subnet",
                    group.name, group.id
                )));
            }
        }
    }
    let unknown = others.iter().find(|id| cx.referenced.server_group(id).is_none())?;
    Some(EnforcementGap::Unknown(format!(
        "the rules of the nodes' security group {unknown} can't be read"
    )))
}
