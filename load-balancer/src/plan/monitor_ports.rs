//! Finds the steps that may make the OVN provider create the port that a subnet's monitors probe
//! from. It looks for that port and then creates it, so two such steps at once leave two. From then
//! on it fails every monitored member on the subnet.

use std::collections::BTreeSet;

use openstack_client::{
    SubnetId,
    load_balancer::{NewLoadBalancer, NewMember, NewPool},
};

use super::{create, ordered::Plan};
use crate::{
    capabilities::Capabilities,
    context::Context,
    observe::Lookup,
    resources::{LoadBalancerTree, PoolTree},
    step::{Action, Change},
};

/// A member's subnet. None stands for the VIP's.
type MemberSubnet<'a> = Option<&'a SubnetId>;

/// Sets `newly_monitored` on each step.
pub fn mark(cx: Context, mut plan: Plan) -> Plan {
    // Narrowing access must not wait for another Service.
    for step in plan.steps.iter_mut().filter(|step| step.narrows().is_none()) {
        step.newly_monitored = match &step.action {
            Action::Create(new) => of_create(cx, new),
            Action::Octavia(id, change) => {
                let mut trees = cx.cloud.load_balancers.iter();
                let tree = trees.find(|tree| tree.load_balancer.id == *id);
                tree.map(|tree| of_change(cx, tree, change)).unwrap_or_default()
            }
            _ => continue,
        };
    }
    // The short path for members knows nothing of monitors.
    if plan.steps.iter().any(|step| !step.newly_monitored.is_empty()) {
        plan.member_updates.clear();
    }
    plan
}

fn shares_monitor_port(cx: Context, provider: &str) -> bool {
    Capabilities::new(cx.cloud.version, provider).shares_monitor_port
}

fn of_create(cx: Context, new: &NewLoadBalancer) -> BTreeSet<SubnetId> {
    let Lookup::Found(placement) = &cx.referenced.placement else { return BTreeSet::new() };
    // A load balancer of an unknown provider is created without parts.
    if !create::provider(cx, placement).0.expected.is_some_and(|it| shares_monitor_port(cx, it)) {
        return BTreeSet::new();
    }
    let pools = || new.listeners.iter().flat_map(|it| &it.default_pool);
    let has_monitor = pools().any(|pool| pool.healthmonitor.is_some());
    let subnets = pools().flat_map(|pool| of_new_pool(pool, has_monitor));
    subnets.map(|subnet| subnet.unwrap_or(&new.vip_subnet_id).clone()).collect()
}

fn of_change(cx: Context, tree: &LoadBalancerTree, change: &Change) -> BTreeSet<SubnetId> {
    if !shares_monitor_port(cx, &tree.load_balancer.provider) {
        return BTreeSet::new();
    }
    let monitored = || tree.pools.iter().filter(|pool| pool.monitor.is_some());
    // The provider asks whether the load balancer has a monitor, not whether the pool has.
    let has_monitor = monitored().next().is_some();
    let added: Vec<_> = match change {
        Change::CreateListener(new) => {
            new.default_pool.iter().flat_map(|it| of_new_pool(it, has_monitor)).collect()
        }
        Change::CreatePool(_, _, new) => of_new_pool(new, has_monitor).collect(),
        Change::CreateMonitor(id, ..) => {
            tree.pools.iter().filter(|it| it.pool.id == *id).flat_map(of_pool).collect()
        }
        Change::SetMembers { members, .. } | Change::AddMembers(_, _, members) if has_monitor => {
            members.iter().map(of_new_member).collect()
        }
        Change::CreateMember(_, _, new) if has_monitor => vec![of_new_member(new)],
        _ => Vec::new(),
    };
    let of_vip = tree.load_balancer.vip_subnet_id.as_ref();
    let before: BTreeSet<_> = monitored().flat_map(of_pool).map(|it| it.or(of_vip)).collect();
    let added = added.into_iter().map(|it| it.or(of_vip));
    added.filter(|it| !before.contains(it)).flatten().cloned().collect()
}

fn of_pool(pool: &PoolTree) -> impl Iterator<Item = MemberSubnet<'_>> {
    pool.members.iter().map(|member| member.subnet_id.as_ref())
}

/// `has_monitor` says whether another pool of the load balancer has one.
fn of_new_pool(pool: &NewPool, has_monitor: bool) -> impl Iterator<Item = MemberSubnet<'_>> {
    let is_probed = has_monitor || pool.healthmonitor.is_some();
    is_probed.then_some(&pool.members).into_iter().flatten().map(of_new_member)
}

fn of_new_member(member: &NewMember) -> MemberSubnet<'_> {
    member.subnet_id.as_ref()
}
