//! From what a Service asks for and what the cloud holds to the steps between them.
//!
//! Planning is pure: no I/O and no clock. A plan is applied only until a step has to wait, and is
//! then made again, so every state that a prefix of it can leave must plan towards the same end.

mod address;
mod backends;
mod certificates;
mod closing;
mod create;
mod default_monitor;
mod exposure;
mod families;
mod groups;
mod immutable;
mod listeners;
mod marks;
mod members;
mod metrics;
mod monitors;
mod pools;
mod publish;
mod removal;
mod serve;
mod shape;
mod source_ranges;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt, net::IpAddr};

use openstack_client::{
    LoadBalancerId,
    load_balancer::{LoadBalancer, ProvisioningStatus},
};

pub use self::{backends::addresses, default_monitor::DefaultMonitor, shape::Capabilities};
use super::{
    desired::Desired,
    finding::{Finding, Reason},
    observed::{Observed, Part, Tree},
    ownership::{Resolution, resolve},
    record::{Aspect, Record},
    settings::{Blocked, LoadBalancerSettings},
    step::Step,
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// Sorted, so problems come first.
    pub findings: Vec<Finding>,
    /// What stands in the way of further steps.
    pub wait: Option<Wait>,
    /// Whether parts are being created or deleted. None if the plan didn't get to look.
    pub has_pending_parts: Option<bool>,
    /// The parts that this plan sends again, because they are in ERROR or stuck.
    pub resent: Vec<Part>,
    /// None if the plan didn't get to look.
    pub default_monitor: Option<DefaultMonitor>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Wait {
    /// For Octavia to move the load balancer on from this status.
    LoadBalancer(LoadBalancerId, ProvisioningStatus),
    /// For its listeners, pools, members or monitors.
    Parts(LoadBalancerId),
}

/// Steps run in this order: what narrows access before what widens it, the address only once
/// the listeners behind it are right, and releases last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Close,
    Record,
    Withdraw,
    Claim,
    OpenGroup,
    Certificates,
    Build,
    ClosePorts,
    Address,
    Members,
    Reopen,
    Monitors,
    Tidy,
    Mark,
}

pub fn plan(desired: &Desired, settings: &LoadBalancerSettings, observed: &Observed) -> Plan {
    let mut planner = Planner {
        desired,
        settings,
        observed,
        steps: Vec::new(),
        findings: Vec::new(),
        wait: None,
        blocked: misspelling(desired, settings),
        closed: None,
        is_ipv6_closed: false,
        taking_over: false,
        held: still_held(desired),
        reserved: desired.reserved(),
        has_pending_parts: None,
        resent: Vec::new(),
        default_monitor: None,
    };
    let resolution = resolve(desired, observed);
    if desired.service.wants_load_balancer() {
        desired.findings.iter().for_each(|finding| planner.refuse(finding.clone()));
        match resolution {
            Resolution::Found { standing, spares } => planner.serve(&standing, &spares),
            Resolution::Absent => planner.create(),
            Resolution::Undecided(root) => planner.wait_for(root),
            Resolution::Refused(finding) => planner.stand_back(finding),
        }
    } else {
        planner.remove(resolution);
    }
    planner.finish()
}

struct Planner<'a> {
    desired: &'a Desired,
    settings: &'a LoadBalancerSettings,
    observed: &'a Observed,
    steps: Vec<(Stage, Step)>,
    findings: Vec<Finding>,
    wait: Option<Wait>,
    /// Why nothing new may be opened to clients: no load balancer, listener or public address.
    blocked: Option<Finding>,
    /// Why the listeners that the Service has are disabled too.
    closed: Option<Finding>,
    is_ipv6_closed: bool,
    /// Whether this is our first look at a load balancer that something else made.
    taking_over: bool,
    held: BTreeMap<Aspect, String>,
    /// The floating IP that is to stay allocated, on no port.
    reserved: Option<IpAddr>,
    has_pending_parts: Option<bool>,
    resent: Vec<Part>,
    default_monitor: Option<DefaultMonitor>,
}

impl Planner<'_> {
    fn push(&mut self, stage: Stage, step: Step) {
        self.steps.push((stage, step));
    }

    fn report(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    /// Reports the finding and, if it is a problem, opens nothing new.
    fn refuse(&mut self, finding: Finding) {
        if finding.reason.is_problem() {
            self.blocked.get_or_insert_with(|| finding.clone());
        }
        self.report(finding);
    }

    /// Asked just before opening something. If the answer is no, the reason is reported.
    fn may_open(&mut self) -> bool {
        self.findings.extend(self.blocked.clone());
        self.blocked.is_none()
    }

    /// Asked before a part that is in ERROR or stuck is sent again, which backs off.
    fn may_resend(&mut self, part: Part) -> bool {
        let is_due = !self.observed.pacing.resting.contains(&part);
        self.resent.extend(is_due.then_some(part));
        is_due
    }

    /// Whether the parts can be changed. Those that stay pending are waited for only so long.
    fn is_settled(&mut self, tree: &Tree) -> bool {
        let has_pending_parts = tree.has_pending_parts();
        *self.has_pending_parts.get_or_insert_default() |= has_pending_parts;
        tree.is_consistent() && (!has_pending_parts || self.observed.pacing.parts_are_overdue)
    }

    /// Asked just before a step that would interrupt traffic. It is held back if it comes from a
    /// setting that already disagreed with the load balancer at takeover, and is still the same.
    fn is_held(&mut self, aspect: Aspect, step: &str) -> bool {
        let is_held = self.taking_over || self.held.contains_key(&aspect);
        let Some(spelling) = self.desired.spellings.get(&aspect).filter(|_| is_held) else {
            return false;
        };
        self.held.insert(aspect, spelling.clone());
        let settings = aspect.settings();
        self.report(Reason::HeldAtTakeover.because(format!(
            "{settings} disagreed with the load balancer when it was taken over; following it would {step}, so that waits until the setting is edited"
        )));
        true
    }

    /// A record that was restored from a backup, or outlived a transfer, must not let the Service
    /// make another's load balancer again, or take its address, if that one is ever deleted.
    fn stand_back(&mut self, refusal: Finding) {
        if refusal.reason == Reason::NotOwned
            && let Some(record) = self.desired.claim.record.clone().filter(|record| record.owner)
        {
            let record = Record { owner: false, ..record };
            self.push(Stage::Record, Step::Record { record, claim: false });
        }
        self.report(refusal);
    }

    fn wait_for(&mut self, root: &LoadBalancer) {
        self.wait = Some(Wait::LoadBalancer(root.id.clone(), root.provisioning_status));
    }

    fn finish(mut self) -> Plan {
        self.steps.sort_by_key(|(stage, _)| *stage);
        if matches!(self.wait, Some(Wait::Parts(_))) {
            // Neutron's steps and those that narrow access don't wait for pending parts.
            let waits = |(stage, step): &(Stage, Step)| {
                *stage > Stage::Withdraw && matches!(step, Step::Octavia(..))
            };
            self.steps.truncate(self.steps.iter().position(waits).unwrap_or(usize::MAX));
        }
        self.findings.sort();
        self.findings.dedup_by(|next, kept| {
            let is_same = (next.reason, &next.message) == (kept.reason, &kept.message);
            kept.closes |= is_same && next.closes;
            is_same
        });
        Plan {
            steps: self.steps.into_iter().map(|(_, step)| step).collect(),
            findings: self.findings,
            wait: self.wait,
            has_pending_parts: self.has_pending_parts,
            resent: self.resent,
            default_monitor: self.default_monitor,
        }
    }
}

/// A misspelt key of cloud.conf might have kept this Service from being opened.
fn misspelling(desired: &Desired, settings: &LoadBalancerSettings) -> Option<Finding> {
    let mut misspellings = settings.misspellings.iter();
    let found = misspellings
        .find(|it| it.blocks == Blocked::AllServices || desired.internal != Ok(true))?;
    let message = format!("nothing new is opened until cloud.conf is corrected: {}", found.message);
    Some(Reason::InvalidConfiguration.because(message))
}

/// Only an edit ends a hold, not a plan that happens to have no use for it.
fn still_held(desired: &Desired) -> BTreeMap<Aspect, String> {
    let mut held = desired.claim.record.as_ref().map(|it| it.held.clone()).unwrap_or_default();
    held.retain(|aspect, spelling| desired.spellings.get(aspect) == Some(spelling));
    held
}

/// `Some(wanted)` if it has to be written.
fn if_changed<T: PartialEq>(wanted: T, present: &T) -> Option<T> {
    (wanted != *present).then_some(wanted)
}

/// The tags after adding and removing some, or None if they stay as they are.
fn retagged<'t>(
    present: &[String],
    add: impl IntoIterator<Item = &'t String>,
    remove: impl Fn(&str) -> bool,
) -> Option<Vec<String>> {
    let add: Vec<_> = add.into_iter().collect();
    let mut tags: Vec<_> =
        present.iter().filter(|tag| add.contains(tag) || !remove(tag)).cloned().collect();
    for tag in add {
        if !tags.contains(tag) {
            tags.push(tag.clone());
        }
    }
    (tags != present).then_some(tags)
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LoadBalancer(id, status) => {
                write!(f, "waiting for Octavia: load balancer {id} is {status}")
            }
            Self::Parts(id) => write!(
                f,
                "waiting for Octavia: a listener, pool, member or monitor of load balancer {id} is pending"
            ),
        }
    }
}
