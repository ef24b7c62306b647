//! Which floating IP a Service has, and the addresses that it publishes.

use std::net::IpAddr;

use openstack_client::{
    PortId,
    load_balancer::Protocol,
    network::{FloatingIp, IpFamily, NewFloatingIp},
};

use super::{
    changes::Changes,
    exposure::{Exposure, ServedAt},
    floating_ips::{address_step, give_up, give_up_previous, give_up_requested},
    update_context::UpdateContext,
};
use crate::{
    context::Context,
    finding::{Finding, Reason},
    observe::{FloatingSource, Lookup},
    ownership::{Ownership, Proof, Role},
    record::HeldSetting,
    step::{Action, Goal, Priority, Publication, SecondVip, ServiceChange, Step},
    validate::second_vip,
};

/// The floating IPs that are on no port, which only the record can lead to.
pub struct DetachedAddresses {
    pub requested: Option<IpAddr>,
    pub reserved: Option<IpAddr>,
}

/// What comes of looking for the Service's address.
#[derive(Clone, Copy)]
enum AddressOutcome {
    Has(IpAddr),
    Allocating,
    /// It is being allocated by address, and the next plan attaches or publishes it.
    Requesting(IpAddr),
}

/// An address and the steps that give it to the Service. With None, it keeps its current address.
type AddressPlan = (Option<AddressOutcome>, Changes);

pub fn plan(update: UpdateContext, exposure: Exposure) -> (DetachedAddresses, Changes) {
    let UpdateContext { cx, ownership, .. } = update;
    let (claim, load_balancer) = (&cx.spec.claim, update.load_balancer());
    let current = cx.cloud.floating_ip_on(load_balancer);
    // A Service that turns internal has no address until this, so nothing may hold it up.
    let turns_internal = exposure.at == ServedAt::Vip
        && ownership.proof != Proof::Joining
        && claim.address.is_some_and(|old| Some(old) != load_balancer.vip_address);
    let priority = if turns_internal { Priority::Narrow } else { Priority::Address };

    let (outcome, mut changes) = match (exposure.at, ownership.role, &load_balancer.vip_port_id) {
        (ServedAt::FloatingIp, Role::Owner, Some(port)) => {
            let (outcome, changes) =
                FloatingIpPlan { update, port, current, reserved: exposure.reserved }.plan();
            (outcome.or(current.map(|ip| AddressOutcome::Has(ip.address))), changes)
        }
        (ServedAt::Vip, Role::Owner, _) => (
            load_balancer.vip_address.map(AddressOutcome::Has),
            give_up_requested(cx, None) + give_up_previous(cx, priority, &[exposure.reserved]),
        ),
        (ServedAt::Vip, Role::Guest, _) => {
            (load_balancer.vip_address.map(AddressOutcome::Has), Changes::none())
        }
        (at, role, _) => {
            let shown =
                current.filter(|ip| at == ServedAt::FloatingIp || claim.publishes(ip.address));
            // The move can't be made now, but this may be the one pass that can record its hold.
            let hold = match (role, current, cx.spec.address.asked_in(IpFamily::V4)) {
                (Role::Owner, Some(ip), Ok(Some(asked))) => hold_on_move(cx, ip.address, asked),
                _ => None,
            };
            (shown.map(|ip| AddressOutcome::Has(ip.address)), hold.into())
        }
    };
    changes += ignored_by_guest(cx, ownership, current);

    // An address stays on record for as long as it is on no port, or we would lose track of it.
    let requested = cx.cloud.detached_ip_at(claim.requested()).filter(|ip| cx.allocated(ip));
    let mut requested = requested.map(|ip| ip.address);
    match outcome {
        Some(AddressOutcome::Has(address)) => changes += publish(update, priority, Some(address)),
        Some(AddressOutcome::Allocating) => changes += publish(update, priority, None),
        Some(AddressOutcome::Requesting(address)) => requested = Some(address),
        None => {}
    }
    let (reserved, of_reservation) = review_reservation(cx, exposure, current);
    (DetachedAddresses { requested, reserved }, changes + of_reservation)
}

fn ignored_by_guest(
    cx: Context,
    ownership: &Ownership,
    current: Option<&FloatingIp>,
) -> Option<Finding> {
    let asked = cx.spec.address.asked_in(IpFamily::V4).ok()??;
    (ownership.role == Role::Guest && asked != current?.address).then(|| {
        Reason::SettingIgnored.because(format!(
            "spec.loadBalancerIP {asked} is ignored: the owner of the shared load balancer {} chooses its address",
            ownership.load_balancer().id
        ))
    })
}

/// Ends the reservation of an address that is back in use, gone, or of no further use.
fn review_reservation(
    cx: Context,
    exposure: Exposure,
    current: Option<&FloatingIp>,
) -> (Option<IpAddr>, Changes) {
    let is_public = exposure.at == ServedAt::FloatingIp;
    match (cx.cloud.detached_ip_at(exposure.reserved), current) {
        (Some(ip), Some(_)) if is_public => (None, give_up(cx, Priority::Record, Some(ip))),
        (Some(FloatingIp { address, .. }), _) => (Some(*address), Reason::AddressReserved.because(format!(
            "floating IP {address} stays allocated, and comes back if the Service is made public; release it by hand if it isn't needed"
        )).into()),
        (None, Some(ip)) if !is_public && exposure.reserved == Some(ip.address) => (exposure.reserved, Changes::none()),
        (None, _) => (None, Changes::none()),
    }
}

fn publish(update: UpdateContext, priority: Priority, address: Option<IpAddr>) -> Step {
    let (cx, load_balancer) = (update.cx, update.load_balancer());
    let mut publication = publication(cx, update.ownership, address);
    if update.wanted.is_ipv6_closed {
        publication.second = SecondVip::None;
    }
    // Once the takeover is on record, an address other than the claimed one counts as drift.
    let was_swapped = cx.is_takeover
        && cx.spec.claim.address.is_some_and(|old| Some(old) != address)
        && cx.cloud.floating_ip_on(load_balancer).is_some_and(|ip| Some(ip.address) == address);
    address_step(
        if was_swapped { Priority::Record } else { priority },
        ServiceChange::Publish(publication),
    )
    // A guest that shows an address counts as having joined.
    .needing([Goal::JoinedOrTransferred])
}

pub fn publication(cx: Context, ownership: &Ownership, address: Option<IpAddr>) -> Publication {
    let mut protocols = ownership.pools().map(|(_, tree)| tree.pool.protocol);
    Publication {
        address,
        second: second_vip(&cx.spec.address, ownership.load_balancer()),
        uses_proxy_protocol: protocols.any(|it| matches!(it, Protocol::Proxy | Protocol::ProxyV2)),
        terminates_tls: ownership.listeners().any(|it| it.protocol == Protocol::TerminatedHttps),
    }
}

/// Set if a move from one address to the one that is asked for is held back.
pub fn hold_on_move(cx: Context, from: IpAddr, to: IpAddr) -> Option<Finding> {
    if from == to {
        return None;
    }
    cx.hold(HeldSetting::Address, format_args!("move the Service from {from} to {to}"))
}

pub fn reserved_for_another(cx: Context, asked: IpAddr) -> Option<Finding> {
    let holder = cx.spec.address.asked_is_reserved_by.as_ref()?;
    Some(Reason::AddressUnavailable.because(format!(
        "{asked} is the address of Service {holder}, and is reserved for it; change spec.loadBalancerIP"
    )))
}

/// The floating IP of a public Service that owns its load balancer.
#[derive(Clone, Copy)]
struct FloatingIpPlan<'a> {
    update: UpdateContext<'a>,
    port: &'a PortId,
    current: Option<&'a FloatingIp>,
    reserved: Option<IpAddr>,
}

impl<'a> FloatingIpPlan<'a> {
    fn plan(self) -> AddressPlan {
        let cx = self.update.cx;
        let Ok(asked) = cx.spec.address.asked_in(IpFamily::V4) else {
            return (None, Changes::none());
        };
        let (outcome, of_asked) = match asked {
            Some(asked) => self.follow(asked),
            None => (None, Changes::none()),
        };
        let changes = give_up_requested(cx, asked) + of_asked;
        if outcome.is_some() {
            return (outcome, changes);
        }
        let (outcome, of_known) = match self.known() {
            Some(known) => self.restore(known),
            None if self.current.is_none() && asked.is_none() => self.allocate(None),
            None => (None, Changes::none()),
        };
        (outcome, changes + of_known)
    }

    /// The floating IP that clients know, or that has been kept for them.
    fn known(self) -> Option<&'a FloatingIp> {
        let Context { spec, cloud, .. } = self.update.cx;
        let claimed = spec.claim.address.and_then(|address| cloud.floating_ip_at(address));
        let claimed = claimed.filter(|ip| {
            cloud.is_in_project(ip)
                && (spec.claim.publishes(ip.address) || self.update.cx.allocated(ip))
        });
        if self.current.is_some() {
            claimed
        } else {
            claimed.or(cloud.detached_ip_at(self.reserved))
        }
    }

    /// Why an address that clients don't have already may not be attached.
    fn blocked_for(self, address: IpAddr) -> Option<Finding> {
        if self.update.cx.spec.claim.publishes(address) {
            None
        } else {
            self.update.access.blocked.clone()
        }
    }

    /// The address that clients know comes back when someone has detached or displaced it.
    fn restore(self, known: &FloatingIp) -> AddressPlan {
        let cx = self.update.cx;
        if known.port.is_some() {
            let moved = self.current.is_none().then(|| Reason::AddressUnavailable.because(format!(
                "the Service's floating IP {} has been moved to another port; detach it there, or remove the annotation {} to get a new one",
                known.address, cx.spec.setting_names.address
            )));
            return (None, moved.into());
        }
        if self.current.is_some() && cx.is_takeover {
            return (None, Changes::none());
        }
        if let Some(blocked) = self.blocked_for(known.address) {
            return (None, blocked.into());
        }
        // A floating IP that we allocated is given up, not just detached, since nothing would
        // record it afterwards.
        let make_way = match self.current {
            Some(other) if cx.allocated(other) => give_up(cx, Priority::Address, Some(other)),
            other => other.map(detach).into(),
        };
        (
            Some(AddressOutcome::Has(known.address)),
            when_safe_to_open(make_way + self.attach(known, false)),
        )
    }

    fn follow(self, asked: IpAddr) -> AddressPlan {
        let cx = self.update.cx;
        let present = self.current.or(self.known());
        if let Some(hold) = present.and_then(|ip| hold_on_move(cx, ip.address, asked)) {
            return (None, hold.into());
        }
        let give_up_previous =
            || give_up_previous(cx, Priority::Address, &[Some(asked), self.reserved]);
        if self.current.is_some_and(|ip| ip.address == asked) {
            // The new floating IP is attached. The old one stays in the annotation until it is
            // released.
            return (Some(AddressOutcome::Has(asked)), give_up_previous());
        }
        let ip = cx.cloud.floating_ip_at(asked);
        if ip.is_none_or(|ip| ip.port.is_none())
            && let Some(refusal) = reserved_for_another(cx, asked)
        {
            return (None, refusal.into());
        }
        let Some(ip) = ip else { return self.allocate(Some(asked)) };
        if let Some(obstacle) = unavailable(cx, ip).or_else(|| self.blocked_for(asked)) {
            return (None, obstacle.into());
        }

        let mut changes = Changes::none();
        let claim = &cx.spec.claim;
        if let Some(old) =
            self.current.filter(|it| claim.address != Some(it.address) && cx.allocated(it))
        {
            // Once detached, an address that the Service doesn't claim could not be found again.
            changes =
                give_up_previous() + publish(self.update, Priority::Address, Some(old.address));
        }
        // An address that upstream kept still has its description, and must stay the user's.
        let is_on_record = [claim.address, self.reserved, claim.requested()].contains(&Some(asked));
        let attach = self.attach(ip, !is_on_record && cx.allocated(ip));
        (
            Some(AddressOutcome::Has(asked)),
            changes + when_safe_to_open(Changes::from(self.current.map(detach)) + attach),
        )
    }

    fn attach(self, ip: &FloatingIp, disown: bool) -> Step {
        address_step(
            Priority::Address,
            Action::AttachAddress { ip: ip.clone(), port: self.port.clone(), disown },
        )
    }

    fn allocate(self, address: Option<IpAddr>) -> AddressPlan {
        let UpdateContext { cx, access, .. } = self.update;
        // The present address stays attached until we know that we can have the new one.
        let port = self.current.is_none().then(|| self.port.clone());
        let (network, subnets) = match &cx.referenced.floating_source {
            Lookup::Found(FloatingSource::Network { network, subnets }) => {
                (network.clone(), subnets)
            }
            Lookup::Found(FloatingSource::Nowhere) => {
                let findings = vec![
                    Reason::ExternalNetworkSearchFailed.because("the cloud has no external network with IPv4 addresses; set floating-network-id"),
                    Reason::ForcedInternal.because("the Service is internal, because there is no network to take a floating IP from"),
                ];
                return (
                    port.and(self.update.load_balancer().vip_address).map(AddressOutcome::Has),
                    findings.into(),
                );
            }
            Lookup::Invalid(problem) => return (None, problem.clone().into()),
            Lookup::NotNeeded => return (None, Changes::none()),
        };
        if access.blocked.is_some() {
            return (None, access.blocked.clone().into());
        }
        // Neutron finds the subnet of a requested address by itself.
        let subnets = if address.is_some() { Vec::new() } else { subnets.clone() };
        let description = cx.spec.names.floating_ip_description();
        let new = NewFloatingIp { network, subnets, address, port, description };
        let step = address_step(Priority::Address, Action::AllocateAddress(new));
        // A replacement that had no floating IP to move can begin once there is one.
        let step = Step { needs_new_plan: cx.spec.policy.allow_replacement, ..step };
        (
            Some(address.map_or(AddressOutcome::Allocating, AddressOutcome::Requesting)),
            when_safe_to_open(step.into()),
        )
    }
}

/// Makes a new address, and the removal of the one that it replaces, wait until only the clients
/// that were asked for could reach it.
fn when_safe_to_open(mut changes: Changes) -> Changes {
    for step in &mut changes.steps {
        step.needs.extend([Goal::AllNarrowed, Goal::JoinedOrTransferred]);
    }
    changes
}

fn detach(ip: &FloatingIp) -> Step {
    address_step(Priority::Address, Action::DetachAddress { ip: ip.clone(), disown: false })
}

fn unavailable(cx: Context, ip: &FloatingIp) -> Option<Finding> {
    let (address, remedy) = (ip.address, "free it, or change spec.loadBalancerIP");
    let message = match (&ip.port, &cx.feedback.refusals.attach) {
        (Some(port), _) => format!("floating IP {address} is in use on port {port}; {remedy}"),
        _ if !cx.cloud.is_in_project(ip) => {
            format!("floating IP {address} belongs to another project; {remedy}")
        }
        (_, Some((refused, refusal))) if *refused == address => format!(
            "floating IP {address} can't be attached, so the Service keeps its address until it is next edited: {refusal}"
        ),
        _ => return None,
    };
    Some(Reason::AddressUnavailable.because(message))
}
