//! A resource that no Service uses, and what may be done about it.

use derive_more::Display;
use openstack_client::{
    LoadBalancerId, PortId, SecurityGroupId, load_balancer::ProvisioningStatus,
};
use serde::Serialize;

use crate::step::Action;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Leak {
    pub kind: LeakKind,
    /// The ID of a resource of that kind.
    pub id: String,
    /// A floating IP goes by its address.
    pub name: String,
    pub verdict: Verdict,
    pub evidence: Vec<String>,
    /// Why it is still there after a sweep.
    pub error: Option<String>,
    #[serde(skip)]
    pub next: Option<Next>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum LeakKind {
    #[display("load balancer")]
    LoadBalancer,
    #[display("floating IP")]
    FloatingIp,
    #[display("security group")]
    SecurityGroup,
    #[display("secret")]
    Secret,
    /// Its ID is its router's.
    #[display("route")]
    Route,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It is this cluster's, and a sweep deletes it.
    Proven,
    /// It looks like this cluster's, but may be in use elsewhere. Nothing touches it.
    Unproven,
    /// An address that outlives its load balancer. It is no leak itself.
    Kept,
    Deleted,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Next {
    Take(SweepStep),
    /// Octavia is at work on the load balancer.
    Wait(LoadBalancerId, ProvisioningStatus),
    /// Other leaks go first, because this is their only proof or they still use it.
    AfterDeleting(LeakKind),
}

#[derive(Debug, Clone, PartialEq, Display)]
pub enum SweepStep {
    /// What the controller would have done.
    Action(Box<Action>),
    /// Writes down the proof, which would otherwise go when the group leaves its ports.
    #[display("mark security group {_0} as this cluster's")]
    DescribeGroup(SecurityGroupId, String),
    #[display("delete security group {_0}")]
    DeleteGroup(SecurityGroupId, Vec<PortId>),
}

impl From<Action> for SweepStep {
    fn from(action: Action) -> Self {
        Self::Action(Box::new(action))
    }
}

impl Leak {
    /// Starts as unproven, so that only [`Self::proven`] can lead to a deletion.
    pub fn new(kind: LeakKind, id: impl ToString, name: impl ToString) -> Self {
        Self {
            kind,
            id: id.to_string(),
            name: name.to_string(),
            verdict: Verdict::Unproven,
            evidence: Vec::new(),
            error: None,
            next: None,
        }
    }

    pub fn because(mut self, fact: impl Into<String>) -> Self {
        self.evidence.push(fact.into());
        self
    }

    pub fn proven(self, next: Next) -> Self {
        Self { verdict: Verdict::Proven, next: Some(next), ..self }
    }

    /// Takes back any proof, so that nothing touches the resource.
    pub fn unproven(self, why: &str) -> Self {
        Self { verdict: Verdict::Unproven, next: None, ..self.because(why) }
    }

    pub fn kept(self, next: Option<Next>) -> Self {
        Self { verdict: Verdict::Kept, next, ..self }
    }
}

impl LeakKind {
    /// Those that a survey looks for.
    pub const ALL: [Self; 4] =
        [Self::LoadBalancer, Self::FloatingIp, Self::SecurityGroup, Self::Secret];

    pub fn label(self) -> &'static str {
        match self {
            Self::LoadBalancer => "load_balancer",
            Self::FloatingIp => "floating_ip",
            Self::SecurityGroup => "security_group",
            Self::Secret => "secret",
            Self::Route => "route",
        }
    }
}
