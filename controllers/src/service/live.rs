//! A pass that reads and writes OpenStack and the Service itself.

use std::collections::BTreeSet;

use load_balancer::{
    DefaultMonitor,
    apply::{ActionResult, Executor, Failure, Progress, WriteDelay},
    feedback::{Feedback, ReplacementProgress},
    finding::Finding,
    observe::{CloudReader, Observed},
    plan::Plan,
    step::{Action, Change},
};
use openstack_client::SubnetId;

use super::{
    annotations::SHARE_WITH,
    desired::Desired,
    drift,
    memory::{Cause, Memory},
    other_services,
    reconcile::{self, Environment, Outcome},
    rollout::adoption,
    rollout::monitor::DefaultMonitorState,
    rollout::replacement::ReplacementState,
    secrets,
    shared::Shared,
    status::{NewCondition, ServiceWriter, failure, writes::writes},
};

pub async fn pass(
    shared: &Shared,
    desired: &mut Desired,
    writer: &mut ServiceWriter<'_>,
    memory: &mut Memory,
) -> Result<Outcome, Failure> {
    // `share-with-namespaces` has changed, so the Services that it refused get another try.
    if SHARE_WITH.on(&desired.service.meta) != SHARE_WITH.on(&memory.service.meta) {
        shared.wake_where(|it| other_services::names_same_load_balancer(&desired.service, it));
    }
    if let Some(outcome) = reconcile::outcome_if_skipped(&shared.cloud, desired).await? {
        (memory.monitor, memory.replacement) =
            (DefaultMonitorState::default(), ReplacementState::new(false));
        return Ok(outcome);
    }
    if !desired.service.wants_load_balancer() {
        memory.replacement = ReplacementState::new(false);
    }
    if !desired.service.has_finalizer {
        let readiness =
            NewCondition::in_progress(&desired.service, "the load balancer is being set up");
        writer
            .add_finalizer(desired.service.ready.is_none().then_some(readiness))
            .await
            .map_err(failure)?;
    }
    desired.spec.certificates.key_pairs =
        secrets::read(&shared.reader, desired).await.map_err(failure)?;
    memory.note_certificates(&desired.spec.certificates.key_pairs);
    desired.spec.names.cluster_id = shared.cluster_id.get().await.map_err(failure)?;
    let excused = shared.cloud_reader.pacing().excuse_pass();
    let _load_balancer = shared.load_balancer_locks.acquire(desired.spec.claim.id().cloned()).await;
    let _address = shared.address_locks.acquire(desired.spec.address.asked.ok().flatten()).await;
    drop(excused);
    other_services::add_claims(desired, &shared.settings.cluster_name, &shared.services.all());

    let planning = Some(shared.cloud_writer.delay_port_writes());
    let mut history = std::mem::take(&mut memory.history);
    let mut live =
        LiveEnvironment { shared, desired, writer, memory, planning, halted_adoption: None };
    let outcome = reconcile::pass(&mut live, desired, &mut history).await;
    live.memory.history = history;
    let Outcome { plan, applied } = outcome?;
    let outcome = Outcome { plan: plan.with_findings(live.halted_adoption), applied };
    if outcome.has_joined(&live.writer.service) {
        shared.events.joined(&live.writer.service, &shared.services.all());
    }
    Ok(outcome)
}

struct LiveEnvironment<'a, 'w> {
    shared: &'a Shared,
    desired: &'a Desired,
    writer: &'a mut ServiceWriter<'w>,
    memory: &'a mut Memory,
    planning: Option<WriteDelay>,
    halted_adoption: Option<Finding>,
}

impl Environment for LiveEnvironment<'_, '_> {
    type Resources = CloudReader;
    type ReferencedResources = CloudReader;

    fn resources(&self) -> &CloudReader {
        &self.shared.cloud_reader
    }

    fn referenced(&self) -> &CloudReader {
        &self.shared.cloud_reader
    }

    fn add_rollout_state(&self, mut feedback: Feedback) -> Feedback {
        feedback.default_monitor.failed_for =
            other_services::failed_monitor(self.desired, || self.shared.services.all());
        feedback.default_monitor.was_in_place = self.memory.monitor.was_in_place();
        feedback
    }

    async fn update_rollouts(
        &mut self,
        plan: &Plan,
        feedback: &mut Feedback,
    ) -> Result<bool, Failure> {
        self.planning = None;
        let Shared { reader, default_monitors, replacements, settings, .. } = self.shared;
        if let Some(stage) = &plan.replacement {
            let (period, key) =
                (settings.load_balancer.replacement_keep_period, &self.desired.service.meta.key);
            let others = || other_services::replacements(self.desired, &self.shared.services.all());
            feedback.replacement =
                self.memory.replacement.note_plan(stage, period, (replacements, key), others);
        }
        let mut is_changed = feedback.replacement != ReplacementProgress::default();
        if let Some(state) = plan.default_monitor {
            let rollout = &mut feedback.default_monitor;
            let observe = self.memory.monitor.note_plan(
                reader,
                default_monitors,
                self.desired,
                state,
                rollout,
            );
            is_changed |= observe.await.map_err(failure)?;
            // A monitor may come or go long after the Service was found in order, and is no drift.
            let is_withdrawn = rollout.members_stay_down
                || matches!(state, DefaultMonitor::Blocked | DefaultMonitor::Failed);
            if rollout.has_turn || (rollout.was_in_place && is_withdrawn) {
                self.memory.cause = Cause::Service;
            }
        }
        Ok(is_changed)
    }

    async fn before_apply(
        &mut self,
        plan: &Plan,
        observed: Option<Observed>,
    ) -> Result<(), Failure> {
        self.planning = None;
        // `updated_at` has whole seconds, so another's write just after ours would go unseen.
        if let (Some(observed), true) = (&observed, self.memory.steps_taken.is_empty()) {
            self.memory.settled_fingerprint =
                drift::settled_fingerprint(&self.desired.spec, plan, observed);
        }
        if let Some(health) = observed.and_then(|it| it.health(&plan.steps)) {
            self.shared.health.set(self.desired.service.meta.key.clone(), health);
        }
        let service = &self.desired.service;
        // Drift, and an edit that was made while no controller ran, show only now.
        if let Some(step) = plan.steps.iter().find(|step| !step.action.leaves_traffic_unchanged())
            && self.memory.cause != Cause::Nodes
            && self.writer.service.is_ready()
        {
            let message =
                format!("the load balancer is being changed; the first step is to {}", step.action);
            self.writer
                .set_conditions([&NewCondition::in_progress(service, &message)])
                .await
                .map_err(failure)?;
        }
        if !self.memory.is_announced {
            self.memory.is_announced =
                self.shared.events.announce(service, plan, self.memory.cause);
        }
        Ok(())
    }
}

impl Executor for LiveEnvironment<'_, '_> {
    async fn execute(&mut self, action: &Action) -> Result<ActionResult, Failure> {
        let Self { shared, desired, .. } = *self;
        match action {
            Action::Service(change) => {
                for write in writes(change, &self.writer.service, &desired.style) {
                    self.writer.write(write).await.map_err(failure)?;
                }
                return Ok(ActionResult::Done);
            }
            Action::Octavia(_, Change::Adopt(_)) => {
                if !shared.adoptions.join_and_is_first(&desired.service.meta.key) {
                    return Ok(ActionResult::NotYet(Progress::AwaitingAdoption));
                }
                let halted = adoption::halted(&shared.cloud.octavia(), &desired.spec.names).await;
                self.halted_adoption = halted.map_err(Failure::reading)?;
                if self.halted_adoption.is_some() {
                    return Ok(ActionResult::NotYet(Progress::Settled));
                }
            }
            Action::JoinGroup(..) | Action::LeaveGroup(..) => {
                let _excused = shared.cloud_reader.pacing().excuse_pass();
                return shared.cloud_writer.execute(action).await;
            }
            // The watch may be behind, and a person may just have asked to keep the address.
            _ if action.is_irreversible() && !self.writer.refresh().await.map_err(failure)? => {
                return Ok(ActionResult::NotYet(Progress::Again));
            }
            _ => {}
        }
        shared.cloud_writer.execute(action).await
    }

    async fn take_monitor_port_turn(
        &mut self,
        subnets: &BTreeSet<SubnetId>,
    ) -> Result<(), SubnetId> {
        let Shared { cloud, monitor_ports, .. } = self.shared;
        monitor_ports.take(&cloud.network(), &self.desired.service.meta.key, subnets).await
    }
}
