//! Shows a load balancer's health as the `LoadBalancerHealthy` condition, an event and a gauge.

use kube_support::{Event, Key, Recorder};
use load_balancer::{
    health::{Health, HealthStatus},
    resources::ListenerPort,
};

use super::NewCondition;
use crate::{
    cluster::{ConditionStatus, HEALTHY_CONDITION, Service, TrafficPolicy},
    telemetry::Telemetry,
};

const NO_HEALTHY_MEMBERS: &str = "NoHealthyMembers";
const DEGRADED: &str = "Degraded";

/// The message has no counts, or every node and pod that comes or goes would cost a write.
pub fn condition(service: &Service, health: &Health) -> NewCondition {
    use ConditionStatus::{False, True, Unknown};
    let list =
        |ports: Vec<ListenerPort>| Vec::from_iter(ports.iter().map(ToString::to_string)).join(", ");
    let (status, reason, message) = match health.status() {
        HealthStatus::NoLoadBalancer => {
            (False, NO_HEALTHY_MEMBERS, "the Service has lost its load balancer".to_owned())
        }
        HealthStatus::NoHealthyMembers(ports) => (
            False,
            NO_HEALTHY_MEMBERS,
            format!(
                "no member of {} is healthy; check that the Service has ready pods, and that the nodes' firewalls let the load balancer in",
                list(ports)
            ),
        ),
        HealthStatus::Degraded(ports)
            if service.spec.external_traffic_policy == TrafficPolicy::Cluster =>
        {
            (
                True,
                DEGRADED,
                format!("some members of {} fail their probes, and get no traffic", list(ports)),
            )
        }
        // Under `Local`, every node without a pod fails its probes.
        HealthStatus::Degraded(_) | HealthStatus::Healthy => {
            (True, "Healthy", "every port has a healthy member".to_owned())
        }
        HealthStatus::NotProbed => {
            (Unknown, "NotProbed", "Octavia has no result from the health monitor".to_owned())
        }
        HealthStatus::NoMonitor => (
            Unknown,
            "NoMonitor",
            "nothing probes the members; enable-health-monitor turns that on".to_owned(),
        ),
    };
    NewCondition::new(HEALTHY_CONDITION, status, reason, message)
}

/// What has been shown of one Service's health.
#[derive(Default)]
pub struct ShownHealth {
    condition: Option<NewCondition>,
    gauge: Option<(Telemetry, Key)>,
}

impl ShownHealth {
    pub fn has(&self, condition: &NewCondition) -> bool {
        self.condition.as_ref() == Some(condition)
    }

    /// `service` is as it was before `condition` was written.
    pub fn note_written(
        &mut self,
        recorder: &Recorder,
        service: &Service,
        condition: NewCondition,
    ) {
        let shown = service.healthy.as_ref().map(|it| it.reason.as_str());
        let before = self.condition.as_ref().map(|it| it.reason).or(shown);
        let event = match condition.reason {
            reason if before == Some(reason) => None,
            NO_HEALTHY_MEMBERS => Some(Event::warning("LoadBalancerUnhealthy", &condition.message)),
            DEGRADED => Some(Event::warning("LoadBalancerDegraded", &condition.message)),
            // A new pool or monitor has no result for a moment, which is no news.
            _ if !matches!(before, Some(NO_HEALTHY_MEMBERS | DEGRADED)) => None,
            _ if condition.status == ConditionStatus::True => {
                Some(Event::normal("LoadBalancerHealthy", &condition.message))
            }
            _ => Some(Event::normal("LoadBalancerHealthUnknown", &condition.message)),
        };
        event.into_iter().for_each(|event| recorder.record(service, event));
        self.condition = Some(condition);
    }

    pub fn set_gauge(&mut self, telemetry: &Telemetry, key: &Key, health: &Health) {
        telemetry.set_healthy_members(key, health.healthy_members());
        self.gauge.get_or_insert_with(|| (telemetry.clone(), key.clone()));
    }
}

impl Drop for ShownHealth {
    fn drop(&mut self) {
        if let Some((telemetry, key)) = &self.gauge {
            telemetry.set_healthy_members(key, None);
        }
    }
}
