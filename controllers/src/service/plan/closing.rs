//! Closing a Service whose listeners would let in more than it asks for, and reopening it.
//!
//! A closed listener is disabled and has a mark in its description. One that a person has disabled
//! lacks the mark, and so is never enabled.

use openstack_client::load_balancer::{Listener, Protocol};

use super::{Planner, Stage, shape::Shape};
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
                Some((stage, cause)) => {
                    self.findings.extend(cause.map(Finding::closing));
                    if !listener.admin_state_up {
                        continue;
                    }
                    (stage, Change::CloseListener(id, slot, mark_closed(&listener.description)))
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

    /// When the listener is to be closed, and what the Service's owner is told.
    fn cause_to_close(
        &self,
        shape: &Shape,
        listener: &Listener,
    ) -> Option<(Stage, Option<Finding>)> {
        if let Some(cause) = self.closed.clone().or_else(|| self.ranges_fail(shape, listener)) {
            return Some((Stage::Close, Some(cause)));
        }
        let slot = Slot::of_listener(listener);
        let asks_for_tls = self.desired.ports.iter().any(|it| it.slot == slot && it.asks_for_tls);
        if !asks_for_tls
            || listener.protocol == Protocol::TerminatedHttps
            || self.is_deleted(listener)
        {
            return None;
        }
        // Storing a certificate ends the pass, so this step is reached only if that has failed.
        let is_storing =
            self.steps.iter().any(|(_, it)| matches!(it, Step::StoreCertificate { .. }));
        let cause = Reason::CertificateUnavailable.because(format!(
            "port {slot} is closed, because it asks for TLS and would be served without; to serve it as it was, set {}.{} to the empty value",
            TLS_SECRET.key, slot.port
        ));
        Some((Stage::Certificates, (!is_storing).then_some(cause)))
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
    pub(super) fn close_by_detaching(&mut self, standing: &Standing, shape: &Shape) {
        let (desired, root) = (self.desired, &standing.tree.root);
        let is_too_open = |listener: &Listener| {
            listener.admin_state_up
                && (self.cause_to_close(shape, listener).is_some()
                    || self.is_wider_than_asked(shape, listener))
        };
        if standing.role == Role::Owner
            && standing.others(desired) == 0
            && desired.internal != Ok(true)
            && standing.listeners(desired).any(is_too_open)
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
}

/// `kind` is the word that the `openstack` command has for a part, and empty for the whole.
pub fn disabled(what: &str, kind: &str, id: &impl std::fmt::Display) -> Finding {
    let command = format!("openstack loadbalancer {kind} set --enable {id}").replace("  ", " ");
    Reason::Disabled.because(format!("{what} has been disabled by hand; `{command}` enables it"))
}
