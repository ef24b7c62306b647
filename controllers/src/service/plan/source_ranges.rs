//! Who may connect to a Service, and whether anything holds clients to that.

use std::{collections::BTreeSet, net::Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use openstack_client::{
    load_balancer::{ApiVersion, Listener, Member, Protocol},
    network::{IngressRule, Port, RemoteGroup},
};

use super::{
    Planner,
    backends::Backends,
    families::Stack,
    shape::{Capabilities, Shape},
};
use crate::{
    cluster::IpFamily,
    service::{
        annotations::{IGNORE_SOURCE_RANGES, Setting, Unreadable},
        finding::Reason,
        observed::Slot,
    },
};

const UNIQUE_LOCAL: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0xfc00, 0, 0, 0, 0, 0, 0, 0), 7);

pub fn everyone(family: IpFamily) -> IpNet {
    match family {
        IpFamily::V4 => Ipv4Net::default().into(),
        IpFamily::V6 => Ipv6Net::default().into(),
    }
}

fn is_within(range: &IpNet, ranges: &[IpNet]) -> bool {
    ranges.iter().any(|outer| outer.contains(range))
}

/// Why the source ranges of one family may not hold.
enum Gap {
    Open(String),
    /// The nodes have a group whose rules can't be read.
    Unknown(String),
}

impl Planner<'_> {
    /// Those of the families that are served. Never empty, which to Octavia means everyone.
    pub(super) fn source_ranges(&mut self, stacks: &[Stack]) -> Setting<Vec<IpNet>> {
        let mut ranges = self.desired.source_ranges.clone()?;
        if ranges.is_empty() {
            ranges = stacks.iter().flat_map(|stack| self.default_ranges(stack)).collect();
            ranges.sort();
        }
        let families: Vec<_> = stacks.iter().map(|stack| stack.family).collect();
        ranges.retain(|range| families.contains(&IpFamily::of(range.addr())));
        let has_none =
            |family: &&IpFamily| ranges.iter().all(|it| IpFamily::of(it.addr()) != **family);
        match families.iter().find(has_none) {
            Some(family) if ranges.is_empty() => {
                let cause = Reason::InvalidConfiguration.because(format!(
                    "the Service is closed, because the load balancer's address is {family} and none of the source ranges is; add an {family} range"
                ));
                self.report(cause.clone());
                self.close(cause);
                return Err(Unreadable);
            }
            Some(family) => self.report(Reason::SingleStack.because(format!(
                "none of the source ranges is {family}, so nobody may connect to the {family} address"
            ))),
            None => {}
        }
        Ok(ranges)
    }

    fn default_ranges(&self, stack: &Stack) -> Vec<IpNet> {
        if !stack.is_private(self.desired) {
            return vec![everyone(stack.family)];
        }
        let around = self.observed.surrounding_ranges.iter().copied();
        let near = around.chain(self.desired.pod_ranges()).filter(|it| it.addr().is_ipv6());
        IpNet::aggregate(&near.chain([UNIQUE_LOCAL.into()]).collect())
    }

    /// Closes what nothing can hold to `ranges`: IPv6 alone where that is enough, else the Service.
    /// `present` are the members that the Service has now.
    pub(super) fn require_enforcement(
        &mut self,
        can: Capabilities,
        stacks: &[Stack],
        ranges: &[IpNet],
        backends: &mut Backends,
        present: &[&Member],
    ) {
        let is_restricted = |stack: &&Stack| !ranges.contains(&everyone(stack.family));
        let mut restricted: Vec<_> = stacks.iter().filter(is_restricted).collect();
        if can.has(ApiVersion::ALLOWED_CIDRS) || restricted.is_empty() {
            return;
        }
        let is_ignored = self.desired.ignore_source_ranges;
        self.leave_out_unsecured(can, backends);
        restricted.sort_by_key(|stack| stack.family);
        let ports = self.member_ports(backends, present);
        let mut gaps: Vec<_> = restricted
            .into_iter()
            .filter_map(|stack| Some((stack, self.gap(can, stack.family, ranges, &ports)?)))
            .collect();
        gaps.sort_by_key(|(_, gap)| matches!(gap, Gap::Unknown(_)));
        for (stack, gap) in gaps {
            let (limit, remedy) = if stack.is_private(self.desired) {
                (
                    "an internal Service's limits on its global IPv6 address",
                    "add the source ranges 0.0.0.0/0 and ::/0".to_owned(),
                )
            } else {
                let key = IGNORE_SOURCE_RANGES.key;
                (
                    "the source ranges",
                    format!("set {key}: \"true\", or ignore-source-ranges=true in cloud.conf"),
                )
            };
            let cause = |effect: &str, obstacle: &str| {
                Reason::SourceRangesUnenforceable.because(format!(
                    "{effect}, because {limit} can't be enforced: {obstacle}; to serve everyone, {remedy}"
                ))
            };
            match gap {
                Gap::Open(obstacle) | Gap::Unknown(obstacle) if is_ignored => {
                    let message = format!("{limit} are not enforced: {obstacle}");
                    return self.report(Reason::SourceRangesIgnored.because(message));
                }
                Gap::Open(obstacle) if stack.family == IpFamily::V6 && stacks.len() > 1 => {
                    self.is_ipv6_closed = true;
                    let cause = cause("the IPv6 address is closed", &obstacle);
                    self.report(if present.is_empty() { cause } else { cause.closing() });
                }
                Gap::Open(obstacle) => {
                    return self.close(cause("the Service is closed", &obstacle));
                }
                Gap::Unknown(obstacle) => {
                    self.keep_ipv6_closed(stacks, present);
                    return self.refuse(cause("nothing new is opened", &obstacle));
                }
            }
        }
    }

    /// For ranges that can't be read. Members that were left out for the last ones stay out.
    pub(super) fn keep_enforcement(
        &mut self,
        can: Capabilities,
        stacks: &[Stack],
        backends: &mut Backends,
        present: &[&Member],
    ) {
        if !can.has(ApiVersion::ALLOWED_CIDRS) && !self.desired.ignore_source_ranges {
            self.leave_out_unsecured(can, backends);
            self.keep_ipv6_closed(stacks, present);
        }
    }

    fn leave_out_unsecured(&mut self, can: Capabilities, backends: &mut Backends) {
        if can.is_ovn && self.manages_group() && !self.desired.ignore_source_ranges {
            for node in backends.leave_out_unsecured() {
                self.report(Reason::NodeSkipped.because(format!(
                    "node {node} is no member, because without a port with port security it would let everyone past the source ranges"
                )));
            }
        }
    }

    fn keep_ipv6_closed(&mut self, stacks: &[Stack], present: &[&Member]) {
        self.is_ipv6_closed |= stacks.len() > 1
            && !present.is_empty()
            && present.iter().all(|member| member.address.is_ipv4());
    }

    /// The ports that get the traffic. None stands for a member whose port isn't known.
    fn member_ports<'p>(
        &'p self,
        backends: &Backends<'p>,
        present: &[&Member],
    ) -> Vec<Option<&'p Port>> {
        if !backends.nodes.is_empty() {
            return backends.nodes.iter().map(|node| node.port).collect();
        }
        let is_member =
            |port: &&Port| present.iter().any(|member| port.has_address(member.address));
        self.observed.ports.iter().filter(is_member).map(Some).collect()
    }

    fn gap(
        &self,
        can: Capabilities,
        family: IpFamily,
        ranges: &[IpNet],
        ports: &[Option<&Port>],
    ) -> Option<Gap> {
        let obstacle = if !can.is_ovn {
            "this Octavia is older than API 2.12"
        } else if !self.manages_group() {
            "the OVN provider needs manage-security-groups=true in cloud.conf for that"
        } else if !ports.iter().all(|port| port.is_some_and(Port::is_secured)) {
            "the OVN provider relies on security groups for that, and no node has a port with port security"
        } else {
            return self.gap_in_other_groups(family, ranges, ports);
        };
        Some(Gap::Open(obstacle.to_owned()))
    }

    /// OVN keeps the client's address, so any group on a node can let a client in.
    fn gap_in_other_groups(
        &self,
        family: IpFamily,
        ranges: &[IpNet],
        ports: &[Option<&Port>],
    ) -> Option<Gap> {
        let (desired, observed) = (self.desired, self.observed);
        let node_ports = observed.node_ports();
        let of_nodes = || desired.cluster_nodes.iter().flat_map(|node| node_ports.of(node));
        let own_groups: BTreeSet<_> = of_nodes().flat_map(|port| &port.security_groups).collect();
        let subnets = of_nodes().flat_map(|port| &port.fixed_ips).map(|ip| &ip.subnet_id);
        let subnets: BTreeSet<_> = subnets.collect();
        let subnets = subnets.into_iter().filter_map(|id| Some(observed.subnet(id)?.cidr));
        let allowed = subnets.chain(desired.pod_ranges()).chain(ranges.iter().copied());
        let allowed = IpNet::aggregate(&allowed.collect());
        let is_wider = |rule: &IngressRule| {
            let is_among_nodes = matches!(&rule.remote, Some(RemoteGroup::SecurityGroup(id)) if own_groups.contains(id));
            IpFamily::of(rule.from.addr()) == family
                && !is_among_nodes
                && !is_within(&rule.from, &allowed)
        };

        let ours = self.our_groups();
        let groups = ports.iter().flatten().flat_map(|port| &port.security_groups);
        let others: BTreeSet<_> = groups.filter(|id| ours.iter().all(|it| it.id != **id)).collect();
        for group in others.iter().filter_map(|id| observed.node_group(id)) {
            for (id, rule) in
                group.rules.iter().filter_map(|it| Some((&it.id, it.ingress.as_ref()?)))
            {
                let opened =
                    self.node_ports().find(|(protocol, port)| rule.opens(*protocol, *port));
                if let Some((_, port)) = opened.filter(|_| is_wider(rule)) {
                    return Some(Gap::Open(format!(
                        "rule {id} of the nodes' security group {:?} ({}) opens node port {port} to others too; narrow that rule to the nodes' subnet",
                        group.name, group.id
                    )));
                }
            }
        }
        let unknown = others.iter().find(|id| observed.node_group(id).is_none())?;
        Some(Gap::Unknown(format!(
            "the rules of the nodes' security group {unknown} can't be read"
        )))
    }

    /// Whether a listener takes every client of one family now.
    pub(super) fn admits_everyone(
        &self,
        shape: &Shape,
        listener: &Listener,
        family: IpFamily,
    ) -> bool {
        if shape.can.has(ApiVersion::ALLOWED_CIDRS) {
            let allowed = &listener.allowed_cidrs;
            return allowed.is_empty() || allowed.contains(&everyone(family));
        }
        let group = self.our_groups().first().copied().filter(|_| shape.can.is_ovn);
        let mut rules = group.iter().flat_map(|group| &group.rules).filter_map(|it| it.opening());
        !self.desired.ignore_source_ranges
            && (group.is_none() || rules.any(|rule| rule.from == everyone(family)))
    }

    /// Whether a listener's own `allowed_cidrs` take a client that the Service doesn't.
    pub(super) fn is_wider_than_asked(&self, shape: &Shape, listener: &Listener) -> bool {
        let Ok(asked) = &shape.source_ranges else { return false };
        let is_asked = |range: &IpNet| is_within(range, asked);
        shape.can.has(ApiVersion::ALLOWED_CIDRS)
            && listener.protocol != Protocol::Prometheus
            && match &listener.allowed_cidrs[..] {
                [] => {
                    !shape.families.iter().map(|family| everyone(*family)).all(|it| is_asked(&it))
                }
                allowed => !allowed.iter().all(is_asked),
            }
    }

    /// Says so before an internal Service's IPv6 address stops taking everyone.
    pub(super) fn report_private_ipv6<'l>(
        &mut self,
        stacks: &[Stack],
        shape: &Shape,
        mut listeners: impl Iterator<Item = &'l Listener>,
    ) {
        let is_on_a_port =
            |it: &Listener| shape.ports.iter().any(|port| port.asked.slot == Slot::of_listener(it));
        if stacks.iter().any(|stack| stack.is_private(self.desired))
            && self.closed.is_none()
            && !self.is_ipv6_closed
            && listeners.any(|it| is_on_a_port(it) && self.admits_everyone(shape, it, IpFamily::V6))
            && (shape.can.has(ApiVersion::ALLOWED_CIDRS) || !self.our_groups().is_empty())
        {
            let finding = Reason::ExposureNarrowed.because(
                "the Service is internal, so its global IPv6 address now takes only unique local addresses, the pod ranges, and the subnets of its network and router; to serve everyone, add the source ranges 0.0.0.0/0 and ::/0",
            );
            self.report(finding.closing());
        }
    }
}
