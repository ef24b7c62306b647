//! What the cluster's other Services mean for this one.

use std::sync::Arc;

use load_balancer::{
    naming::Names,
    spec::{Namespaces, OtherService},
};

use super::{
    annotations::{ADDRESS, ID, RECORD, SHARE_WITH},
    desired::Desired,
};
use crate::cluster::Service;

/// Adds to the spec what other Services claim of its address and its load balancer.
pub fn add_claims(desired: &mut Desired, cluster_name: &str, all: &[Arc<Service>]) {
    desired.spec.address.asked_is_reserved_by = address_holder(desired, all);
    desired.spec.claim.others = sharing(&desired.service, cluster_name, all);
}

/// Another Service that publishes the address which this one asks for, or is to get it back. Its
/// load balancer may be gone for the moment, so the cloud can't tell.
fn address_holder(desired: &Desired, all: &[Arc<Service>]) -> Option<String> {
    let claim = &desired.spec.claim;
    let address = desired.spec.address.asked.ok()?.filter(|it| !claim.publishes(*it))?;
    let text = address.to_string();
    find_other(desired, all, |service| {
        let shows = |ip: Option<&str>| ip.or(service.meta.annotation(ADDRESS.key)) == Some(&text);
        let holds = service.ingress.iter().any(|entry| shows(entry.ip.as_deref()))
            || RECORD
                .on(&service.meta)
                .is_some_and(|it| it.owner && [it.reserved, it.requested].contains(&Some(address)));
        let is_guest = claim.id().is_some() && ID.on(&service.meta).as_ref() == claim.id();
        holds && !is_guest
    })
}

/// Whether `other` is another Service, and names the same load balancer.
pub fn names_same_load_balancer(service: &Service, other: &Service) -> bool {
    let [id, other_id] = [service, other].map(|it| it.meta.annotation(ID.key).map(str::trim));
    id.is_some() && id == other_id && service.meta.key != other.meta.key
}

/// The Services that name the same load balancer, with the namespaces that each would let join.
pub fn sharing(service: &Service, cluster_name: &str, all: &[Arc<Service>]) -> Vec<OtherService> {
    let others = all.iter().filter(|other| names_same_load_balancer(service, other));
    let describe = |it: &Arc<Service>| OtherService {
        names: Names::new(cluster_name, it.namespace(), it.name(), it.meta.uid.as_str()),
        shares_with: SHARE_WITH.on(&it.meta).unwrap_or(Namespaces::NONE),
    };
    others.map(describe).collect()
}

/// Another Service whose default monitor had to be removed.
pub fn failed_monitor(
    desired: &Desired,
    all: impl FnOnce() -> Vec<Arc<Service>>,
) -> Option<String> {
    desired.spec.default_monitors().next()?;
    find_other(desired, &all(), |service| {
        // Searching the text spares parsing the record of nearly every Service.
        service.meta.annotation(RECORD.key).is_some_and(|it| it.contains("monitor-failed"))
            && RECORD.on(&service.meta).is_some_and(|record| record.monitor_failed)
    })
}

/// Whether the Service's record says that a replacement has begun.
pub fn is_replacing(service: &Service) -> bool {
    service.meta.annotation(RECORD.key).is_some_and(|it| it.contains("replacing"))
        && RECORD.on(&service.meta).is_some_and(|record| record.replacing)
}

/// How many Services are being replaced. 0 if this one is, so that it may finish.
pub fn replacements(desired: &Desired, all: &[Arc<Service>]) -> usize {
    if is_replacing(&desired.service) {
        0
    } else {
        all.iter().filter(|it| is_replacing(it)).count()
    }
}

fn find_other(
    desired: &Desired,
    all: &[Arc<Service>],
    fits: impl Fn(&Service) -> bool,
) -> Option<String> {
    let mut others = all.iter().filter(|service| service.meta.key != desired.service.meta.key);
    Some(others.find(|it| fits(it) && it.wants_load_balancer())?.meta.key.to_string())
}
