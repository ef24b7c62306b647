//! Spaces the lists of all the project's load balancers. Every pass begins with that read, so in a
//! burst the passes go on in large groups, which share their other reads too.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout_at},
};

/// Less than the time that a pass's write takes under the default rate limit, so that waiting for
/// the others costs a burst nothing.
const SPACING_PER_WORKER: Duration = Duration::from_millis(8);
const LONGEST_SPACING: Duration = Duration::from_millis(500);
/// Slow passes hold the others up for no longer than this, counted from the last list.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct ListPacing {
    spacing: Duration,
    last_list: Mutex<Option<Instant>>,
    passes: watch::Sender<Passes>,
}

#[derive(Default)]
struct Passes {
    running: isize,
    /// Those that wait for the next list.
    waiting: isize,
}

/// Changes the count of running passes until it is dropped.
pub struct PassCount<'a> {
    pacing: &'a ListPacing,
    change: isize,
}

impl ListPacing {
    pub(super) fn for_workers(workers: usize) -> Self {
        let spacing = SPACING_PER_WORKER.saturating_mul(workers.try_into().unwrap_or(u32::MAX));
        Self { spacing: spacing.min(LONGEST_SPACING), ..Self::default() }
    }

    /// Hold the result for the length of a pass.
    pub fn begin_pass(&self) -> PassCount<'_> {
        self.count(1)
    }

    /// Hold the result while a pass waits for others to read, so that they don't wait for it.
    pub fn excuse_pass(&self) -> PassCount<'_> {
        self.count(-1)
    }

    fn count(&self, change: isize) -> PassCount<'_> {
        self.passes.send_modify(|passes| passes.running += change);
        PassCount { pacing: self, change }
    }

    pub(super) fn note_waiting(&self) {
        self.passes.send_modify(|passes| passes.waiting += 1);
    }

    /// A list is being sent for all that wait. `is_complete` says whether it is of the whole project.
    pub(super) fn note_list(&self, is_complete: bool) {
        self.passes.send_modify(|passes| passes.waiting = 0);
        *self.last_list.lock() = is_complete.then(Instant::now);
    }

    /// In a burst, waits until three quarters of the passes want the list. On a busy machine they
    /// come one by one, and the spacing alone would let the groups shrink.
    pub(super) async fn next_list(&self) {
        let Some(last_list) = *self.last_list.lock() else { return };
        sleep_until(last_list + self.spacing).await;
        let mut passes = self.passes.subscribe();
        let most_wait = passes.wait_for(|it| 4 * it.waiting >= 3 * it.running);
        _ = timeout_at(last_list + LONGEST_WAIT, most_wait).await;
    }
}

impl Drop for PassCount<'_> {
    fn drop(&mut self) {
        self.pacing.passes.send_modify(|passes| passes.running -= self.change);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// The milliseconds until the next list. Of eight passes one waits from the start, and `step`
    /// is taken by another one after each `pause`.
    async fn wait(was_complete: bool, pause: u64, step: impl Fn(PassCount)) -> u128 {
        let (pacing, began) = (ListPacing::for_workers(64), Instant::now());
        let [_first, others @ ..] = [(); 8].map(|()| pacing.begin_pass());
        pacing.note_list(was_complete);
        pacing.note_waiting();
        let steps = async {
            for pass in others {
                sleep(Duration::from_millis(pause)).await;
                step(pass);
            }
        };
        let list = async {
            pacing.next_list().await;
            began.elapsed().as_millis()
        };
        tokio::join!(list, steps).0
    }

    fn join(pass: PassCount) {
        pass.pacing.note_waiting();
        std::mem::forget(pass);
    }

    fn excuse(pass: PassCount) {
        std::mem::forget(pass.pacing.excuse_pass());
        std::mem::forget(pass);
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_whole_list_the_next_waits_for_most_passes_but_not_for_slow_ones() {
        assert_eq!(wait(true, 10, join).await, 500);
        assert_eq!(wait(true, 200, join).await, 1000);
        assert_eq!(wait(true, 9000, join).await, 2000);
    }

    #[tokio::test(start_paused = true)]
    async fn nobody_waits_for_passes_that_have_ended_or_are_excused_or_outside_a_burst() {
        assert_eq!(wait(true, 100, |pass| drop(pass)).await, 700);
        assert_eq!(wait(true, 100, excuse).await, 700);
        assert_eq!(wait(false, 9000, join).await, 0);
    }
}
