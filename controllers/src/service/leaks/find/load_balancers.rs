//! A load balancer is proven ours by this cluster's mark, unless something else may be using it.

use std::collections::BTreeSet;

use openstack_client::{
    load_balancer::{Listener, LoadBalancer, Member, ProvisioningStatus},
    network::Port,
};

use super::{Abandoned, Finder, has_mark_of};
use crate::service::{
    leaks::{
        labels::{group_service, is_generated, is_named_for, marked_uid},
        leak::{Kind, Leak, Next, Step},
    },
    names::{Child, Marks},
};

impl<'a> Finder<'a> {
    /// Those whose listeners and members have to be read before they can be judged.
    pub fn marked_and_unused(&self) -> Vec<&'a LoadBalancer> {
        let is_wanted =
            |root: &&LoadBalancer| self.is_ours(root) == Some(true) && !self.is_used(root);
        self.load_balancers().filter(is_wanted).collect()
    }

    pub(super) fn abandoned(&self) -> Vec<Abandoned<'a>> {
        let looks_ours = |root: &LoadBalancer| {
            self.is_ours(root).unwrap_or_else(|| is_named_for(&root.name, &self.scope.name))
        };
        let unused = self.load_balancers().filter(|root| looks_ours(root) && !self.is_used(root));
        unused.map(|root| Abandoned { root, leak: self.judge(root) }).collect()
    }

    fn listeners_of(&self, root: &LoadBalancer) -> impl Iterator<Item = &'a Listener> {
        self.stock.listeners.iter().filter(|listener| listener.loadbalancers.contains(&root.id))
    }

    /// A guest's listeners count even if its tag on the load balancer has been lost.
    fn service_names(&self, root: &'a LoadBalancer) -> BTreeSet<&'a str> {
        let on_listeners = self.listeners_of(root).flat_map(|it| Marks(&it.tags).services());
        Marks(&root.tags).services().chain(on_listeners).chain([root.name.as_str()]).collect()
    }

    fn is_used(&self, root: &'a LoadBalancer) -> bool {
        let users = self.users;
        let vips = root.vips().map(|(address, _)| address);
        let mut addresses = self.addresses_on(root).map(|ip| ip.address).chain(vips);
        // A Service adopts by name only what has its own cluster's mark, or none.
        let names_count = !(self.scope.is_destroyed && self.is_ours(root) == Some(true));
        let is_a_name = |name: &&str| users.has_name(name, &self.scope.name);
        users.load_balancers.contains(&root.id)
            || root.tags.iter().filter_map(|tag| marked_uid(tag)).any(|it| users.uids.contains(&it))
            || addresses.any(|address| users.addresses.contains(&address))
            || (names_count && self.service_names(root).iter().any(is_a_name))
    }

    fn judge(&self, root: &'a LoadBalancer) -> Leak {
        let leak = Leak::new(Kind::LoadBalancer, &root.id, &root.name)
            .because("no Service has its name, ID or address, or a UID in its tags");
        if self.is_ours(root) != Some(true) {
            return leak.because(
                "it has this cluster's name but not its ID, and another cluster may have that name",
            );
        }
        let mut leak = leak.because("it is tagged with this cluster's ID");
        let doubts = self.doubts(root);
        if doubts.is_empty() {
            return leak.proven(self.removal(root));
        }
        leak.evidence.extend(doubts.iter().map(|doubt| format!("but {doubt}")));
        leak
    }

    /// Signs of users that this cluster's Services can't tell of.
    fn doubts(&self, root: &'a LoadBalancer) -> Vec<String> {
        let mut doubts = Vec::new();
        if Marks(&root.tags).clusters().count() > 1 {
            doubts.push("it has another cluster's ID too".to_owned());
        }
        if !is_generated(&root.name) {
            doubts.push("someone has renamed it".to_owned());
        }
        let is_foreign = |name: &&str| *name != root.name && !is_named_for(name, &self.scope.name);
        let guests = self.service_names(root).into_iter().filter(is_foreign);
        doubts.extend(guests.map(|name| format!("another cluster's Service shares it: {name}")));

        let is_added = |listener: &&Listener| {
            Marks(&listener.tags).services().next().is_none()
                && Child::Listener.index_in(&listener.name, &root.name).is_none()
        };
        doubts.extend(self.listeners_of(root).filter(is_added).map(|listener| {
            format!("someone else has added the listener on port {}", listener.protocol_port)
        }));

        // Guests leave no cluster's mark, and a copy of a cluster's etcd has that cluster's ID.
        let Some(members) = self.stock.members.get(&root.id) else {
            doubts.push("its members have not been read".to_owned());
            return doubts;
        };
        let stranger = members.iter().find_map(|it| Some((it.address, self.stranger_at(it)?)));
        doubts.extend(stranger.map(|(address, port)| {
            format!(
                "its member {address} is server {}, which exists and is not a known node",
                port.device_id
            )
        }));
        doubts
    }

    fn stranger_at(&self, member: &Member) -> Option<&'a Port> {
        let at_address = || self.stock.ports.iter().filter(|port| port.has_address(member.address));
        let is_on_subnet = |port: &&Port| {
            port.fixed_ips.iter().any(|ip| Some(&ip.subnet_id) == member.subnet_id.as_ref())
        };
        let has_it_floating = |port: &&Port| {
            let mut all = self.stock.floating_ips.iter();
            all.any(|ip| ip.address == member.address && ip.port.as_ref() == Some(&port.id))
        };
        // Networks can repeat addresses, but a member may also be routed to from its subnet.
        let is_local = at_address().any(|port| is_on_subnet(&port));
        at_address()
            .filter(|port| !is_local || is_on_subnet(port))
            .chain(self.stock.ports.iter().filter(has_it_floating))
            .find(|port| self.stock.nodes.is_strangers(port))
    }

    fn removal(&self, root: &LoadBalancer) -> Next {
        let (id, status) = (root.id.clone(), root.provisioning_status);
        if status.is_busy() {
            return Next::Wait(id, status);
        }
        // The parts of a load balancer in ERROR can't be deleted one by one.
        let cascade = self.scope.cascade_delete || status == ProvisioningStatus::Error;
        Next::Take(match (root.pools.first(), root.listeners.first()) {
            (Some(pool), _) if !cascade => Step::DeletePool(pool.clone()),
            (_, Some(listener)) if !cascade => Step::DeleteListener(listener.clone()),
            _ => Step::DeleteLoadBalancer { id, cascade },
        })
    }

    /// Holds a load balancer back while it is the proof for one of `others`.
    pub(super) fn in_turn(&self, Abandoned { root, leak }: Abandoned, others: &[Leak]) -> Leak {
        let rests_on_it = |other: &&Leak| match other.kind {
            Kind::FloatingIp => self.addresses_on(root).any(|ip| ip.id.as_str() == other.id),
            Kind::SecurityGroup => {
                group_service(&other.name).is_some_and(|it| has_mark_of(root, &it))
            }
            Kind::LoadBalancer | Kind::Secret => false,
        };
        let first = others.iter().filter(|other| other.next.is_some()).find(rests_on_it);
        match (&leak.next, first) {
            (Some(Next::Take(_)), Some(first)) => {
                Leak { next: Some(Next::After(first.kind)), ..leak }
            }
            _ => leak,
        }
    }
}
