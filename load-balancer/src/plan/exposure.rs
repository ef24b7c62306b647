//! Whether a Service has a public address, and what becomes of one that it must no longer have.
//!
//! Services that share a load balancer share its address, so none may change the others' exposure.

use std::net::IpAddr;

use openstack_client::{load_balancer::LoadBalancer, network::FloatingIp};

use super::{
    changes::Changes,
    floating_ips::{address_step, release_or_keep, unpublish_then},
};
use crate::{
    context::Context,
    finding::Reason,
    naming::OwnershipTags,
    observe::{FloatingSource, Lookup},
    ownership::{Ownership, Role},
    record::HeldSetting,
    spec::Visibility,
    step::{Action, Goal, ListenerPorts, Priority},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exposure {
    pub at: ServedAt,
    /// The floating IP that is to stay allocated, on no port.
    pub reserved: Option<IpAddr>,
    /// Whether a hold on the exposure ends, because the Service asks to be internal.
    pub ends_hold: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ServedAt {
    Vip,
    FloatingIp,
    /// What was asked for can't be read, is held, or is refused, so the address stays as it is.
    Unchanged,
}

impl Exposure {
    fn new(cx: Context, at: ServedAt) -> Self {
        Self { at, reserved: cx.spec.claim.reserved(), ends_hold: false }
    }

    /// Reserves the floating IP of a Service that asks to be internal but was public at takeover.
    /// Nobody has asked to release it, and clients may depend on it.
    fn reserving(self, cx: Context, address: IpAddr) -> Self {
        // A new Service may inherit a load balancer from an earlier one of its name.
        let has_been_served = cx.spec.claim.is_published || cx.spec.claim.address.is_some();
        let is_reserved = has_been_served && cx.is_held(HeldSetting::Exposure);
        Self {
            reserved: if is_reserved { Some(address) } else { self.reserved },
            ends_hold: true,
            ..self
        }
    }
}

pub fn plan(cx: Context, ownership: &Ownership) -> (Exposure, Changes) {
    let (load_balancer, address) = (ownership.load_balancer(), &cx.spec.address);
    let floating_ip = cx.cloud.floating_ip_on(load_balancer);
    if load_balancer.vip_address.is_some_and(|vip| vip.is_ipv6()) {
        let notice = address.is_public().then(|| {
            Reason::FloatingIpSkipped.because("IPv6 has no floating IPs, so the address is the VIP")
        });
        return (Exposure::new(cx, ServedAt::Vip), notice.into());
    }
    match address.visibility {
        Visibility::Public { .. } if floating_ip.is_some() => {
            (Exposure::new(cx, ServedAt::FloatingIp), Changes::none())
        }
        Visibility::Public { .. } => turn_public(cx, ownership),
        Visibility::Internal { .. } => stay_internal(cx, ownership, floating_ip),
        Visibility::Unreadable { seems_internal } => {
            let cause = (seems_internal && floating_ip.is_some()).then(|| {
                Reason::InvalidConfiguration.closes(format!(
                    "the Service is closed, because it seems to ask to be internal and has a public address; set {} to \"true\", or to \"false\" to keep it public",
                    cx.spec.setting_names.internal
                ))
            });
            (Exposure::new(cx, ServedAt::Unchanged), cause.into())
        }
    }
}

fn internal_guests(ownership: &Ownership) -> usize {
    OwnershipTags(&ownership.load_balancer().tags).internal_guests().min(ownership.other_services())
}

/// For a public Service whose load balancer has no floating IP.
fn turn_public(cx: Context, ownership: &Ownership) -> (Exposure, Changes) {
    let (load_balancer, id) = (ownership.load_balancer(), &ownership.load_balancer().id);
    let unchanged = |changes: Changes| (Exposure::new(cx, ServedAt::Unchanged), changes);
    if ownership.role == Role::Guest {
        return unchanged(Reason::SharingRefused.blocks(format!(
            "load balancer {id} has no floating IP, and only its owner can attach one; make this Service internal, or the owner public"
        )).into());
    }
    if internal_guests(ownership) > 0 {
        return unchanged(Reason::SharingRefused.blocks(format!(
            "the Service stays internal, because internal Services share load balancer {id}; remove those first"
        )).into());
    }
    let hold = cx.hold(HeldSetting::Exposure, format_args!("give the Service a public address"));
    if is_served_on_vip(cx, load_balancer)
        && (hold.is_some() || was_internal_by_default(cx, load_balancer))
    {
        return unchanged(hold.into());
    }
    (Exposure::new(cx, ServedAt::FloatingIp), Changes::none())
}

fn stay_internal(
    cx: Context,
    ownership: &Ownership,
    floating_ip: Option<&FloatingIp>,
) -> (Exposure, Changes) {
    let (id, refused) = (&ownership.load_balancer().id, Reason::SharingRefused);
    let (unchanged, at_vip) =
        (Exposure::new(cx, ServedAt::Unchanged), Exposure::new(cx, ServedAt::Vip));
    let has_public_guests = ownership.other_services() > internal_guests(ownership);
    match (ownership.role, floating_ip, cx.detached_address()) {
        (Role::Guest, Some(_), _) => (unchanged, refused.closes(format!(
            "the Service is closed, because it is internal and load balancer {id} has a public address; make its owner internal too, or this Service public"
        )).into()),
        // The address is reserved: at a takeover, internal guests have no tag yet, and count as
        // public.
        (Role::Owner, Some(ip), _) if has_public_guests => (unchanged.reserving(cx, ip.address), refused.closes(format!(
            "the Service is closed, because it is internal and public Services share load balancer {id}; make those internal too, or this Service public"
        )).into()),
        (Role::Owner, Some(ip), _) => {
            let exposure = at_vip.reserving(cx, ip.address);
            (exposure, withdraw(cx, ip, exposure.reserved == Some(ip.address)))
        }
        (Role::Owner, None, Some(_)) if has_public_guests => (unchanged, refused.blocks(format!(
            "the detached floating IP is kept, because public Services share load balancer {id}; remove those, or make this Service public again"
        )).into()),
        (Role::Owner, None, Some(ip)) => (at_vip.reserving(cx, ip.address), Changes::none()),
        (_, None, _) => (at_vip, Changes::none()),
    }
}

fn withdraw(cx: Context, ip: &FloatingIp, is_reserved: bool) -> Changes {
    let detach = Action::DetachAddress { ip: ip.clone(), disown: false };
    let mut changes = if is_reserved {
        let remedy = match cx.spec.address.visibility {
            Visibility::Internal { is_forced: true } => {
                "set internal-lb=false in cloud.conf".to_owned()
            }
            _ => format!("set {}: \"false\"", cx.spec.setting_names.internal),
        };
        let notice = Reason::ExposureNarrowed.because(format!(
            "the Service asks to be internal and was served at the public address {}, which is detached but stays allocated; to keep it public, {remedy}",
            ip.address
        ));
        Changes::from(address_step(Priority::Narrow, detach)) + notice.shutting_out_clients()
    } else if cx.allocated(ip) {
        unpublish_then(Priority::Narrow, ip, release_or_keep(ip, cx.spec.address.keep_floating_ip))
    } else {
        unpublish_then(Priority::Narrow, ip, detach)
    };
    for step in changes.steps.iter_mut().filter(|step| step.action.is_in_cloud()) {
        step.goals.push(Goal::Narrowed(ListenerPorts::All));
    }
    changes
}

fn is_served_on_vip(cx: Context, load_balancer: &LoadBalancer) -> bool {
    load_balancer.vip_address.is_some_and(|vip| vip.is_ipv4() && cx.spec.claim.publishes(vip))
}

/// Whether the Service is internal only because cloud.conf once had `internal-lb=true`. That is
/// assumed if it is served on its VIP, no setting says public or internal, and the record doesn't
/// say otherwise.
fn was_internal_by_default(cx: Context, load_balancer: &LoadBalancer) -> bool {
    is_served_on_vip(cx, load_balancer)
        && cx.spec.address.visibility == Visibility::Public { is_explicit: false }
        && cx.spec.claim.record.as_ref().is_none_or(|it| it.owner && it.internal.is_none())
        && !cx.is_held(HeldSetting::Exposure)
        && matches!(cx.referenced.floating_source, Lookup::Found(FloatingSource::Network { .. }))
}

/// What the record is to say of how the Service came to be internal.
pub fn internal_on_record(cx: Context, load_balancer: &LoadBalancer) -> Option<String> {
    let spec = cx.spec;
    if spec.address.is_internal() || was_internal_by_default(cx, load_balancer) {
        return spec.raw_values.get(&HeldSetting::Exposure).cloned();
    }
    // The recorded text stays until the Service is public, since it shows that the annotation was
    // edited.
    if spec.address.is_public() && !is_served_on_vip(cx, load_balancer) {
        return None;
    }
    spec.claim.record.as_ref()?.internal.clone()
}
