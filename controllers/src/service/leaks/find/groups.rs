//! A security group has a Service's UID in its name, but nothing to say which cluster that was in.
//! The proof is a load balancer with the same UID, or that the group is on our nodes.

use openstack_client::network::{GroupLabel, Port};

use super::{Abandoned, Finder, has_mark_of};
use crate::{
    cluster::Uid,
    service::leaks::{
        labels::{condemned_group, group_cluster, group_service},
        leak::{Kind, Leak, Next, Step},
    },
};

impl<'a> Finder<'a> {
    /// Those whose ports have to be read before they can be judged.
    pub fn unused_groups(&self) -> Vec<(&'a GroupLabel, Uid)> {
        let unused = |group: &'a GroupLabel| {
            let service = group_service(&group.name).filter(|it| !self.users.uids.contains(it))?;
            let is_marked = |root| self.is_ours(root) == Some(true) && has_mark_of(root, &service);
            let looks_ours = group_cluster(&group.description) == Some(&self.scope.name)
                || self.is_condemned(group)
                || self.load_balancers().any(is_marked);
            (looks_ours && !self.is_another_clusters(&service)).then_some((group, service))
        };
        self.stock.groups.iter().filter_map(unused).collect()
    }

    pub(super) fn groups(&self, abandoned: &[Abandoned]) -> Vec<Leak> {
        let unused = self.unused_groups().into_iter();
        unused.map(|(group, service)| self.group(group, &service, abandoned)).collect()
    }

    fn is_condemned(&self, group: &GroupLabel) -> bool {
        self.scope.id.as_ref().is_some_and(|id| group.description == condemned_group(id))
    }

    fn group(&self, group: &GroupLabel, service: &Uid, abandoned: &[Abandoned]) -> Leak {
        let leak = Leak::new(Kind::SecurityGroup, &group.id, &group.name)
            .because("no Service has the UID in its name");
        let nodes = &self.stock.nodes;
        let ports = self.stock.ports.iter().filter(|port| port.security_groups.contains(&group.id));
        let ports: Vec<&Port> = ports.collect();
        if let Some(port) = ports.iter().find(|port| nodes.is_strangers(port)) {
            let device = &port.device_id;
            return leak.because(format!("but it is on {device}, which is not a known node"));
        }
        let is_on_nodes = !self.scope.is_destroyed && ports.iter().any(|port| nodes.own(port));
        let delete =
            Step::DeleteGroup(group.id.clone(), ports.iter().map(|port| port.id.clone()).collect());
        match (abandoned.iter().find(|it| has_mark_of(it.root, service)), &self.scope.id) {
            (Some(on), _) if on.is_proven() => leak
                .because(format!("the leaked load balancer {} has that UID", on.root.id))
                .proven(on.once_settled(delete)),
            (Some(on), _) => {
                leak.because(format!("load balancer {} has that UID, and is unproven", on.root.id))
            }
            _ if self.is_condemned(group) => leak
                .because("an earlier cleanup found it on this cluster's nodes")
                .proven(Next::Take(delete)),
            (None, Some(id)) if is_on_nodes => leak
                .because("it is on this cluster's nodes, and on no other server")
                .proven(Next::Take(Step::DescribeGroup(group.id.clone(), condemned_group(id)))),
            _ => leak.because("it has this cluster's name, but another cluster may have that name"),
        }
    }
}
