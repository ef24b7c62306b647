//! What the passes of all Services share.

use std::{collections::HashSet, net::IpAddr};

use kube_support::{Informer, Key, WorkQueue};
use load_balancer::{
    apply::{CloudWriter, PendingPoll},
    health::HealthPoll,
    observe::CloudReader,
};
use openstack_client::{Cloud, LoadBalancerId};
use parking_lot::Mutex;

use super::{
    cluster_id::ClusterId,
    events::Events,
    locks::Locks,
    rollout::{monitor_port::MonitorPortTurns, queue::RolloutQueue},
    settings::ServiceSettings,
    status::Writers,
};
use crate::cluster::Service;

pub struct Shared {
    pub settings: ServiceSettings,
    pub cloud: Cloud,
    pub cloud_reader: CloudReader,
    pub cloud_writer: CloudWriter,
    pub pending: PendingPoll<Key>,
    pub health: HealthPoll<Key>,
    /// For reads that must not come from a cache.
    pub reader: kube::Client,
    pub writers: Writers,
    pub events: Events,
    pub cluster_id: ClusterId,
    pub services: Informer<Service>,
    pub adoptions: RolloutQueue,
    pub default_monitors: RolloutQueue,
    pub monitor_ports: MonitorPortTurns,
    pub replacements: RolloutQueue,
    pub load_balancer_locks: Locks<LoadBalancerId>,
    pub address_locks: Locks<IpAddr>,
    pub queue: WorkQueue<Key>,
    /// Services that need a pass although nothing about them has changed in the cluster.
    pub woken: Mutex<HashSet<Key>>,
}

impl Shared {
    pub fn wake(&self, key: Key) {
        self.woken.lock().insert(key.clone());
        self.queue.add(key);
    }

    pub fn wake_where(&self, is_wanted: impl Fn(&Service) -> bool) {
        for service in self.services.all().iter().filter(|service| is_wanted(service)) {
            self.wake(service.meta.key.clone());
        }
    }
}
