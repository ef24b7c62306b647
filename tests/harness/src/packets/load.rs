//! Steady requests, each on a new connection, and a count of those that fail.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};

use super::Client;

/// Ends a load that a failed test has left behind.
const MOST_REQUESTS: usize = 200_000;

/// It has a thread of its own, so that the test's other work doesn't slow it.
pub struct Load {
    progress: Arc<Progress>,
    thread: Option<JoinHandle<Tally>>,
}

#[derive(Default)]
struct Progress {
    sent: AtomicUsize,
    is_stopped: AtomicBool,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub sent: usize,
    /// When each failed request began, counted from the first request, and how it failed.
    pub failures: Vec<(Duration, String)>,
}

impl Load {
    /// An amphora tries another member after five seconds, which must not hide the first failure.
    pub const LIMIT: Duration = Duration::from_secs(4);

    /// A request fails unless it is answered within `limit`.
    pub fn start(client: Client, target: SocketAddr, per_second: u32, limit: Duration) -> Self {
        let progress = Arc::new(Progress::default());
        let shared = progress.clone();
        let run = async move {
            let (began, mut requests) = (Instant::now(), JoinSet::new());
            let mut ticks = interval(Duration::from_secs(1) / per_second);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            while !shared.is_stopped.load(Ordering::Relaxed) && requests.len() < MOST_REQUESTS {
                ticks.tick().await;
                let (client, at) = (client.clone(), began.elapsed());
                requests.spawn(async move {
                    Some((at, client.request(target, limit).await.err()?.to_string()))
                });
                shared.sent.fetch_add(1, Ordering::Relaxed);
            }
            let sent = requests.len();
            let mut failures: Vec<_> = requests.join_all().await.into_iter().flatten().collect();
            failures.sort();
            Tally { sent, failures }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.expect("building a runtime");
        Self { progress, thread: Some(std::thread::spawn(move || runtime.block_on(run))) }
    }

    pub fn sent(&self) -> usize {
        self.progress.sent.load(Ordering::Relaxed)
    }

    /// Waits for the requests that are under way.
    pub async fn stop(mut self) -> Tally {
        let thread = self.thread.take().expect("a load stops once");
        drop(self);
        let joined = tokio::task::spawn_blocking(|| thread.join()).await;
        joined.expect("joining a thread").expect("the load's thread")
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.progress.is_stopped.store(true, Ordering::Relaxed);
    }
}

impl Tally {
    /// From the first failure to the last.
    pub fn outage(&self) -> Duration {
        let ends = self.failures.first().zip(self.failures.last());
        ends.map(|(first, last)| last.0 - first.0).unwrap_or_default()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} failed", self.failures.len(), self.sent)?;
        let bursts = self.failures.chunk_by(|one, next| next.0 - one.0 < Duration::from_secs(3));
        for burst in bursts.take(10) {
            let ((first, how), (last, _)) = (&burst[0], &burst[burst.len() - 1]);
            write!(f, "; {} from {first:.1?} to {last:.1?} ({how})", burst.len())?;
        }
        Ok(())
    }
}
