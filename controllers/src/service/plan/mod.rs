//! From what a Service asks for and what the cloud holds to the steps between them.
//!
//! Planning is pure: no I/O and no clock. A plan is applied only until a step has to wait, and is
//! then made again, so every state that a prefix of it can leave must plan towards the same end.

mod address;
mod certificates;
mod create;
mod families;
mod groups;
mod immutable;
mod listeners;
mod members;
mod metrics;
mod monitors;
mod pools;
mod publish;
mod removal;
mod serve;
mod shape;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt};

use openstack_client::{
    LoadBalancerId,
    load_balancer::{LoadBalancer, ProvisioningStatus},
};

pub use self::members::addresses;
use super::{
    desired::Desired,
    finding::{Finding, Reason},
    observed::Observed,
    ownership::{Resolution, resolve},
    record::{Aspect, Record},
    settings::LoadBalancerSettings,
    step::Step,
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// Sorted, so problems come first.
    pub findings: Vec<Finding>,
    /// What stands in the way of further steps.
    pub wait: Option<Wait>,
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
    Record,
    Withdraw,
    Claim,
    OpenGroup,
    Certificates,
    Build,
    ClosePorts,
    Address,
    Members,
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
        closed: None,
        taking_over: false,
        held: still_held(desired),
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
    closed: Option<Finding>,
    /// Whether this is our first look at a load balancer that something else made.
    taking_over: bool,
    held: BTreeMap<Aspect, String>,
}

impl Planner<'_> {
    fn push(&mut self, stage: Stage, step: Step) {
        self.steps.push((stage, step));
    }

    fn report(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    /// Reports the finding and, if it is a problem, fails closed.
    fn refuse(&mut self, finding: Finding) {
        if finding.reason.is_problem() {
            self.closed.get_or_insert_with(|| finding.clone());
        }
        self.report(finding);
    }

    /// Asked just before opening something. If the answer is no, the reason is reported.
    fn may_open(&mut self) -> bool {
        self.findings.extend(self.closed.clone());
        self.closed.is_none()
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
        self.findings.sort();
        self.findings.dedup();
        Plan {
            steps: self.steps.into_iter().map(|(_, step)| step).collect(),
            findings: self.findings,
            wait: self.wait,
        }
    }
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
