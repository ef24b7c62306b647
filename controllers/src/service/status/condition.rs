//! The conditions that the controller gives a Service.

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use serde_json::{Value, json};

use super::reasons::{DELETING, PROVISIONING};
use crate::cluster::{ConditionStatus, READY_CONDITION, Service};

/// The API server's limit is 32 KiB.
const MAX_MESSAGE_BYTES: usize = 4096;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NewCondition {
    kind: &'static str,
    pub status: ConditionStatus,
    pub reason: &'static str,
    pub message: String,
}

impl NewCondition {
    pub fn new(
        kind: &'static str,
        status: ConditionStatus,
        reason: &'static str,
        mut message: String,
    ) -> Self {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { kind, status, reason, message }
    }

    /// The `LoadBalancerReady` condition.
    pub fn readiness(is_ready: bool, reason: &'static str, message: String) -> Self {
        let status = if is_ready { ConditionStatus::True } else { ConditionStatus::False };
        Self::new(READY_CONDITION, status, reason, message)
    }

    /// The readiness of a Service whose load balancer is being changed.
    pub fn in_progress(service: &Service, message: &str) -> Self {
        let reason = if service.wants_load_balancer() { PROVISIONING } else { DELETING };
        Self::readiness(false, reason, message.to_owned())
    }

    /// The Service's condition of this kind, if it has this status.
    fn with_same_status<'s>(&self, service: &'s Service) -> Option<&'s Condition> {
        let mut shown = [&service.ready, &service.healthy].into_iter().flatten();
        shown.find(|it| it.type_ == self.kind && json!(self.status) == it.status)
    }

    pub(super) fn is_shown_on(&self, service: &Service) -> bool {
        self.with_same_status(service).is_some_and(|shown| {
            shown.reason == self.reason
                && shown.message == self.message
                && shown.observed_generation == service.generation
        })
    }

    pub(super) fn to_json(&self, service: &Service) -> Value {
        let since = self.with_same_status(service).map(|shown| shown.last_transition_time.clone());
        json!({
            "type": self.kind,
            "status": self.status,
            "reason": self.reason,
            "message": self.message,
            "observedGeneration": service.generation,
            "lastTransitionTime": since.unwrap_or_else(|| Time(Timestamp::now())),
        })
    }
}
