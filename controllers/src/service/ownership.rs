//! Decides which load balancer, if any, a Service may change. Names and annotations can be copied
//! from cluster to cluster, so they only nominate one; a mark or evidence has to prove it.

use std::{cmp::Reverse, collections::HashSet, net::IpAddr};

use openstack_client::{
    load_balancer::{ApiVersion, Listener, LoadBalancer, Member, ProvisioningStatus},
    network::{FloatingIp, Port},
};

use super::{
    annotations::{ADOPT, ID},
    desired::Desired,
    finding::{Finding, Reason},
    names::{Child, Marks, describe_one_service},
    observed::{Observed, PoolTree, Slot, Tree},
};

/// A Service's place on one load balancer.
#[derive(Debug, Clone, Copy)]
pub struct Standing<'a> {
    pub tree: &'a Tree,
    pub role: Role,
    pub proof: Proof,
    /// The Service's tag from before `--cluster-name` changed.
    pub former_name: Option<&'a str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Owner,
    Guest,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Proof {
    /// It has this Service's UID as a tag.
    Mark,
    /// It has this cluster's mark and this Service's name, or the UID as its name.
    Name,
    /// It sends traffic to one of our nodes, on this Service's node port.
    Member,
    /// It is on our nodes' network, and serves nobody else's.
    Network,
    /// A person has said so with the `adopt` annotation.
    Transfer,
    /// None yet: the Service asks to become a guest.
    Invitation,
}

#[derive(Debug)]
pub enum Resolution<'a> {
    /// `spares` are further load balancers of this Service, left by a create that was repeated.
    Found { standing: Standing<'a>, spares: Vec<Standing<'a>> },
    /// The Service has none, and may make one.
    Absent,
    /// One that may be ours is busy, so its members can't be examined.
    Undecided(&'a LoadBalancer),
    /// The Service names one that it may neither use nor replace.
    Refused(Finding),
}

enum Verdict<'a> {
    Ours(Standing<'a>),
    Undecided,
    Foreign,
}

pub fn resolve<'a>(desired: &Desired, observed: &'a Observed) -> Resolution<'a> {
    let is_claimed = |root: &LoadBalancer| desired.claimed_id() == Some(&root.id);
    let is_going = |root: &LoadBalancer| root.provisioning_status.is_going();
    let exists = |tree: &&Tree| tree.root.provisioning_status != ProvisioningStatus::Deleted;
    let (mut ours, mut invitation, mut undecided) = (Vec::new(), None, None);
    for tree in observed.load_balancers.iter().filter(exists) {
        match judge(desired, observed, tree, is_claimed(&tree.root)) {
            Verdict::Ours(standing) if standing.proof == Proof::Invitation => {
                invitation = Some(standing)
            }
            Verdict::Ours(standing) => ours.push(standing),
            Verdict::Undecided if is_claimed(&tree.root) || !is_going(&tree.root) => {
                undecided = Some(&tree.root)
            }
            Verdict::Undecided | Verdict::Foreign => {}
        }
    }

    // Beside one with our mark, one that merely has our name and network is a twin's.
    if ours.iter().any(|standing| standing.proof == Proof::Mark) {
        ours.retain(|standing| standing.proof != Proof::Network || is_claimed(&standing.tree.root));
    }
    ours.sort_by_key(|standing| {
        let root = &standing.tree.root;
        let failed = root.provisioning_status == ProvisioningStatus::Error;
        (
            is_going(root),
            Reverse((is_claimed(root), is_in_use(desired, observed, root))),
            failed,
            &root.created_at,
            &root.id,
        )
    });
    // The one that the Service names comes before a spare, and is worth waiting for.
    let is_recorded = |it: &Standing| {
        desired.claim.record.as_ref().is_some_and(|record| record.id == it.tree.root.id)
    };
    if let Some(root) = undecided.filter(|root| is_claimed(root) && !is_going(root))
        && !ours.iter().any(is_recorded)
    {
        return Resolution::Undecided(root);
    }
    let mut ours = ours.into_iter();
    if let Some(standing) = ours.next().or(invitation) {
        return Resolution::Found { standing, spares: ours.collect() };
    }
    if let Some(root) = undecided {
        return Resolution::Undecided(root);
    }
    let Some(id) = desired.claimed_id() else { return Resolution::Absent };
    match observed.load_balancers.iter().filter(exists).find(|tree| tree.root.id == *id) {
        Some(tree) if tree.root.project_id != observed.project => Resolution::Refused(Reason::NotOwned.because(format!(
            "load balancer {id} belongs to another project; correct or remove the annotation {}", ID.key
        ))),
        Some(_) => Resolution::Refused(Reason::NotOwned.because(format!(
            "load balancer {id} serves a Service of this name in another cluster, and is left as it is; set {}: \"true\" to transfer it to this one if that Service owns it, or remove the annotation {} to get a new one",
            ADOPT.key, ID.key
        ))),
        None if made_its_load_balancer(desired, observed) => Resolution::Absent,
        None => Resolution::Refused(Reason::LoadBalancerMissing.because(format!(
            "load balancer {id} doesn't exist in this project; correct the annotation {}, or remove it to get a new load balancer", ID.key
        ))),
    }
}

/// Whether clients may be reaching the load balancer, or other Services depend on it.
pub fn is_in_use(desired: &Desired, observed: &Observed, root: &LoadBalancer) -> bool {
    observed.floating_ip_on(root).is_some()
        || root.vips().any(|(vip, _)| desired.publishes(vip))
        || Marks(&root.tags).services().any(|tag| tag != desired.names.service && tag != root.name)
}

/// Whether we allocated a floating IP for this Service. Callers look only at those that are on
/// its VIP or that it has recorded, since another cluster's can have the same description.
pub fn allocated_for(desired: &Desired, observed: &Observed, ip: &FloatingIp) -> bool {
    observed.is_in_project(ip)
        && describe_one_service(&ip.description, &desired.names.description())
}

/// Whether the ID on the Service was written by a controller rather than chosen by a user.
pub fn made_its_load_balancer(desired: &Desired, observed: &Observed) -> bool {
    match &desired.claim.record {
        Some(record) => record.owner && Some(&record.id) == desired.claimed_id(),
        // Upstream keeps no record, but only an owner has a floating IP in its name.
        None => {
            let previous =
                desired.claim.address.and_then(|address| observed.floating_ip_at(address));
            previous.is_some_and(|ip| ip.port.is_none() && allocated_for(desired, observed, ip))
        }
    }
}

fn judge<'a>(desired: &Desired, observed: &Observed, tree: &'a Tree, claimed: bool) -> Verdict<'a> {
    let (names, root, marks) = (&desired.names, &tree.root, Marks(&tree.root.tags));
    if root.project_id != observed.project {
        return Verdict::Foreign;
    }
    let renamed = root.name != names.service && names.fits_any_cluster(&root.name);
    let owner = Standing {
        tree,
        role: Role::Owner,
        proof: Proof::Mark,
        former_name: renamed.then_some(&root.name),
    };
    let guest = Standing {
        tree,
        role: Role::Guest,
        proof: Proof::Mark,
        former_name: former_guest_name(desired, root),
    };
    let proven = |standing: Standing<'a>, proof| Verdict::Ours(Standing { proof, ..standing });
    let same_cluster = marks.is_of_cluster(observed.cluster.as_ref());
    let transfer = claimed && desired.claim.adopt;

    if marks.has(&names.owner_tag()) && same_cluster != Some(false) {
        return Verdict::Ours(owner);
    }
    if marks.has(&names.guest_tag(false)) || marks.has(&names.guest_tag(true)) {
        return Verdict::Ours(guest);
    }
    if root.name == names.legacy() {
        return proven(owner, Proof::Name);
    }
    // A guest can have the owner's name in another cluster. Its members say nothing of the owner.
    let has_namesake = marks.services().any(|tag| tag != root.name && names.fits_any_cluster(tag));
    if root.name == names.service || (renamed && claimed && !has_namesake) {
        if transfer {
            return proven(owner, Proof::Transfer);
        }
        if same_cluster == Some(true) && names.is_unique_in_cluster() {
            return proven(owner, Proof::Name);
        }
        if same_cluster != Some(false) && marks.owners().next().is_none() {
            if root.provisioning_status.is_busy() {
                return Verdict::Undecided;
            }
            // Had we replaced the one that the Service names, the new one would have our mark.
            let has_another =
                !claimed && desired.claimed_id().is_some() && observed.version >= ApiVersion::TAGS;
            // Its owner has taken its tag away, and this Service may just have left it as a guest.
            let is_abandoned =
                renamed && observed.version >= ApiVersion::TAGS && !marks.has(&root.name);
            match evidence(desired, observed, &owner) {
                Some(Proof::Network) if has_another || is_abandoned => {}
                Some(proof) => return proven(owner, proof),
                None => {}
            }
        }
    }
    // A guest with the owner's name could not tell its listeners from the owner's.
    if !claimed || root.name == names.service {
        return Verdict::Foreign;
    }
    if root.provisioning_status.is_busy() {
        return Verdict::Undecided;
    }

    let has_listeners = guest.listeners(desired).next().is_some();
    let evidence = evidence(desired, observed, &guest);
    match guest.former_name {
        Some(_) if evidence == Some(Proof::Member) => return proven(guest, Proof::Member),
        // Nothing says which mark is the former guest's, and while that stays both would serve.
        None if has_listeners && transfer && !marks.has_marked_guests() => {
            return proven(guest, Proof::Transfer);
        }
        None if has_listeners => {
            return evidence.map_or(Verdict::Foreign, |proof| proven(guest, proof));
        }
        None if marks.has(&names.service) => return proven(guest, Proof::Name),
        _ => {}
    }
    // We write the address only after joining, so with one this is a copy of the owner.
    if renamed && desired.claim.address.is_some() {
        return Verdict::Foreign;
    }
    proven(Standing { former_name: None, ..guest }, Proof::Invitation)
}

fn former_guest_name<'a>(desired: &Desired, root: &'a LoadBalancer) -> Option<&'a str> {
    let marks = Marks(&root.tags);
    let mut fitting =
        marks.services().filter(|tag| *tag != root.name && desired.names.fits_any_cluster(tag));
    let only = fitting.next().filter(|_| fitting.next().is_none());
    only.filter(|tag| *tag != desired.names.service)
}

fn evidence(desired: &Desired, observed: &Observed, standing: &Standing) -> Option<Proof> {
    let members = standing.members(desired);
    let node_ports = observed.node_ports();
    let our_ports: Vec<_> =
        desired.cluster_nodes.iter().flat_map(|node| node_ports.of(node)).collect();

    // Clusters on different networks can have the same addresses, so the subnet is compared too.
    let holds = |port: &Port, member: &Member| {
        port.has_address(member.address)
            && member
                .subnet_id
                .as_ref()
                .is_none_or(|subnet| port.fixed_ips.iter().any(|ip| ip.subnet_id == *subnet))
    };
    let our_ids: HashSet<_> = our_ports.iter().map(|port| &port.id).collect();
    let strangers: Vec<_> = observed
        .ports
        .iter()
        .filter(|port| !port.device_id.is_empty() && !our_ids.contains(&port.id))
        .collect();
    let is_strangers = |member: &Member| strangers.iter().any(|port| holds(port, member));

    // A node that we can't find in Neutron is known by its address alone.
    let unlocated = desired.cluster_nodes.iter().filter(|node| node_ports.of(node).is_empty());
    let unlocated: HashSet<IpAddr> = unlocated
        .flat_map(|node| &node.addresses)
        .filter_map(|entry| entry.address.parse().ok())
        .collect();
    let is_our_node = |member: &Member| {
        unlocated.contains(&member.address) || our_ports.iter().any(|port| holds(port, member))
    };
    let on_our_port = |member: &Member| {
        desired.service.spec.ports.iter().any(|port| port.node_port == Some(member.protocol_port))
    };

    if members.iter().any(|member| on_our_port(member) && is_our_node(member)) {
        return Some(Proof::Member);
    }
    let vip_network = standing.tree.root.vip_network_id.as_ref();
    let on_our_network = our_ports.iter().any(|port| Some(&port.network_id) == vip_network);
    // An owner that has left its guests behind can be told only by their members.
    let has_left = standing.role == Role::Owner && standing.listeners(desired).next().is_none();
    let all = || standing.tree.pools.iter().flat_map(|pool| &pool.members).collect();
    let concerned = if has_left { all() } else { members };
    (on_our_network && !concerned.into_iter().any(is_strangers)).then_some(Proof::Network)
}

impl<'a> Standing<'a> {
    /// The Service's tag, and the former one while a rename is under way.
    pub fn names<'s>(&'s self, desired: &'s Desired) -> impl Iterator<Item = &'s str> {
        [desired.names.service.as_str()].into_iter().chain(self.former_name)
    }

    /// The listeners that this Service may change.
    pub fn listeners(&self, desired: &Desired) -> impl Iterator<Item = &'a Listener> {
        self.tree.listeners.iter().filter(|listener| self.owns(desired, listener))
    }

    /// The pools behind those listeners.
    pub fn pools(&self, desired: &Desired) -> Vec<(Slot, &'a PoolTree)> {
        let pool = |listener| Some((Slot::of_listener(listener), self.tree.pool_of(listener)?));
        self.listeners(desired).filter_map(pool).collect()
    }

    pub fn members(&self, desired: &Desired) -> Vec<&'a Member> {
        self.pools(desired).into_iter().flat_map(|(_, pool)| &pool.members).collect()
    }

    pub fn owns(&self, desired: &Desired, listener: &Listener) -> bool {
        let marks = Marks(&listener.tags);
        if marks.services().next().is_some() {
            return self.names(desired).any(|name| marks.has(name));
        }
        let mut names = self.names(desired).chain([self.tree.root.name.as_str()]);
        let has_upstreams_name =
            names.any(|name| Child::Listener.index_in(&listener.name, name).is_some());
        let on_our_port = desired
            .service
            .spec
            .ports
            .iter()
            .any(|port| Slot::of_port(port) == Slot::of_listener(listener));
        self.role == Role::Owner
            && (has_upstreams_name || (listener.tags.is_empty() && on_our_port))
    }

    /// How many other Services use the load balancer.
    pub fn others(&self, desired: &Desired) -> usize {
        Marks(&self.tree.root.tags)
            .services()
            .filter(|tag| !self.names(desired).any(|name| name == *tag))
            .count()
    }
}
