//! `Changes`: the steps and findings that each sub-planner returns. They add up to a plan.

use std::ops::{Add, AddAssign};

use derive_more::Display;
use openstack_client::{
    LoadBalancerId, SubnetId,
    load_balancer::{LoadBalancer, ProvisioningStatus},
};

use crate::{finding::Finding, step::Step, validate::ClientAccess};

#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub enum Wait {
    /// For Octavia to move the load balancer on from this status.
    #[display("waiting for Octavia: load balancer {_0} is {_1}")]
    LoadBalancer(LoadBalancerId, ProvisioningStatus),
    /// For its listeners, pools, members or monitors.
    #[display(
        "waiting for Octavia: a listener, pool, member or monitor of load balancer {_0} is pending"
    )]
    Parts(LoadBalancerId),
    /// For the port that this subnet's monitors probe from.
    #[display("waiting for Octavia: another Service is getting the first monitor of subnet {_0}")]
    MonitorPort(SubnetId),
}

#[derive(Debug, Default)]
#[must_use]
pub struct Changes {
    pub steps: Vec<Step>,
    pub findings: Vec<Finding>,
    pub wait: Option<Wait>,
}

impl Changes {
    pub fn none() -> Self {
        Self::default()
    }

    /// These changes or, while nothing may be opened to clients, the reason for that.
    pub fn unless_blocked(self, access: &ClientAccess) -> Self {
        access.blocked.clone().map_or(self, Self::from)
    }
}

impl From<Step> for Changes {
    fn from(step: Step) -> Self {
        Self { steps: vec![step], ..Self::none() }
    }
}

impl From<Finding> for Changes {
    fn from(finding: Finding) -> Self {
        Self { findings: vec![finding], ..Self::none() }
    }
}

impl From<Wait> for Changes {
    fn from(wait: Wait) -> Self {
        Self { wait: Some(wait), ..Self::none() }
    }
}

impl<T: Into<Self>> From<Option<T>> for Changes {
    fn from(item: Option<T>) -> Self {
        item.into_iter().collect()
    }
}

impl<T: Into<Self>> From<Vec<T>> for Changes {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Self>> FromIterator<T> for Changes {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        items.into_iter().fold(Self::none(), Add::add)
    }
}

impl<T: Into<Self>> AddAssign<T> for Changes {
    fn add_assign(&mut self, other: T) {
        let Self { steps, findings, wait } = other.into();
        self.steps.extend(steps);
        self.findings.extend(findings);
        self.wait = self.wait.take().or(wait);
    }
}

impl<T: Into<Self>> Add<T> for Changes {
    type Output = Self;

    fn add(mut self, other: T) -> Self {
        self += other;
        self
    }
}

impl Wait {
    pub(crate) fn on(load_balancer: &LoadBalancer) -> Self {
        Self::LoadBalancer(load_balancer.id.clone(), load_balancer.provisioning_status)
    }
}
