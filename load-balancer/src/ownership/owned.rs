//! How much of one load balancer is a Service's, and what proves it.

use std::{collections::HashSet, sync::Arc};

use openstack_client::{
    ListenerId,
    load_balancer::{Listener, LoadBalancer, Member},
};

use crate::{
    naming::{OwnershipTags, is_generated_listener},
    resources::{ListenerPort, LoadBalancerTree, PoolTree},
    spec::LoadBalancerSpec,
};

#[derive(Debug, Clone)]
pub struct Ownership {
    pub tree: Arc<LoadBalancerTree>,
    pub role: Role,
    pub proof: Proof,
    name: String,
    /// The Service's tag from before the cluster's name changed.
    pub former_name: Option<String>,
    listeners: HashSet<ListenerId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Owner,
    /// The Service shares a load balancer that it didn't create (`load-balancer-id`), and owns only
    /// its listeners.
    Guest,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Proof {
    /// The load balancer has the Service's UID as a tag.
    Tag,
    /// It has the cluster's tag and the Service's name, or the UID as its name.
    Name,
    /// It sends traffic to one of our servers, on one of the Service's member ports.
    Member,
    /// It is on our servers' network, and serves nobody else's.
    Network,
    /// A person has asked to adopt it.
    Transfer,
    /// No proof yet: the Service has only asked to share the load balancer.
    Joining,
}

impl Ownership {
    pub(super) fn new(
        spec: &LoadBalancerSpec,
        tree: &Arc<LoadBalancerTree>,
        role: Role,
        former_name: Option<&str>,
    ) -> Self {
        let name = &spec.names.load_balancer;
        let names = || [name.as_str()].into_iter().chain(former_name);
        let is_ours = |listener: &&Listener| {
            let tags = OwnershipTags(&listener.tags);
            if tags.services().next().is_some() {
                return names().any(|name| tags.has(name));
            }
            let is_untagged_on_our_port =
                listener.tags.is_empty() && spec.has_listener_on(ListenerPort::of(listener));
            let names = names().chain([tree.load_balancer.name.as_str()]);
            role == Role::Owner
                && (is_generated_listener(listener, names) || is_untagged_on_our_port)
        };
        Self {
            listeners: tree.listeners.iter().filter(is_ours).map(|it| it.id.clone()).collect(),
            tree: tree.clone(),
            role,
            proof: Proof::Joining,
            name: name.clone(),
            former_name: former_name.map(str::to_owned),
        }
    }

    pub fn load_balancer(&self) -> &LoadBalancer {
        &self.tree.load_balancer
    }

    /// The Service's tag, and the former one while a rename is under way.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str()].into_iter().chain(self.former_name.as_deref())
    }

    pub fn is_former_name(&self, tag: &str) -> bool {
        self.former_name.as_deref() == Some(tag)
    }

    pub fn owns(&self, listener: &Listener) -> bool {
        self.listeners.contains(&listener.id)
    }

    /// The listeners that the Service may change.
    pub fn listeners(&self) -> impl Iterator<Item = &Listener> {
        self.tree.listeners.iter().filter(|listener| self.owns(listener))
    }

    /// The pools behind those listeners.
    pub fn pools(&self) -> impl Iterator<Item = (ListenerPort, &PoolTree)> {
        self.listeners().filter_map(|it| Some((ListenerPort::of(it), self.tree.pool_of(it)?)))
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.pools().flat_map(|(_, pool)| &pool.members)
    }

    /// Whether neither the port's listener nor the load balancer is disabled.
    pub fn is_open(&self, port: ListenerPort) -> bool {
        self.load_balancer().admin_state_up
            && self.tree.listener_on(port).is_some_and(|it| it.admin_state_up)
    }

    /// How many other Services use the load balancer.
    pub fn other_services(&self) -> usize {
        let tags = OwnershipTags(&self.load_balancer().tags).services();
        tags.filter(|tag| self.names().all(|name| name != *tag)).count()
    }

    pub fn is_sole_owner(&self) -> bool {
        self.role == Role::Owner && self.other_services() == 0
    }
}
