//! A finished plan.

use openstack_client::{LoadBalancerId, load_balancer::MonitorTiming};

use super::{
    changes::{Changes, Wait},
    members::MemberUpdates,
};
use crate::{finding::Finding, step::Step, validate::DefaultMonitor};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// Sorted, so problems come first.
    pub findings: Vec<Finding>,
    /// What stands in the way of further steps.
    pub wait: Option<Wait>,
    /// Whether parts are being created or deleted. None if they weren't read.
    pub has_pending_parts: Option<bool>,
    /// The state of the default health monitor. None if planning stopped before it was examined.
    pub default_monitor: Option<DefaultMonitor>,
    /// None if planning stopped before the need for a replacement was examined.
    pub replacement: Option<ReplacementStage>,
    /// The load balancer that the Service had, which is gone and is made again.
    pub lost: Option<LoadBalancerId>,
    /// The pools among `steps` whose members can be brought up to date without a new plan.
    pub member_updates: MemberUpdates,
    /// Whether it covers one pool's members alone, so that a whole plan has to follow.
    pub is_partial: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum ReplacementStage {
    #[default]
    None,
    /// The new load balancer is made once the Service has the turn.
    Wanted {
        current_has_failed: bool,
    },
    Building,
    /// Octavia is at work on the standby, so its stage can't be told.
    Busy,
    /// The new load balancer is complete. Members count as healthy until they are probed, so
    /// `is_healthy` means something only once monitors with these `timings` have had their time.
    Probing {
        id: LoadBalancerId,
        timings: Vec<MonitorTiming>,
        is_healthy: bool,
    },
    /// The old load balancer stays for a while, so that the move can be undone.
    Keeping(LoadBalancerId),
    Removing,
}

impl From<Changes> for Plan {
    fn from(Changes { mut steps, findings, wait }: Changes) -> Self {
        steps.sort_by_key(|step| step.priority);
        Self { steps, wait, ..Self::default() }.with_findings(findings)
    }
}

impl Plan {
    #[must_use]
    pub fn with_findings(mut self, findings: impl IntoIterator<Item = Finding>) -> Self {
        self.findings.extend(findings);
        self.findings.sort();
        self.findings.dedup_by(|next, kept| {
            let is_same = (next.reason, &next.message) == (kept.reason, &kept.message);
            kept.shuts_out_clients |= is_same && next.shuts_out_clients;
            is_same
        });
        self
    }
}
