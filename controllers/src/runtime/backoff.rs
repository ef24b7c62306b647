//! Delays that keep retries polite and out of step with each other.

use std::time::Duration;

/// Doubles with each failure in a row, from `first` up to `most`.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub most: Duration,
}

impl Backoff {
    /// For faults that pass by themselves. The cap bounds recovery after an outage; the client
    /// keeps the retries of many objects from reaching a cloud that is down.
    pub const TRANSIENT: Self =
        Self { first: Duration::from_millis(500), most: Duration::from_secs(12) };
    /// For what a person has to fix.
    pub const PERSISTENT: Self =
        Self { first: Duration::from_secs(15), most: Duration::from_secs(300) };

    /// The delay after the given number of failures, the first being 1.
    pub fn after(self, failures: u32) -> Duration {
        let factor = 2_u32.saturating_pow(failures.saturating_sub(1));
        jittered(self.first.saturating_mul(factor).min(self.most))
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
