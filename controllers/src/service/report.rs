//! Tells people how a pass ended, and decides when the next one is due.

use std::time::Duration;

use openstack_client::{ErrorKind, load_balancer::ProvisioningStatus};
use tokio::time::Instant;
use tracing::debug;

use super::{
    annotations::{ADDRESS, ID},
    apply::{Failure, Progress},
    controller::Controller,
    finding::{Finding, Reason},
    memory::{Cause, Memory},
    pass::Outcome,
    plan::Wait,
    status::{Readiness, Subject, is_ready},
};
use crate::{
    cluster::Service,
    runtime::{Backoff, Event, jittered},
};

/// A ready Service stays so while its members follow the nodes, unless one step takes half this
/// long. A waiting Service is looked at this often if the shared poll doesn't wake it.
const ROUTINE_WAIT: Duration = Duration::from_secs(60);
/// Transient failures in a row before a ready Service is called not ready.
const TOLERATED_FAILURES: u32 = 3;
/// By then a create whose reply was lost has either shown up or failed.
const SECOND_LOOK: Duration = Duration::from_secs(20);
const PARTS_BACKOFF: Backoff =
    Backoff { first: Duration::from_millis(300), most: Duration::from_secs(15) };

/// What follows from a pass.
struct Verdict {
    /// None leaves the condition as it is.
    readiness: Option<Readiness>,
    next_pass: Option<Duration>,
}

impl Controller {
    /// Returns the time until the next pass.
    pub(super) async fn report(
        &self,
        outcome: Outcome,
        subject: &mut Subject<'_>,
        memory: &mut Memory,
    ) -> Option<Duration> {
        let service = subject.service.clone();
        let key = &service.meta.key;
        let is_settled = matches!(outcome.progress, Progress::Settled | Progress::InLine)
            && outcome.failure.is_none();
        self.report_findings(&service, &outcome.findings, is_settled, memory);
        match &outcome.progress {
            Progress::Waiting(Wait::LoadBalancer(id, status))
                if *status != ProvisioningStatus::Unknown =>
            {
                self.pending.wait(key.clone(), id.clone(), *status);
            }
            _ => self.pending.cancel(key),
        }
        if !matches!(outcome.progress, Progress::Waiting(_)) {
            memory.waiting_since = None;
        }
        // A turn lasts until Octavia has shown how the load balancer took it.
        if outcome.progress == Progress::Settled || subject.is_finished {
            self.turns.leave(key).into_iter().for_each(|next| self.wake(next));
        }
        let is_held_up = outcome.failure.as_ref().is_some_and(Failure::is_refusal)
            || (is_settled && outcome.findings.iter().any(|finding| finding.reason.is_problem()))
            || memory.waiting_since.is_some_and(|since| since.elapsed() >= ROUTINE_WAIT);
        self.end_monitor_turn(key, &mut memory.monitor, is_held_up);
        if subject.is_finished {
            self.events.record(
                &*service,
                Event::normal("DeletedLoadBalancer", summary("Deleted the load balancer", memory)),
            );
            return None;
        }

        let verdict = match (outcome.failure, outcome.progress) {
            (Some(failure), _) => self.failed(&service, &failure, memory),
            (None, Progress::Settled | Progress::InLine) => {
                self.settled(&service, &outcome.findings, memory)
            }
            (None, Progress::Waiting(wait)) => self.waiting(&service, &wait, memory),
            (None, Progress::Again) => {
                Verdict { readiness: None, next_pass: Some(at_once(memory)) }
            }
            (None, Progress::Resting) => {
                let rest = memory
                    .create_not_before
                    .map(|time| time.saturating_duration_since(Instant::now()));
                let message =
                    "the last attempt to create the load balancer failed; the events say why"
                        .to_owned();
                let says_why = service
                    .ready
                    .as_ref()
                    .is_some_and(|shown| REFUSALS.contains(&shown.reason.as_str()));
                Verdict {
                    readiness: (!says_why).then(|| Readiness::new(false, "CreateFailed", message)),
                    next_pass: rest,
                }
            }
        };
        let written = match &verdict.readiness {
            Some(readiness) => subject.set_readiness(readiness).await,
            None => Ok(()),
        };
        memory.count_in(self.telemetry.services(state(&subject.service)));
        let next_pass = verdict.next_pass.into_iter().chain(memory.monitor.next_look()).min();
        match written {
            Ok(()) => next_pass,
            Err(error) => {
                debug!(%error, "the condition is written by the next pass");
                Some(next_pass.unwrap_or(Duration::MAX).min(Backoff::TRANSIENT.most))
            }
        }
    }

    /// A warning is an event once. A problem is one on every retry, since events expire.
    fn report_findings(
        &self,
        service: &Service,
        findings: &[Finding],
        is_settled: bool,
        memory: &mut Memory,
    ) {
        // The condition lists the warnings, and so remembers them across a restart.
        let is_shown = |finding: &Finding| {
            service.ready.as_ref().is_some_and(|shown| shown.message.contains(&finding.message))
        };
        for finding in findings {
            let is_new = !memory.reported.contains(finding) && !is_shown(finding);
            if is_new
                || (is_settled && finding.reason.is_problem() && finding.reason != Reason::Paused)
            {
                let reason = finding
                    .reason
                    .event()
                    .unwrap_or_else(|| failure_reason(service, Cause::Service));
                self.events.record(service, Event::warning(reason, &finding.message));
                if let Some(node) = finding.node.as_ref().and_then(|key| self.nodes.get(key)) {
                    self.events.record(&*node, Event::warning(reason, &finding.message));
                }
            }
        }
        // Only a settled pass has looked at everything.
        if is_settled {
            memory.reported.clear();
        }
        memory.reported.extend(findings.iter().cloned());
    }

    fn settled(&self, service: &Service, findings: &[Finding], memory: &mut Memory) -> Verdict {
        let messages = findings.iter().map(|finding| finding.message.clone());
        let resync = self.settings.load_balancer.resync_period.map(jittered);
        let not_ready = findings.iter().find_map(|finding| finding.reason.condition());
        memory.idle_passes = 0;
        if let Some(problem) = findings.iter().find(|finding| finding.reason.is_problem()) {
            memory.setbacks = memory.setbacks.saturating_add(1);
            let retry = match problem.reason {
                Reason::Paused => None,
                // This costs no request: the client decides when to look at the catalog again.
                Reason::OctaviaMissing => Some(Backoff::PERSISTENT.after(1)),
                _ => Some(
                    Backoff::PERSISTENT.after(memory.setbacks).min(resync.unwrap_or(Duration::MAX)),
                ),
            };
            let message = messages.collect::<Vec<_>>().join("\n");
            return Verdict {
                readiness: not_ready.map(|reason| Readiness::new(false, reason, message)),
                next_pass: retry,
            };
        }

        let annotation = |key| service.meta.annotation(key).unwrap_or_default();
        let serves =
            format!("load balancer {} serves at {}", annotation(ID.key), annotation(ADDRESS.key));
        if memory.announced || !memory.done.is_empty() {
            self.events.record(
                service,
                match memory.cause {
                    Cause::Service => Event::normal(
                        "EnsuredLoadBalancer",
                        summary(&format!("Ensured that {serves}"), memory),
                    ),
                    Cause::Nodes => Event::normal(
                        "UpdatedLoadBalancer",
                        summary("Updated the load balancer for the nodes", memory),
                    ),
                    Cause::Drift => {
                        self.telemetry.repaired_drift("service");
                        Event::warning(
                            "RepairedLoadBalancer",
                            summary("Repaired changes made outside the cluster", memory),
                        )
                    }
                },
            );
        }
        if let Some(since) = memory.unserved_since.take() {
            self.telemetry.became_ready("service", since.elapsed());
        }
        memory.all_is_well();
        let looks_again = std::mem::take(&mut memory.create_in_doubt)
            || findings.iter().any(|finding| finding.reason == Reason::AdoptionHalted);
        let next_pass = resync.into_iter().chain(looks_again.then(|| jittered(SECOND_LOOK))).min();
        let message = [serves].into_iter().chain(messages).collect::<Vec<_>>().join("\n");
        let readiness = Readiness::new(not_ready.is_none(), not_ready.unwrap_or("Ready"), message);
        Verdict { readiness: Some(readiness), next_pass }
    }

    fn waiting(&self, service: &Service, wait: &Wait, memory: &mut Memory) -> Verdict {
        let is_long = memory.keep_waiting() >= ROUTINE_WAIT / 2;
        memory.idle_passes = memory.idle_passes.saturating_add(1);
        let (is_routine, next_pass) = match wait {
            Wait::LoadBalancer(_, ProvisioningStatus::Unknown) | Wait::Parts(_) => {
                (true, PARTS_BACKOFF.after(memory.idle_passes))
            }
            Wait::LoadBalancer(_, status) => {
                (*status == ProvisioningStatus::PendingUpdate, jittered(ROUTINE_WAIT))
            }
        };
        let is_stuck = is_long && memory.idle_passes > 1;
        if is_stuck {
            self.events.record(service, Event::normal("WaitingForLoadBalancer", wait.to_string()));
        }
        let readiness = Readiness::in_progress(service, &wait.to_string());
        // Upstream's Services have no condition, and are as ready as they were.
        let was_ready =
            service.wants_load_balancer() && (is_ready(service) || service.ready.is_none());
        // A retry doesn't end a problem, and the alert for it counts unbroken time.
        let has_problem = memory.setbacks > 0 && state(service) == "failed";
        let is_shown = service.ready.as_ref().is_some_and(|shown| {
            shown.reason == readiness.reason && shown.message.starts_with("waiting")
        });
        let is_news = is_stuck || !(is_shown || (is_routine && (was_ready || has_problem)));
        Verdict { readiness: is_news.then_some(readiness), next_pass: Some(next_pass) }
    }

    fn failed(&self, service: &Service, failure: &Failure, memory: &mut Memory) -> Verdict {
        let is_outdated = match failure {
            Failure::Kubernetes(error) => error.is_outdated(),
            Failure::Cloud { cause, .. } => cause.kind() == ErrorKind::PreconditionFailed,
        };
        if is_outdated {
            debug!(%failure, "planning again from a newer reading");
            return Verdict { readiness: None, next_pass: Some(at_once(memory)) };
        }
        memory.setbacks = memory.setbacks.saturating_add(1);
        let is_refusal = failure.is_refusal();
        // An outage fails every Service on every retry; the first few events say it all.
        if is_refusal || memory.setbacks.is_power_of_two() {
            self.events.record(
                service,
                Event::warning(failure_reason(service, memory.cause), failure.to_string()),
            );
        }
        let reason = match failure.kind() {
            Some(ErrorKind::QuotaExceeded) => QUOTA_EXCEEDED,
            Some(_) if is_refusal => CLOUD_REFUSED,
            Some(_) => "CloudUnavailable",
            None => "KubernetesUnavailable",
        };
        let is_shown = service.ready.as_ref().is_some_and(|shown| shown.reason == reason);
        let is_news = is_refusal
            || (!is_shown && (!is_ready(service) || memory.setbacks > TOLERATED_FAILURES));
        let backoff = if is_refusal { Backoff::PERSISTENT } else { Backoff::TRANSIENT };
        Verdict {
            readiness: is_news.then(|| Readiness::new(false, reason, failure.to_string())),
            next_pass: Some(backoff.after(memory.setbacks)),
        }
    }
}

const QUOTA_EXCEEDED: &str = "QuotaExceeded";
const CLOUD_REFUSED: &str = "CloudRefused";
const REFUSALS: [&str; 2] = [QUOTA_EXCEEDED, CLOUD_REFUSED];

/// At once, unless that has led nowhere a few times in a row.
fn at_once(memory: &mut Memory) -> Duration {
    memory.idle_passes = memory.idle_passes.saturating_add(1);
    if memory.idle_passes <= 2 {
        Duration::ZERO
    } else {
        Backoff::TRANSIENT.after(memory.idle_passes - 2)
    }
}

fn failure_reason(service: &Service, cause: Cause) -> &'static str {
    match cause {
        _ if !service.wants_load_balancer() => "DeleteLoadBalancerFailed",
        Cause::Nodes => "UpdateLoadBalancerFailed",
        Cause::Service | Cause::Drift => "SyncLoadBalancerFailed",
    }
}

fn summary(headline: &str, memory: &Memory) -> String {
    if memory.done.is_empty() {
        headline.to_owned()
    } else {
        format!("{headline}. Steps: {}", memory.done.join("; "))
    }
}

/// The `state` label of the Service in metrics.
fn state(service: &Service) -> &'static str {
    match service.ready.as_ref().map(|shown| shown.reason.as_str()) {
        Some("Ready") => "ready",
        Some("Paused") => "paused",
        Some("Deleting") => "deleting",
        Some("Provisioning") | None => "provisioning",
        Some(_) => "failed",
    }
}
