//! What the cluster's other Services mean for this one.

use std::sync::Arc;

use super::{
    annotations::{ADDRESS, ID, RECORD},
    desired::Desired,
};
use crate::cluster::Service;

/// Another Service that publishes the address which this one asks for, or is to get it back. Its
/// load balancer may be gone for the moment, so the cloud can't tell.
pub fn address_holder(
    desired: &Desired,
    all: impl FnOnce() -> Vec<Arc<Service>>,
) -> Option<String> {
    let claim = &desired.spec.claim;
    let address = desired.spec.address.asked.ok()?.filter(|it| !claim.publishes(*it))?;
    let text = address.to_string();
    find_other(desired, all(), |service| {
        let shows = |ip: Option<&str>| ip.or(service.meta.annotation(ADDRESS.key)) == Some(&text);
        let holds = service.ingress.iter().any(|entry| shows(entry.ip.as_deref()))
            || RECORD
                .on(&service.meta)
                .is_some_and(|it| it.owner && [it.reserved, it.requested].contains(&Some(address)));
        let is_guest = claim.id().is_some() && ID.on(&service.meta).as_ref() == claim.id();
        holds && !is_guest
    })
}

/// Another Service whose default monitor had to be removed.
pub fn failed_monitor(
    desired: &Desired,
    all: impl FnOnce() -> Vec<Arc<Service>>,
) -> Option<String> {
    desired.spec.default_monitors().next()?;
    find_other(desired, all(), |service| {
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

/// How many other Services have a replacement that has begun. None count for one that has too.
pub fn replacements(desired: &Desired, all: &[Arc<Service>]) -> usize {
    if is_replacing(&desired.service) {
        0
    } else {
        all.iter().filter(|it| is_replacing(it)).count()
    }
}

fn find_other(
    desired: &Desired,
    all: Vec<Arc<Service>>,
    fits: impl Fn(&Service) -> bool,
) -> Option<String> {
    let mut others = all.iter().filter(|service| service.meta.key != desired.service.meta.key);
    Some(others.find(|it| fits(it) && it.wants_load_balancer())?.meta.key.to_string())
}
