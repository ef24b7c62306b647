//! Whether anything may be opened to clients, and whether what is open has to be closed.

use crate::{
    finding::{Effect, Finding},
    spec::LoadBalancerSpec,
};

#[derive(Debug, Clone)]
pub struct ClientAccess {
    /// Why no load balancer, listener or public address may be added.
    pub blocked: Option<Finding>,
    /// Why the listeners that exist are disabled too.
    pub closed: Option<Finding>,
}

impl ClientAccess {
    /// `findings` are all that validating has found beyond the spec's own.
    pub fn new(spec: &LoadBalancerSpec, findings: &[Finding]) -> Self {
        let closed = findings.iter().find(|finding| finding.effect == Effect::Closes);
        let of_spec = spec.findings.iter().filter(|finding| finding.reason.is_problem());
        let blocking = findings.iter().filter(|finding| finding.effect == Effect::Blocks);
        let blocked = spec.blocked.iter().chain(of_spec).chain(closed).chain(blocking).next();
        Self { blocked: blocked.cloned(), closed: closed.cloned() }
    }
}
