//! One pass over one Service: observe, plan, apply. The controller and `plan` both run this.

use load_balancer::{
    apply::{Applied, Executor, Failure, History, Progress, apply, next_member_update},
    feedback::Feedback,
    finding::{Finding, Reason},
    observe::{Observed, ReadReferenced, ReadResources, observe},
    plan::{self, Plan},
    step::{Action, Priority, Publication, ServiceChange, Step},
};
use openstack_client::Cloud;

use super::{annotations::RECORD, desired::Desired, status::writes::writes};
use crate::cluster::Service;

/// Where a pass reads and writes.
pub trait Environment: Executor {
    type Resources: ReadResources;
    type ReferencedResources: ReadReferenced;

    fn resources(&self) -> &Self::Resources;
    fn referenced(&self) -> &Self::ReferencedResources;
    /// Adds where the Service stands in the changes that go one Service at a time.
    fn add_rollout_state(&self, feedback: Feedback) -> Feedback;
    /// May change `feedback` in the light of a first plan. Says whether that calls for another.
    async fn update_rollouts(
        &mut self,
        plan: &Plan,
        feedback: &mut Feedback,
    ) -> Result<bool, Failure>;
    /// Comes between the plan and its first step. The short path for members observes nothing.
    async fn before_apply(
        &mut self,
        plan: &Plan,
        observed: Option<Observed>,
    ) -> Result<(), Failure>;
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub plan: Plan,
    pub applied: Applied,
}

impl Outcome {
    pub fn failed(failure: Failure) -> Self {
        Self {
            applied: Applied { failure: Some(failure), ..Applied::default() },
            ..Self::default()
        }
    }

    pub fn findings(&self) -> &[Finding] {
        &self.plan.findings
    }

    pub fn problem(&self) -> Option<&Finding> {
        self.findings().iter().find(|finding| finding.reason.is_problem())
    }

    /// The failure of this pass, or else that of a step which it has left out.
    pub fn failure(&self) -> Option<&Failure> {
        self.applied.failure.as_ref().or(self.applied.earlier_failure.as_ref())
    }

    /// Whether the next step of a replacement has been refused, or is backing off.
    pub fn holds_up_replacement(&self) -> bool {
        let is_of_replacement = |step: &Step| step.priority == Priority::Replacement;
        let is_refused = self.failure().is_some_and(Failure::is_refusal)
            && self.plan.steps.iter().any(is_of_replacement)
            && !self.done().any(is_of_replacement)
            && !matches!(self.applied.progress, Progress::Waiting(_));
        is_refused || self.applied.progress == Progress::AwaitingCreate
    }

    /// Whether this pass has made the Service a guest. An owner's claim is a transfer.
    pub fn has_joined(&self, service: &Service) -> bool {
        self.done().any(|step| step.priority == Priority::JoinOrTransfer)
            && RECORD.on(&service.meta).is_some_and(|record| !record.owner)
    }

    pub fn done(&self) -> impl Iterator<Item = &Step> {
        self.applied.done.iter().filter_map(|index| self.plan.steps.get(*index))
    }
}

/// The outcome for a Service that is not to be looked at in the cloud at all.
pub async fn outcome_if_skipped(
    cloud: &Cloud,
    desired: &Desired,
) -> Result<Option<Outcome>, Failure> {
    let findings = if desired.is_paused {
        let paused = Reason::Paused
            .because("nothing is written to OpenStack until the paused annotation is removed");
        [paused].into_iter().chain(desired.spec.findings.iter().cloned()).collect()
    } else if cloud.octavia_if_listed().await.map_err(Failure::reading)?.is_none() {
        vec![Reason::OctaviaMissing.because(
            "the catalog has no load-balancer endpoint (Octavia) for this region and interface; the Service is served as soon as it has",
        )]
    } else {
        return Ok(None);
    };
    Ok(Some(Outcome { plan: Plan { findings, ..Plan::default() }, ..Outcome::default() }))
}

pub async fn pass(
    environment: &mut impl Environment,
    desired: &Desired,
    history: &mut History,
) -> Result<Outcome, Failure> {
    let short =
        next_member_update(environment.resources(), history).await.map_err(Failure::reading)?;
    let (plan, observed) = match short {
        Some(plan) => (plan, None),
        None => {
            let (plan, observed) =
                observe_and_plan(environment, desired, history.feedback()).await?;
            (plan, Some(observed))
        }
    };
    environment.before_apply(&plan, observed).await?;
    let mut applied = apply(&plan, &desired.spec.claim, history, environment).await;
    Ok(Outcome { plan: plan.with_findings(applied.findings.drain(..)), applied })
}

pub async fn observe_and_plan(
    environment: &mut impl Environment,
    desired: &Desired,
    feedback: Feedback,
) -> Result<(Plan, Observed), Failure> {
    let mut feedback = environment.add_rollout_state(feedback);
    let observed = observe(
        environment.resources(),
        environment.referenced(),
        &desired.spec,
        &feedback.refusals,
    );
    let observed = observed.await.map_err(Failure::reading)?;
    let mut plan = plan::plan(&desired.spec, &observed, &feedback);
    if environment.update_rollouts(&plan, &mut feedback).await? {
        plan = plan::plan(&desired.spec, &observed, &feedback);
    }
    drop_needless_writes(&mut plan, desired);
    Ok((plan, observed))
}

/// The planner says what the Service is to show, without knowing what it shows already.
fn drop_needless_writes(plan: &mut Plan, desired: &Desired) {
    let mut service = (*desired.service).clone();
    plan.steps.retain(|step| match &step.action {
        Action::Service(ServiceChange::Publish(Publication { address: None, .. })) => true,
        Action::Service(change) => {
            let writes = writes(change, &service, &desired.style);
            let is_needed = !writes.is_empty();
            writes.into_iter().for_each(|write| write.apply_to(&mut service));
            is_needed
        }
        _ => true,
    });
}
