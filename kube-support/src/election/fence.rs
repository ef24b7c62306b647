//! The time until which this process may write.

use std::{sync::Arc, time::Duration};

use connection::WriteGate;
use parking_lot::Mutex;

/// Closes by the clock, with no task involved. A process that wakes from a freeze therefore finds
/// it closed, whichever of its tasks runs first.
#[derive(Debug, Clone, Default)]
pub struct Fence {
    /// As a reading of [`clock`].
    open_until: Arc<Mutex<Duration>>,
}

impl Fence {
    pub fn gate(&self) -> WriteGate {
        let fence = self.clone();
        WriteGate::new(move || fence.is_open())
    }

    pub fn is_open(&self) -> bool {
        !self.remaining().is_zero()
    }

    pub fn remaining(&self) -> Duration {
        self.open_until.lock().saturating_sub(clock())
    }

    pub fn open_until(&self, time: Duration) {
        *self.open_until.lock() = time;
    }

    pub fn close(&self) {
        self.open_until(Duration::ZERO);
    }
}

/// Monotonic time. Unlike `Instant`, it goes on while the machine is suspended, as the other
/// replicas' clocks do.
pub fn clock() -> Duration {
    use rustix::time::{ClockId, clock_gettime};
    #[cfg(target_os = "linux")]
    const CLOCK: ClockId = ClockId::Boottime;
    #[cfg(not(target_os = "linux"))]
    const CLOCK: ClockId = ClockId::Monotonic;
    Duration::try_from(clock_gettime(CLOCK)).unwrap_or(Duration::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gate_is_open_only_before_the_deadline() {
        let fence = Fence::default();
        let gate = fence.gate();
        assert!(!gate.is_open());

        fence.open_until(clock() + Duration::from_secs(3600));
        assert!(gate.is_open());

        fence.open_until(clock() + Duration::from_millis(10));
        std::thread::sleep(Duration::from_millis(10));
        assert!(!gate.is_open(), "it closes with no task running");
    }
}
