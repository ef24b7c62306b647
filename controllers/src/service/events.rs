//! The events and metrics that tell people what a pass has done and found.

use std::sync::Arc;

use kube_support::{Event, Informer, Key, Recorder};
use load_balancer::{
    apply::{FailureKind, Progress},
    finding::{Finding, Reason},
    plan::{Plan, Wait},
    step::{Action, Change, DeleteReason},
};

use super::{
    annotations::{ADDRESS, ID, RECORD, WRITTEN_BY_US},
    memory::{Cause, Memory},
    other_services::names_same_load_balancer,
    reconcile::Outcome,
};
use crate::{
    cluster::{Node, Service},
    telemetry::Telemetry,
};

/// An event lists the steps that led to it, up to this many.
const MAX_STEPS_LISTED: usize = 20;

pub struct Events {
    pub recorder: Recorder,
    pub telemetry: Telemetry,
    pub nodes: Informer<Node>,
}

impl Events {
    pub fn warn(&self, service: &Service, reason: &'static str, message: impl Into<String>) {
        self.recorder.record(service, Event::warning(reason, message));
    }

    fn inform(&self, service: &Service, reason: &'static str, message: impl Into<String>) {
        self.recorder.record(service, Event::normal(reason, message));
    }

    /// Says that work begins, if it is work that a person has asked for. Returns whether it is.
    pub fn announce(&self, service: &Service, plan: &Plan, cause: Cause) -> bool {
        match plan.steps.iter().find(|step| step.action.is_in_cloud()) {
            _ if !service.wants_load_balancer() => {
                self.inform(service, "DeletingLoadBalancer", "Deleting the load balancer")
            }
            Some(first) if cause == Cause::Service => {
                let message =
                    format!("Ensuring the load balancer; the first step is to {}", first.action);
                self.inform(service, "EnsuringLoadBalancer", message);
            }
            _ => return false,
        }
        true
    }

    pub fn contested(&self, service: &Service) {
        self.warn(service, "LoadBalancerContested", format!(
            "something keeps undoing what the controller writes on the Service, so that is rewritten less and less often; run only one controller, and have tools such as Argo CD ignore the status, the finalizers and the annotations {}",
            WRITTEN_BY_US.join(", ")
        ));
    }

    /// Tells a Service that has joined a load balancer, and those that are served by it already.
    pub fn joined(&self, guest: &Service, all: &[Arc<Service>]) {
        let id = guest.meta.annotation(ID.key).unwrap_or_default().trim();
        self.inform(guest, "JoinedLoadBalancer", format!("Joined load balancer {id}"));
        let others = all.iter().filter(|it| names_same_load_balancer(guest, it));
        // A Service that was refused has no record.
        for other in others.filter(|it| RECORD.on(&it.meta).is_some()) {
            let message = format!("Service {} has joined load balancer {id}", guest.meta.key);
            self.inform(other, "SharedLoadBalancer", message);
        }
    }

    pub fn still_waiting(&self, service: &Service, wait: &Wait) {
        self.inform(service, "WaitingForLoadBalancer", wait.to_string());
    }

    pub fn report(&self, service: &Service, outcome: &Outcome, memory: &mut Memory) {
        // A replacement goes on by timers, and none of it is drift.
        if memory.replacement.is_under_way() {
            memory.cause = Cause::Service;
        }
        self.report_loss(service, &outcome.plan, memory);
        outcome.done().for_each(|step| self.report_step(service, &step.action, memory));
        self.report_findings(service, outcome, memory);
        // An outage fails every Service on every retry, and the first few events say it all.
        if let Some(failure) = &outcome.applied.failure
            && failure.kind != FailureKind::Outdated
            && (failure.is_refusal() || memory.failed_passes.saturating_add(1).is_power_of_two())
        {
            self.warn(service, failure_reason(service, memory.cause), &failure.message);
        }
    }

    fn report_loss(&self, service: &Service, plan: &Plan, memory: &mut Memory) {
        let Some(id) = plan.lost.as_ref().filter(|id| memory.known_gone.as_ref() != Some(id))
        else {
            return;
        };
        (memory.known_gone, memory.is_drift_counted) = (Some(id.clone()), true);
        self.telemetry.repaired_drift("service");
        self.warn(
            service,
            "LoadBalancerLost",
            format!("load balancer {id} has been deleted, so another is made"),
        );
    }

    fn report_step(&self, service: &Service, action: &Action, memory: &mut Memory) {
        if action.is_in_cloud() {
            memory.note_progress();
            if memory.steps_taken.len() < MAX_STEPS_LISTED {
                memory.steps_taken.push(action.to_string());
            }
        }
        if let Action::MoveAddress { ip, to, .. } = action {
            self.inform(service, "ReplacedLoadBalancer", format!(
                "floating IP {} has moved to load balancer {to}; connections that were open are reset",
                ip.address
            ));
        }
        let Action::Octavia(id, change) = action else { return };
        match change {
            Change::Delete { why: DeleteReason::Failed, .. } => {
                memory.known_gone = ID.on(&service.meta);
                self.warn(service, "SyncLoadBalancerFailed", format!(
                    "load balancer {id} ended in ERROR, so it is deleted and made again; Octavia's log has the cause"
                ));
            }
            Change::Update(fields) | Change::Adopt(fields) => {
                if let Some(name) = &fields.name {
                    self.warn(
                        service,
                        "LoadBalancerRename",
                        format!("load balancer {id} is renamed to {name}"),
                    );
                }
            }
            _ => {}
        }
        // An adoption's turn may come long after the Service was found in order, and is no drift.
        if matches!(change, Change::Adopt(_)) {
            memory.cause = Cause::Service;
        }
    }

    /// A warning gets one event. A problem gets one on every retry, since events expire.
    fn report_findings(&self, service: &Service, outcome: &Outcome, memory: &mut Memory) {
        let is_settled =
            matches!(outcome.applied.progress, Progress::Settled | Progress::AwaitingAdoption)
                && outcome.failure().is_none();
        // The condition lists the warnings, so a restart doesn't repeat their events.
        let is_shown = |it: &Finding| {
            service.ready.as_ref().is_some_and(|shown| shown.message.contains(&it.message))
        };
        for finding in outcome.findings() {
            let is_new = !memory.reported.contains(finding) && !is_shown(finding);
            if finding.reason == Reason::Replacing {
                if is_new {
                    self.inform(service, "ReplacingLoadBalancer", &finding.message);
                }
            } else if is_new
                || (is_settled && finding.reason.is_problem() && finding.reason != Reason::Paused)
            {
                let reason =
                    event_reason(finding.reason).unwrap_or(failure_reason(service, Cause::Service));
                self.warn(service, reason, &finding.message);
                let node = finding
                    .server
                    .clone()
                    .and_then(|name| self.nodes.get(&Key { namespace: None, name }));
                if let Some(node) = node {
                    self.recorder.record(&*node, Event::warning(reason, &finding.message));
                }
            }
        }
        // Only a settled pass has looked at everything.
        if is_settled {
            memory.reported.clear();
        }
        memory.reported.extend(outcome.findings().iter().cloned());
    }

    pub fn deleted(&self, service: &Service, memory: &Memory) {
        self.inform(
            service,
            "DeletedLoadBalancer",
            with_steps("Deleted the load balancer", memory),
        );
    }

    /// The Service has no problem left.
    pub fn served(&self, service: &Service, memory: &mut Memory) {
        if let Some(since) = memory.unserved_since.take() {
            self.telemetry.became_ready("service", since.elapsed());
        }
        match memory.cause {
            _ if !memory.is_announced && memory.steps_taken.is_empty() => {}
            Cause::Service => {
                let headline = format!("Ensured that {}", serves(service));
                self.inform(service, "EnsuredLoadBalancer", with_steps(&headline, memory));
            }
            Cause::Nodes => {
                let message = with_steps("Updated the load balancer for the nodes", memory);
                self.inform(service, "UpdatedLoadBalancer", message);
            }
            Cause::Drift => {
                if !memory.is_drift_counted {
                    self.telemetry.repaired_drift("service");
                }
                let message = with_steps("Repaired changes made outside the cluster", memory);
                self.warn(service, "RepairedLoadBalancer", message);
            }
        }
    }
}

pub fn serves(service: &Service) -> String {
    let annotation = |key| service.meta.annotation(key).unwrap_or_default();
    format!("load balancer {} serves at {}", annotation(ID.key), annotation(ADDRESS.key))
}

fn failure_reason(service: &Service, cause: Cause) -> &'static str {
    match cause {
        _ if !service.wants_load_balancer() => "DeleteLoadBalancerFailed",
        Cause::Nodes => "UpdateLoadBalancerFailed",
        Cause::Service | Cause::Drift => "SyncLoadBalancerFailed",
    }
}

fn with_steps(headline: &str, memory: &Memory) -> String {
    if memory.steps_taken.is_empty() {
        headline.to_owned()
    } else {
        format!("{headline}. Steps: {}", memory.steps_taken.join("; "))
    }
}

/// The reason of a finding's event, under upstream's name if it has one. None means the general
/// failure reason.
fn event_reason(reason: Reason) -> Option<&'static str> {
    use Reason::*;
    Some(match reason {
        OctaviaMissing
        | NotOwned
        | LoadBalancerMissing
        | LoadBalancerError
        | InvalidConfiguration
        | SourceRangesUnenforceable
        | SharingRefused
        | WriteIgnored
        | AddressUnavailable => return None,
        Paused => "LoadBalancerPaused",
        Replacing => "ReplacingLoadBalancer",
        ReplacementRefused => "LoadBalancerReplacementRefused",
        ReplacementFailed => "LoadBalancerReplacementFailed",
        InvalidMethod => "LoadBalancerLbMethodUnknown",
        Disabled => "LoadBalancerDisabled",
        NoMembers => "UnAvailableLoadBalancer",
        UnknownAnnotation | MisspeltAnnotation => "LoadBalancerUnknownAnnotation",
        SettingImmutable => "LoadBalancerSettingImmutable",
        SettingIgnored | NodeSkipped | Inapplicable => "LoadBalancerSettingIgnored",
        CertificateUnavailable => "LoadBalancerCertificateUnavailable",
        SingleStack | DualStackUnavailable => "LoadBalancerSingleStack",
        HeldAtTakeover => "LoadBalancerSettingHeld",
        ExposureNarrowed => "LoadBalancerExposureNarrowed",
        AddressReserved => "LoadBalancerAddressReserved",
        AddressChanged => "LoadBalancerAddressChanged",
        KeyMissing => "LoadBalancerSettingKept",
        AdoptionHalted => "LoadBalancerAdoptionHalted",
        Duplicate => "LoadBalancerDuplicate",
        LeftAlone => "LoadBalancerLeftAlone",
        MemberPortMissing => "LoadBalancerMemberPortMissing",
        MonitorMissing | MonitorOff => "LoadBalancerMonitorMissing",
        NoNodePort => "LoadBalancerNoNodePort",
        ForcedInternal => "LoadBalancerForcedInternal",
        ExternalNetworkSearchFailed => "LoadBalancerExternalNetworkSearchFailed",
        FloatingIpSkipped => "LoadBalancerFloatingIPSkipped",
        SourceRangesIgnored => "LoadBalancerSourceRangesIgnored",
        ZoneIgnored | DefaultZoneIgnored => "LoadBalancerAvailabilityZonesIgnored",
    })
}
