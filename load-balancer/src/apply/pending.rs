//! One poll for all the load balancers that Octavia is working on.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use openstack_client::{
    Cloud, LoadBalancerId, Result,
    load_balancer::{Filter, ProvisioningStatus},
};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use tracing::debug;

/// Most updates are done within a second or two, and a creation takes from seconds to minutes.
/// Polling at a fraction of the time waited so far adds little to either.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(300);
const USUAL_INTERVAL: Duration = Duration::from_secs(1);
/// The list costs Octavia more with each load balancer in it, just when it is busy making them.
const INTERVAL_WITH_MANY_PENDING: Duration = Duration::from_secs(2);
/// Amphorae boot for a long time. Those that one poll finds ready share their reads.
const INTERVAL_WITH_MANY_BOOTING: Duration = Duration::from_secs(4);
const BOOTING_AFTER: Duration = Duration::from_secs(8);
const LONGEST_INTERVAL: Duration = Duration::from_secs(10);
/// After this, the load balancer is more likely stuck than about to be done.
const STUCK_AFTER: Duration = Duration::from_secs(180);

const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(500))
    .with_max_delay(LONGEST_INTERVAL)
    .without_max_times();

/// Polls Octavia for all waiting Services at once. `K` is a Service's key.
pub struct PendingPoll<K> {
    waiters: Mutex<BTreeMap<K, Waiter>>,
    added: Notify,
}

impl<K> Default for PendingPoll<K> {
    fn default() -> Self {
        Self { waiters: Mutex::default(), added: Notify::new() }
    }
}

#[derive(Clone, PartialEq)]
struct Waiter {
    id: LoadBalancerId,
    status: ProvisioningStatus,
    since: Instant,
}

impl<K: Clone + Ord> PendingPoll<K> {
    /// The waiter is woken once the load balancer has left `status`.
    pub fn wait(&self, key: K, id: LoadBalancerId, status: ProvisioningStatus) {
        let mut waiters = self.waiters.lock();
        let same = waiters.get(&key).filter(|waiter| waiter.id == id && waiter.status == status);
        let since = same.map_or_else(Instant::now, |waiter| waiter.since);
        waiters.insert(key, Waiter { id, status, since });
        self.added.notify_one();
    }

    pub fn cancel(&self, key: &K) {
        self.waiters.lock().remove(key);
    }

    pub async fn run(&self, cloud: &Cloud, wake: impl Fn(K)) -> Infallible {
        let mut polled = Instant::now();
        loop {
            let Some(interval) = self.interval() else {
                self.added.notified().await;
                polled = Instant::now();
                continue;
            };
            if tokio::time::timeout_at(polled + interval, self.added.notified()).await.is_ok() {
                continue;
            }
            let poll = (|| self.poll(cloud)).retry(RETRIES);
            let done =
                poll.notify(|error, _| debug!(%error, "cannot poll the pending load balancers"));
            done.await.into_iter().flatten().for_each(&wake);
            polled = Instant::now();
        }
    }

    /// None while nobody waits.
    fn interval(&self) -> Option<Duration> {
        let waiters = self.waiters.lock();
        let recent =
            Vec::from_iter(waiters.values().filter(|it| it.since.elapsed() <= STUCK_AFTER));
        let Some(shortest) = recent.iter().map(|it| it.since.elapsed()).min() else {
            return (!waiters.is_empty()).then_some(LONGEST_INTERVAL);
        };
        let are_booting = recent.iter().all(|it| it.status == ProvisioningStatus::PendingCreate)
            && recent.iter().any(|it| it.since.elapsed() >= BOOTING_AFTER);
        let (for_each, longest) = if are_booting {
            (USUAL_INTERVAL, INTERVAL_WITH_MANY_BOOTING)
        } else {
            (SHORTEST_INTERVAL, INTERVAL_WITH_MANY_PENDING)
        };
        let for_crowd = for_each.mul_f64(recent.len() as f64).min(longest);
        Some((shortest / 2).min(USUAL_INTERVAL).max(for_crowd))
    }

    /// Lists by status, so the cost depends on what is pending and not on the project's size.
    async fn poll(&self, cloud: &Cloud) -> Result<Vec<K>> {
        let asked = self.waiters.lock().clone();
        let mut still = BTreeSet::new();
        if let Some(octavia) = cloud.octavia_if_listed().await? {
            for status in asked.values().map(|waiter| waiter.status).collect::<BTreeSet<_>>() {
                let listed = octavia.load_balancers(&Filter::Status(status)).await?;
                still.extend(listed.into_iter().map(|found| (found.id, found.provisioning_status)));
            }
        }
        let mut waiters = self.waiters.lock();
        let is_done = |key: &K, waiter: &mut Waiter| {
            asked.get(key) == Some(waiter) && !still.contains(&(waiter.id.clone(), waiter.status))
        };
        Ok(waiters.extract_if(.., is_done).map(|(key, _)| key).collect())
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    fn wait_for(pending: &PendingPoll<usize>, indices: std::ops::Range<usize>) {
        for index in indices {
            let id = format!("00000000-0000-4000-8000-{index:012x}").parse().unwrap();
            pending.wait(index, id, ProvisioningStatus::PendingCreate);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn polls_slow_down_as_the_wait_goes_on() {
        let pending = PendingPoll::default();
        assert_eq!(pending.interval(), None);
        wait_for(&pending, 0..1);
        assert_eq!(pending.interval(), Some(SHORTEST_INTERVAL));
        advance(Duration::from_secs(20)).await;
        assert_eq!(pending.interval(), Some(USUAL_INTERVAL));
        advance(STUCK_AFTER).await;
        assert_eq!(pending.interval(), Some(LONGEST_INTERVAL));
    }

    #[tokio::test(start_paused = true)]
    async fn amphorae_that_boot_are_polled_slowly_unless_an_update_waits_too() {
        let pending = PendingPoll::default();
        wait_for(&pending, 0..10);
        advance(BOOTING_AFTER).await;
        assert_eq!(pending.interval(), Some(INTERVAL_WITH_MANY_BOOTING));
        let id = "00000000-0000-4000-8000-00000000000a".parse().unwrap();
        pending.wait(10, id, ProvisioningStatus::PendingUpdate);
        assert_eq!(pending.interval(), Some(INTERVAL_WITH_MANY_PENDING));
    }

    #[tokio::test(start_paused = true)]
    async fn a_crowd_slows_polls_down_but_stuck_load_balancers_do_not() {
        let pending = PendingPoll::default();
        wait_for(&pending, 0..100);
        assert_eq!(pending.interval(), Some(INTERVAL_WITH_MANY_PENDING));
        advance(STUCK_AFTER * 2).await;
        wait_for(&pending, 100..101);
        assert_eq!(pending.interval(), Some(SHORTEST_INTERVAL));
    }
}
