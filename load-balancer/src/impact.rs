//! What a step changes and what that means for clients, in a form that a pipeline can judge.

use std::{collections::HashSet, slice};

use ipnet::IpNet;
use openstack_client::{
    ListenerId, MemberId, MonitorId, PoolId,
    load_balancer::{Listener, Member, NewMember},
    network::{FloatingIp, IngressRule, Port, SecurityRule},
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    capabilities::Capabilities,
    plan::{admitted, exceeds},
    resources::{CloudResources, LoadBalancerTree},
    step::{Action, Change, DeleteReason, Priority, Step},
};

/// From the least grave to the gravest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Impact {
    None,
    /// A proxy reloads its configuration, which connections normally outlast.
    Reload,
    /// Connections break, or a port is out of service for a moment.
    Interrupts,
    /// Clients get in who couldn't before.
    Exposes,
    /// Clients who could get in no longer can.
    Closes,
    /// An address is given up for good.
    Releases,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Create,
    Update,
    Delete,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ChangeSummary {
    pub action: Verb,
    pub resource: &'static str,
    /// None for what doesn't exist yet.
    pub id: Option<String>,
    pub old: Value,
    pub new: Value,
    pub impact: Impact,
}

impl Impact {
    pub const ALL: [Self; 6] =
        [Self::None, Self::Reload, Self::Interrupts, Self::Exposes, Self::Closes, Self::Releases];

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Reload => "reload",
            Self::Interrupts => "interrupts",
            Self::Exposes => "exposes",
            Self::Closes => "closes",
            Self::Releases => "releases",
        }
    }

    pub fn interrupts_traffic(self) -> bool {
        matches!(self, Self::Interrupts | Self::Closes | Self::Releases)
    }
}

impl ChangeSummary {
    pub fn create(resource: &'static str, new: impl Serialize) -> Self {
        Self {
            action: Verb::Create,
            resource,
            id: None,
            old: Value::Null,
            new: json!(new),
            impact: Impact::None,
        }
    }

    pub fn update(
        resource: &'static str,
        id: impl ToString,
        old: impl Serialize,
        new: impl Serialize,
    ) -> Self {
        Self {
            action: Verb::Update,
            id: Some(id.to_string()),
            old: json!(old),
            ..Self::create(resource, new)
        }
    }

    pub fn delete(resource: &'static str, id: impl ToString, old: impl Serialize) -> Self {
        Self { action: Verb::Delete, ..Self::update(resource, id, old, ()) }
    }

    /// An update that sets `fields`. Their old values are taken from `whole`.
    fn of_fields(
        resource: &'static str,
        id: impl ToString,
        whole: impl Serialize,
        fields: impl Serialize,
    ) -> Self {
        let (whole, fields) = (json!(whole), json!(fields));
        let names = fields.as_object().into_iter().flat_map(|fields| fields.keys());
        let old: serde_json::Map<_, _> =
            names.map(|name| (name.clone(), whole[name].clone())).collect();
        Self::update(resource, id, old, fields)
    }

    #[must_use]
    pub fn with(self, impact: Impact) -> Self {
        Self { impact, ..self }
    }

    /// `cloud` is what the step was planned from. None for a step on the owner.
    pub fn of(step: &Step, cloud: &CloudResources) -> Option<Self> {
        let closes = step.priority == Priority::Close || step.narrows().is_some();
        let of_ip = |ip: &FloatingIp, mut fields: Value, disown: bool| {
            if disown {
                fields["description"] = json!("");
            }
            let old = json!({"port_id": ip.port, "description": ip.description});
            Self::of_fields("floating_ip", &ip.id, old, fields)
        };
        let ids =
            |ports: &[Port]| json!({"ports": Vec::from_iter(ports.iter().map(|port| &port.id))});
        let groups = || cloud.groups.iter();
        let summary = match &step.action {
            Action::Service(_) => return None,
            Action::Create(new) => Self::create("load_balancer", new).with(Impact::Exposes),
            Action::Octavia(id, change) => {
                let tree = cloud.load_balancers.iter().find(|tree| tree.load_balancer.id == *id)?;
                let summary = of_change(tree, change, closes);
                let can = Capabilities::new(cloud.version, &tree.load_balancer.provider);
                let reloads = can.reloads_on_write && !matches!(change, Change::Delete { .. });
                let least = if reloads { Impact::Reload } else { Impact::None };
                Self { impact: summary.impact.max(least), ..summary }
            }
            Action::AllocateAddress(new) => {
                let impact = if new.port.is_some() { Impact::Exposes } else { Impact::None };
                Self::create("floating_ip", new).with(impact)
            }
            Action::AttachAddress { ip, port, disown } => {
                of_ip(ip, json!({"port_id": port}), *disown).with(Impact::Exposes)
            }
            Action::DetachAddress { ip, disown } => {
                of_ip(ip, json!({"port_id": null}), *disown).with(Impact::Closes)
            }
            Action::MoveAddress { ip, port, .. } => {
                return Some(of_ip(ip, json!({"port_id": port}), false).with(Impact::Interrupts));
            }
            Action::DisownAddress(ip) => of_ip(ip, json!({}), true),
            Action::ReleaseAddress(ip) => {
                Self::delete("floating_ip", &ip.id, json!({"floating_ip_address": ip.address}))
                    .with(Impact::Releases)
            }
            Action::CreateGroup { name, .. } => {
                Self::create("security_group", json!({"name": name}))
            }
            Action::AddRules(group, added) => {
                // The group's current rules show who can connect now, even if this plan deletes
                // them.
                let present = groups().filter(|it| it.id == *group).flat_map(|it| &it.rules);
                let present: Vec<_> = present.filter_map(|rule| rule.ingress.as_ref()).collect();
                let is_wider = added.iter().any(|new| {
                    !present.iter().any(|old| {
                        old.opens(new.protocol, new.port) && old.from.contains(&new.from)
                    })
                });
                let rules = added.iter().map(|it| rule_values(&IngressRule::from(*it)));
                Self::create(
                    "security_group_rule",
                    json!({"security_group_id": group, "rules": Vec::from_iter(rules)}),
                )
                .with(if is_wider { Impact::Exposes } else { Impact::None })
            }
            Action::DeleteRule(id) => {
                let rule = groups().flat_map(|group| &group.rules).find(|rule| rule.id == *id);
                let old = rule.and_then(|it: &SecurityRule| it.ingress.as_ref()).map(rule_values);
                Self::delete("security_group_rule", id, old).with(if closes {
                    Impact::Closes
                } else {
                    Impact::None
                })
            }
            Action::JoinGroup(group, ports) => {
                Self::update("security_group", group, ids(&[]), ids(ports))
            }
            Action::LeaveGroup(group, ports) => {
                // With no other group of ours, nothing may admit the load balancer's traffic.
                let members = cloud.load_balancers.iter().flat_map(|tree| tree.members());
                let members: HashSet<_> = members.map(|member| member.address).collect();
                let mut addresses = ports.iter().flat_map(|port| &port.fixed_ips);
                let cuts_off =
                    cloud.groups.len() == 1 && addresses.any(|it| members.contains(&it.ip_address));
                let impact = if cuts_off { Impact::Interrupts } else { Impact::None };
                Self::update("security_group", group, ids(ports), ids(&[])).with(impact)
            }
            Action::DeleteGroup(id) => Self::delete(
                "security_group",
                id,
                groups().find(|it| it.id == *id).map(|it| json!({"name": it.name})),
            ),
            Action::StoreCertificate { name, .. } => Self::create("secret", json!({"name": name})),
            Action::DeleteCertificate(it) => {
                Self::delete("secret", &it.id, json!({"name": it.name}))
            }
        };
        // No client notices what is done to a load balancer without the floating IP.
        Some(if step.priority == Priority::Replacement {
            summary.with(Impact::None)
        } else {
            summary
        })
    }
}

fn rule_values(rule: &IngressRule) -> Value {
    json!({"port_range_min": rule.ports.start(), "port_range_max": rule.ports.end(), "remote_ip_prefix": rule.from})
}

fn of_change(tree: &LoadBalancerTree, change: &Change, closes: bool) -> ChangeSummary {
    let load_balancer = &tree.load_balancer;
    let listener = |id: &ListenerId| tree.listeners.iter().find(|it| it.id == *id);
    let pool = |id: &PoolId| tree.pools.iter().find(|it| it.pool.id == *id);
    let monitor =
        |id: &MonitorId| tree.pools.iter().flat_map(|it| &it.monitor).find(|it| it.id == *id);
    let member = |id: &MemberId| tree.members().find(|it| it.id == *id);
    let removal = if closes { Impact::Closes } else { Impact::Interrupts };
    let old_members = |id| {
        let members = pool(id).into_iter().flat_map(|it| &it.members);
        Vec::from_iter(members.map(|it: &Member| json!({"name": it.name, "address": it.address, "protocol_port": it.protocol_port})))
    };
    let set_members =
        |id, new: &[NewMember]| ChangeSummary::update("members", id, old_members(id), new);
    // Clients of a family get in once the pool has a member of it.
    let opening = |id, new: &[NewMember]| {
        let present = pool(id).into_iter().flat_map(|it| &it.members);
        let families: HashSet<_> = present.map(|it| it.address.is_ipv4()).collect();
        let opens = new.iter().any(|it| !families.contains(&it.address.is_ipv4()));
        if opens { Impact::Exposes } else { Impact::None }
    };
    match change {
        Change::Update(fields) | Change::Adopt(fields) => {
            ChangeSummary::of_fields("load_balancer", &load_balancer.id, load_balancer, fields)
        }
        Change::Delete { why, .. } => {
            ChangeSummary::delete("load_balancer", &load_balancer.id, load_balancer).with(match why
            {
                DeleteReason::Unwanted => Impact::Releases,
                DeleteReason::Failed => Impact::Interrupts,
                DeleteReason::Duplicate
                | DeleteReason::LacksVip
                | DeleteReason::Replaced
                | DeleteReason::Abandoned => Impact::None,
            })
        }
        Change::CreateListener(new) => ChangeSummary::create("listener", new).with(Impact::Exposes),
        Change::UpdateListener(id, _, fields) => {
            let impact = listener(id)
                .zip(fields.allowed_cidrs.as_ref())
                .map(|(it, new)| of_ranges(tree, it, new));
            ChangeSummary::of_fields("listener", id, listener(id), fields)
                .with(impact.unwrap_or(Impact::None))
        }
        Change::CloseListener(id, ..) => {
            ChangeSummary::of_fields("listener", id, listener(id), json!({"admin_state_up": false}))
                .with(Impact::Closes)
        }
        Change::ReopenListener(id, ..) => {
            ChangeSummary::of_fields("listener", id, listener(id), json!({"admin_state_up": true}))
                .with(Impact::Exposes)
        }
        Change::DeleteListener(id, _) => {
            ChangeSummary::delete("listener", id, listener(id)).with(removal)
        }
        Change::CreatePool(_, _, new) => ChangeSummary::create("pool", new),
        Change::UpdatePool(id, _, fields) => {
            ChangeSummary::of_fields("pool", id, pool(id).map(|it| &it.pool), fields)
        }
        Change::DeletePool(id, port) => {
            ChangeSummary::delete("pool", id, pool(id).map(|it| &it.pool)).with(if port.is_some() {
                removal
            } else {
                Impact::None
            })
        }
        Change::SetMembers { pool, members, removed, .. } => {
            let impact = if *removed > 0 { removal } else { Impact::None };
            set_members(pool, members).with(impact.max(opening(pool, members)))
        }
        Change::AddMembers(pool, _, members) => {
            ChangeSummary::create("members", members).with(opening(pool, members))
        }
        Change::CreateMember(pool, _, new) => {
            ChangeSummary::create("member", new).with(opening(pool, slice::from_ref(new)))
        }
        Change::UpdateMember(_, _, id, fields) => {
            ChangeSummary::of_fields("member", id, member(id), fields)
        }
        Change::DeleteMember(_, _, id) => {
            ChangeSummary::delete("member", id, member(id)).with(removal)
        }
        Change::CreateMonitor(_, _, new) => ChangeSummary::create("health_monitor", new),
        Change::UpdateMonitor(id, _, fields) => {
            ChangeSummary::of_fields("health_monitor", id, monitor(id), fields)
        }
        Change::DeleteMonitor(id, _) => ChangeSummary::delete("health_monitor", id, monitor(id)),
    }
}

fn of_ranges(tree: &LoadBalancerTree, listener: &Listener, new: &[IpNet]) -> Impact {
    let old = admitted(&tree.load_balancer, listener);
    if exceeds(&old, new) {
        Impact::Closes
    } else if exceeds(new, &old) {
        Impact::Exposes
    } else {
        Impact::None
    }
}
