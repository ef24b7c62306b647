//! Closing a Service whose listeners would let in more than it asks for, and reopening it.
//!
//! A closed listener is disabled and has a mark in its description. One that a person has disabled
//! lacks the mark, and so is never enabled.

use openstack_client::load_balancer::{Listener, Protocol, ProvisioningStatus};

use super::{Planner, Stage, exposure::Exposure, shape::Shape};
use crate::cluster::IpFamily;
use crate::service::{
    annotations::{SOURCE_RANGES, TLS_SECRET},
    finding::{Finding, Reason},
    names::{mark_closed, unmark_closed},
    observed::Slot,
    ownership::{Role, Standing},
    step::{Change, Step},
};

impl Planner<'_> {
    /// Opens nothing new, and closes what is open. It is reported by whichever of the two it hits.
    pub(super) fn close(&mut self, cause: Finding) {
        self.blocked.get_or_insert_with(|| cause.clone());
        self.closed.get_or_insert(cause);
    }

    /// Comes after the listeners' own steps, since one that is being replaced needs neither.
    pub(super) fn close_or_reopen(&mut self, standing: &Standing, shape: &Shape) {
        let root = &standing.tree.root;
        if !root.admin_state_up {
            self.report(disabled(&format!("load balancer {}", root.id), "", &root.id));
        }
        for listener in standing.listeners(self.desired) {
            let (id, slot) = (listener.id.clone(), Slot::of_listener(listener));
            let former_description = unmark_closed(&listener.description);
            let (stage, change) = match self.cause_to_close(shape, listener) {
                Some(cause) => {
                    self.report(cause.closing());
                    if !listener.admin_state_up {
                        continue;
                    }
                    (
                        Stage::Close,
                        Change::CloseListener(id, slot, mark_closed(&listener.description)),
                    )
                }
                None if self.is_deleted(listener) => continue,
                None => match former_description {
                    Some(description) if self.may_open() => {
                        (Stage::Reopen, Change::ReopenListener(id, slot, description.to_owned()))
                    }
                    None if !listener.admin_state_up => {
                        self.report(disabled(&format!("the listener of {slot}"), "listener", &id));
                        continue;
                    }
                    _ => continue,
                },
            };
            self.push(stage, Step::Octavia(root.id.clone(), change));
        }
    }

    fn cause_to_close(&self, shape: &Shape, listener: &Listener) -> Option<Finding> {
        let cause = self.closed.clone().or_else(|| self.ranges_fail(shape, listener));
        cause.or_else(|| self.lacks_tls(listener))
    }

    /// For a listener that serves in the clear a port that asks for TLS, and isn't being replaced.
    fn lacks_tls(&self, listener: &Listener) -> Option<Finding> {
        let slot = Slot::of_listener(listener);
        let asks_for_tls = self.desired.ports.iter().any(|it| it.slot == slot && it.asks_for_tls);
        let is_plain = listener.protocol != Protocol::TerminatedHttps;
        (asks_for_tls && is_plain && !self.is_deleted(listener)).then(|| {
            Reason::ExposureNarrowed.because(format!(
                "port {slot} asks for TLS, and is closed until it has a certificate; to serve it as it was, set {}.{} to the empty value",
                TLS_SECRET.key, slot.port
            ))
        })
    }

    /// Why the source ranges, which the provider could enforce, won't come to apply to a listener.
    fn ranges_fail(&self, shape: &Shape, listener: &Listener) -> Option<Finding> {
        if listener.protocol == Protocol::Prometheus {
            return None;
        }
        match (&shape.source_ranges, &self.observed.refusals.source_ranges) {
            // Ranges that it has had are the last that could be read, and stay.
            (Err(_), _) if shape.families.iter().any(|it| self.admits_everyone(shape, listener, *it)) => {
                Some(Reason::InvalidConfiguration.because(format!(
                    "the Service is closed, because its source ranges can't be read and it would be open to everyone; correct them, or remove spec.loadBalancerSourceRanges and {} to serve everyone",
                    SOURCE_RANGES.key
                )))
            }
            (Ok(_), Some(refusal)) if self.is_wider_than_asked(shape, listener) => {
                Some(Reason::SourceRangesUnenforceable.because(format!(
                    "the Service is closed, because Octavia refuses its source ranges: {refusal}"
                )))
            }
            _ => None,
        }
    }

    fn is_deleted(&self, listener: &Listener) -> bool {
        self.steps.iter().any(|(_, step)| {
            matches!(step, Step::Octavia(_, Change::DeleteListener(id, _)) if *id == listener.id)
        })
    }

    /// A load balancer in ERROR may still carry traffic, and takes no change to its listeners. Its
    /// floating IP is detached instead, and comes back once they are right.
    pub(super) fn close_by_detaching(
        &mut self,
        standing: &Standing,
        shape: &Shape,
        exposure: Exposure,
    ) {
        let (desired, root) = (self.desired, &standing.tree.root);
        let is_too_open = |listener: &Listener| {
            listener.admin_state_up
                && (self.cause_to_close(shape, listener).is_some()
                    || self.is_wider_than_asked(shape, listener))
        };
        if standing.role != Role::Owner || standing.others(desired) > 0 {
            return;
        }
        if !standing.listeners(desired).any(is_too_open) {
            return self.reopen_by_attaching(standing, exposure);
        }
        if desired.internal != Ok(true)
            && let Some(address) = desired.claim.address
            && let Some(ip) = self.observed.floating_ip_at(address)
        {
            self.findings.extend(self.closed.clone());
            let cause = Reason::LoadBalancerError.because(format!(
                "the Service is closed and floating IP {address} is detached, because load balancer {} lets in more than was asked for; undo that setting to open it again",
                root.id
            ));
            self.report(cause.closing());
            if ip.port.is_some() && ip.port == root.vip_port_id {
                self.push(Stage::Close, Step::DetachAddress { ip: ip.clone(), disown: false });
            }
        }
    }

    fn reopen_by_attaching(&mut self, standing: &Standing, exposure: Exposure) {
        let (desired, tree) = (self.desired, standing.tree);
        // What Octavia shows of any other listener may not be what it does.
        let is_in_effect = |it: &Listener| it.provisioning_status == ProvisioningStatus::Active;
        if exposure == Exposure::Floating
            && tree.is_consistent()
            && tree.listeners.iter().all(is_in_effect)
            && self.observed.floating_ip_on(&tree.root).is_none()
            && let (Some(ip), Some(port)) = (self.detached_address(), &tree.root.vip_port_id)
            && desired.address_in(IpFamily::V4).is_ok_and(|it| it.is_none_or(|it| it == ip.address))
            && self.may_open()
        {
            let attach = Step::AttachAddress { ip: ip.clone(), port: port.clone(), disown: false };
            self.push(Stage::Reopen, attach);
        }
    }
}

/// `kind` is the word that the `openstack` command has for a part, and empty for the whole.
pub fn disabled(what: &str, kind: &str, id: &impl std::fmt::Display) -> Finding {
    let command = format!("openstack loadbalancer {kind} set --enable {id}").replace("  ", " ");
    Reason::Disabled.because(format!("{what} has been disabled by hand; `{command}` enables it"))
}
