//! Whether a Service has a public address, and what becomes of one that it must no longer have.

use std::net::IpAddr;

use openstack_client::{load_balancer::LoadBalancer, network::FloatingIp};

use super::{Planner, Stage};
use crate::service::{
    annotations::INTERNAL,
    finding::Reason,
    names::Marks,
    observed::FloatingSource,
    ownership::{Role, Standing},
    record::Aspect,
    step::Step,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exposure {
    /// The VIP is the address.
    Vip,
    /// The floating IP on the VIP is the address.
    Floating,
    /// What was asked for can't be read, is held, or is refused; the address stays as it is.
    Unsettled,
}

impl Exposure {
    pub fn is_internal(self) -> Option<bool> {
        (self != Self::Unsettled).then_some(self == Self::Vip)
    }
}

impl Planner<'_> {
    /// Decides the exposure, and withdraws a floating IP that it doesn't allow. Services that
    /// share a load balancer share its address, so none may change the exposure of the others.
    pub(super) fn exposure(&mut self, standing: &Standing) -> Exposure {
        let (desired, root) = (self.desired, &standing.tree.root);
        let (id, floating_ip) = (&root.id, self.observed.floating_ip_on(root));
        if root.vip_address.is_some_and(|vip| vip.is_ipv6()) {
            if desired.is_public() {
                self.report(
                    Reason::FloatingIpSkipped
                        .because("IPv6 has no floating IPs, so the address is the VIP"),
                );
            }
            return Exposure::Vip;
        }
        let Ok(internal) = desired.internal else {
            if desired.tries_to_be_internal && floating_ip.is_some() {
                self.close(Reason::InvalidConfiguration.because(format!(
                    "the Service is closed, because it seems to ask to be internal and has a public address; set {} to \"true\", or to \"false\" to keep it public",
                    INTERNAL.key
                )));
            }
            return Exposure::Unsettled;
        };
        let guests = standing.others(desired);
        let internal_guests = Marks(&root.tags).internal_guests().min(guests);
        let refusal = match (standing.role, internal, floating_ip) {
            (Role::Guest, true, Some(_)) => format!(
                "the Service is closed, because it is internal and load balancer {id} has a public address; make its owner internal too, or this Service public"
            ),
            (Role::Guest, false, None) => format!(
                "load balancer {id} has no floating IP, and only its owner can attach one; make this Service internal, or the owner public"
            ),
            (Role::Owner, true, Some(ip)) if guests > internal_guests => {
                // At a takeover, guests that are internal too may have yet to say so.
                self.reserve(ip.address);
                format!(
                    "the Service is closed, because it is internal and public Services share load balancer {id}; make those internal too, or this Service public"
                )
            }
            (Role::Owner, false, None) if internal_guests > 0 => format!(
                "the Service stays internal, because internal Services share load balancer {id}; remove those first"
            ),
            (Role::Owner, true, Some(ip)) => return self.withdraw(ip),
            (Role::Owner, false, None) => {
                let stays_internal = self.is_served_on_vip(root)
                    && (self.is_held(Aspect::Exposure, "give the Service a public address")
                        || self.was_internal_by_cloud_conf(root));
                return if stays_internal { Exposure::Unsettled } else { Exposure::Floating };
            }
            (Role::Owner, true, None)
                if guests > internal_guests && self.detached_address().is_some() =>
            {
                format!(
                    "the detached floating IP is kept, because public Services share load balancer {id}; remove those, or make this Service public again"
                )
            }
            (role, true, None) => {
                if role == Role::Owner
                    && let Some(ip) = self.detached_address()
                {
                    self.reserve(ip.address);
                }
                return Exposure::Vip;
            }
            (_, false, Some(_)) => return Exposure::Floating,
        };
        let refusal = Reason::SharingRefused.because(refusal);
        self.refuse(refusal.clone());
        if internal && floating_ip.is_some() {
            self.close(refusal);
        }
        Exposure::Unsettled
    }

    fn is_served_on_vip(&self, root: &LoadBalancer) -> bool {
        root.vip_address.is_some_and(|vip| vip.is_ipv4() && self.desired.publishes(vip))
    }

    /// For a Service that is served on its VIP while nothing says that it is internal. Only a key
    /// that is gone from cloud.conf explains that, unless the record says otherwise.
    fn was_internal_by_cloud_conf(&self, root: &LoadBalancer) -> bool {
        let desired = self.desired;
        self.is_served_on_vip(root)
            && self.settings.force_internal.is_none()
            && desired.service.meta.annotation(INTERNAL.key).is_none()
            && desired.claim.record.as_ref().is_none_or(|it| it.owner && it.internal.is_none())
            && !self.taking_over
            && !self.held.contains_key(&Aspect::Exposure)
            && matches!(self.observed.floating_source, Some(Ok(FloatingSource::Network { .. })))
    }

    /// What the record is to say of how the Service came to be internal.
    pub(super) fn internal_on_record(&self, root: &LoadBalancer) -> Option<String> {
        let desired = self.desired;
        if desired.internal == Ok(true) || self.was_internal_by_cloud_conf(root) {
            return desired.spellings.get(&Aspect::Exposure).cloned();
        }
        // It stays until the Service is public, since it is the proof of the edit.
        let recorded = desired.claim.record.as_ref()?.internal.clone();
        recorded.filter(|_| desired.internal.is_err() || self.is_served_on_vip(root))
    }

    fn withdraw(&mut self, ip: &FloatingIp) -> Exposure {
        if self.reserve(ip.address) {
            let remedy = match self.settings.force_internal {
                Some(true) => "set internal-lb=false in cloud.conf".to_owned(),
                _ => format!("set {}: \"false\"", INTERNAL.key),
            };
            let finding = Reason::ExposureNarrowed.because(format!(
                "the Service asks to be internal and was served at the public address {}, which is detached but stays allocated; to keep it public, {remedy}",
                ip.address
            ));
            self.report(finding.closing());
        } else if self.give_up(Stage::Withdraw, ip) {
            return Exposure::Vip;
        } else {
            self.unpublish(Stage::Withdraw, ip.address);
        }
        self.push(Stage::Withdraw, Step::DetachAddress { ip: ip.clone(), disown: false });
        Exposure::Vip
    }

    /// Keeps the address of a Service that was public at takeover against its own word. Nobody has
    /// just asked for its release, and clients may depend on it.
    fn reserve(&mut self, address: IpAddr) -> bool {
        let desired = self.desired;
        // A new Service may inherit a load balancer from an earlier one of its name.
        let has_been_served =
            !desired.service.ingress.is_empty() || desired.claim.address.is_some();
        let was_held = self.held.remove(&Aspect::Exposure).is_some();
        if has_been_served && (self.taking_over || was_held) {
            self.reserved = Some(address);
        }
        self.reserved == Some(address)
    }

    /// Ends the reservation of an address that is back in use, gone, or of no further use.
    pub(super) fn review_reservation(&mut self, root: &LoadBalancer, exposure: Exposure) {
        let Some(address) = self.reserved else { return };
        let current = self.observed.floating_ip_on(root).map(|ip| ip.address);
        match (self.free_ip_at(address), current) {
            (Some(ip), Some(_)) if exposure == Exposure::Floating => {
                self.give_up(Stage::Record, ip);
                self.reserved = None;
            }
            (Some(_), _) => self.report(Reason::AddressReserved.because(format!(
                "floating IP {address} stays allocated, and comes back if the Service is made public; release it by hand if it isn't needed"
            ))),
            (None, current) if exposure != Exposure::Floating && current == Some(address) => {}
            (None, _) => self.reserved = None,
        }
    }
}
