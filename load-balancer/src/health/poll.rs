//! One poll for the health of all Services, between their passes.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    time::Duration,
};

use futures::{StreamExt, stream};
use openstack_client::{
    Cloud, ErrorKind, LoadBalancerId, PoolId, Result,
    load_balancer::{Octavia, OperatingStatus},
};
use parking_lot::Mutex;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};
use tracing::debug;

use super::{Health, MemberCounts};

const PERIOD: Duration = Duration::from_secs(15);
/// Up to this many load balancers are read one by one, since the project may be large.
const FEW: usize = 3;
/// Counting members must leave the request limits to the passes.
const READS_AT_ONCE: usize = 4;

/// `K` is a Service's key.
pub struct HealthPoll<K> {
    known: Mutex<BTreeMap<K, Reading>>,
}

struct Reading {
    health: Health,
    at: Instant,
}

impl<K> Default for HealthPoll<K> {
    fn default() -> Self {
        Self { known: Mutex::default() }
    }
}

impl<K: Clone + Ord> HealthPoll<K> {
    /// Takes what a pass has seen. Those pools are polled from now on.
    pub fn set(&self, key: K, health: Health) {
        self.known.lock().insert(key, Reading { health, at: Instant::now() });
    }

    pub fn get(&self, key: &K) -> Option<Health> {
        Some(self.known.lock().get(key)?.health.clone())
    }

    pub fn forget(&self, key: &K) {
        self.known.lock().remove(key);
    }

    /// Calls `missing` for a Service whose load balancer may be gone, which takes a pass to tell.
    pub async fn run(&self, cloud: &Cloud, changed: impl Fn(K), missing: impl Fn(K)) -> Infallible {
        let (octavia, mut ticks) = (cloud.octavia(), interval(PERIOD));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            if let Err(error) = self.poll(&octavia, &changed, &missing).await {
                debug!(%error, "cannot poll the health of the pools");
            }
        }
    }

    /// One list is enough for the pools whose members are all up or all down. Octavia has no list of
    /// members across pools, so each load balancer with another kind takes a request.
    async fn poll(
        &self,
        octavia: &Octavia,
        changed: &impl Fn(K),
        missing: &impl Fn(K),
    ) -> Result<()> {
        let mut uncounted = self.monitored();
        if uncounted.len() > FEW {
            let (asked, pools) = (Instant::now(), octavia.pool_statuses().await?);
            let uniform = pools.into_iter().filter_map(|pool| match pool.operating_status? {
                it @ (OperatingStatus::Online | OperatingStatus::Error) => {
                    Some((pool.id, pool.members.iter().map(|_| Some(it)).collect()))
                }
                _ => None,
            });
            let uniform = uniform.collect();
            uncounted.retain(|(key, _)| !self.update(key, &uniform, asked, changed));
        }
        let count_members = |(key, id): (K, LoadBalancerId)| async move {
            let asked = Instant::now();
            match octavia.member_statuses(&id).await {
                Ok(pools) => {
                    let counts = pools.into_iter().map(|pool| {
                        (pool.id, pool.members.iter().map(|it| it.operating_status).collect())
                    });
                    self.update(&key, &counts.collect(), asked, changed);
                }
                Err(error) if error.kind() == ErrorKind::NotFound => missing(key),
                Err(error) => debug!(%error, "cannot poll the health of load balancer {id}"),
            }
        };
        // Those that are left out when the time is up come first in the next round.
        let in_time = stream::iter(uncounted).take_until(sleep(PERIOD));
        in_time.for_each_concurrent(READS_AT_ONCE, count_members).await;
        Ok(())
    }

    /// The oldest reading comes first.
    fn monitored(&self) -> Vec<(K, LoadBalancerId)> {
        let known = self.known.lock();
        let mut monitored: Vec<_> =
            known.iter().filter(|(_, it)| it.health.is_monitored()).collect();
        monitored.sort_by_key(|(_, reading)| reading.at);
        monitored
            .into_iter()
            .filter_map(|(key, it)| Some((key.clone(), it.health.load_balancer.clone()?)))
            .collect()
    }

    /// Says whether the Service is up to date now. `asked` is when the request for `counts` began.
    fn update(
        &self,
        key: &K,
        counts: &HashMap<PoolId, MemberCounts>,
        asked: Instant,
        changed: &impl Fn(K),
    ) -> bool {
        let mut known = self.known.lock();
        let Some(reading) = known.get_mut(key).filter(|it| it.at <= asked) else { return true };
        let (mut is_complete, mut is_changed) = (true, false);
        for pool in reading.health.pools.iter_mut().filter(|pool| pool.is_monitored) {
            match counts.get(&pool.id) {
                Some(&members) => {
                    is_changed |= std::mem::replace(&mut pool.members, members) != members
                }
                None => is_complete = false,
            }
        }
        if is_complete {
            reading.at = asked;
        }
        drop(known);
        if is_changed {
            changed(key.clone());
        }
        is_complete
    }
}
