//! How much work is waiting, and whether a pass is stuck.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus_client::metrics::{family::Family, gauge::Gauge};
use tokio::time::Instant;

/// Every request has a deadline, so even in an outage no pass comes near this.
const STUCK_AFTER: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Default)]
pub struct QueueMetrics {
    /// How many keys wait, by queue.
    pub depth: Family<[(&'static str, &'static str); 1], Gauge>,
    passes: Arc<Mutex<Passes>>,
}

/// The passes under way, oldest first.
#[derive(Default)]
struct Passes {
    started: u64,
    running: BTreeMap<u64, (Instant, &'static str)>,
}

impl QueueMetrics {
    /// The name of a controller whose pass has run for far too long.
    pub fn stuck_controller(&self) -> Option<&'static str> {
        let passes = self.passes.lock();
        let (began, controller) = passes.running.values().next()?;
        (began.elapsed() > STUCK_AFTER).then_some(*controller)
    }

    /// Marks a pass as running until the result is dropped.
    #[must_use]
    pub fn start_pass(&self, controller: &'static str) -> RunningPass {
        let mut passes = self.passes.lock();
        passes.started += 1;
        let id = passes.started;
        passes.running.insert(id, (Instant::now(), controller));
        RunningPass { id, passes: self.passes.clone() }
    }

    pub(crate) fn depth_of(&self, queue: &'static str) -> Gauge {
        self.depth.get_or_create(&[("queue", queue)]).clone()
    }
}

/// A pass that is running.
pub struct RunningPass {
    id: u64,
    passes: Arc<Mutex<Passes>>,
}

impl Drop for RunningPass {
    fn drop(&mut self) {
        self.passes.lock().running.remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_pass_that_never_ends_is_stuck() {
        let metrics = QueueMetrics::default();
        let busy = metrics.start_pass("route");
        tokio::time::sleep(STUCK_AFTER / 2).await;
        assert_eq!(metrics.stuck_controller(), None);
        tokio::time::sleep(STUCK_AFTER).await;
        assert_eq!(metrics.stuck_controller(), Some("route"));
        drop(busy);
        assert_eq!(metrics.stuck_controller(), None);
    }
}
