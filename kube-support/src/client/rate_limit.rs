//! A token bucket that serves its callers in order.

use std::time::Duration;

use tokio::{sync::Mutex, time::Instant};

use crate::flags::KubernetesFlags;

#[derive(Debug, Clone, Copy)]
pub struct Rate {
    /// Zero or less is no limit.
    pub per_second: f64,
    pub burst: u32,
}

impl Rate {
    pub const UNLIMITED: Self = Self { per_second: 0.0, burst: 0 };
}

impl From<&KubernetesFlags> for Rate {
    fn from(flags: &KubernetesFlags) -> Self {
        Self { per_second: flags.kube_api_qps, burst: flags.kube_api_burst }
    }
}

pub struct RateLimit {
    rate: Rate,
    bucket: Mutex<Bucket>,
}

struct Bucket {
    tokens: f64,
    filled_at: Instant,
}

impl RateLimit {
    pub fn new(rate: Rate) -> Self {
        let rate = Rate { burst: rate.burst.max(1), ..rate };
        let bucket = Bucket { tokens: rate.burst.into(), filled_at: Instant::now() };
        Self { rate, bucket: Mutex::new(bucket) }
    }

    /// A caller that gives up while waiting takes no token.
    pub async fn wait(&self) {
        let Rate { per_second, burst } = self.rate;
        if per_second <= 0.0 {
            return;
        }
        let mut bucket = self.bucket.lock().await;
        let now = Instant::now();
        let earned = now.duration_since(bucket.filled_at).as_secs_f64() * per_second;
        *bucket = Bucket { tokens: (bucket.tokens + earned).min(burst.into()), filled_at: now };
        if bucket.tokens < 1.0 {
            let shortfall = Duration::try_from_secs_f64((1.0 - bucket.tokens) / per_second);
            tokio::time::sleep(shortfall.unwrap_or(Duration::MAX)).await;
        }
        bucket.tokens -= 1.0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn time_for(requests: u32, limit: &RateLimit) -> Duration {
        let start = Instant::now();
        futures::future::join_all((0..requests).map(|_| limit.wait())).await;
        start.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_at_once_and_the_rest_at_the_rate() {
        let limit = RateLimit::new(Rate { per_second: 20.0, burst: 30 });
        assert_eq!(time_for(30, &limit).await, Duration::ZERO);
        assert_eq!(time_for(100, &limit).await.as_secs(), 5);

        tokio::time::sleep(Duration::from_secs(3600)).await;
        assert_eq!(time_for(70, &limit).await.as_secs(), 2, "idling earns one burst, no more");
    }

    #[tokio::test(start_paused = true)]
    async fn a_rate_of_zero_is_no_limit() {
        assert_eq!(time_for(1000, &RateLimit::new(Rate::UNLIMITED)).await, Duration::ZERO);
    }
}
