//! The security group that lets a load balancer's traffic in to the servers.

use std::collections::{BTreeSet, HashSet};

use ipnet::IpNet;
use openstack_client::{
    load_balancer::LoadBalancer,
    network::{IpFamily, IpProtocol, Port, PortRule, SecurityGroup, SecurityRule, Subnet},
};

use super::{changes::Changes, update_context::UpdateContext};
use crate::{
    context::Context,
    finding::{Finding, Reason},
    spec::Unreadable,
    step::{Action, Goal, ListenerPorts, Priority, Step},
};

/// During a replacement, the group lets in the traffic of both load balancers.
pub fn plan(update: UpdateContext, standby: Option<UpdateContext>) -> Changes {
    let (cx, groups) = (update.cx, update.cx.our_groups());
    if !cx.manages_group() {
        return delete(cx, &groups);
    }
    let mut changes = Changes::none();
    if cx.spec.firewall.manage_group.is_none() {
        changes += Reason::KeyMissing.because(
            "the Service keeps its security group, because a missing manage-security-groups in cloud.conf deletes nothing; set it to true or false",
        );
    }
    let Some((group, duplicates)) = groups.split_first() else {
        let (name, description) = (cx.spec.names.group(), cx.spec.names.group_description());
        let create = Step::new(Priority::Firewall, Action::CreateGroup { name, description });
        return changes + create.achieving([Goal::RulesAdded, Goal::GroupJoined]);
    };
    let updates: Vec<_> = [update].into_iter().chain(standby).collect();
    changes
        + delete(cx, duplicates)
        + rules(&updates, group)
        + group_membership(cx, &updates, group)
}

fn rules(updates: &[UpdateContext], group: &SecurityGroup) -> Changes {
    let wanted: Result<Vec<_>, _> = updates.iter().map(|it| wanted_rules(*it)).collect();
    // Neutron gives a new group rules that let everything out. They go before any port joins.
    let wanted: BTreeSet<_> = match wanted {
        Ok(wanted) => wanted.into_iter().flatten().collect(),
        Err(problem) => {
            let foreign = group.rules.iter().filter(|rule| rule.port_rule().is_none());
            return replace_rules(group, foreign.collect(), &BTreeSet::new(), |_| false) + problem;
        }
    };
    let stale =
        group.rules.iter().filter(|it| it.port_rule().is_none_or(|it| !wanted.contains(&it)));
    let direct = updates.iter().filter(|it| it.wanted.can.keeps_client_address);
    let ports: Vec<_> = direct.flat_map(|it| member_ports(*it)).collect();
    let admits_clients = |rule: &SecurityRule| {
        let opens = |&(protocol, port): &_| {
            rule.ingress.as_ref().is_some_and(|it| it.opens(protocol, port))
        };
        ports.iter().any(opens)
    };
    replace_rules(group, stale.collect(), &wanted, admits_clients)
}

/// An error if they can't be known, with a finding unless the spec has one already.
fn wanted_rules(update: UpdateContext) -> Result<BTreeSet<PortRule>, Option<Finding>> {
    let UpdateContext { cx, wanted, .. } = update;
    let subnets = load_balancer_sources(update);
    if subnets.is_empty() && !wanted.backends.is_empty() {
        return Err(Some(Reason::InvalidConfiguration.because(
            "the security group needs the range of the member subnet, which this project can't read; set member-subnet-id",
        )));
    }
    let sources = match &wanted.source_ranges {
        _ if !wanted.can.keeps_client_address => &subnets,
        Ok(ranges) => ranges,
        Err(Unreadable) => return Err(None),
    };
    let health_check = cx.spec.firewall.health_check_port.map(|port| (IpProtocol::Tcp, port));
    let mut all = port_rules(&member_ports(update), sources);
    all.extend(port_rules(health_check.as_slice(), &subnets));
    Ok(all)
}

fn member_ports(update: UpdateContext) -> Vec<(IpProtocol, u16)> {
    let listeners = update.wanted.listeners.iter().map(|it| it.spec);
    listeners.filter_map(|it| Some((it.port.protocol, it.pool.member_port?))).collect()
}

/// Narrows the group to the source ranges, which needn't wait while Octavia is busy.
pub fn narrow(cx: Context, load_balancer: &LoadBalancer, has_standby: bool) -> Changes {
    let (groups, ports) = (cx.our_groups(), Vec::from_iter(cx.spec.member_ports()));
    let (Some(group), Ok(ranges)) = (groups.first(), &cx.spec.firewall.source_ranges) else {
        return Changes::none();
    };
    // A standby amphora connects from the servers' subnet, which hasn't been read.
    let is_for_standby = |from: IpNet| {
        has_standby && from.prefix_len() > 0 && cx.spec.backends.all.has_address_in(from)
    };
    let is_too_wide = |rule: PortRule| {
        ports.contains(&(rule.protocol, rule.port))
            && !ranges.is_empty()
            && !ranges.iter().any(|range| range.contains(&rule.from))
            && !is_for_standby(rule.from)
    };
    let stale: Vec<_> =
        group.rules.iter().filter(|it| it.port_rule().is_some_and(is_too_wide)).collect();
    let has_vip_for = |range: &IpNet| {
        load_balancer.vips().any(|(vip, _)| vip.is_ipv4() == range.addr().is_ipv4())
    };
    let mut wanted = BTreeSet::new();
    for old in stale.iter().filter_map(|rule| rule.port_rule()) {
        let within = ranges.iter().filter(|range| has_vip_for(range) && old.from.contains(*range));
        wanted.extend(within.map(|&from| PortRule { from, ..old }));
    }
    replace_rules(group, stale, &wanted, |_| true)
}

/// The new rules come first, so that nobody who is asked for is dropped in between.
fn replace_rules(
    group: &SecurityGroup,
    stale: Vec<&SecurityRule>,
    wanted: &BTreeSet<PortRule>,
    admits_clients: impl Fn(&SecurityRule) -> bool,
) -> Changes {
    let present: BTreeSet<_> = group.rules.iter().filter_map(SecurityRule::port_rule).collect();
    let missing: Vec<_> = wanted.difference(&present).copied().collect();
    let would_make_room = stale.len() >= missing.len();
    let add = (!missing.is_empty()).then(|| {
        let add = Action::AddRules(group.id.clone(), missing);
        // The new rules may be meant for an internal address, so they wait until the floating IP is
        // detached.
        Step::new(Priority::Firewall, add)
            .achieving([Goal::RulesAdded])
            .needing([Goal::Narrowed(ListenerPorts::All), Goal::Closed])
    });
    let delete = |rule: &SecurityRule| {
        let step = Step::new(Priority::Firewall, Action::DeleteRule(rule.id.clone()));
        if !rule.port_rule().is_some_and(|old| is_covered(old, wanted)) {
            let narrows = admits_clients(rule).then_some(Goal::Narrowed(ListenerPorts::All));
            step.achieving([Goal::RulesRemoved]).achieving(narrows)
        } else if would_make_room {
            Step { makes_room_for: Some(Goal::RulesAdded), ..step }
        } else {
            step.needing([Goal::RulesAdded])
        }
    };
    Changes::from(add) + stale.into_iter().map(delete).collect::<Changes>()
}

/// Whether one of `wanted` lets in everyone whom `old` does.
fn is_covered(old: PortRule, wanted: &BTreeSet<PortRule>) -> bool {
    let mut ranges = std::iter::successors(Some(old.from), IpNet::supernet);
    ranges.any(|from| wanted.contains(&PortRule { from, ..old }))
}

fn port_rules(ports: &[(IpProtocol, u16)], sources: &[IpNet]) -> BTreeSet<PortRule> {
    let to =
        |&(protocol, port): &_| sources.iter().map(move |&from| PortRule { protocol, port, from });
    ports.iter().flat_map(to).collect()
}

/// The ranges that the load balancer's own traffic comes from. An amphora connects from its port on
/// each member's subnet. For another subnet of the VIP's network it uses the VIP's subnet, if the
/// members name no subnet or Octavia is older than Zed.
fn load_balancer_sources(update: UpdateContext) -> Vec<IpNet> {
    let UpdateContext { cx, ownership, wanted, .. } = update;
    let of_backends = wanted.backends.iter().filter_map(|backend| backend.subnet.as_ref());
    let of_members = ownership.members().filter_map(|member| member.subnet_id.as_ref());
    let ids: BTreeSet<_> = of_backends.chain(of_members).collect();
    let mut subnets: Vec<_> = ids.into_iter().filter_map(|id| cx.referenced.subnet(id)).collect();
    // While member-subnet-id can't be used, the members stay as they were without it.
    let mut chosen = cx.spec.backends.subnet.iter().flatten();
    let is_chosen = chosen.any(|id| {
        cx.referenced.subnet(id).is_some_and(|it| wanted.families.contains(&it.family()))
    });
    let some_name_no_subnet = ownership.members().any(|member| member.subnet_id.is_none());
    let is_source = |vip: &&Subnet| {
        some_name_no_subnet
            || (!is_chosen && subnets.iter().any(|it| it.network_id == vip.network_id))
    };
    if wanted.can.plugs_member_subnets {
        let of_vips = update.load_balancer().vips().filter_map(|(_, id)| cx.referenced.subnet(id?));
        subnets.extend(of_vips.filter(is_source).collect::<Vec<_>>());
    }
    let ranges = subnets.into_iter().map(|subnet| subnet.cidr);
    ranges.filter(|range| wanted.families.contains(&IpFamily::of(range.addr()))).collect()
}

fn group_membership(cx: Context, updates: &[UpdateContext], group: &SecurityGroup) -> Changes {
    let members = || updates.iter().flat_map(|it| &it.wanted.backends);
    if members().next().is_none() {
        return Changes::none();
    }
    // A server is a member in each family, through one port.
    let mut seen = HashSet::new();
    let ports = members().filter_map(|backend| backend.port);
    let joining = ports.filter(|it| it.is_secured() && !it.security_groups.contains(&group.id));
    let joining: Vec<_> = joining.filter(|port| seen.insert(&port.id)).cloned().collect();
    let join = (!joining.is_empty()).then(|| {
        let step = Step::new(Priority::Firewall, Action::JoinGroup(group.id.clone(), joining));
        step.achieving([Goal::GroupJoined]).needing([Goal::RulesRemoved, Goal::Closed])
    });
    // A server that has left the pools still has connections, which would hang without the group.
    // Any other port may belong to a server about which nothing is known.
    let backends = &cx.spec.backends;
    let has_gone =
        |port: &Port| backends.unknown.is_empty() && !backends.all.has_device(&port.device_id);
    Changes::from(join) + leave(cx, group, has_gone)
}

pub fn delete(cx: Context, groups: &[&SecurityGroup]) -> Changes {
    let delete = |group: &&SecurityGroup| {
        // A duplicate may be what lets the traffic in until the first group does.
        let first_works = [Goal::RulesAdded, Goal::GroupJoined];
        let leave = leave(cx, group, |_| true).map(|step| step.needing(first_works));
        let delete = Step::new(Priority::Tidy, Action::DeleteGroup(group.id.clone()));
        Changes::from(leave) + delete.needing([Goal::GroupLeft])
    };
    groups.iter().map(delete).collect()
}

fn leave(cx: Context, group: &SecurityGroup, leaves: impl Fn(&Port) -> bool) -> Option<Step> {
    let ports =
        cx.cloud.ports.iter().filter(|it| it.security_groups.contains(&group.id) && leaves(it));
    let ports: Vec<_> = ports.cloned().collect();
    (!ports.is_empty()).then(|| {
        Step::new(Priority::Tidy, Action::LeaveGroup(group.id.clone(), ports))
            .achieving([Goal::GroupLeft])
    })
}
