//! What follows from a pass: the Service's condition, and when the next pass is due.

use std::time::Duration;

use kube_support::{Backoff, jittered};
use load_balancer::{
    apply::{Failure, FailureKind, Progress},
    finding::Reason,
    plan::Wait,
};
use openstack_client::load_balancer::ProvisioningStatus;
use tracing::debug;

use super::{
    events::{Events, serves},
    memory::Memory,
    reconcile::Outcome,
    status::{
        NewCondition,
        reasons::{
            CLOUD_REFUSED, CREATE_FAILED, QUOTA_EXCEEDED, READY, ServiceState, condition_reason,
        },
    },
};
use crate::cluster::Service;

/// How often a waiting Service gets a pass if the shared poll doesn't wake it. After half of this,
/// it is no longer Ready.
pub const WAIT_RECHECK: Duration = Duration::from_secs(60);
/// Transient failures in a row before a ready Service is called not ready.
const TOLERATED_FAILURES: u32 = 3;
/// By then a create whose reply was lost has either shown up or failed.
const RECHECK_DELAY: Duration = Duration::from_secs(20);
const PARTS_BACKOFF: Backoff = Backoff::new(Duration::from_millis(300), Duration::from_secs(15));

pub struct RetryDecision {
    /// None leaves the condition as it is.
    pub readiness: Option<NewCondition>,
    pub pass: Option<Duration>,
}

pub fn decide(
    service: &Service,
    outcome: &Outcome,
    resync_period: Option<Duration>,
    events: &Events,
    memory: &mut Memory,
) -> RetryDecision {
    if !matches!(outcome.applied.progress, Progress::Waiting(_)) {
        memory.waiting_since = None;
    }
    match (outcome.failure(), &outcome.applied.progress) {
        (Some(failure), _) if failure.kind == FailureKind::Outdated => {
            debug!(%failure, "planning again from a newer reading");
            RetryDecision { readiness: None, pass: Some(count_idle_pass(memory)) }
        }
        (Some(failure), _) => failed(service, outcome, failure, memory),
        (None, Progress::Settled | Progress::AwaitingAdoption) => {
            settled(service, outcome, resync_period.map(jittered), events, memory)
        }
        (None, Progress::Waiting(wait)) => waiting(service, wait, events, memory),
        (None, Progress::Again) => {
            RetryDecision { readiness: None, pass: Some(count_idle_pass(memory)) }
        }
        (None, Progress::AwaitingCreate) => {
            let has_specific_reason =
                matches!(service.ready_reason(), Some(QUOTA_EXCEEDED | CLOUD_REFUSED));
            let message = "the last attempt to create the load balancer failed; the events say why";
            RetryDecision {
                readiness: (!has_specific_reason)
                    .then(|| NewCondition::readiness(false, CREATE_FAILED, message.to_owned())),
                pass: Some(memory.history.create_delay().unwrap_or_default()),
            }
        }
    }
}

fn settled(
    service: &Service,
    outcome: &Outcome,
    resync: Option<Duration>,
    events: &Events,
    memory: &mut Memory,
) -> RetryDecision {
    let findings = outcome.findings();
    let mut lines: Vec<_> = findings.iter().map(|finding| finding.message.clone()).collect();
    let not_ready = findings.iter().find_map(|finding| condition_reason(finding.reason));
    memory.idle_passes = 0;
    let pass = if let Some(problem) = outcome.problem() {
        memory.failed_passes = memory.failed_passes.saturating_add(1);
        match problem.reason {
            Reason::Paused => None,
            // This costs no request, since the client decides when to look at the catalog again.
            Reason::OctaviaMissing => Some(Backoff::PERSISTENT.after(1)),
            _ => resync.into_iter().chain([Backoff::PERSISTENT.after(memory.failed_passes)]).min(),
        }
    } else if memory.replacement.is_under_way() {
        resync
    } else {
        events.served(service, memory);
        memory.forget_problems();
        lines.insert(0, serves(service));
        let looks_again = std::mem::take(&mut memory.history.create_may_be_in_flight)
            || findings.iter().any(|finding| finding.reason == Reason::AdoptionHalted);
        resync.into_iter().chain(looks_again.then(|| jittered(RECHECK_DELAY))).min()
    };
    let readiness =
        NewCondition::readiness(not_ready.is_none(), not_ready.unwrap_or(READY), lines.join("\n"));
    RetryDecision { readiness: Some(readiness), pass }
}

fn waiting(service: &Service, wait: &Wait, events: &Events, memory: &mut Memory) -> RetryDecision {
    let is_stuck = memory.waiting_time() >= WAIT_RECHECK / 2 && memory.idle_passes > 0;
    if is_stuck {
        events.still_waiting(service, wait);
    }
    let is_update = !matches!(
        wait,
        Wait::LoadBalancer(
            _,
            ProvisioningStatus::PendingCreate | ProvisioningStatus::PendingDelete
        )
    );
    // Upstream's Services have no condition, and are as ready as they were.
    let was_ready =
        service.wants_load_balancer() && (service.is_ready() || service.ready.is_none());
    // A retry doesn't end a problem, and the alert for it counts unbroken time.
    let has_problem = memory.failed_passes > 0 && ServiceState::of(service) == ServiceState::Failed;
    let updates_condition = is_stuck || !(is_update && (was_ready || has_problem));
    let readiness =
        updates_condition.then(|| NewCondition::in_progress(service, &wait.to_string()));
    RetryDecision { readiness, pass: Some(until_next_check(wait, memory)) }
}

fn until_next_check(wait: &Wait, memory: &mut Memory) -> Duration {
    memory.idle_passes = memory.idle_passes.saturating_add(1);
    match wait {
        // The shared poll sees only load balancers, and only in a status that we know.
        Wait::LoadBalancer(_, ProvisioningStatus::Unknown)
        | Wait::Parts(_)
        | Wait::MonitorPort(_) => PARTS_BACKOFF.after(memory.idle_passes),
        Wait::LoadBalancer(..) => jittered(WAIT_RECHECK),
    }
}

fn failed(
    service: &Service,
    outcome: &Outcome,
    failure: &Failure,
    memory: &mut Memory,
) -> RetryDecision {
    memory.failed_passes =
        memory.failed_passes.saturating_add(outcome.applied.failure.is_some().into());
    let reason = match (failure.kind, &failure.cause) {
        (FailureKind::OverQuota, _) => QUOTA_EXCEEDED,
        (FailureKind::Refused, _) => CLOUD_REFUSED,
        (_, Some(_)) => "CloudUnavailable",
        (_, None) => "KubernetesUnavailable",
    };
    let is_tolerated = service.is_ready() && memory.failed_passes <= TOLERATED_FAILURES;
    let updates_condition =
        failure.is_refusal() || (service.ready_reason() != Some(reason) && !is_tolerated);
    let closings =
        outcome.findings().iter().filter(|it| it.shuts_out_clients).map(|it| it.message.as_str());
    let message = Vec::from_iter([failure.message.as_str()].into_iter().chain(closings)).join("\n");
    let backoff = if failure.is_refusal() { Backoff::PERSISTENT } else { Backoff::TRANSIENT };
    // The steps that don't need the failed one go on at their own pace.
    let pass = match &outcome.applied.progress {
        Progress::Again => count_idle_pass(memory),
        Progress::Waiting(wait) => {
            until_next_check(wait, memory).min(Backoff::PERSISTENT.after(memory.failed_passes))
        }
        _ => backoff.after(memory.failed_passes),
    };
    RetryDecision {
        readiness: updates_condition.then(|| NewCondition::readiness(false, reason, message)),
        pass: Some(pass),
    }
}

/// No delay, unless several passes in a row have made no progress.
fn count_idle_pass(memory: &mut Memory) -> Duration {
    memory.idle_passes = memory.idle_passes.saturating_add(1);
    match memory.idle_passes {
        ..=2 => Duration::ZERO,
        passes => Backoff::TRANSIENT.after(passes - 2),
    }
}
