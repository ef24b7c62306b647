//! A new load balancer, as complete as the provider allows in one request.

use std::net::IpAddr;

use openstack_client::{
    LoadBalancerId,
    load_balancer::{AdditionalVip, LoadBalancer, NewListener, NewLoadBalancer, requests_for},
    network::{AddressMode, IpFamily, Subnet},
};

use super::{
    address::reserved_for_another, changes::Changes, listeners::new_listener, members,
    monitors::new_monitor, ordered::Plan, pools::new_pool, update_context::retagged,
};
use crate::{
    capabilities::{Capabilities, Provider},
    context::Context,
    finding::{Checked, Effect, Finding, Reason},
    naming::replacement_tag,
    observe::{Lookup, VipPlacement},
    ownership::made_claimed_load_balancer,
    step::{Action, Priority, Step},
    validate::{
        ClientAccess, ResolvedListener, ResolvedSpec, ValidationTarget, Vip, unsupported_settings,
        validate, vip_subnets,
    },
};

pub fn plan(cx: Context) -> Plan {
    let placement = match (obstacle(cx), &cx.referenced.placement) {
        (None, Lookup::Found(placement)) => placement,
        (None, Lookup::Invalid(problem)) => return Changes::from(problem.clone()).into(),
        (obstacle, _) => return Changes::from(obstacle).into(),
    };
    let Draft { wanted, findings, action } = draft(cx, placement, None);
    let create = match action {
        Ok(action) => {
            Changes::from(Step::new(Priority::Build, action)) + unsupported_settings(cx, wanted.can)
        }
        Err(blocked) => blocked.into(),
    };
    Plan {
        default_monitor: Some(wanted.default_monitor),
        lost: cx.spec.claim.id().cloned(),
        ..(create + findings).into()
    }
}

/// A load balancer as it would be made now.
pub struct Draft<'a> {
    pub wanted: ResolvedSpec<'a>,
    pub findings: Vec<Finding>,
    /// What creates it, or why it may not be created.
    pub action: Result<Action, Finding>,
}

/// `replaced` is the load balancer that it is to be made beside.
pub fn draft<'a>(
    cx: Context<'a>,
    placement: &VipPlacement,
    replaced: Option<&LoadBalancerId>,
) -> Draft<'a> {
    let ((subnet, additional), of_subnets) = vip_subnets(cx, placement);
    let (provider, of_provider) = provider(cx, placement);
    let can = Capabilities::new(cx.cloud.version, provider.expected.unwrap_or_default());
    let (vips, is_internal) = (Vip::planned(subnet, additional), cx.spec.address.is_internal());
    let (wanted, of_spec) = validate(
        cx,
        &ValidationTarget {
            can,
            vips: &vips,
            ownership: None,
            is_internal,
            is_replacement: replaced.is_some(),
        },
    );
    let (vip_address, of_vip) = vip_address(cx, subnet);
    let (additional_address, of_additional) =
        additional.map(|it| self::vip_address(cx, it)).unwrap_or_default();
    let findings =
        [of_subnets, of_provider, of_spec, of_vip, of_additional, address_problems(cx, subnet)]
            .concat();

    let (names, creation) = (&cx.spec.names, &cx.spec.creation);
    let tags =
        [names.load_balancer.clone(), names.owner_tag()].into_iter().chain(names.cluster_tag());
    let tags = tags.chain(replaced.map(replacement_tag));
    let tags =
        Vec::from_iter(tags.chain(cx.spec.address.keep_floating_ip.then(|| names.keep_tag())));
    let port = creation.vip.as_ref().ok().and_then(|vip| vip.port.clone());
    let additional = additional
        .map(|it| AdditionalVip { subnet_id: it.id.clone(), ip_address: additional_address });
    let bare = NewLoadBalancer {
        name: names.load_balancer.clone(),
        description: names.description(),
        tags: if can.tags {
            retagged(&[], tags.iter().chain(cx.spec.tags.iter()), |_| false)
        } else {
            None
        },
        provider: provider.asked.map(str::to_owned),
        flavor_id: if can.flavors { creation.flavor.clone() } else { None },
        availability_zone: if can.zones { creation.zone.clone() } else { None },
        vip_subnet_id: subnet.id.clone(),
        additional_vips: Vec::from_iter(additional),
        vip_address: if port.is_none() { vip_address } else { None },
        vip_port_id: port,
        listeners: Vec::new(),
    };
    let action = match ClientAccess::new(cx.spec, &findings).blocked {
        Some(blocked) => Err(blocked),
        None => Ok(Action::Create(Box::new(populated(cx, provider, &wanted, bare)))),
    };
    Draft { wanted, findings, action }
}

fn obstacle(cx: Context) -> Option<Finding> {
    let (spec, family) = (cx.spec, cx.spec.address.family);
    // Without servers we couldn't have recognized a load balancer that is already ours.
    if !spec.backends.all.has_family(family) {
        return Some(Reason::NoMembers.because(format!(
            "no node has an {family} address yet; the load balancer is made once one has"
        )));
    }
    Some(Reason::NotOwned.because(format!(
        "load balancer {0} has this Service's name and no members, and before API 2.5 Octavia has no tags to tell whose it is; delete it, or take it with the annotations {1}: {0} and {2}: \"true\"",
        untagged_empty_namesake(cx)?.id, spec.setting_names.id, spec.setting_names.adopt
    )))
}

/// A load balancer that we may have just made ourselves, and would otherwise make again and again.
fn untagged_empty_namesake(cx: Context<'_>) -> Option<&LoadBalancer> {
    let empty = cx.cloud.load_balancers.iter().filter(|tree| tree.members().next().is_none());
    empty.map(|tree| &tree.load_balancer).find(|it| {
        !cx.cloud.has_tags()
            && it.name == cx.spec.names.load_balancer
            && it.project_id == cx.cloud.project
            && !it.provisioning_status.is_deleting_or_deleted()
    })
}

pub fn provider<'a>(cx: Context<'a>, placement: &'a VipPlacement) -> Checked<Provider<'a>> {
    let (creation, offered) = (&cx.spec.creation, &placement.providers);
    let provider = Provider::choose(&creation.provider, offered);
    let problem = match &creation.explicit.provider {
        Some(name) if !provider.is_among(offered) => {
            Some(Reason::InvalidConfiguration.blocks(format!(
                "annotation {} is {name:?}; this cloud has {}",
                cx.spec.setting_names.provider,
                offered.join(", ")
            )))
        }
        _ => None,
    };
    (provider, Vec::from_iter(problem))
}

fn address_problems(cx: Context, subnet: &Subnet) -> Vec<Finding> {
    let mut problems = Vec::new();
    if let Lookup::Invalid(problem) = &cx.referenced.floating_source
        && subnet.family() == IpFamily::V4
        && cx.detached_address().is_none()
    {
        problems.push(problem.clone().with(Effect::Blocks));
    }
    let port = cx.spec.creation.vip.as_ref().ok().and_then(|vip| vip.port.as_ref());
    if let Some(ip) = cx.cloud.floating_ips.iter().find(|ip| ip.is_on(port))
        && !cx.spec.address.is_public()
    {
        problems.push(Reason::InvalidConfiguration.blocks(format!(
            "the Service is internal, but the port in port-id has floating IP {}; detach that first",
            ip.address
        )));
    }
    problems
}

/// The address to ask for on a subnet, which matters only where clients use the VIP itself.
pub fn vip_address(cx: Context, subnet: &Subnet) -> Checked<Option<IpAddr>> {
    if cx.spec.address.is_public() && subnet.family() == IpFamily::V4 {
        return (None, Vec::new());
    }
    let Ok(Some(asked)) = cx.spec.address.asked_in(subnet.family()) else {
        return former_vip(cx, subnet);
    };
    let outside = (!subnet.cidr.contains(&asked)).then(|| {
        Reason::InvalidConfiguration.blocks(format!(
            "spec.loadBalancerIP {asked} would be the VIP, but it is outside the VIP's subnet {} ({})",
            subnet.id, subnet.cidr
        ))
    });
    let reserved = reserved_for_another(cx, asked).map(|it| it.with(Effect::Blocks));
    (Some(asked), outside.into_iter().chain(reserved).collect())
}

/// A replacement gets the address that clients know again, if it can.
fn former_vip(cx: Context, subnet: &Subnet) -> Checked<Option<IpAddr>> {
    let former = cx.spec.claim.former_addresses().find(|it| IpFamily::of(*it) == subnet.family());
    let was_ours = |it: &IpAddr| {
        made_claimed_load_balancer(cx.spec, cx.cloud) && cx.cloud.floating_ip_at(*it).is_none()
    };
    let Some(former) = former.filter(was_ours) else { return (None, Vec::new()) };
    let obstacle = if cx.feedback.refusals.vips.contains(&former) {
        "something else has taken it".to_owned()
    } else if subnet.ipv6_address_mode == AddressMode::Automatic {
        format!("subnet {} lets nobody choose an address", subnet.id)
    } else if !subnet.cidr.contains(&former) {
        format!("the VIP now goes on subnet {} ({})", subnet.id, subnet.cidr)
    } else {
        return (Some(former), Vec::new());
    };
    let message =
        format!("the new load balancer can't have the address {former} again: {obstacle}");
    (None, vec![Reason::AddressChanged.because(message)])
}

/// `bare` with all its parts, if they can go in the same request.
fn populated(
    cx: Context,
    provider: Provider,
    wanted: &ResolvedSpec,
    bare: NewLoadBalancer,
) -> NewLoadBalancer {
    /// This many members never fit in one request, so their JSON needn't be built to find out.
    const TOO_MANY_MEMBERS: usize = 4000;
    // A provider that can't be known may be one that leaks the VIP's port.
    let risks_leak = provider.expected.is_none()
        || (wanted.can.leaks_port_on_refusal && cx.feedback.refusals.create);
    let is_too_large =
        wanted.listeners.len().saturating_mul(wanted.targets.len()) >= TOO_MANY_MEMBERS;
    if cx.spec.policy.serial_calls || risks_leak || is_too_large {
        return bare;
    }
    let listeners = wanted.listeners.iter().filter_map(|it| populated_listener(cx, wanted, it));
    let whole = NewLoadBalancer { listeners: listeners.collect(), ..bare.clone() };
    let would_fail = !wanted.can.populated_cidrs
        && whole.listeners.iter().any(|it| it.fields.allowed_cidrs.is_some());
    if requests_for(&whole) == 1 && !would_fail { whole } else { bare }
}

fn populated_listener(
    cx: Context,
    all: &ResolvedSpec,
    wanted: &ResolvedListener,
) -> Option<NewListener> {
    let mut listener = new_listener(cx, all, wanted)?;
    // Leaving out `allowed_cidrs` admits everyone too, and lets one request create everything.
    if !all.can.populated_cidrs && all.is_open_to_everyone() {
        listener.fields.allowed_cidrs = None;
    }
    let mut pool = new_pool(cx, all.can, wanted, listener.protocol)?;
    pool.members = members::of_new_pool(cx, all, wanted);
    pool.healthmonitor = wanted.check.as_ref().ok()?.as_ref().map(|it| new_monitor(cx, wanted, it));
    Some(NewListener { default_pool: Some(pool), ..listener })
}
