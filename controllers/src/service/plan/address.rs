//! Which floating IP a Service has, and giving up those that it no longer needs.

use std::net::IpAddr;

use openstack_client::{
    PortId,
    load_balancer::LoadBalancer,
    network::{FloatingIp, NewFloatingIp},
};

use super::{Planner, Stage, exposure::Exposure};
use crate::cluster::IpFamily;
use crate::service::{
    annotations::ADDRESS,
    finding::{Finding, Reason},
    observed::FloatingSource,
    ownership::{Role, Standing, allocated_for},
    record::Aspect,
    step::Step,
};

/// What comes of looking for the Service's floating IP.
enum Outcome {
    Has(IpAddr),
    Allocating,
    /// It is allocated by address and on no port, to be attached by the next plan.
    Requesting(IpAddr),
    Nothing,
}

impl<'a> Planner<'a> {
    /// Whether a move from `left` to `spec.loadBalancerIP` is held back.
    pub(super) fn is_move_held(&mut self, left: IpAddr, asked: IpAddr) -> bool {
        left != asked
            && self.is_held(Aspect::Address, &format!("move the Service from {left} to {asked}"))
    }

    /// The floating IP that clients know, if it is on no port.
    pub(super) fn detached_address(&self) -> Option<&'a FloatingIp> {
        let address = self.desired.claim.address.filter(|it| self.desired.publishes(*it))?;
        self.free_ip_at(address)
    }

    /// Releases or keeps a floating IP if we allocated it, and says whether we did.
    pub(super) fn give_up(&mut self, stage: Stage, ip: &FloatingIp) -> bool {
        let is_ours = allocated_for(self.desired, self.observed, ip);
        if is_ours {
            self.push(
                stage,
                match (self.desired.keep_floating_ip, &ip.port) {
                    (false, _) => Step::ReleaseAddress(ip.clone()),
                    (true, Some(_)) => Step::DetachAddress { ip: ip.clone(), disown: true },
                    (true, None) => Step::DisownAddress(ip.clone()),
                },
            );
        }
        is_ours
    }

    /// Gives up the floating IPs that the Service has on record and that are on no port.
    pub(super) fn give_up_detached(&mut self) {
        self.give_up_requested(None);
        self.give_up_previous(None, None);
    }

    pub(super) fn give_up_reserved(&mut self) {
        if let Some(ip) = self.reserved.and_then(|address| self.free_ip_at(address)) {
            self.give_up(Stage::Address, ip);
        }
    }

    /// This comes before the record is written, which has room for only one request.
    fn give_up_requested(&mut self, asked: Option<IpAddr>) {
        let claim = &self.desired.claim;
        let requested = claim.record.as_ref().and_then(|record| record.requested);
        let dropped = requested.filter(|_| requested != asked && requested != claim.address);
        if let Some(ip) = dropped.and_then(|address| self.free_ip_at(address)) {
            self.give_up(Stage::Record, ip);
        }
    }

    /// `successor` is the address that the Service has now.
    fn give_up_previous(&mut self, asked: Option<IpAddr>, successor: Option<IpAddr>) {
        let stays = |address: &IpAddr| [asked, self.reserved].contains(&Some(*address));
        let previous = self.desired.claim.address.filter(|address| !stays(address));
        let Some(ip) = previous.and_then(|address| self.free_ip_at(address)) else { return };
        if allocated_for(self.desired, self.observed, ip) {
            self.unpublish(Stage::Address, ip.address, successor);
        }
        if !self.taking_over {
            self.give_up(Stage::Address, ip);
        } else if allocated_for(self.desired, self.observed, ip) {
            // It was detached before our time, perhaps in order to keep it.
            self.push(Stage::Address, Step::DisownAddress(ip.clone()));
        }
    }

    pub(super) fn free_ip_at(&self, address: IpAddr) -> Option<&'a FloatingIp> {
        self.observed
            .floating_ip_at(address)
            .filter(|ip| ip.port.is_none() && self.observed.is_in_project(ip))
    }

    /// Plans the floating IP and the status. Returns the address being requested, for the record.
    pub(super) fn address(&mut self, standing: &Standing, exposure: Exposure) -> Option<IpAddr> {
        let root = &standing.tree.root;
        let current = self.observed.floating_ip_on(root);
        if let (Role::Guest, Ok(Some(asked)), Some(ip)) =
            (standing.role, self.desired.address_in(IpFamily::V4), current)
            && asked != ip.address
        {
            self.report(Reason::SettingIgnored.because(format!(
                "spec.loadBalancerIP {asked} is ignored: the owner of the shared load balancer {} chooses its address", root.id
            )));
        }
        let outcome = match (exposure, standing.role, &root.vip_port_id) {
            (Exposure::Floating, Role::Owner, Some(port)) => self.floating_ip(standing, port),
            (Exposure::Vip, role, _) => {
                if role == Role::Owner {
                    self.give_up_requested(None);
                    self.give_up_previous(None, root.vip_address);
                }
                root.vip_address.map_or(Outcome::Nothing, Outcome::Has)
            }
            _ => current
                .map(|ip| ip.address)
                .filter(|ip| exposure == Exposure::Floating || self.desired.publishes(*ip))
                .map_or(Outcome::Nothing, Outcome::Has),
        };
        match outcome {
            Outcome::Has(address) => self.publish(standing, Some(address)),
            Outcome::Allocating => self.publish(standing, None),
            Outcome::Requesting(address) => return Some(address),
            Outcome::Nothing => {}
        }
        // It stays on record for as long as it is on no port, or we would lose track of it.
        let requested = self.desired.claim.record.as_ref().and_then(|record| record.requested);
        requested.filter(|address| {
            self.free_ip_at(*address)
                .is_some_and(|ip| allocated_for(self.desired, self.observed, ip))
        })
    }

    fn floating_ip(&mut self, standing: &Standing, port: &PortId) -> Outcome {
        let (desired, observed, root) = (self.desired, self.observed, &standing.tree.root);
        let current = observed.floating_ip_on(root);
        let stay = current.map_or(Outcome::Nothing, |ip| Outcome::Has(ip.address));
        let is_known = |ip: &&FloatingIp| {
            observed.is_in_project(ip)
                && (desired.publishes(ip.address) || allocated_for(desired, observed, ip))
        };
        let known = desired
            .claim
            .address
            .and_then(|address| observed.floating_ip_at(address))
            .filter(is_known);
        let reserved = self.reserved.and_then(|address| self.free_ip_at(address));
        let known = known.or(reserved.filter(|_| current.is_none()));

        let Ok(asked) = desired.address_in(IpFamily::V4) else { return stay };
        self.give_up_requested(asked);
        if let Some(asked) = asked {
            let held = current.or(known).is_some_and(|ip| self.is_move_held(ip.address, asked));
            if !held && let Some(outcome) = self.named_ip(standing, port, asked) {
                return outcome;
            }
        }

        // The address that clients know comes back when someone has detached or displaced it.
        match (known, current) {
            (Some(ip), _) if ip.port.is_none() && !(current.is_some() && self.taking_over) => {
                if !desired.publishes(ip.address) && !self.may_open() {
                    return stay;
                }
                // One that we allocated would be on no record once detached.
                let displaced = current.filter(|other| !self.give_up(Stage::Address, other));
                self.attach(ip, port, displaced, false);
                Outcome::Has(ip.address)
            }
            (Some(ip), None) => {
                self.report(Reason::AddressUnavailable.because(format!(
                    "the Service's floating IP {} has been moved to another port; detach it there, or remove the annotation {} to get a new one",
                    ip.address, ADDRESS.key
                )));
                stay
            }
            (None, None) if asked.is_none() => {
                self.allocate(root, Some(port), None).unwrap_or(stay)
            }
            _ => stay,
        }
    }

    /// Follows `spec.loadBalancerIP`. None if it can't be followed now.
    fn named_ip(&mut self, standing: &Standing, port: &PortId, asked: IpAddr) -> Option<Outcome> {
        let (desired, observed, root) = (self.desired, self.observed, &standing.tree.root);
        let current = observed.floating_ip_on(root);
        if current.is_some_and(|ip| ip.address == asked) {
            // The end of a move. The Service names the old address until that is released.
            self.give_up_previous(Some(asked), Some(asked));
            return Some(Outcome::Has(asked));
        }
        if let Some(refusal) = self.held_by_another(asked) {
            self.report(refusal);
            return None;
        }
        let Some(ip) = observed.floating_ip_at(asked) else {
            // The present address stays attached until we know that we can have the new one.
            return self.allocate(root, current.is_none().then_some(port), Some(asked));
        };
        if ip.port.is_some() || !observed.is_in_project(ip) {
            let place = ip.port.as_ref().map_or_else(
                || "belongs to another project".to_owned(),
                |port| format!("is in use on port {port}"),
            );
            self.report(Reason::AddressUnavailable.because(format!(
                "floating IP {asked} {place}; free it, or change spec.loadBalancerIP"
            )));
            return None;
        }
        if let Some((_, refusal)) = observed.refusals.attach.as_ref().filter(|it| it.0 == asked) {
            self.report(Reason::AddressUnavailable.because(format!(
                "floating IP {asked} can't be attached, so the Service keeps its address until it is next edited: {refusal}"
            )));
            return None;
        }
        if !desired.publishes(asked) && !self.may_open() {
            return None;
        }
        if let Some(old) = current.filter(|old| {
            desired.claim.address != Some(old.address) && allocated_for(desired, observed, old)
        }) {
            // Once detached, an address that isn't on the Service could not be found again.
            self.give_up_previous(Some(asked), Some(old.address));
            self.publish(standing, Some(old.address));
        }
        // An address that upstream kept still has its description, and must stay the user's.
        let on_record = [desired.claim.address, self.reserved].contains(&Some(asked))
            || desired.claim.record.as_ref().is_some_and(|record| record.requested == Some(asked));
        self.attach(ip, port, current, !on_record && allocated_for(desired, observed, ip));
        Some(Outcome::Has(asked))
    }

    pub(super) fn held_by_another(&self, asked: IpAddr) -> Option<Finding> {
        let holder = self.observed.address_holder.as_ref()?;
        Some(Reason::AddressUnavailable.because(format!(
            "{asked} is the address of Service {holder}, and is reserved for it; change spec.loadBalancerIP"
        )))
    }

    fn attach(
        &mut self,
        ip: &FloatingIp,
        port: &PortId,
        displaced: Option<&FloatingIp>,
        disown: bool,
    ) {
        if let Some(old) = displaced {
            self.push(Stage::Address, Step::DetachAddress { ip: old.clone(), disown: false });
        }
        self.push(
            Stage::Address,
            Step::AttachAddress { ip: ip.clone(), port: port.clone(), disown },
        );
    }

    fn allocate(
        &mut self,
        root: &LoadBalancer,
        port: Option<&PortId>,
        address: Option<IpAddr>,
    ) -> Option<Outcome> {
        let (network, subnets) = match self.observed.floating_source.as_ref()? {
            Ok(FloatingSource::Network { network, subnets }) => (network, subnets),
            Ok(FloatingSource::Nowhere) => {
                self.report(Reason::ExternalNetworkSearchFailed.because("the cloud has no external network with IPv4 addresses; set floating-network-id"));
                self.report(Reason::ForcedInternal.because("the Service is internal, because there is no network to take a floating IP from"));
                return root.vip_address.filter(|_| port.is_some()).map(Outcome::Has);
            }
            Err(problem) => {
                self.report(problem.clone());
                return None;
            }
        };
        if !self.may_open() {
            return None;
        }
        // When asking by address, the address says which subnet it is on.
        let subnets = if address.is_some() { Vec::new() } else { subnets.clone() };
        let description = self.desired.names.floating_ip_description();
        self.push(
            Stage::Address,
            Step::AllocateAddress(NewFloatingIp {
                network: network.clone(),
                subnets,
                address,
                port: port.cloned(),
                description,
            }),
        );
        Some(address.map_or(Outcome::Allocating, Outcome::Requesting))
    }
}
