//! What the cluster's other Services mean for this one.

use std::{net::IpAddr, sync::Arc};

use crate::{
    cluster::{Key, Service, TrafficPolicy},
    service::{
        annotations::{ADDRESS, ID},
        desired::Desired,
        record::Record,
    },
};

/// A living Service that publishes `address`, or is to get it back. Its load balancer may be gone
/// for the moment, so the cloud can't tell.
pub fn address_holder(desired: &Desired, all: &[Arc<Service>], address: IpAddr) -> Option<Key> {
    let text = address.to_string();
    let holds = |service: &Service| {
        let shows = |ip: Option<&str>| ip.or(service.meta.annotation(ADDRESS.key)) == Some(&text);
        service.ingress.iter().any(|entry| shows(entry.ip.as_deref()))
            || Record::of(service)
                .is_some_and(|it| it.owner && [it.reserved, it.requested].contains(&Some(address)))
    };
    let is_guest = |service: &Service| {
        desired.claimed_id().is_some_and(|id| service.meta.annotation(ID.key) == Some(id.as_str()))
    };
    let holder = others(desired, all).find(|service| holds(service) && !is_guest(service))?;
    Some(holder.meta.key.clone())
}

/// A Service whose default monitor had to be removed.
pub fn failed_monitor(desired: &Desired, all: &[Arc<Service>]) -> Option<Key> {
    let failed = others(desired, all).find(|service| {
        service.spec.external_traffic_policy == TrafficPolicy::Local
            && Record::of(service).is_some_and(|record| record.monitor_failed)
    })?;
    Some(failed.meta.key.clone())
}

fn others<'a>(desired: &'a Desired, all: &'a [Arc<Service>]) -> impl Iterator<Item = &'a Service> {
    let living = all.iter().map(Arc::as_ref).filter(|service| service.wants_load_balancer());
    living.filter(|service| service.meta.key != desired.service.meta.key)
}
