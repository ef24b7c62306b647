//! Exponential backoff with jitter.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{Stream, StreamExt, stream};
use kube::runtime::watcher::{self, Event};

/// Doubles with each failure in a row.
#[derive(Debug, Clone, Copy)]
pub struct Backoff(ExponentialBuilder);

impl Backoff {
    /// For faults that pass by themselves. The cap bounds the recovery after an outage.
    pub const TRANSIENT: Self = Self::new(Duration::from_millis(500), Duration::from_secs(12));
    /// For what a person has to fix.
    pub const PERSISTENT: Self = Self::new(Duration::from_secs(15), Duration::from_secs(300));

    pub const fn new(first: Duration, most: Duration) -> Self {
        Self(
            ExponentialBuilder::new()
                .with_min_delay(first)
                .with_max_delay(most)
                .without_max_times(),
        )
    }

    /// The delay after the given number of failures, the first being 1.
    pub fn after(self, failures: u32) -> Duration {
        // Every cap is reached long before this many.
        let delays = self.0.build().take(failures.clamp(1, 32) as usize);
        jittered(delays.last().unwrap_or_default())
    }

    pub fn longest(self) -> Duration {
        self.after(u32::MAX)
    }
}

/// Pauses a watch after each failure. kube's own backoff starts anew at the `Init` that precedes
/// every list, so it never grows while lists fail.
pub fn with_backoff<K>(
    events: impl Stream<Item = watcher::Result<Event<K>>>,
) -> impl Stream<Item = watcher::Result<Event<K>>> {
    let start = (Box::pin(events), 0_u32, false);
    stream::unfold(start, |(mut events, failures, has_failed)| async move {
        if has_failed {
            tokio::time::sleep(Backoff::TRANSIENT.after(failures)).await;
        }
        let event = events.next().await?;
        let next = match &event {
            Err(_) => (events, failures.saturating_add(1), true),
            Ok(Event::Init | Event::InitApply(_)) => (events, failures, false),
            Ok(_) => (events, 0, false),
        };
        Some((event, next))
    })
}

/// Within a tenth of `period`, either way.
pub fn jittered(period: Duration) -> Duration {
    (period / 1000).saturating_mul(fastrand::u32(900..=1100))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_list_that_keeps_failing_is_tried_ever_more_rarely_until_one_succeeds() {
        let failure = || Err(watcher::Error::NoResourceVersion);
        let lists = (0..4).flat_map(|_| [Ok(Event::<()>::Init), failure()]);
        let events = lists.chain([Ok(Event::InitDone), failure(), Ok(Event::Init)]);
        let start = tokio::time::Instant::now();
        with_backoff(stream::iter(events)).count().await;
        let expected = 0.5 + 1.0 + 2.0 + 4.0 + 0.5;
        assert!((start.elapsed().as_secs_f64() / expected - 1.0).abs() < 0.11);
    }

    #[test]
    fn delays_double_up_to_the_cap() {
        for (failures, expected) in
            [(1, 15.0), (2, 30.0), (5, 240.0), (6, 300.0), (u32::MAX, 300.0)]
        {
            let ratio = Backoff::PERSISTENT.after(failures).as_secs_f64() / expected;
            assert!((0.899..=1.101).contains(&ratio), "{failures} failures: {ratio}");
        }
    }
}
