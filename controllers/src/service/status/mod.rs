//! Writes to a Service. Each write is conditional on a version for which the pass's plan holds, so
//! nothing is decided for one spec and recorded on another.

mod condition;
pub mod health;
pub mod reasons;
pub mod writes;

use std::sync::Arc;

use kube_support::{KubeError, Writer};
use load_balancer::{
    apply::{Failure, FailureKind},
    record::Record,
};
use serde_json::{Map, Value, json};

use self::writes::ServiceWrite;
use super::{
    annotations::{ADDRESS, ID, RECORD},
    edits::plan_still_holds,
};
use crate::cluster::Service;

pub use self::condition::NewCondition;

/// How often a write is repeated on a newer version. The next pass tries again anyway.
const MAX_CONFLICTS: usize = 5;
/// Upstream's roles let one identity write the status and another the annotations.
pub struct Writers {
    pub status: Writer<Service>,
    pub annotations: Writer<Service>,
}

pub fn failure(error: KubeError) -> Failure {
    let kind = match error.code() {
        _ if error.is_outdated() => FailureKind::Outdated,
        // An admission policy or a missing right may stop this write alone, and for good.
        Some(400 | 403 | 422) => FailureKind::Failed,
        _ => FailureKind::Unavailable,
    };
    Failure { kind, message: error.to_string(), cause: None }
}

/// Writes to one Service during a pass.
pub struct ServiceWriter<'a> {
    writers: &'a Writers,
    /// As of our last write to it.
    pub service: Arc<Service>,
    /// Whether the finalizer is off, so that the Service may be gone.
    pub is_released: bool,
}

impl<'a> ServiceWriter<'a> {
    pub fn new(writers: &'a Writers, service: Arc<Service>) -> Self {
        Self { writers, service, is_released: false }
    }

    /// Asks the API server whether the plan still holds and, if so, moves on to the new version.
    pub async fn refresh(&mut self) -> Result<bool, KubeError> {
        let fresh = self.writers.annotations.reread(&self.service.meta.key).await?;
        let Some(fresh) = fresh.filter(|fresh| plan_still_holds(&self.service, fresh)) else {
            return Ok(false);
        };
        self.service = fresh;
        Ok(true)
    }

    pub async fn add_finalizer(
        &mut self,
        readiness: Option<NewCondition>,
    ) -> Result<(), KubeError> {
        let mut patch = json!({"metadata": {"finalizers": [self.service.finalizer]}, "status": {}});
        if let Some(readiness) = readiness {
            patch["status"]["conditions"] = json!([readiness.to_json(&self.service)]);
        }
        self.patch(patch).await
    }

    pub async fn write(&mut self, write: ServiceWrite) -> Result<(), KubeError> {
        match write {
            ServiceWrite::Annotate(annotations) => self.patch(annotating(annotations)).await,
            ServiceWrite::SetIngress(ingress) => {
                self.patch(json!({"status": {"loadBalancer": {"ingress": ingress}}})).await
            }
            ServiceWrite::Release => {
                let mut status = json!({"loadBalancer": {"ingress": null}});
                let shown = [&self.service.ready, &self.service.healthy].into_iter().flatten();
                let deletions =
                    Vec::from_iter(shown.map(|it| json!({"type": it.type_, "$patch": "delete"})));
                if !deletions.is_empty() {
                    status["conditions"] = json!(deletions);
                }
                let metadata =
                    json!({"$deleteFromPrimitiveList/finalizers": [self.service.finalizer]});
                self.patch(json!({"metadata": metadata, "status": status})).await?;
                self.is_released = true;
                Ok(())
            }
        }
    }

    /// Writes those that the Service doesn't show yet, in one request.
    pub async fn set_conditions<'c>(
        &mut self,
        conditions: impl IntoIterator<Item = &'c NewCondition>,
    ) -> Result<(), KubeError> {
        let new = conditions.into_iter().filter(|it| !it.is_shown_on(&self.service));
        let new: Vec<_> = new.map(|it| it.to_json(&self.service)).collect();
        if new.is_empty() {
            return Ok(());
        }
        self.patch(json!({"status": {"conditions": new}})).await
    }

    /// Makes the condition false. That is right for any later version of the Service too.
    pub async fn note_edit(&self) -> Result<(), KubeError> {
        let readiness = NewCondition::in_progress(&self.service, "an edit is being applied");
        let patch = json!({"status": {"conditions": [readiness.to_json(&self.service)]}});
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
        let patch = annotating(values.into_iter().filter(|(_, text)| text.is_some()));
        self.writers.annotations.patch(&self.service, patch).await?;
        let patch = json!({"metadata": {"finalizers": [self.service.finalizer]}});
        self.writers.status.patch_status(&self.service, patch).await.map(drop)
    }

    /// A patch with a status goes through that subresource.
    async fn patch(&mut self, mut patch: Value) -> Result<(), KubeError> {
        let mut conflicts = 0;
        loop {
            patch["metadata"]["resourceVersion"] = json!(self.service.meta.resource_version);
            let reply = match patch.get("status") {
                Some(_) => self.writers.status.patch_status(&self.service, patch.clone()).await,
                None => self.writers.annotations.patch(&self.service, patch.clone()).await,
            };
            match reply {
                Err(error)
                    if error.code() == Some(409)
                        && conflicts < MAX_CONFLICTS
                        && self.refresh().await? =>
                {
                    conflicts += 1
                }
                reply => {
                    self.service = reply?.unwrap_or_else(|| self.service.clone());
                    return Ok(());
                }
            }
        }
    }
}

fn annotating(values: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Value {
    let annotations: Map<_, _> =
        values.into_iter().map(|(key, text)| (key.to_owned(), json!(text))).collect();
    json!({"metadata": {"annotations": annotations}})
}
