//! How each Service is doing: what its conditions say, and what Octavia says now.

use std::sync::Arc;

use futures::{StreamExt, stream};
use k8s_openapi::{api::core::v1::LoadBalancerIngress, jiff::Timestamp};
use kube_support::Listing;
use load_balancer::{
    feedback::Refusals,
    health::HealthStatus,
    observe::{CloudReader, observe},
};
use openstack_client::Cloud;
use serde::Serialize;

use super::{
    backends::{Nodes, PodLocations},
    build::build,
    cluster_id::ClusterId,
    settings::ServiceSettings,
    status::reasons::ServiceState,
};
use crate::{
    PreviewError,
    cluster::{Node, Service},
};

/// Few load balancers take longer.
const SECONDS_FOR_A_CHANGE: i64 = 600;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct ServiceOverview {
    pub name: String,
    pub addresses: Vec<String>,
    pub provider: Option<String>,
    /// Of the pool that has the fewest healthy ones. That number is unknown without a monitor.
    pub healthy_members: Option<usize>,
    pub members: Option<usize>,
    pub state: ServiceState,
    pub reason: String,
    pub message: String,
    /// Since the `LoadBalancerReady` condition last became true or false.
    pub age_seconds: Option<i64>,
    pub needs_attention: bool,
}

pub async fn overview(
    client: &kube::Client,
    cloud: &Cloud,
    settings: &ServiceSettings,
    nodes: &[Arc<Node>],
) -> Result<Vec<ServiceOverview>, PreviewError> {
    let Listing { objects, unreadable } = kube_support::list_all::<Service>(client).await?;
    let cluster_id = ClusterId::new(client.clone()).get().await?;
    let (reader, nodes) = (CloudReader::new(cloud), Nodes::new(nodes, Vec::new()));
    let look = async |service: &Arc<Service>| {
        let mut row = from_conditions(service, Timestamp::now());
        let mut spec = build(service, settings, &nodes, &PodLocations::NotWatched).spec;
        spec.names.cluster_id.clone_from(&cluster_id);
        match observe(&reader, &reader, &spec, &Refusals::default()).await {
            Ok(observed) => {
                row.provider = observed.ownership().map(|it| it.load_balancer().provider.clone());
                let Some(health) = observed.health(&[]) else { return row };
                let (healthy, all) = health.worst_pool().unzip();
                (row.healthy_members, row.members) =
                    (healthy.filter(|_| health.is_monitored()), all);
                let is_dead = matches!(
                    health.status(),
                    HealthStatus::NoHealthyMembers(_) | HealthStatus::NoLoadBalancer
                );
                if is_dead && service.is_ready() {
                    let condition = super::status::health::condition(service, &health);
                    row = row.with_problem(
                        ServiceState::Unhealthy,
                        condition.reason,
                        condition.message,
                    );
                }
                row
            }
            Err(_) if row.needs_attention => row,
            Err(error) => {
                row.with_problem(ServiceState::Unknown, "CloudUnreadable", error.to_string())
            }
        }
    };
    let ours = objects.iter().filter(|it| settings.serves(it));
    let mut rows: Vec<_> =
        stream::iter(ours.map(look)).buffered(settings.concurrency.get()).collect().await;
    rows.extend(unreadable.iter().map(|it| {
        let row = ServiceOverview { name: it.key.to_string(), ..ServiceOverview::default() };
        row.with_problem(ServiceState::Unknown, "Unreadable", it.to_string())
    }));
    rows.sort_by_cached_key(|row| {
        (!row.needs_attention, row.state == ServiceState::Ready, row.name.clone())
    });
    Ok(rows)
}

fn from_conditions(service: &Service, now: Timestamp) -> ServiceOverview {
    let (state, ready) = (ServiceState::of(service), service.ready.as_ref());
    let age_seconds =
        ready.map(|it| now.duration_since(it.last_transition_time.0).as_secs().max(0));
    let address = |entry: &LoadBalancerIngress| entry.ip.clone().or(entry.hostname.clone());
    ServiceOverview {
        name: service.meta.key.to_string(),
        addresses: service.ingress.iter().filter_map(address).collect(),
        state,
        reason: ready.map_or("NotSeen", |it| &it.reason).to_owned(),
        message: ready
            .map_or("no controller has reported on it; check that one leads", |it| &it.message)
            .to_owned(),
        age_seconds,
        needs_attention: match state {
            ServiceState::Ready | ServiceState::Paused => false,
            ServiceState::Provisioning | ServiceState::Deleting => {
                age_seconds.is_none_or(|age| age > SECONDS_FOR_A_CHANGE)
            }
            _ => true,
        },
        ..ServiceOverview::default()
    }
}

impl ServiceOverview {
    fn with_problem(self, state: ServiceState, reason: &str, message: String) -> Self {
        Self { state, reason: reason.to_owned(), message, needs_attention: true, ..self }
    }
}
