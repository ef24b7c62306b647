//! What we write on a Service. Each write is conditional on the version that the pass has worked
//! from, so nothing is decided for one spec and recorded on another.

use std::{net::IpAddr, sync::Arc};

use k8s_openapi::{
    api::core::v1::LoadBalancerIngress, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp,
};
use serde_json::{Map, Value, json};

use super::{
    annotations::{ADDRESS, ADOPT, ID, RECORD},
    ingress::{Ingress, is_shown},
    record::Record,
};
use crate::{
    cluster::{READY_CONDITION, Service},
    runtime::{KubeError, Writer},
};

/// The API server's limit is 32 KiB.
const MAX_MESSAGE_BYTES: usize = 4096;

/// Upstream's roles let one identity write the status and another the annotations.
pub struct Writers {
    pub status: Writer<Service>,
    pub annotations: Writer<Service>,
}

/// The `LoadBalancerReady` condition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Readiness {
    pub is_ready: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Readiness {
    pub fn new(is_ready: bool, reason: &'static str, mut message: String) -> Self {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { is_ready, reason, message }
    }

    /// For a Service whose load balancer is being changed.
    pub fn in_progress(service: &Service, message: &str) -> Self {
        let reason = if service.wants_load_balancer() { "Provisioning" } else { "Deleting" };
        Self::new(false, reason, message.to_owned())
    }
}

pub fn is_ready(service: &Service) -> bool {
    service.ready.as_ref().is_some_and(|condition| condition.status == "True")
}

/// A Service during one pass, as of our last write to it.
pub struct Subject<'a> {
    writers: &'a Writers,
    pub service: Arc<Service>,
    /// Whether the finalizer is off, so that the Service may be gone.
    pub is_finished: bool,
}

impl<'a> Subject<'a> {
    pub fn new(writers: &'a Writers, service: Arc<Service>) -> Self {
        Self { writers, service, is_finished: false }
    }

    /// Whether the API server has the Service just as we do.
    pub async fn is_current(&self) -> Result<bool, KubeError> {
        let fresh = self.writers.annotations.reread(&self.service.meta.key).await?;
        Ok(fresh
            .is_some_and(|fresh| fresh.meta.resource_version == self.service.meta.resource_version))
    }

    pub async fn add_finalizer(&mut self, readiness: Option<Readiness>) -> Result<(), KubeError> {
        let conditions: Vec<_> =
            readiness.iter().map(|readiness| self.condition(readiness)).collect();
        let status =
            if conditions.is_empty() { json!({}) } else { json!({ "conditions": conditions }) };
        self.patch_status(json!({ "finalizers": [self.service.finalizer] }), status).await
    }

    pub async fn record(&mut self, record: &Record, claim: bool) -> Result<(), KubeError> {
        let id = claim.then(|| (ID.key, Some(record.id.to_string())));
        self.annotate([(RECORD.key, Some(json!(record).to_string()))].into_iter().chain(id)).await
    }

    pub async fn end_transfer(&mut self) -> Result<(), KubeError> {
        self.annotate([(ADOPT.key, None)]).await
    }

    /// The annotation goes first: it is how we find the address again if it is ever detached.
    pub async fn publish(&mut self, address: IpAddr, ingress: &Ingress) -> Result<(), KubeError> {
        self.annotate([(ADDRESS.key, Some(address.to_string()))]).await?;
        self.set_ingress(&ingress.entries(address)).await
    }

    pub async fn set_ingress(&mut self, ingress: &[LoadBalancerIngress]) -> Result<(), KubeError> {
        if is_shown(ingress, &self.service.ingress) {
            return Ok(());
        }
        self.patch_status(json!({}), json!({"loadBalancer": {"ingress": ingress}})).await
    }

    pub async fn finish(&mut self, forget_id: bool) -> Result<(), KubeError> {
        if !self.service.meta.deleting {
            self.annotate(
                [(RECORD.key, None), (ADDRESS.key, None)]
                    .into_iter()
                    .chain(forget_id.then_some((ID.key, None))),
            )
            .await?;
        }
        let mut status = json!({"loadBalancer": {"ingress": null}});
        if self.service.ready.is_some() {
            status["conditions"] = json!([{"type": READY_CONDITION, "$patch": "delete"}]);
        }
        self.patch_status(
            json!({ "$deleteFromPrimitiveList/finalizers": [self.service.finalizer] }),
            status,
        )
        .await?;
        self.is_finished = true;
        Ok(())
    }

    pub async fn set_readiness(&mut self, readiness: &Readiness) -> Result<(), KubeError> {
        let is_shown = self.service.ready.as_ref().is_some_and(|shown| {
            shown.reason == readiness.reason
                && shown.message == readiness.message
                && shown.observed_generation == self.service.generation
        });
        if is_shown && is_ready(&self.service) == readiness.is_ready {
            return Ok(());
        }
        self.patch_status(json!({}), json!({ "conditions": [self.condition(readiness)] })).await
    }

    /// Makes the condition false. That is right for any later version of the Service too.
    pub async fn note_edit(&self) -> Result<(), KubeError> {
        let readiness = Readiness::in_progress(&self.service, "an edit is being applied");
        let patch = json!({"status": {"conditions": [self.condition(&readiness)]}});
        self.writers.status.patch_status(&self.service, patch).await.map(drop)
    }

    /// Puts back what we had written on this version of the Service, and a later one has lost. The
    /// finalizer goes last, since it is what starts the removal.
    pub async fn restore_for_removal(&self, record: Option<Record>) -> Result<(), KubeError> {
        let meta = &self.service.meta;
        let id = record.as_ref().filter(|record| record.owner).map(|record| record.id.to_string());
        let values = [
            (ID.key, id),
            (ADDRESS.key, meta.annotation(ADDRESS.key).map(str::to_owned)),
            (RECORD.key, record.map(|record| json!(record).to_string())),
        ];
        let annotations: Map<_, _> = values
            .into_iter()
            .filter_map(|(key, text)| Some((key.to_owned(), text?.into())))
            .collect();
        let patch = json!({"metadata": {"annotations": annotations}});
        self.writers.annotations.patch(&self.service, patch).await?;
        let patch = json!({"metadata": {"finalizers": [self.service.finalizer]}});
        self.writers.status.patch_status(&self.service, patch).await.map(drop)
    }

    fn condition(&self, readiness: &Readiness) -> Value {
        let unchanged =
            self.service.ready.as_ref().filter(|_| is_ready(&self.service) == readiness.is_ready);
        json!({
            "type": READY_CONDITION,
            "status": if readiness.is_ready { "True" } else { "False" },
            "reason": readiness.reason,
            "message": readiness.message,
            "observedGeneration": self.service.generation,
            "lastTransitionTime": unchanged.map_or_else(|| Time(Timestamp::now()), |shown| shown.last_transition_time.clone()),
        })
    }

    async fn annotate(
        &mut self,
        values: impl IntoIterator<Item = (&'static str, Option<String>)>,
    ) -> Result<(), KubeError> {
        let changed = values
            .into_iter()
            .filter(|(key, value)| self.service.meta.annotation(key) != value.as_deref());
        let annotations: Map<_, _> =
            changed.map(|(key, value)| (key.to_owned(), json!(value))).collect();
        if annotations.is_empty() {
            return Ok(());
        }
        let patch = json!({"metadata": self.versioned(json!({ "annotations": annotations }))});
        let reply = self.writers.annotations.patch(&self.service, patch).await?;
        self.advance(reply);
        Ok(())
    }

    async fn patch_status(&mut self, metadata: Value, status: Value) -> Result<(), KubeError> {
        let patch = json!({"metadata": self.versioned(metadata), "status": status});
        let reply = self.writers.status.patch_status(&self.service, patch).await?;
        self.advance(reply);
        Ok(())
    }

    fn versioned(&self, mut metadata: Value) -> Value {
        metadata["resourceVersion"] = json!(self.service.meta.resource_version);
        metadata
    }

    fn advance(&mut self, reply: Option<Arc<Service>>) {
        if let Some(service) = reply {
            self.service = service;
        }
    }
}
