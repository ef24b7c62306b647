//! A load balancer is proven ours by this cluster's mark, unless something else may be using it.

use std::collections::BTreeSet;

use openstack_client::{
    load_balancer::{Listener, LoadBalancer, Member},
    network::Port,
};

use super::finder::{Finder, UnusedLoadBalancer, has_uid_tag};
use crate::{
    leaks::leak::{Leak, LeakKind, Next},
    naming::{
        OwnershipTags, group_service, is_generated, is_generated_listener, is_named_for, marked_uid,
    },
    plan::deletion,
    step::{Action, DeleteReason},
};

impl<'a> Finder<'a> {
    /// The load balancers that have our cluster's tag and no Service. Their listeners and members
    /// must be read before they can be judged.
    pub fn marked_and_unused(&self) -> Vec<&'a LoadBalancer> {
        let is_wanted = |load_balancer: &&LoadBalancer| {
            self.is_ours(load_balancer) == Some(true) && !self.is_used(load_balancer)
        };
        self.load_balancers().filter(is_wanted).collect()
    }

    pub fn unused(&self) -> Vec<UnusedLoadBalancer<'a>> {
        let looks_ours = |load_balancer: &LoadBalancer| {
            self.is_ours(load_balancer)
                .unwrap_or_else(|| is_named_for(&load_balancer.name, &self.scope.name))
        };
        let unused = self
            .load_balancers()
            .filter(|load_balancer| looks_ours(load_balancer) && !self.is_used(load_balancer));
        unused
            .map(|load_balancer| UnusedLoadBalancer {
                load_balancer,
                leak: self.judge(load_balancer),
            })
            .collect()
    }

    fn listeners_of(&self, load_balancer: &LoadBalancer) -> impl Iterator<Item = &'a Listener> {
        self.project
            .listeners
            .iter()
            .filter(|listener| listener.loadbalancers.contains(&load_balancer.id))
    }

    /// A guest's listeners count even if its tag on the load balancer has been lost.
    fn service_names(&self, load_balancer: &'a LoadBalancer) -> BTreeSet<&'a str> {
        let on_listeners =
            self.listeners_of(load_balancer).flat_map(|it| OwnershipTags(&it.tags).services());
        OwnershipTags(&load_balancer.tags)
            .services()
            .chain(on_listeners)
            .chain([load_balancer.name.as_str()])
            .collect()
    }

    fn is_used(&self, load_balancer: &'a LoadBalancer) -> bool {
        let in_use = self.in_use;
        let vips = load_balancer.vips().map(|(address, _)| address);
        let mut addresses = self.addresses_on(load_balancer).map(|ip| ip.address).chain(vips);
        // A Service adopts by name only what has its own cluster's mark, or none.
        let names_count = !(self.scope.is_destroyed && self.is_ours(load_balancer) == Some(true));
        let is_a_name = |name: &&str| in_use.has_name(name, &self.scope.name);
        in_use.load_balancers.contains(&load_balancer.id)
            || load_balancer
                .tags
                .iter()
                .filter_map(|tag| marked_uid(tag))
                .any(|it| in_use.uids.contains(it))
            || addresses.any(|address| in_use.addresses.contains(&address))
            || (names_count && self.service_names(load_balancer).iter().any(is_a_name))
    }

    fn judge(&self, load_balancer: &'a LoadBalancer) -> Leak {
        let leak = Leak::new(LeakKind::LoadBalancer, &load_balancer.id, &load_balancer.name)
            .because("no Service has its name, ID or address, or a UID in its tags");
        if self.is_ours(load_balancer) != Some(true) {
            return leak.because(
                "it has this cluster's name but not its ID, and another cluster may have that name",
            );
        }
        let mut leak = leak.because("it is tagged with this cluster's ID");
        if let Some(old) = OwnershipTags(&load_balancer.tags).replaced()
            && self.load_balancers().any(|it| it.id.as_str() == old)
        {
            leak = leak.because(format!("it was made to replace load balancer {old}"));
        }
        let doubts = self.doubts(load_balancer);
        if let (Some(removal), []) = (self.removal(load_balancer), &doubts[..]) {
            return leak.proven(removal);
        }
        leak.evidence.extend(doubts.iter().map(|doubt| format!("but {doubt}")));
        leak
    }

    /// Reasons to think that something outside this cluster uses the load balancer.
    fn doubts(&self, load_balancer: &'a LoadBalancer) -> Vec<String> {
        let mut doubts = Vec::new();
        if OwnershipTags(&load_balancer.tags).clusters().count() > 1 {
            doubts.push("it has another cluster's ID too".to_owned());
        }
        if !is_generated(&load_balancer.name) {
            doubts.push("someone has renamed it".to_owned());
        }
        let is_foreign =
            |name: &&str| *name != load_balancer.name && !is_named_for(name, &self.scope.name);
        let guests = self.service_names(load_balancer).into_iter().filter(is_foreign);
        doubts.extend(guests.map(|name| format!("another cluster's Service shares it: {name}")));

        let is_added =
            |it: &&Listener| !is_generated_listener(it, [&*load_balancer.name].into_iter());
        doubts.extend(self.listeners_of(load_balancer).filter(is_added).map(|listener| {
            format!("someone else has added the listener on port {}", listener.protocol_port)
        }));

        // Guests leave no cluster's mark, and a copy of a cluster's etcd has that cluster's ID.
        let Some(tree) = self.project.trees.get(&load_balancer.id) else {
            doubts.push("its members have not been read".to_owned());
            return doubts;
        };
        let foreign_member =
            tree.members().find_map(|it| Some((it.address, self.foreign_port_at(it)?)));
        doubts.extend(foreign_member.map(|(address, port)| {
            format!(
                "its member {address} is server {}, which exists and is not a known node",
                port.device_id
            )
        }));
        doubts
    }

    fn foreign_port_at(&self, member: &Member) -> Option<&'a Port> {
        let at_address =
            || self.project.ports.iter().filter(|port| port.has_address(member.address));
        let is_on_subnet = |port: &&Port| {
            port.fixed_ips.iter().any(|ip| Some(&ip.subnet_id) == member.subnet_id.as_ref())
        };
        let has_it_floating = |port: &&Port| {
            let mut all = self.project.floating_ips.iter();
            all.any(|ip| ip.address == member.address && ip.port.as_ref() == Some(&port.id))
        };
        // Networks can repeat addresses, but a member may also be routed to from its subnet.
        let is_local = at_address().any(|port| is_on_subnet(&port));
        at_address()
            .filter(|port| !is_local || is_on_subnet(port))
            .chain(self.project.ports.iter().filter(has_it_floating))
            .find(|port| self.project.is_on_foreign_server(port))
    }

    /// The next step in deleting a load balancer. None if its listeners and pools weren't read.
    fn removal(&self, it: &LoadBalancer) -> Option<Next> {
        if it.provisioning_status.is_busy() {
            return Some(Next::Wait(it.id.clone(), it.provisioning_status));
        }
        let changes = deletion(
            self.project.trees.get(&it.id)?,
            self.scope.cascade_delete,
            DeleteReason::Unwanted,
        );
        Some(Next::Take(Action::Octavia(it.id.clone(), changes.into_iter().next()?).into()))
    }

    /// Holds a load balancer back while it is the proof for one of `others`.
    pub fn delay_while_needed_as_proof(
        &self,
        UnusedLoadBalancer { load_balancer, leak }: UnusedLoadBalancer,
        others: &[Leak],
    ) -> Leak {
        let rests_on_it = |other: &&Leak| match other.kind {
            LeakKind::FloatingIp => {
                self.addresses_on(load_balancer).any(|ip| ip.id.as_str() == other.id)
            }
            LeakKind::SecurityGroup => {
                group_service(&other.name).is_some_and(|it| has_uid_tag(load_balancer, it))
            }
            LeakKind::LoadBalancer | LeakKind::Secret | LeakKind::Route => false,
        };
        let first = others.iter().filter(|other| other.next.is_some()).find(rests_on_it);
        match (&leak.next, first) {
            (Some(Next::Take(_)), Some(first)) => {
                Leak { next: Some(Next::AfterDeleting(first.kind)), ..leak }
            }
            _ => leak,
        }
    }
}
