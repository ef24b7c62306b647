//! Exponential backoff with jitter.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use kube::runtime::watcher::ExponentialBackoff;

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

    pub fn for_watch(self) -> ExponentialBackoff {
        self.0.into()
    }
}

/// Within a tenth of `period`, either way.
pub fn jittered(period: Duration) -> Duration {
    (period / 1000).saturating_mul(fastrand::u32(900..=1100))
}

#[cfg(test)]
mod tests {
    use super::*;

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
