//! One pass over a plan.

use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
};

use openstack_client::{
    LoadBalancerId, SubnetId, config::Service, load_balancer::ProvisioningStatus,
};

use super::{
    failure::{Failure, FailureKind},
    history::History,
};
use crate::{
    finding::{Finding, Reason},
    plan::{Plan, Wait},
    spec::Claim,
    step::{Action, Goal, Priority, Publication, ServiceChange, Step},
};

/// Carries out actions, in OpenStack or in a model of it.
pub trait Executor {
    async fn execute(&mut self, action: &Action) -> Result<ActionResult, Failure>;

    /// Comes before a step with [`Step::newly_monitored`] subnets. The error is one whose port is
    /// being made for another owner. A model has no other owners.
    async fn take_monitor_port_turn(&mut self, _: &BTreeSet<SubnetId>) -> Result<(), SubnetId> {
        Ok(())
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ActionResult {
    Done,
    Allocated(IpAddr),
    /// Octavia has accepted the action, and is working on it.
    Accepted(Wait),
    /// The action wasn't taken, and the pass ends here.
    NotYet(Progress),
}

impl ActionResult {
    pub(crate) fn accepted(id: &LoadBalancerId, status: ProvisioningStatus) -> Self {
        Self::Accepted(Wait::LoadBalancer(id.clone(), status))
    }
}

/// Where a pass stopped.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Progress {
    /// There is nothing more that can be done now.
    #[default]
    Settled,
    /// The plan has to be made again from what there is now.
    Again,
    Waiting(Wait),
    /// All is done but the adoption, which waits for its turn.
    AwaitingAdoption,
    /// The next step is a create, and it is too soon after the last attempt.
    AwaitingCreate,
}

#[derive(Debug, Default)]
pub struct Applied {
    pub progress: Progress,
    /// The indices of the steps that were taken.
    pub done: Vec<usize>,
    /// The first failure of this pass.
    pub failure: Option<Failure>,
    /// The failure of a step that this pass has left out, because it failed a moment ago.
    pub earlier_failure: Option<Failure>,
    pub findings: Vec<Finding>,
}

/// Why a step wasn't taken.
#[derive(Clone)]
enum SkipReason {
    Busy,
    Failed(Failure),
}

pub async fn apply(
    plan: &Plan,
    claim: &Claim,
    history: &mut History,
    executor: &mut impl Executor,
) -> Applied {
    history.note_plan(plan);
    let mut pass = Pass {
        plan,
        claim,
        history,
        applied: Applied::default(),
        unmet: HashMap::new(),
        outages: Vec::new(),
        busy: None,
        awaited_port: None,
        allocated: None,
        has_made_room: false,
    };
    let mut stop = None;
    for (index, step) in plan.steps.iter().enumerate() {
        stop = pass.step(index, step, executor).await;
        if stop.is_some() {
            break;
        }
    }
    pass.finish(stop)
}

struct Pass<'a> {
    plan: &'a Plan,
    claim: &'a Claim,
    history: &'a mut History,
    applied: Applied,
    /// The goals of the steps that weren't taken.
    unmet: HashMap<Goal, SkipReason>,
    /// The OpenStack services that are down, and get no further request in this pass. None stands
    /// for Kubernetes.
    outages: Vec<(Option<Service>, Failure)>,
    /// What Octavia is doing with a step of this pass.
    busy: Option<Wait>,
    /// Set if a step has had to wait for another owner's first monitor.
    awaited_port: Option<Wait>,
    allocated: Option<IpAddr>,
    /// Whether something was removed after a quota had refused a step.
    has_made_room: bool,
}

impl Pass<'_> {
    /// Returns how the pass ends, if it ends here.
    async fn step(
        &mut self,
        index: usize,
        step: &Step,
        executor: &mut impl Executor,
    ) -> Option<Progress> {
        // A resend that is backing off blocks nothing, because Octavia has stored the change
        // already.
        if step.is_resend && step.narrows().is_none() && self.history.is_backing_off(step) {
            return None;
        }
        if let Some(obstacle) = self.report_obstacle(step) {
            return self.skip(step, obstacle);
        }
        if matches!(step.action, Action::Create(_)) && self.history.create_delay().is_some() {
            return Some(Progress::AwaitingCreate);
        }
        let wait = match self.octavia_wait(step) {
            None => self.monitor_port_wait(step, executor).await,
            wait => wait,
        };
        if let Some(wait) = wait {
            // Member updates can be skipped while Octavia is busy. Any other write ends the pass,
            // since later steps may rely on it.
            let can_be_passed = step.action.changes_members() && step.priority != Priority::Build;
            return if can_be_passed {
                self.skip(step, SkipReason::Busy)
            } else {
                Some(Progress::Waiting(wait))
            };
        }
        let result = match &step.action {
            Action::Service(ServiceChange::Publish(it @ Publication { address: None, .. })) => {
                let publication = Publication { address: self.allocated, ..*it };
                executor.execute(&ServiceChange::Publish(publication).into()).await
            }
            action => executor.execute(action).await,
        };
        match result {
            Ok(ActionResult::NotYet(progress)) => return Some(progress),
            Ok(ActionResult::Done) => {}
            Ok(ActionResult::Allocated(address)) => self.allocated = Some(address),
            Ok(ActionResult::Accepted(wait)) => self.busy = Some(wait),
            Err(failure) => return self.fail(step, failure),
        }
        self.applied.done.push(index);
        self.history.note_success(step);
        self.has_made_room |= step.action.is_removal() && self.is_over_quota(Goal::AllDone);
        step.outdates_plan().then(|| self.busy.clone().map_or(Progress::Again, Progress::Waiting))
    }

    /// Why the step is skipped, if it is. The result of the pass then says so.
    fn report_obstacle(&mut self, step: &Step) -> Option<SkipReason> {
        let unless_over_quota = step.makes_room_for.filter(|goal| !self.is_over_quota(*goal));
        if let Some(obstacle) =
            step.needs.iter().chain(&unless_over_quota).find_map(|it| self.unmet.get(it))
        {
            return Some(obstacle.clone());
        }
        if let Some((_, failure)) =
            self.outages.iter().find(|(service, _)| *service == step.action.openstack_service())
        {
            return Some(SkipReason::Failed(failure.clone()));
        }
        if let Some(failure) = self.history.recent_failure(step) {
            self.applied.earlier_failure.get_or_insert_with(|| failure.clone());
            return Some(SkipReason::Failed(failure.clone()));
        }
        if !self.history.is_backing_off(step) {
            return None;
        }
        let message = format!(
            "the cloud has agreed more than once to {}, but doesn't show that; it is asked again from time to time, so tell its operator, or stop whatever undoes the change",
            step.action
        );
        // A resend needs no finding here, since the planner has reported the stuck resource.
        self.applied
            .findings
            .extend((!step.is_resend).then(|| Reason::WriteIgnored.because(&message)));
        Some(SkipReason::Failed(Failure { kind: FailureKind::Refused, message, cause: None }))
    }

    /// Octavia takes one change at a time. Those that narrow access don't wait for pending parts.
    fn octavia_wait(&self, step: &Step) -> Option<Wait> {
        let Action::Octavia(on, _) = &step.action else { return None };
        match &self.plan.wait {
            Some(Wait::Parts(id)) if id == on && step.priority > Priority::Narrow => {
                self.busy.clone().or(self.plan.wait.clone())
            }
            _ => self.busy.clone(),
        }
    }

    async fn monitor_port_wait(
        &mut self,
        step: &Step,
        executor: &mut impl Executor,
    ) -> Option<Wait> {
        if step.newly_monitored.is_empty() {
            return None;
        }
        let subnet = executor.take_monitor_port_turn(&step.newly_monitored).await.err()?;
        Some(self.awaited_port.insert(Wait::MonitorPort(subnet)).clone())
    }

    fn is_over_quota(&self, goal: Goal) -> bool {
        matches!(self.unmet.get(&goal), Some(SkipReason::Failed(it)) if it.kind == FailureKind::OverQuota)
    }

    fn fail(&mut self, step: &Step, failure: Failure) -> Option<Progress> {
        let service = step.action.openstack_service();
        if failure.kind == FailureKind::Outdated {
            self.applied.failure = Some(failure);
            return Some(Progress::Again);
        }
        let failure = Failure { kind: self.history.count_failure(step, failure.kind), ..failure };
        self.applied.failure.get_or_insert_with(|| failure.clone());
        if failure.kind == FailureKind::Unavailable {
            self.outages.push((service, failure.clone()));
        }
        let has_workaround = self.history.note_failure(self.claim, step, &failure);
        self.skip(step, SkipReason::Failed(failure)).or(has_workaround.then_some(Progress::Again))
    }

    /// A step that can't narrow access ends the pass, so that the next one closes its ports first.
    fn skip(&mut self, step: &Step, obstacle: SkipReason) -> Option<Progress> {
        for goal in step.all_goals() {
            self.unmet.entry(goal).or_insert_with(|| obstacle.clone());
        }
        let (Some(ports), SkipReason::Failed(failure)) = (step.narrows(), &obstacle) else {
            return None;
        };
        self.history.note_not_narrowed(ports, failure).then_some(Progress::Again)
    }

    fn finish(self, stop: Option<Progress>) -> Applied {
        let Self { plan, history, mut applied, busy, awaited_port, has_made_room, .. } = self;
        let stop = stop.or(plan.is_partial.then_some(Progress::Again));
        let is_moving = busy.is_some() || stop == Some(Progress::Again);
        if !is_moving {
            history.forget_failed_steps();
        }
        if applied.failure.is_some() || applied.done.is_empty() {
            history.forget_backends();
        } else if let Some(step) = applied
            .done
            .iter()
            .filter_map(|it| plan.steps.get(*it))
            .find(|it| it.action.changes_members())
        {
            history.note_member_write(plan, step);
        }
        let waiting = |wait: Option<Wait>| wait.map(Progress::Waiting);
        applied.progress = (waiting(busy).or(stop))
            .or(has_made_room.then_some(Progress::Again))
            .or(waiting(plan.wait.clone().or(awaited_port)))
            .unwrap_or_default();
        applied
    }
}
