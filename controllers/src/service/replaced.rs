//! `kubectl replace` drops our finalizer and annotations along with whatever else the manifest
//! lacks. A running controller still has the Service as it was, and puts back what it needs.

use std::sync::Arc;

use super::{controller::Controller, read::read, record::Record, status::Subject};
use crate::{cluster::Service, runtime::KubeError};

impl Controller {
    /// For a Service that had a load balancer, and is no longer one that we watch. If it lives on as
    /// another type, it gets its finalizer back, and is then cleaned up like any other.
    pub(super) async fn reclaim(&self, last: &Arc<Service>) -> Result<(), KubeError> {
        let desired = read(last, &self.settings, Vec::new());
        let record = desired.claim.record;
        let record = record.map(|it| Record { keep_floating_ip: desired.keep_floating_ip, ..it });
        match Subject::new(&self.writers, last.clone()).restore_for_removal(record).await {
            // It is gone, or being deleted, which takes no new finalizer.
            Err(error) if error.is_outdated() || error.code() == Some(422) => Ok(()),
            result => result,
        }
    }

    /// The Service with the record that its last version had, if that can't be worked out again.
    pub(super) async fn restore_record(
        &self,
        last: &Service,
        service: Arc<Service>,
    ) -> Result<Arc<Service>, KubeError> {
        let lost =
            Record::of(last).filter(|it| !it.is_redundant() && Record::of(&service).is_none());
        let mut subject = Subject::new(&self.writers, service);
        if let Some(record) = lost {
            subject.record(&record, false).await?;
        }
        Ok(subject.service)
    }
}
