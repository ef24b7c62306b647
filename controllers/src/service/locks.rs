//! Keeps Services that want one thing from planning against it at the same time. Octavia has no
//! conditional update for a shared load balancer, and Neutron's for a floating IP isn't atomic.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use tokio::sync::{Mutex, OwnedMutexGuard};

pub struct Locks<K>(parking_lot::Mutex<HashMap<K, Weak<Mutex<()>>>>);

impl<K: Eq + Hash> Locks<K> {
    pub fn new() -> Self {
        Self(parking_lot::Mutex::default())
    }

    /// A Service that names nothing needs no lock.
    pub async fn acquire(&self, key: Option<K>) -> Option<OwnedMutexGuard<()>> {
        let lock = {
            let mut locks = self.0.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let entry = locks.entry(key?).or_default();
            let lock = entry.upgrade().unwrap_or_default();
            *entry = Arc::downgrade(&lock);
            lock
        };
        Some(lock.lock_owned().await)
    }
}
