//! The members of each pool.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
};

use openstack_client::{
    LoadBalancerId, PoolId,
    load_balancer::{
        Member, MemberFields, NewMember, OperatingStatus, ProvisioningStatus, requests_for,
    },
    network::IpFamily,
};

use super::update_context::{UpdateContext, if_changed};
use crate::{
    context::Context,
    naming,
    resources::{ListenerPort, PoolTree, is_stuck},
    step::{Change, Goal, ListenerPorts, Priority, Step},
    validate::{MemberTarget, ResolvedListener, ResolvedSpec},
};

/// The pools whose members are out of date, the stalest first.
pub type MemberUpdates = VecDeque<PoolMembers>;

/// The members that one pool is to have. It is all that updating them takes.
#[derive(Debug, Clone, PartialEq)]
pub struct PoolMembers {
    pub load_balancer: LoadBalancerId,
    pub pool: PoolId,
    pub port: ListenerPort,
    template: MemberTemplate,
    additive_batches: bool,
}

#[derive(Debug, Clone, PartialEq)]
struct MemberTemplate {
    targets: Arc<[MemberTarget]>,
    member_port: Option<u16>,
    monitor_port: Option<u16>,
    has_backup_members: bool,
    serial_calls: bool,
    rewrites_offline_members: bool,
}

impl MemberTemplate {
    /// `present` give the health check port when the monitor's settings can't be read.
    fn new(
        cx: Context,
        wanted: &ResolvedSpec,
        listener: &ResolvedListener,
        present: &[Member],
    ) -> Self {
        Self {
            targets: wanted.targets.clone(),
            member_port: listener.spec.pool.member_port,
            monitor_port: match &listener.check {
                Ok(check) => check.as_ref().and_then(|check| check.port),
                Err(_) => present.iter().find_map(|member| member.monitor_port),
            },
            has_backup_members: listener.has_backup_members,
            serial_calls: cx.spec.policy.serial_calls,
            rewrites_offline_members: false,
        }
    }

    /// OVN may show a member as OFFLINE once its probes have ended, as when its listener is closed or
    /// its monitor is deleted. It then leaves the member out, and never probes it again.
    fn is_dropped(&self, member: &Member) -> bool {
        self.rewrites_offline_members
            && member.provisioning_status == ProvisioningStatus::Active
            && member.operating_status == Some(OperatingStatus::Offline)
    }

    fn members(&self) -> Vec<NewMember> {
        let Some(port) = self.member_port else { return Vec::new() };
        let member = |MemberTarget { name, address, subnet, is_backup }: &MemberTarget| NewMember {
            address: *address,
            protocol_port: port,
            subnet_id: subnet.clone(),
            fields: MemberFields {
                name: Some(match self.serial_calls {
                    true => naming::serial_member(name, *address, port),
                    false => name.to_string(),
                }),
                monitor_port: self.monitor_port.map(Some),
                backup: is_backup.then_some(true),
                ..MemberFields::default()
            },
        };
        self.targets
            .iter()
            .filter(|it| self.has_backup_members || !it.is_backup)
            .map(member)
            .collect()
    }
}

/// The members of a pool that is yet to be made.
pub fn of_new_pool(
    cx: Context,
    wanted: &ResolvedSpec,
    listener: &ResolvedListener,
) -> Vec<NewMember> {
    MemberTemplate::new(cx, wanted, listener, &[]).members()
}

impl PoolMembers {
    pub(super) fn new(update: UpdateContext, listener: &ResolvedListener, tree: &PoolTree) -> Self {
        // A write just after the port was closed would race with OVN's marking of the members.
        let is_open = update.ownership.is_open(listener.spec.port);
        Self {
            load_balancer: update.load_balancer().id.clone(),
            pool: tree.pool.id.clone(),
            port: listener.spec.port,
            template: MemberTemplate {
                rewrites_offline_members: is_open && update.wanted.can.drops_offline_members,
                ..MemberTemplate::new(update.cx, update.wanted, listener, &tree.members)
            },
            additive_batches: update.wanted.can.additive_batches,
        }
    }

    /// The steps from `present` to the wanted members. None if that takes a whole plan.
    pub fn steps_from(&self, present: &[Member]) -> Option<Vec<Step>> {
        let has_trouble = present.iter().any(|member| is_stuck(member.provisioning_status));
        let diff = Diff::new(present, self.template.members(), &self.template);
        (!has_trouble).then(|| self.steps(diff, Priority::NewMembers))
    }

    fn steps(&self, diff: Diff, priority: Priority) -> Vec<Step> {
        let (pool, port) = (|| self.pool.clone(), self.port);
        let step = |change| {
            let step = Step::on(&self.load_balancer, priority, change);
            // A monitor that doesn't fit the members' check port would take them all down.
            step.achieving([Goal::MembersSet(port)]).needing([Goal::MonitorRemoved(port)])
        };
        let is_serial = self.template.serial_calls;
        if diff.changed.is_empty() && diff.leaving.is_empty() {
            return Vec::new();
        }
        let (added, removed) = (diff.added(), diff.leaving.len());
        if !is_serial && requests_for(&diff.all) == 1 {
            return vec![step(Change::SetMembers {
                pool: pool(),
                port,
                members: diff.all,
                added,
                removed,
            })];
        }

        let additions: Vec<_> = if !is_serial && self.additive_batches {
            let changed: Vec<_> = diff.changed.into_iter().map(|(new, _)| new).collect();
            // Members differ in size, so the batches are given room to spare.
            let size = changed.len().div_ceil(2 * requests_for(&changed) - 1).max(1);
            changed.chunks(size).map(|it| Change::AddMembers(pool(), port, it.to_vec())).collect()
        } else {
            let write = |(new, correction): (_, Option<(&Member, _)>)| match correction {
                Some((member, fields)) => {
                    Change::UpdateMember(pool(), port, member.id.clone(), fields)
                }
                None => Change::CreateMember(pool(), port, new),
            };
            diff.changed.into_iter().map(write).collect()
        };
        // If no member stays, the old ones carry the traffic until a new one exists.
        let none_stays = added > 0 && added == diff.all.len();
        let removals = diff.leaving.iter().enumerate().map(|(index, member)| {
            let step = step(Change::DeleteMember(pool(), port, member.id.clone()));
            match index {
                _ if !none_stays => step,
                0 if removed > 1 => Step { makes_room_for: Some(Goal::MembersAdded(port)), ..step },
                _ => step.needing([Goal::MembersAdded(port)]),
            }
        });
        let additions =
            additions.into_iter().map(|it| step(it).achieving([Goal::MembersAdded(port)]));
        additions.chain(removals).collect()
    }
}

pub(super) fn plan(
    update: UpdateContext,
    listener: &ResolvedListener,
    tree: &PoolTree,
) -> Vec<Step> {
    let (pool, port) = (PoolMembers::new(update, listener, tree), listener.spec.port);
    let wanted = if update.wanted.backends.is_empty() {
        surviving_members(update, tree)
    } else {
        with_unknown_servers(update, pool.template.members(), listener, tree)
    };
    let diff = Diff::new(&tree.members, wanted, &pool.template);
    let narrows =
        diff.leaving.iter().any(|it| update.wanted.excluded_addresses.contains(&it.address));
    let remaining = tree.members.len() - diff.leaving.len();
    let last_write = update.cx.feedback.member_writes.get(&port).copied().unwrap_or(0);
    // Any write to the load balancer may make OVN drop an OFFLINE member, so these go early too.
    let is_stale =
        !diff.leaving.is_empty() || tree.members.iter().any(|it| pool.template.is_dropped(it));
    let priority = if narrows {
        Priority::Narrow
    } else if tree.members.is_empty() {
        // An empty pool is filled before the address is published. Later additions don't delay it.
        Priority::Build
    } else if is_stale && !update.cx.feedback.members_go_last {
        Priority::StaleMembers { remaining, last_write }
    } else {
        Priority::NewMembers
    };
    // A port that has had no members, or none of a family, is opened by getting some.
    let families: HashSet<_> = tree.members.iter().map(|it| IpFamily::of(it.address)).collect();
    let opens = !narrows && diff.all.iter().any(|it| !families.contains(&IpFamily::of(it.address)));
    // The members that work stay until the security group admits those that replace them all.
    let replaces_all = remaining == 0 && !diff.leaving.is_empty() && !diff.all.is_empty();
    let is_resend = tree.members.iter().any(|member| is_stuck(member.provisioning_status));
    let finish = |step: Step| {
        let needs = opens.then_some([
            Goal::Narrowed(ListenerPorts::All),
            Goal::Narrowed(ListenerPorts::One(port)),
        ]);
        let step = step.achieving(narrows.then_some(Goal::Narrowed(ListenerPorts::One(port))));
        let step = step.needing(
            replaces_all.then_some([Goal::RulesAdded, Goal::GroupJoined]).into_iter().flatten(),
        );
        Step { is_resend, ..step.needing(needs.into_iter().flatten()) }
    };
    pool.steps(diff, priority).into_iter().map(finish).collect()
}

fn with_unknown_servers(
    UpdateContext { cx, wanted, .. }: UpdateContext,
    mut members: Vec<NewMember>,
    listener: &ResolvedListener,
    tree: &PoolTree,
) -> Vec<NewMember> {
    for kept in tree.members.iter().filter(|member| is_of_unknown_server(cx, member)) {
        if listener.spec.pool.member_port.is_some()
            && wanted.families.contains(&IpFamily::of(kept.address))
            && members.iter().all(|it| it.address != kept.address)
        {
            members.push(unchanged(kept));
        }
    }
    members
}

fn is_of_unknown_server(cx: Context, member: &Member) -> bool {
    cx.spec.backends.unknown.iter().any(|name| {
        member.name == **name
            || member.name == naming::serial_member(name, member.address, member.protocol_port)
    })
}

/// With no backend to follow, members stay while their servers exist. The address of one that is
/// gone can go to anybody's server, which would then get the Service's traffic.
fn surviving_members(
    UpdateContext { cx, wanted, .. }: UpdateContext,
    tree: &PoolTree,
) -> Vec<NewMember> {
    let ours = &cx.spec.backends.all;
    let survives = |member: &&Member| {
        let Some(others) = &cx.referenced.member_servers else { return true };
        let is_its_server = |id: &String| {
            ours.has_device(id)
                || others.get(id).is_some_and(|name| naming::is_member_for(&member.name, name))
        };
        let mut ports = cx.cloud.all_ports().filter(|port| port.has_address(member.address));
        ours.has_address_in(member.address.into())
            || is_of_unknown_server(cx, member)
            || ports.any(|port| is_its_server(&port.device_id))
    };
    let is_served = |member: &&Member| wanted.families.contains(&IpFamily::of(member.address));
    tree.members.iter().filter(is_served).filter(survives).map(unchanged).collect()
}

fn unchanged(member: &Member) -> NewMember {
    NewMember {
        address: member.address,
        protocol_port: member.protocol_port,
        subnet_id: member.subnet_id.clone(),
        fields: MemberFields {
            name: Some(member.name.clone()),
            monitor_port: member.monitor_port.map(Some),
            backup: member.backup.then_some(true),
            ..MemberFields::default()
        },
    }
}

/// What it takes to make a pool's members the wanted ones.
#[derive(Default)]
struct Diff<'a> {
    /// All that are wanted, as a batch sends them.
    all: Vec<NewMember>,
    /// Those of them that are new or wrong, and for the latter what to correct.
    changed: Vec<(NewMember, Option<(&'a Member, MemberFields)>)>,
    leaving: Vec<&'a Member>,
}

impl<'a> Diff<'a> {
    fn new(present: &'a [Member], wanted: Vec<NewMember>, template: &MemberTemplate) -> Self {
        let key = |member: &Member| (member.address, member.protocol_port);
        let mut unmatched: HashMap<_, _> = present.iter().map(|it| (key(it), it)).collect();
        let mut diff = Self::default();
        for mut new in wanted {
            match unmatched.remove(&(new.address, new.protocol_port)) {
                Some(member) => {
                    let fields = corrections(member, &new, template);
                    // A member's subnet can't change.
                    new.subnet_id.clone_from(&member.subnet_id);
                    new.fields = MemberFields {
                        name: new.fields.name,
                        monitor_port: fields.monitor_port.or(new.fields.monitor_port),
                        backup: fields.backup.or(new.fields.backup),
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
        diff.leaving = present.iter().filter(|it| unmatched.contains_key(&key(it))).collect();
        diff
    }

    fn added(&self) -> usize {
        self.changed.iter().filter(|(_, present)| present.is_none()).count()
    }
}

fn corrections(member: &Member, wanted: &NewMember, template: &MemberTemplate) -> MemberFields {
    // Any write makes Octavia send a stuck member to the provider again.
    let needs_write = !member.admin_state_up
        || is_stuck(member.provisioning_status)
        || template.is_dropped(member);
    MemberFields {
        name: wanted
            .fields
            .name
            .clone()
            .filter(|name| !template.serial_calls && *name != member.name),
        monitor_port: if_changed(wanted.fields.monitor_port.flatten(), &member.monitor_port),
        weight: member.weight.and_then(|weight| if_changed(1, &weight)),
        admin_state_up: needs_write.then_some(true),
        backup: if_changed(wanted.fields.backup.unwrap_or(false), &member.backup),
    }
}
