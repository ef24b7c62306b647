//! The members of each pool.

use std::collections::HashMap;

use openstack_client::{
    LoadBalancerId, PoolId,
    load_balancer::{Member, MemberFields, NewMember, ProvisioningStatus, requests_for},
};

use super::{
    Planner, Stage,
    backends::Backend,
    if_changed,
    shape::{PortShape, Shape},
};
use crate::{
    cluster::IpFamily,
    service::{
        names,
        observed::{Part, PoolTree, Slot, comes_or_goes},
        step::{Change, Step},
    },
};

/// What it takes to make a pool's members the wanted ones.
#[derive(Default)]
struct Diff<'t> {
    /// All that are wanted, as a batch sends them.
    all: Vec<NewMember>,
    /// Those of them that are new or wrong, and for the latter what to correct.
    changed: Vec<(NewMember, Option<(&'t Member, MemberFields)>)>,
    leaving: Vec<&'t Member>,
}

impl Planner<'_> {
    /// `present` gives the health check port when the monitor's settings can't be read.
    pub(super) fn new_members(
        &self,
        shape: &Shape,
        port: &PortShape,
        present: &[Member],
    ) -> Vec<NewMember> {
        let Some(node_port) = port.asked.node_port else { return Vec::new() };
        let monitor_port = match &port.check {
            Ok(check) => check.as_ref().and_then(|check| check.port),
            Err(_) => present.iter().find_map(|member| member.monitor_port),
        };
        let member = |node: &Backend| NewMember {
            address: node.address,
            protocol_port: node_port,
            subnet_id: node.subnet_to_plug(shape.can).cloned(),
            fields: MemberFields {
                name: Some(if self.settings.serial_calls {
                    names::serial_member(node.name(), node.address, node_port)
                } else {
                    node.name().to_owned()
                }),
                monitor_port: monitor_port.map(Some),
                ..MemberFields::default()
            },
        };
        let mut members: Vec<_> = shape.backends.nodes.iter().map(member).collect();
        for kept in present.iter().filter(|member| self.is_of_unreadable_node(member)) {
            if members.iter().all(|member| member.address != kept.address) {
                members.push(as_it_is(kept));
            }
        }
        members
    }

    fn is_of_unreadable_node(&self, member: &Member) -> bool {
        self.desired.unreadable_nodes.iter().any(|node| {
            member.name == *node.name
                || member.name
                    == names::serial_member(&node.name, member.address, member.protocol_port)
        })
    }

    pub(super) fn members(
        &mut self,
        on: &LoadBalancerId,
        shape: &Shape,
        port: &PortShape,
        tree: &PoolTree,
    ) {
        let (pool, slot) = (&tree.pool.id, port.asked.slot);
        let wanted = if shape.backends.nodes.is_empty() {
            self.surviving_members(shape, tree)
        } else {
            self.new_members(shape, port, &tree.members)
        };
        let is_resent =
            tree.members.iter().any(is_stuck) && self.may_resend(Part::Members(pool.clone()));
        let diff = Diff::new(&tree.members, wanted, self.settings.serial_calls, is_resent);
        let narrows = diff.leaving.iter().any(|it| shape.backends.unguarded.contains(&it.address));
        let changes = if diff.changed.is_empty() && diff.leaving.is_empty() {
            Vec::new()
        } else if self.settings.serial_calls {
            diff.one_by_one(pool, slot)
        } else if requests_for(&diff.all) == 1 {
            vec![diff.in_one_batch(pool, slot, tree.members.len())]
        } else if shape.can.additive_batches() {
            diff.in_additive_batches(pool, slot)
        } else {
            diff.one_by_one(pool, slot)
        };
        let stage = match &tree.members[..] {
            _ if narrows => Stage::Withdraw,
            // The address waits for an empty pool, but not for nodes that keep coming and going.
            [] => Stage::Build,
            _ => Stage::Members,
        };
        changes.into_iter().for_each(|change| self.push(stage, Step::Octavia(on.clone(), change)));
    }

    /// With no node to follow, members stay while their servers exist. The address of one that is
    /// gone can go to anybody's server, which would then get the Service's traffic.
    fn surviving_members(&self, shape: &Shape, tree: &PoolTree) -> Vec<NewMember> {
        let (nodes, observed) = (&self.desired.cluster_nodes, self.observed);
        let survives = |member: &Member| {
            let Some(servers) = &observed.member_servers else { return true };
            let address = member.address.to_string();
            let is_its_server = |id: &String| {
                nodes.iter().any(|node| node.server_id().is_some_and(|it| it.as_str() == id))
                    || servers.get(id).is_some_and(|name| names::is_member_for(&member.name, name))
            };
            let mut ports = observed.ports.iter().filter(|port| port.has_address(member.address));
            nodes.iter().flat_map(|node| &node.addresses).any(|entry| entry.address == address)
                || self.is_of_unreadable_node(member)
                || ports.any(|port| is_its_server(&port.device_id))
        };
        let is_served = |member: &&Member| shape.families.contains(&IpFamily::of(member.address));
        tree.members.iter().filter(is_served).filter(|it| survives(it)).map(as_it_is).collect()
    }
}

fn as_it_is(member: &Member) -> NewMember {
    NewMember {
        address: member.address,
        protocol_port: member.protocol_port,
        subnet_id: member.subnet_id.clone(),
        fields: MemberFields {
            name: Some(member.name.clone()),
            monitor_port: member.monitor_port.map(Some),
            ..MemberFields::default()
        },
    }
}

/// Pending members are planned against only once they have been waited for in vain.
fn is_stuck(member: &Member) -> bool {
    member.provisioning_status == ProvisioningStatus::Error
        || comes_or_goes(member.provisioning_status)
}

impl<'t> Diff<'t> {
    /// `is_resent` makes the members that are stuck count as wrong.
    fn new(present: &'t [Member], wanted: Vec<NewMember>, serial: bool, is_resent: bool) -> Self {
        let key = |member: &Member| (member.address, member.protocol_port);
        let mut stale: HashMap<_, _> = present.iter().map(|member| (key(member), member)).collect();
        let mut diff = Self::default();
        for mut new in wanted {
            match stale.remove(&(new.address, new.protocol_port)) {
                Some(member) => {
                    let mut fields = corrections(member, &new, serial);
                    if is_resent && is_stuck(member) {
                        fields.admin_state_up = Some(true);
                    }
                    // A member's subnet can't change.
                    new.subnet_id.clone_from(&member.subnet_id);
                    new.fields = MemberFields {
                        name: new.fields.name,
                        monitor_port: fields.monitor_port.or(new.fields.monitor_port),
                        ..fields.clone()
                    };
                    if fields != MemberFields::default() {
                        diff.changed.push((new.clone(), Some((member, fields))));
                    }
                }
                None => diff.changed.push((new.clone(), None)),
            }
            diff.all.push(new);
        }
        let leaves = |it: &&Member| stale.contains_key(&key(it)) && (is_resent || !is_stuck(it));
        diff.leaving = present.iter().filter(leaves).collect();
        diff
    }

    fn added(&self) -> usize {
        self.changed.iter().filter(|(_, present)| present.is_none()).count()
    }

    fn in_one_batch(self, pool: &PoolId, slot: Slot, present: usize) -> Change {
        let added = self.added();
        let removed = (present + added).saturating_sub(self.all.len());
        Change::SetMembers { pool: pool.clone(), slot, members: self.all, added, removed }
    }

    fn in_additive_batches(&self, pool: &PoolId, slot: Slot) -> Vec<Change> {
        let changed: Vec<_> = self.changed.iter().map(|(new, _)| new.clone()).collect();
        // Members differ in size, so the batches are given room to spare.
        let size = changed.len().div_ceil(2 * requests_for(&changed) - 1).max(1);
        let batches =
            changed.chunks(size).map(|it| Change::AddMembers(pool.clone(), slot, it.to_vec()));
        batches.chain(self.removals(pool, slot)).collect()
    }

    fn one_by_one(&self, pool: &PoolId, slot: Slot) -> Vec<Change> {
        let changes = self.changed.iter().map(|(new, present)| match present {
            Some((member, fields)) => {
                Change::UpdateMember(pool.clone(), slot, member.id.clone(), fields.clone())
            }
            None => Change::CreateMember(pool.clone(), slot, new.clone()),
        });
        changes.chain(self.removals(pool, slot)).collect()
    }

    /// The last member stays until one that replaces it exists, since the cloud may refuse that.
    fn removals(&self, pool: &PoolId, slot: Slot) -> impl Iterator<Item = Change> {
        let are_all_new = !self.all.is_empty() && self.added() == self.all.len();
        let leaving = self.leaving.iter().skip(usize::from(are_all_new));
        leaving.map(move |member| Change::DeleteMember(pool.clone(), slot, member.id.clone()))
    }
}

fn corrections(member: &Member, wanted: &NewMember, serial: bool) -> MemberFields {
    MemberFields {
        name: wanted.fields.name.clone().filter(|name| !serial && *name != member.name),
        monitor_port: if_changed(wanted.fields.monitor_port.flatten(), &member.monitor_port),
        weight: member.weight.and_then(|weight| if_changed(1, &weight)),
        admin_state_up: if_changed(true, &member.admin_state_up),
        backup: if_changed(false, &member.backup),
    }
}
