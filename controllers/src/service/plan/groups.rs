//! The security group that lets a load balancer's traffic in to the nodes.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashSet},
};

use openstack_client::network::{IpProtocol, Opening, Port, SecurityGroup};

use super::{Planner, Stage, shape::Shape};
use crate::{
    cluster::Transport,
    service::{finding::Reason, step::Step},
};

impl<'a> Planner<'a> {
    pub(super) fn group(&mut self, shape: &Shape) {
        if self.settings.manage_security_groups != Some(true) {
            return self.delete_groups(self.our_groups());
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

        let wanted = self.openings(shape);
        let mut missing = wanted.clone().unwrap_or_default();
        // Neutron gives a new group rules that let everything out. They go before any port joins.
        let mut is_stale = |opening: Option<Opening>| {
            opening.is_none_or(|opening| !missing.remove(&opening) && wanted.is_some())
        };
        let stale: Vec<_> = group.rules.iter().filter(|rule| is_stale(rule.opening())).collect();
        if !missing.is_empty() {
            self.push(
                Stage::OpenGroup,
                Step::AddRules(group.id.clone(), missing.into_iter().collect()),
            );
        }
        stale
            .into_iter()
            .for_each(|rule| self.push(Stage::OpenGroup, Step::DeleteRule(rule.id.clone())));

        if shape.backends.nodes.is_empty() {
            return;
        }
        // A node is a member in each family, through one port.
        let mut staying = HashSet::new();
        let ports: Vec<_> = shape
            .backends
            .nodes
            .iter()
            .filter_map(|node| node.port)
            .filter(|port| port.is_secured() && staying.insert(&port.id))
            .collect();
        let joining: Vec<_> = ports
            .iter()
            .filter(|port| !port.security_groups.contains(&group.id))
            .map(|port| (*port).clone())
            .collect();
        if !joining.is_empty() {
            self.push(Stage::OpenGroup, Step::JoinGroup(group.id.clone(), joining));
        }
        // Any other port may be that of a node which can't be read.
        if self.desired.unreadable_nodes.is_empty() {
            self.leave_group(group, |port| !staying.contains(&port.id));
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
    fn openings(&mut self, shape: &Shape) -> Option<BTreeSet<Opening>> {
        let range = |id: &Option<_>| Some(self.observed.subnet(id.as_ref()?)?.cidr);
        let Some(subnets) = shape.backends.subnets.values().map(range).collect::<Option<Vec<_>>>()
        else {
            self.report(Reason::InvalidConfiguration.because(
                "the security group needs the range of the member subnet, which this project can't read; set member-subnet-id",
            ));
            return None;
        };
        let sources =
            if shape.can.is_ovn { shape.source_ranges.clone().ok()? } else { subnets.clone() };
        let spec = &self.desired.service.spec;
        let mut openings = BTreeSet::new();
        for port in &spec.ports {
            let protocol = match port.protocol {
                Transport::Tcp => IpProtocol::Tcp,
                Transport::Udp => IpProtocol::Udp,
                Transport::Sctp => IpProtocol::Sctp,
            };
            openings.extend(port.node_port.iter().flat_map(|&port| {
                sources.iter().map(move |&from| Opening { protocol, port, from })
            }));
        }
        if let Some(port) = spec.health_check_node_port {
            openings.extend(subnets.iter().map(|&from| Opening {
                protocol: IpProtocol::Tcp,
                port,
                from,
            }));
        }
        Some(openings)
    }
}
