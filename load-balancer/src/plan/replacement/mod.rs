//! Replaces a load balancer behind its floating IP.
//!
//! ```text
//!  Wanted ─▶ Building ─▶ Probing ─▶ the floating IP moves ─▶ Keeping ─▶ Removing
//! ```
//!
//! The *current* load balancer has the floating IP, and is planned like any other. The *standby* is
//! the new one before the move and the old one after it, so undoing a move is just another move.
//! Each stage is read off the cloud, and none is stored.

mod cause;
mod probes;
mod refusal;
mod standby;

use openstack_client::{
    LoadBalancerId,
    load_balancer::{LoadBalancer, ProvisioningStatus},
};

use super::{
    changes::{Changes, Wait},
    create::{self, Draft},
    exposure::Exposure,
    ordered::ReplacementStage,
    removal::delete_load_balancer,
};
use crate::{
    capabilities::Capabilities,
    context::Context,
    finding::{Finding, Reason},
    observe::Lookup,
    ownership::{Ownership, Proof, replaces},
    record::Record,
    step::{Action, DeleteReason, Goal, Priority, Step},
    validate::{ResolvedSpec, replaceable_settings},
};

pub use self::{
    refusal::{change_by_hand, why_address_cannot_move},
    standby::Standby,
};

/// The reason given while no server can be a member, as before the endpoints are read.
const NO_MEMBERS: &str = "no node is known to be fit as a member";

#[derive(Default)]
pub struct Replacement<'a> {
    pub stage: ReplacementStage,
    /// Set while it is to stay, since the security group has to let its traffic in too.
    pub standby: Option<Standby<'a>>,
    /// The old load balancer, after the move.
    replaced: Option<&'a LoadBalancerId>,
    changes: Changes,
}

impl Replacement<'_> {
    fn at(stage: ReplacementStage, changes: impl Into<Changes>) -> Self {
        Self { stage, changes: changes.into(), ..Self::default() }
    }

    pub fn noted_in(&self, cx: Context, record: Record) -> Record {
        let had_begun = cx.spec.claim.record.as_ref().is_some_and(|it| it.replacing);
        let replacing = match self.stage {
            ReplacementStage::None => false,
            ReplacementStage::Wanted { .. } => had_begun || cx.feedback.replacement.has_turn,
            _ => true,
        };
        // The old load balancer's ID stays while it is being deleted. Without our tags nothing else
        // identifies it, and the deletion may fail.
        let status = |id| cx.cloud.load_balancer(id).map(|it| it.provisioning_status);
        let is_pending_delete = |id: &_| status(*id) == Some(ProvisioningStatus::PendingDelete);
        let recorded = cx.spec.claim.record.as_ref().and_then(|it| it.replaced.as_ref());
        Record {
            replacing,
            replaced: self.replaced.or(recorded.filter(is_pending_delete)).cloned(),
            ..record
        }
    }

    /// The steps keep their order, and follow all of the current load balancer's.
    pub fn into_changes(self) -> Changes {
        let mut changes = self.changes;
        changes.steps.sort_by_key(|step| step.priority);
        changes.steps.iter_mut().for_each(|step| step.priority = Priority::Replacement);
        changes
    }
}

/// For a `current` load balancer that is ACTIVE or in ERROR.
pub fn plan<'a>(
    cx: Context<'a>,
    current: &'a Ownership,
    other: Option<&'a Ownership>,
    exposure: Exposure,
) -> Replacement<'a> {
    let it = ReplacementPlanner { cx, current, exposure };
    let Some(other) = other else { return it.begin() };
    let id = &other.load_balancer().id;
    if replaces(current.load_balancer(), id) {
        Replacement { replaced: Some(id), ..it.after_the_move(other) }
    } else {
        it.before_the_move(other)
    }
}

#[derive(Clone, Copy)]
struct ReplacementPlanner<'a> {
    cx: Context<'a>,
    current: &'a Ownership,
    exposure: Exposure,
}

impl<'a> ReplacementPlanner<'a> {
    /// Why the current load balancer is to be replaced, if the Service consents to that.
    fn cause(self) -> Option<String> {
        let (policy, it) = (&self.cx.spec.policy, self.current.load_balancer());
        match has_failed(it) {
            // Its name and network alone don't justify deleting it in the end.
            _ if self.current.proof == Proof::Network => None,
            true if policy.allow_replacement || policy.recreate_on_error => {
                Some("it is in ERROR".to_owned())
            }
            false if policy.allow_replacement => cause::why_different(self.cx, it),
            _ => None,
        }
    }

    fn begin(self) -> Replacement<'a> {
        let (cx, it) = (self.cx, self.current.load_balancer());
        let (cause, placement) = match (self.cause(), &cx.referenced.placement) {
            (Some(cause), Lookup::Found(placement)) => (cause, placement),
            (Some(cause), Lookup::Invalid(problem)) => {
                return self.refused(&cause, &problem.message);
            }
            _ if has_failed(it) => return Replacement::default(),
            _ => {
                let can = Capabilities::new(cx.cloud.version, &it.provider);
                return Replacement::at(ReplacementStage::None, replaceable_settings(cx, can, it));
            }
        };
        let Draft { wanted, findings, action } = create::draft(cx, placement, Some(&it.id));
        let create = match (self.obstacle(&wanted, &findings), action) {
            (None, Ok(_)) if wanted.backends.is_empty() => return self.refused(&cause, NO_MEMBERS),
            (None, Ok(create)) => create,
            (Some(obstacle), _) | (_, Err(Finding { message: obstacle, .. })) => {
                return self.refused(&cause, &obstacle);
            }
        };
        let changes = if cx.feedback.replacement.has_turn {
            let create = Step::new(Priority::Build, create).needing([Goal::Recorded]);
            Changes::from(create) + self.under_way(&cause)
        } else {
            self.under_way(&cause)
                + Reason::Replacing.because(
                    "load balancers are replaced one at a time, and this one waits for those of other Services",
                )
        };
        Replacement::at(ReplacementStage::Wanted { current_has_failed: has_failed(it) }, changes)
    }

    fn before_the_move(self, new: &'a Ownership) -> Replacement<'a> {
        let (cx, it) = (self.cx, new.load_balancer());
        let abandon = |why: Option<Finding>| self.remove(new, DeleteReason::Abandoned, why);
        let failure = |fault: &str| {
            Reason::ReplacementFailed.because(format!(
                "the new load balancer {} {fault}, so it is deleted and made again; the floating IP stays where it is",
                it.id
            ))
        };
        let (Some(cause), false) = (self.cause(), is_being_deleted(it)) else {
            return abandon(None);
        };
        if has_failed(it) {
            return abandon(Some(failure("is in ERROR, for a cause that Octavia's log has")));
        }
        if let Some(difference) = cause::why_different(cx, it) {
            return abandon(Some(failure(&format!("doesn't fit ({difference})"))));
        }
        let standby = Standby::new(cx, new, true);
        if let Some(obstacle) = self.obstacle(&standby.wanted, &standby.findings) {
            return abandon(Some(self.refusal(&cause, &obstacle)));
        }

        let mut changes = standby.changes(cx);
        let is_complete = changes.wait.is_none() && changes.steps.is_empty();
        let stage = if changes.wait.is_some() {
            ReplacementStage::Busy
        } else if changes.steps.iter().any(|step| !step.action.changes_members()) {
            ReplacementStage::Building
        } else {
            let fault = probes::why_not_ready(cx, self.current, &standby, &changes.findings);
            let progress = cx.feedback.replacement;
            match &fault {
                Some(fault) if progress.has_waited => {
                    changes += Reason::Replacing.because(format!(
                        "the floating IP doesn't move to the new load balancer {} yet: {fault}",
                        it.id
                    ))
                }
                None if is_complete && progress.has_waited && progress.has_turn => {
                    changes += self.move_to(it);
                }
                _ => {}
            }
            let timings = probes::timings(&standby);
            ReplacementStage::Probing { id: it.id.clone(), timings, is_healthy: fault.is_none() }
        };
        changes.findings.retain(|finding| finding.reason == Reason::Replacing);
        Replacement {
            standby: Some(standby),
            ..Replacement::at(stage, changes + self.under_way(&cause))
        }
    }

    fn after_the_move(self, old: &'a Ownership) -> Replacement<'a> {
        let (cx, it, current) = (self.cx, old.load_balancer(), self.current.load_balancer());
        let has_waited = cx.feedback.replacement.has_waited;
        let is_undone = has_failed(current)
            || cause::is_reverted(cx, it, current)
            || (has_waited && probes::only_the_old_one_works(old, self.current));
        if has_failed(it) || is_being_deleted(it) || (has_waited && !is_undone) {
            return self.remove(old, DeleteReason::Replaced, None);
        }
        let standby = Standby::new(cx, old, false);
        let mut changes = standby.changes(cx);
        let obstacle = self.obstacle(&standby.wanted, &standby.findings);
        let outcome = match obstacle
            .or_else(|| probes::why_not_serving(&standby, &changes.findings))
        {
            Some(obstacle) if is_undone => format!("can't get it back yet: {obstacle}"),
            _ => {
                if is_undone && changes.wait.is_none() && changes.steps.is_empty() {
                    changes += self.move_to(it);
                }
                "is kept for a short while, and gets it back if the change is reverted or the new one fails".to_owned()
            }
        };
        changes.findings = vec![Reason::Replacing.because(format!(
            "load balancer {} has the floating IP; the old one, {}, {outcome}",
            current.id, it.id
        ))];
        let stage = ReplacementStage::Keeping(it.id.clone());
        Replacement { standby: Some(standby), ..Replacement::at(stage, changes) }
    }

    fn move_to(self, to: &LoadBalancer) -> Option<Step> {
        let ip = refusal::floating_ip(self.cx, self.current)?.clone();
        let action = Action::MoveAddress { ip, to: to.id.clone(), port: to.vip_port_id.clone()? };
        let firewall = [Goal::RulesAdded, Goal::RulesRemoved, Goal::GroupJoined];
        let step = Step::new(Priority::Tag, action).needing(firewall);
        Some(step.needing([Goal::Recorded, Goal::AddressSet, Goal::AllNarrowed]))
    }

    fn remove(
        self,
        other: &Ownership,
        why: DeleteReason,
        finding: Option<Finding>,
    ) -> Replacement<'a> {
        let it = other.load_balancer();
        let mut changes = if it.provisioning_status.is_busy() {
            Wait::on(it).into()
        } else {
            delete_load_balancer(self.cx, &other.tree, why)
        };
        // What the current load balancer refuses is no reason to put off a cascading delete.
        if let [step] = &mut changes.steps[..] {
            step.needs.retain(|goal| *goal != Goal::OctaviaDone);
        }
        Replacement::at(ReplacementStage::Removing, changes + finding)
    }

    fn obstacle(self, wanted: &ResolvedSpec, findings: &[Finding]) -> Option<String> {
        refusal::obstacle(self.cx, self.current, self.exposure, wanted, findings)
    }

    fn under_way(self, cause: &str) -> Changes {
        Reason::Replacing.because(format!(
            "load balancer {} is being replaced ({cause}); connections that are open when the floating IP moves are reset",
            self.current.load_balancer().id
        )).into()
    }

    fn refusal(self, cause: &str, obstacle: &str) -> Finding {
        let id = &self.current.load_balancer().id;
        Reason::ReplacementRefused.because(format!(
            "load balancer {id} is due for replacement ({cause}), but stays: {obstacle}"
        ))
    }

    fn refused(self, cause: &str, obstacle: &str) -> Replacement<'a> {
        Replacement::at(ReplacementStage::None, self.refusal(cause, obstacle))
    }
}

fn has_failed(it: &LoadBalancer) -> bool {
    it.provisioning_status == ProvisioningStatus::Error
}

fn is_being_deleted(it: &LoadBalancer) -> bool {
    it.provisioning_status.is_deleting_or_deleted()
}
