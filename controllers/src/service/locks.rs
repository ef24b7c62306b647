//! Keeps Services that share a load balancer from planning against it at the same time, so that
//! its limit and its ports hold, and no tag is lost.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use openstack_client::LoadBalancerId;
use tokio::sync::{Mutex, OwnedMutexGuard};

#[derive(Default)]
pub struct Locks(parking_lot::Mutex<HashMap<LoadBalancerId, Weak<Mutex<()>>>>);

impl Locks {
    /// A Service that names no load balancer shares none, and needs no lock.
    pub async fn acquire(&self, id: Option<&LoadBalancerId>) -> Option<OwnedMutexGuard<()>> {
        let lock = {
            let mut locks = self.0.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let entry = locks.entry(id?.clone()).or_default();
            let lock = entry.upgrade().unwrap_or_default();
            *entry = Arc::downgrade(&lock);
            lock
        };
        Some(lock.lock_owned().await)
    }
}
