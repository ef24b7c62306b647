//! Turns the plan's steps on the Service into writes to its annotations and status.

use k8s_openapi::api::core::v1::LoadBalancerIngress;
use load_balancer::step::ServiceChange;
use serde_json::json;

use crate::{
    cluster::Service,
    service::{
        annotations::{ADDRESS, ADOPT, ID, RECORD},
        ingress::{IngressStyle, is_shown, without},
    },
};

/// One request. A Service's annotations and its status can't be written together.
#[derive(Debug, Clone, PartialEq)]
pub enum ServiceWrite {
    /// An annotation with no value is removed.
    Annotate(Vec<(&'static str, Option<String>)>),
    SetIngress(Vec<LoadBalancerIngress>),
    /// Removes the finalizer, the addresses and the conditions.
    Release,
}

/// Leaves out what the Service says already.
pub fn writes(
    change: &ServiceChange,
    service: &Service,
    style: &IngressStyle,
) -> Vec<ServiceWrite> {
    let (mut annotations, mut ingress) = (Vec::new(), None);
    match change {
        ServiceChange::Record { record, claim } => {
            annotations.push((RECORD.key, Some(json!(record).to_string())));
            annotations.extend(claim.then(|| (ID.key, Some(record.id.to_string()))));
        }
        ServiceChange::RemoveAdoptAnnotation => annotations.push((ADOPT.key, None)),
        // The annotation goes first, because it is how a detached address is found again.
        ServiceChange::Publish(publication) => {
            annotations.extend(publication.address.map(|it| (ADDRESS.key, Some(it.to_string()))));
            ingress = publication.address.map(|it| style.entries(it, publication));
        }
        ServiceChange::Unpublish(Some(address)) => {
            ingress = Some(without(&service.ingress, *address))
        }
        ServiceChange::Unpublish(None) => ingress = Some(Vec::new()),
        ServiceChange::Finish { .. } if service.meta.deleting => {}
        ServiceChange::Finish { forget_id } => {
            annotations.extend([(RECORD.key, None), (ADDRESS.key, None)]);
            annotations.extend(forget_id.then_some((ID.key, None)));
        }
    }
    annotations.retain(|(key, value)| service.meta.annotation(key) != value.as_deref());
    let annotate = (!annotations.is_empty()).then_some(ServiceWrite::Annotate(annotations));
    let ingress =
        ingress.filter(|it| !is_shown(it, &service.ingress)).map(ServiceWrite::SetIngress);
    let release = matches!(change, ServiceChange::Finish { .. }).then_some(ServiceWrite::Release);
    [annotate, ingress, release].into_iter().flatten().collect()
}

impl ServiceWrite {
    /// Does to a copy of the Service what the request does in the API server.
    pub fn apply_to(self, service: &mut Service) {
        match self {
            Self::Annotate(annotations) => {
                for (key, value) in annotations {
                    service.meta.annotations.remove(key);
                    service.meta.annotations.extend(value.map(|value| (key.to_owned(), value)));
                }
            }
            Self::SetIngress(ingress) => service.ingress = ingress,
            Self::Release => {
                (service.has_finalizer, service.ingress) = (false, Vec::new());
                (service.ready, service.healthy) = (None, None);
            }
        }
    }
}
