//! The security group that lets a load balancer's traffic in to the nodes.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashSet},
};

use ipnet::IpNet;
use openstack_client::{
    load_balancer::{LoadBalancer, Member},
    network::{IpProtocol, Opening, Port, SecurityGroup, SecurityRule},
};

use super::{Planner, Stage, shape::Shape};
use crate::{
    cluster::{IpFamily, Transport},
    service::{finding::Reason, step::Step},
};

impl<'a> Planner<'a> {
    pub(super) fn manages_group(&self) -> bool {
        self.observed.manages_group(self.desired, self.settings)
    }

    /// `members` are those that the Service has now.
    pub(super) fn group(&mut self, root: &LoadBalancer, shape: &Shape, members: &[&Member]) {
        if !self.manages_group() {
            return self.delete_groups(self.our_groups());
        }
        if self.settings.manage_security_groups.is_none() {
            self.report(Reason::KeyMissing.because(
                "the Service keeps its security group, because a missing manage-security-groups in cloud.conf deletes nothing; set it to true or false",
            ));
        }
        let mut groups = self.our_groups().into_iter();
        let Some(group) = groups.next() else {
            let names = &self.desired.names;
            return self.push(
                Stage::OpenGroup,
                Step::CreateGroup { name: names.group(), description: names.group_description() },
            );
        };
        self.delete_groups(groups.collect());

        let wanted = self.openings(root, shape, members);
        // Neutron gives a new group rules that let everything out. They go before any port joins.
        let is_stale = |rule: &&SecurityRule| match (rule.opening(), &wanted) {
            (Some(opening), Some(wanted)) => !wanted.contains(&opening),
            (opening, _) => opening.is_none(),
        };
        let stale = group.rules.iter().filter(is_stale).collect();
        self.replace_rules(group, stale, wanted.unwrap_or_default());

        if shape.backends.nodes.is_empty() {
            return;
        }
        // A node is a member in each family, through one port.
        let mut seen = HashSet::new();
        let ports = shape.backends.nodes.iter().filter_map(|node| node.port);
        let ports: Vec<_> =
            ports.filter(|port| port.is_secured() && seen.insert(&port.id)).collect();
        let joining: Vec<_> = ports
            .iter()
            .filter(|port| !port.security_groups.contains(&group.id))
            .map(|port| (*port).clone())
            .collect();
        if !joining.is_empty() {
            self.push(Stage::OpenGroup, Step::JoinGroup(group.id.clone(), joining));
        }
        // A node that has left the pools still has connections, which would hang without the group.
        let servers = self.desired.cluster_nodes.iter().filter_map(|node| node.server_id());
        let servers: HashSet<_> = servers.map(|id| id.to_string()).collect();
        self.leave_group(group, |port| !servers.contains(&port.device_id));
    }

    /// On OVN the group enforces the source ranges, so they narrow while Octavia is busy too.
    pub(super) fn narrow_group(&mut self, root: &LoadBalancer) {
        let (Some(&group), Ok(ranges)) = (self.our_groups().first(), &self.desired.source_ranges)
        else {
            return;
        };
        let is_too_wide = |opening: Opening| {
            self.node_ports().any(|it| it == (opening.protocol, opening.port))
                && !ranges.is_empty()
                && !ranges.iter().any(|range| range.contains(&opening.from))
        };
        let stale: Vec<_> =
            group.rules.iter().filter(|rule| rule.opening().is_some_and(is_too_wide)).collect();
        let has_family =
            |range: &&IpNet| root.vips().any(|(vip, _)| vip.is_ipv4() == range.addr().is_ipv4());
        let ranges: Vec<_> = ranges.iter().filter(has_family).copied().collect();
        let mut wanted = self.on_node_ports(&ranges);
        wanted.retain(|it| {
            stale.iter().filter_map(|rule| rule.opening()).any(|old| covers(&old, it))
        });
        self.replace_rules(group, stale, wanted);
    }

    /// The new rules come first, so that nobody who is asked for is dropped in between.
    fn replace_rules(
        &mut self,
        group: &SecurityGroup,
        stale: Vec<&SecurityRule>,
        wanted: BTreeSet<Opening>,
    ) {
        let present: BTreeSet<_> = group.rules.iter().filter_map(SecurityRule::opening).collect();
        let missing: Vec<_> = wanted.difference(&present).copied().collect();
        if !missing.is_empty() {
            self.push(Stage::OpenGroup, Step::AddRules(group.id.clone(), missing));
        }
        for rule in stale {
            let is_asked_for =
                rule.opening().is_some_and(|old| wanted.iter().any(|it| covers(it, &old)));
            self.push(
                Stage::OpenGroup,
                Step::DeleteRule { id: rule.id.clone(), narrows: !is_asked_for },
            );
        }
    }

    /// The one to keep comes first: one that is in use, else the oldest.
    pub(super) fn our_groups(&self) -> Vec<&'a SecurityGroup> {
        let (observed, name) = (self.observed, self.desired.names.group());
        let mut groups: Vec<_> =
            observed.groups.iter().filter(|group| group.name == name).collect();
        groups.sort_by_key(|group| {
            let in_use = observed.ports.iter().any(|port| port.security_groups.contains(&group.id));
            (Reverse(in_use), &group.created_at, &group.id)
        });
        groups
    }

    pub(super) fn delete_groups(&mut self, groups: Vec<&SecurityGroup>) {
        for group in groups {
            self.leave_group(group, |_| true);
            self.push(Stage::Tidy, Step::DeleteGroup(group.id.clone()));
        }
    }

    fn leave_group(&mut self, group: &SecurityGroup, leaves: impl Fn(&Port) -> bool) {
        let ports = self
            .observed
            .ports
            .iter()
            .filter(|port| port.security_groups.contains(&group.id) && leaves(port));
        let ports: Vec<_> = ports.cloned().collect();
        if !ports.is_empty() {
            self.push(Stage::Tidy, Step::LeaveGroup(group.id.clone(), ports));
        }
    }

    /// None if they can't be known, in which case the present ones stay.
    fn openings(
        &mut self,
        root: &LoadBalancer,
        shape: &Shape,
        members: &[&Member],
    ) -> Option<BTreeSet<Opening>> {
        let subnets = self.amphora_sources(root, shape, members);
        if subnets.is_empty() && !shape.backends.nodes.is_empty() {
            self.report(Reason::InvalidConfiguration.because(
                "the security group needs the range of the member subnet, which this project can't read; set member-subnet-id",
            ));
            return None;
        }
        let sources = if shape.can.is_ovn { shape.source_ranges.as_ref().ok()? } else { &subnets };
        let mut openings = self.on_node_ports(sources);
        if let Some(port) = self.desired.service.spec.health_check_node_port {
            let protocol = IpProtocol::Tcp;
            openings.extend(subnets.iter().map(|&from| Opening { protocol, port, from }));
        }
        Some(openings)
    }

    /// An amphora connects from its port on each member's subnet. Before Zed it has no second one
    /// on the VIP's network, and reaches that network's other subnets from the VIP's.
    fn amphora_sources(
        &self,
        root: &LoadBalancer,
        shape: &Shape,
        members: &[&Member],
    ) -> Vec<IpNet> {
        let wanted = shape.backends.nodes.iter().filter_map(|node| node.subnet.as_ref());
        let present = members.iter().filter_map(|member| member.subnet_id.as_ref());
        let ids: BTreeSet<_> = wanted.chain(present).collect();
        let subnets: Vec<_> = ids.into_iter().filter_map(|id| self.observed.subnet(id)).collect();
        let of_vips = root.vips().filter_map(|(_, id)| self.observed.subnet(id?)).filter(|vip| {
            !shape.can.is_ovn
                && self.desired.member_subnet == Ok(None)
                && subnets.iter().any(|subnet| subnet.network_id == vip.network_id)
        });
        let ranges = subnets.iter().copied().chain(of_vips).map(|subnet| subnet.cidr);
        ranges.filter(|range| shape.families.contains(&IpFamily::of(range.addr()))).collect()
    }

    fn on_node_ports(&self, sources: &[IpNet]) -> BTreeSet<Opening> {
        let openings =
            |(protocol, port)| sources.iter().map(move |&from| Opening { protocol, port, from });
        self.node_ports().flat_map(openings).collect()
    }

    pub(super) fn node_ports(&self) -> impl Iterator<Item = (IpProtocol, u16)> + use<'a> {
        self.desired.service.spec.ports.iter().filter_map(|port| {
            let protocol = match port.protocol {
                Transport::Tcp => IpProtocol::Tcp,
                Transport::Udp => IpProtocol::Udp,
                Transport::Sctp => IpProtocol::Sctp,
            };
            Some((protocol, port.node_port?))
        })
    }
}

/// Whether `outer` lets in everyone whom `inner` does.
fn covers(outer: &Opening, inner: &Opening) -> bool {
    (outer.protocol, outer.port) == (inner.protocol, inner.port) && outer.from.contains(&inner.from)
}
