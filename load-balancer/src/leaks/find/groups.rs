//! A security group has a Service's UID in its name, but nothing to say which cluster that was in.
//! The proof is a load balancer with the same UID, or that the group is on our nodes.

use openstack_client::network::{Port, SecurityGroupSummary};

use super::finder::{Finder, UnusedLoadBalancer, has_uid_tag};
use crate::{
    leaks::leak::{Leak, LeakKind, Next, SweepStep},
    naming::{group_cluster, group_description_for_cleanup, group_service},
};

impl<'a> Finder<'a> {
    /// The security groups that may be leaks, each with its Service's UID. Their ports must be read
    /// before they can be judged.
    pub fn unused_groups(&self) -> Vec<(&'a SecurityGroupSummary, &'a str)> {
        let unused = |group: &'a SecurityGroupSummary| {
            let service =
                group_service(&group.name).filter(|it| !self.in_use.uids.contains(*it))?;
            let is_marked = |load_balancer| {
                self.is_ours(load_balancer) == Some(true) && has_uid_tag(load_balancer, service)
            };
            let looks_ours = group_cluster(&group.description) == Some(&self.scope.name)
                || self.is_marked_by_cleanup(group)
                || self.load_balancers().any(is_marked);
            (looks_ours && !self.is_another_clusters(service)).then_some((group, service))
        };
        self.project.groups.iter().filter_map(unused).collect()
    }

    pub fn groups(&self, unused: &[UnusedLoadBalancer]) -> Vec<Leak> {
        let groups = self.unused_groups().into_iter();
        groups.map(|(group, service)| self.group(group, service, unused)).collect()
    }

    fn is_marked_by_cleanup(&self, group: &SecurityGroupSummary) -> bool {
        self.scope
            .id
            .as_deref()
            .is_some_and(|id| group.description == group_description_for_cleanup(id))
    }

    fn group(
        &self,
        group: &SecurityGroupSummary,
        service: &str,
        unused: &[UnusedLoadBalancer],
    ) -> Leak {
        let leak = Leak::new(LeakKind::SecurityGroup, &group.id, &group.name)
            .because("no Service has the UID in its name");
        let ports =
            self.project.ports.iter().filter(|port| port.security_groups.contains(&group.id));
        let ports: Vec<&Port> = ports.collect();
        if let Some(port) = ports.iter().find(|port| self.project.is_on_foreign_server(port)) {
            let device = &port.device_id;
            return leak.because(format!("but it is on {device}, which is not a known node"));
        }
        let is_on_nodes = !self.scope.is_destroyed
            && ports.iter().any(|port| self.project.is_on_our_server(port));
        let delete = SweepStep::DeleteGroup(
            group.id.clone(),
            ports.iter().map(|port| port.id.clone()).collect(),
        );
        match (unused.iter().find(|it| has_uid_tag(it.load_balancer, service)), &self.scope.id) {
            (Some(on), _) if on.is_proven() => leak
                .because(format!("the leaked load balancer {} has that UID", on.load_balancer.id))
                .proven(on.when_idle(delete)),
            (Some(on), _) => leak.because(format!(
                "load balancer {} has that UID, and is unproven",
                on.load_balancer.id
            )),
            _ if self.is_marked_by_cleanup(group) => leak
                .because("an earlier cleanup found it on this cluster's nodes")
                .proven(Next::Take(delete)),
            (None, Some(id)) if is_on_nodes => leak
                .because("it is on this cluster's nodes, and on no other server")
                .proven(Next::Take(SweepStep::DescribeGroup(
                    group.id.clone(),
                    group_description_for_cleanup(id),
                ))),
            _ => leak.because("it has this cluster's name, but another cluster may have that name"),
        }
    }
}
