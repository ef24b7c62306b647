//! A set of keys that want attention, now or later.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    convert::Infallible,
    hash::Hash,
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::{sync::Notify, time::Instant};

use crate::queue_metrics::QueueMetrics;

/// Longer delays are cut to this, which keeps the clock arithmetic in range.
const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

/// A key is queued at most once, and is never handled twice at the same time: one that is added
/// while it is being handled goes again afterwards. A queue has one consumer.
#[derive(Clone)]
pub struct WorkQueue<K>(Arc<Shared<K>>);

struct Shared<K> {
    name: &'static str,
    state: Mutex<State<K>>,
    changed: Notify,
    depth: Gauge,
    metrics: QueueMetrics,
}

struct State<K> {
    ready: VecDeque<K>,
    /// The keys in `ready`, and active ones that must go again.
    wanted: HashSet<K>,
    active: HashSet<K>,
    timers: BTreeSet<(Instant, K)>,
    due: HashMap<K, Instant>,
}

impl<K: Clone + Ord + Hash> State<K> {
    fn add(&mut self, key: K) {
        self.cancel_timer(&key);
        if self.wanted.insert(key.clone()) && !self.active.contains(&key) {
            self.ready.push_back(key);
        }
    }

    fn cancel_timer(&mut self, key: &K) {
        if let Some(due) = self.due.remove(key) {
            self.timers.remove(&(due, key.clone()));
        }
    }

    /// Queues the keys whose time has come, and says when the next one's will.
    fn fire_timers(&mut self) -> Option<Instant> {
        let now = Instant::now();
        while let Some((due, key)) = self.timers.first().cloned() {
            if due > now {
                return Some(due);
            }
            self.add(key);
        }
        None
    }
}

impl<K: Clone + Ord + Hash> WorkQueue<K> {
    /// `name` labels the queue's depth, and names it if it gets stuck.
    pub fn new(name: &'static str, metrics: &QueueMetrics) -> Self {
        let state = State {
            ready: VecDeque::new(),
            wanted: HashSet::new(),
            active: HashSet::new(),
            timers: BTreeSet::new(),
            due: HashMap::new(),
        };
        Self(Arc::new(Shared {
            name,
            state: Mutex::new(state),
            changed: Notify::new(),
            depth: metrics.depth_of(name),
            metrics: metrics.clone(),
        }))
    }

    pub fn add(&self, key: K) {
        self.update(|state| state.add(key));
        self.0.changed.notify_one();
    }

    /// Of several delays for one key, the one that ends first counts.
    pub fn add_after(&self, key: K, delay: Duration) {
        self.add_at(key, Instant::now() + delay.min(LONGEST_DELAY));
    }

    /// Keys that are due at the same instant come in one batch, which equal delays don't ensure.
    pub fn add_at(&self, key: K, due: Instant) {
        self.update(|state| {
            if !state.wanted.contains(&key) && state.due.get(&key).is_none_or(|other| due < *other)
            {
                state.cancel_timer(&key);
                state.due.insert(key.clone(), due);
                state.timers.insert((due, key));
            }
        });
        self.0.changed.notify_one();
    }

    /// Hands keys to `handle` one by one, at most `concurrency` at a time.
    pub async fn run<F: Future<Output = ()>>(
        &self,
        concurrency: usize,
        handle: impl Fn(K) -> F,
    ) -> Infallible {
        let mut running = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(key) = running.next() => self.finish([key]),
                keys = self.take(1), if running.len() < concurrency.max(1) => {
                    for key in keys {
                        let (busy, pass) = (self.0.metrics.start_pass(self.0.name), handle(key.clone()));
                        running.push(async move {
                            pass.await;
                            drop(busy);
                            key
                        });
                    }
                }
            }
        }
    }

    /// Hands `handle` all the keys that are waiting. Those that arrive meanwhile make the next
    /// batch, so a lone key is served at once and a burst in a few large passes.
    pub async fn run_batches<F: Future<Output = ()>>(
        &self,
        handle: impl Fn(Vec<K>) -> F,
    ) -> Infallible {
        loop {
            let keys = self.take(usize::MAX).await;
            let _busy = self.0.metrics.start_pass(self.0.name);
            handle(keys.clone()).await;
            self.finish(keys);
        }
    }

    /// Waits for at least one key. Loses none if it is cancelled.
    async fn take(&self, most: usize) -> Vec<K> {
        loop {
            let (keys, next_timer) = self.update(|state| {
                let next_timer = state.fire_timers();
                let keys: Vec<K> = state.ready.drain(..most.min(state.ready.len())).collect();
                for key in &keys {
                    state.wanted.remove(key);
                    state.active.insert(key.clone());
                }
                (keys, next_timer)
            });
            if !keys.is_empty() {
                return keys;
            }
            let wake = next_timer.unwrap_or_else(|| Instant::now() + LONGEST_DELAY);
            let _ = tokio::time::timeout_at(wake, self.0.changed.notified()).await;
        }
    }

    fn finish(&self, keys: impl IntoIterator<Item = K>) {
        self.update(|state| {
            for key in keys {
                state.active.remove(&key);
                if state.wanted.contains(&key) {
                    state.ready.push_back(key);
                }
            }
        });
    }

    fn update<R>(&self, change: impl FnOnce(&mut State<K>) -> R) -> R {
        let mut state = self.0.state.lock();
        let depth = |state: &State<K>| i64::try_from(state.wanted.len()).unwrap_or(i64::MAX);
        let before = depth(&state);
        let result = change(&mut state);
        // Queues of one name add up.
        self.0.depth.inc_by(depth(&state) - before);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Runs the queue for a minute of paused time, with passes that take a second, and returns
    /// the second at which each began.
    async fn passes(
        queue: &WorkQueue<char>,
        concurrency: usize,
        meanwhile: impl Future<Output = ()>,
    ) -> Vec<(u64, char)> {
        let (began, log) = (Instant::now(), Mutex::new(Vec::new()));
        let run = queue.run(concurrency, |key| {
            log.lock().push((began.elapsed().as_secs(), key));
            tokio::time::sleep(SECOND)
        });
        let _ = tokio::join!(tokio::time::timeout(60 * SECOND, run), meanwhile);
        log.into_inner()
    }

    #[tokio::test(start_paused = true)]
    async fn keys_are_merged_and_concurrency_is_capped() {
        let queue = WorkQueue::new("test", &QueueMetrics::default());
        "abac".chars().for_each(|key| queue.add(key));
        assert_eq!(passes(&queue, 2, async {}).await, [(0, 'a'), (0, 'b'), (1, 'c')]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_added_during_its_pass_goes_again_afterwards() {
        let queue = WorkQueue::new("test", &QueueMetrics::default());
        queue.add('a');
        let meanwhile = async {
            tokio::time::sleep(SECOND / 2).await;
            queue.add('a');
            queue.add('a');
        };
        assert_eq!(passes(&queue, 2, meanwhile).await, [(0, 'a'), (1, 'a')]);
    }

    #[tokio::test(start_paused = true)]
    async fn keys_that_are_due_at_one_instant_make_one_batch() {
        let queue = WorkQueue::new("test", &QueueMetrics::default());
        let due = Instant::now() + 3 * SECOND;
        queue.add_at('a', due);
        tokio::time::sleep(SECOND).await;
        queue.add_at('b', due);
        assert_eq!(queue.take(usize::MAX).await, ['a', 'b']);
    }

    #[tokio::test(start_paused = true)]
    async fn the_earliest_delay_wins() {
        let queue = WorkQueue::new("test", &QueueMetrics::default());
        for delay in [9 * SECOND, 3 * SECOND, Duration::MAX] {
            queue.add_after('a', delay);
        }
        assert_eq!(passes(&queue, 1, async {}).await, [(3, 'a')]);
    }
}
