//! `kubectl replace` drops our finalizer and annotations along with whatever else the manifest
//! lacks. A running controller still has the Service as it was, and puts back what it needs.

use std::sync::Arc;

use kube_support::KubeError;
use load_balancer::record::Record;
use serde_json::json;

use crate::{
    cluster::Service,
    service::{
        annotations::RECORD,
        backends::{Nodes, PodLocations},
        build::build,
        settings::ServiceSettings,
        status::{ServiceWriter, Writers, writes::ServiceWrite},
    },
};

/// For a Service that had a load balancer, and is no longer one that we watch. If it lives on as
/// another type, it gets its finalizer back, and is then cleaned up like any other.
pub async fn restore_finalizer(
    writers: &Writers,
    settings: &ServiceSettings,
    last: &Arc<Service>,
) -> Result<(), KubeError> {
    let spec = build(last, settings, &Nodes::default(), &PodLocations::NotWatched).spec;
    let record = spec
        .claim
        .record
        .map(|it| Record { keep_floating_ip: spec.address.keep_floating_ip, ..it });
    match ServiceWriter::new(writers, last.clone()).restore_for_removal(record).await {
        // The Service is gone, or being deleted, which takes no new finalizer.
        Err(error) if error.is_outdated() || error.code() == Some(422) => Ok(()),
        result => result,
    }
}

/// The Service with the record that its last version had, if that can't be worked out again.
pub async fn restore_record(
    writers: &Writers,
    last: &Service,
    service: Arc<Service>,
) -> Result<Arc<Service>, KubeError> {
    let lost =
        RECORD.on(&last.meta).filter(|it| !it.is_redundant() && RECORD.on(&service.meta).is_none());
    let mut writer = ServiceWriter::new(writers, service);
    if let Some(record) = lost {
        writer
            .write(ServiceWrite::Annotate(vec![(RECORD.key, Some(json!(record).to_string()))]))
            .await?;
    }
    Ok(writer.service)
}
