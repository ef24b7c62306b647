//! One pass over one Service: read, observe, plan, apply.

use std::net::IpAddr;

use openstack_client::{Error, ErrorKind, load_balancer::NewLoadBalancer};

use super::{
    apply::{Applied, Applier, Failure, Progress},
    controller::Controller,
    desired::Desired,
    finding::{Finding, Reason},
    memory::{Cause, Memory},
    monitor_rollout::MonitorWatch,
    observe::Observer,
    plan::{self, Plan},
    status::{Readiness, Subject, is_ready},
    step::{Change, Step, Why},
    tls,
};
use crate::runtime::Event;

/// An event lists the steps that led to it, up to this many.
const MAX_STEPS_REMEMBERED: usize = 20;

pub struct Outcome {
    pub progress: Progress,
    pub findings: Vec<Finding>,
    pub failure: Option<Failure>,
}

impl Outcome {
    fn blocked_by(findings: Vec<Finding>) -> Self {
        Self { progress: Progress::Settled, findings, failure: None }
    }

    pub fn failed(failure: Failure) -> Self {
        Self { progress: Progress::Settled, findings: Vec::new(), failure: Some(failure) }
    }
}

/// Why a Service is not to be looked at in the cloud at all.
pub fn paused(desired: &Desired) -> Option<Vec<Finding>> {
    let finding = Reason::Paused
        .because("nothing is written to OpenStack until the paused annotation is removed");
    desired.paused.then(|| [finding].into_iter().chain(desired.findings.iter().cloned()).collect())
}

pub fn octavia_missing() -> Finding {
    Reason::OctaviaMissing.because(
        "the catalog has no load-balancer endpoint (Octavia) for this region and interface; the Service is served as soon as it has",
    )
}

impl Controller {
    pub(super) async fn pass(
        &self,
        desired: &Desired,
        subject: &mut Subject<'_>,
        memory: &mut Memory,
    ) -> Result<Outcome, Failure> {
        if let Some(findings) = paused(desired) {
            memory.monitor = MonitorWatch::default();
            return Ok(Outcome::blocked_by(findings));
        }
        let Some(octavia) = self.cloud.load_balancer().await.map_err(Failure::reading)? else {
            return Ok(Outcome::blocked_by(vec![octavia_missing()]));
        };
        if !desired.service.has_finalizer {
            let provisioning =
                || Readiness::in_progress(&desired.service, "the load balancer is being set up");
            subject.add_finalizer(desired.service.ready.is_none().then(provisioning)).await?;
        }

        let secrets = tls::read(&self.reader, desired).await?;
        let _load_balancer = self.load_balancer_locks.acquire(desired.claimed_id().cloned()).await;
        let _address = self.address_locks.acquire(desired.address.ok().flatten()).await;
        let undecided = self.port_groups.expect_wishes();
        let settings = &self.settings.load_balancer;
        let observer = Observer {
            cloud: &self.cloud,
            octavia: &octavia,
            inventory: &self.inventory,
            settings,
            desired,
            services: &|| self.services.all(),
        };
        let mut observed = observer
            .observe(
                self.cluster_id.get().await?,
                secrets,
                memory.refusals.clone(),
                memory.pacing(),
            )
            .await
            .map_err(Failure::reading)?;
        let mut plan = plan::plan(desired, settings, &observed);
        drop(undecided);
        if let Some(state) = plan.default_monitor
            && self
                .pace_default_monitor(desired, state, &mut memory.monitor, &mut observed.pacing)
                .await?
        {
            plan = plan::plan(desired, settings, &observed);
        }
        drop(observed);
        if let Some(some_are_pending) = plan.has_pending_parts {
            memory.saw_parts(some_are_pending);
        }

        // Drift, and an edit that was made while no controller ran, show only now.
        if let Some(step) = plan.steps.iter().find(|step| !step.is_housekeeping())
            && memory.cause != Cause::Nodes
            && is_ready(&subject.service)
        {
            let message =
                format!("the load balancer is being changed; the first step is to {step}");
            subject.set_readiness(&Readiness::in_progress(&desired.service, &message)).await?;
        }
        self.announce(desired, &plan, memory);
        let applier = Applier {
            octavia: &octavia,
            neutron: &self.inventory.neutron,
            barbican: &self.cloud.barbican(),
            port_groups: &self.port_groups,
            turns: &self.turns,
            desired,
            subject,
            may_create: memory.may_create(),
        };
        let (progress, applied) = applier.apply(&plan).await;
        self.take_note(desired, &plan, &applied, memory);
        plan.findings.extend(applied.finding);
        Ok(Outcome {
            progress,
            findings: plan.findings,
            failure: applied.failures.into_iter().next().map(|(_, failure)| failure),
        })
    }

    fn announce(&self, desired: &Desired, plan: &Plan, memory: &mut Memory) {
        let event = if !desired.service.wants_load_balancer() {
            Event::normal("DeletingLoadBalancer", "Deleting the load balancer")
        } else if let Some(step) = plan
            .steps
            .iter()
            .find(|step| step.is_in_cloud())
            .filter(|_| memory.cause == Cause::Service)
        {
            Event::normal(
                "EnsuringLoadBalancer",
                format!("Ensuring the load balancer; the first step is to {step}"),
            )
        } else {
            return;
        };
        if !std::mem::replace(&mut memory.announced, true) {
            self.events.record(&*desired.service, event);
        }
    }

    fn take_note(&self, desired: &Desired, plan: &Plan, applied: &Applied, memory: &mut Memory) {
        for step in applied.done.iter().filter_map(|index| plan.steps.get(*index)) {
            if step.is_in_cloud() && memory.done.len() < MAX_STEPS_REMEMBERED {
                memory.done.push(step.to_string());
            }
            if step.is_in_cloud() {
                memory.made_progress();
            }
            // Its turn may have come long after the Service was found in order, and it is no drift.
            if matches!(step, Step::Octavia(_, Change::Adopt(_))) {
                memory.cause = Cause::Service;
            }
            if let Step::Octavia(_, change) = step
                && let Some(part) = change.updated_part().filter(|it| plan.resent.contains(it))
            {
                memory.resent(part);
            }
            let event = match step {
                Step::Octavia(_, Change::Delete { why: Why::LacksVip, .. }) => {
                    memory.refusals.second_vip = true;
                    continue;
                }
                Step::Octavia(id, Change::Delete { why: Why::Failed, .. }) => {
                    memory.create_failed();
                    let message = format!(
                        "load balancer {id} ended in ERROR, so it is deleted and made again; Octavia's log has the cause"
                    );
                    Event::warning("SyncLoadBalancerFailed", message)
                }
                Step::Octavia(id, Change::Update(fields) | Change::Adopt(fields))
                    if fields.name.is_some() =>
                {
                    Event::warning(
                        "LoadBalancerRename",
                        format!("load balancer {id} is renamed to {}", desired.names.service),
                    )
                }
                Step::Publish { .. } => {
                    self.wake_sharers(desired);
                    continue;
                }
                _ => continue,
            };
            self.events.record(&*desired.service, event);
        }
        for (index, failure) in &applied.failures {
            if let (Some(step), Failure::Cloud { cause, .. }) = (plan.steps.get(*index), failure)
                && note_refusal(desired, step, cause, memory)
            {
                self.wake(desired.service.meta.key.clone());
            }
        }
    }
}

/// Remembers what the planner can work around. Says whether that is to be done at once.
fn note_refusal(desired: &Desired, step: &Step, cause: &Error, memory: &mut Memory) -> bool {
    let refusals = &mut memory.refusals;
    match step {
        Step::Create(new) if !cause.is_transient() || cause.kind() == ErrorKind::Conflict => {
            if cause.is_out_of_addresses() {
                if refusals.full_subnets.insert(new.vip_subnet_id.clone()) {
                    return true;
                }
                // All have been tried, and any may be the first to have room again.
                refusals.full_subnets.clear();
            }
            refusals.create = true;
            refusals.vips.extend(taken_vips(new, cause));
            refusals.second_vip |= cause.is_additional_vip_unsupported();
            memory.create_failed();
            false
        }
        Step::Create(_) => {
            memory.create_in_doubt = true;
            false
        }
        _ if cause.is_transient() => false,
        // The address that it was to replace is detached, and must go back at once.
        Step::AttachAddress { ip, .. }
            if desired.claim.address.is_some_and(|it| it != ip.address) =>
        {
            refusals.attach = Some((ip.address, cause.to_string()));
            true
        }
        Step::Octavia(_, Change::UpdateListener(_, _, fields))
            if fields.allowed_cidrs.is_some() =>
        {
            refusals.source_ranges.replace(cause.to_string()).is_none()
        }
        Step::Octavia(_, Change::CreateMonitor(..)) => {
            refusals.monitor.replace(cause.to_string()).is_none()
        }
        _ => false,
    }
}

/// Those that the refusal names. If it names none, any may be the one.
fn taken_vips(new: &NewLoadBalancer, refusal: &Error) -> Vec<IpAddr> {
    let additional = new.additional_vips.iter().filter_map(|vip| vip.ip_address);
    let asked =
        new.vip_address.into_iter().chain(additional).filter(|_| refusal.is_address_taken());
    let message = refusal.cloud_message().unwrap_or_default();
    let (named, others): (Vec<_>, Vec<_>) =
        asked.partition(|vip| message.contains(&vip.to_string()));
    if named.is_empty() { others } else { named }
}
