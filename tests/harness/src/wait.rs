//! Waiting for conditions. Deadlines are generous: they only ever delay a failure.

use std::fmt::Debug;
use std::panic::Location;
use std::time::{Duration, Instant};

use crate::controller::assert_none_crashed;

/// What a condition may return: `bool`, `Option<T>`, or `Result<T, E>`, whose last `E` is shown on
/// failure.
pub trait Outcome {
    type Value;

    fn into_result(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();

    fn into_result(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".into())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(|| "None".into())
    }
}

impl<T, E: Debug> Outcome for Result<T, E> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.map_err(|seen| format!("{seen:#?}"))
    }
}

pub(crate) fn patience() -> Duration {
    let seconds = std::env::var("TEST_PATIENCE")
        .map_or(240, |text| text.parse().expect("TEST_PATIENCE is a number of seconds"));
    Duration::from_secs(seconds)
}

/// Quick at first, then slower, because polling the lab costs the CPU that it needs to get there.
fn pause(waited: Duration) -> Duration {
    (waited / 4).clamp(Duration::from_millis(50), Duration::from_secs(1))
}

/// Polls until the condition holds, and returns its value. Gives up at once if one of the test's
/// controllers exits unasked.
#[track_caller]
pub fn eventually<O: Outcome>(
    what: &str,
    condition: impl AsyncFnMut() -> O,
) -> impl Future<Output = O::Value> {
    eventually_within(what, patience(), condition)
}

/// [`eventually`] with a deadline of its own.
#[track_caller]
pub fn eventually_within<O: Outcome>(
    what: &str,
    deadline: Duration,
    mut condition: impl AsyncFnMut() -> O,
) -> impl Future<Output = O::Value> {
    let caller = Location::caller();
    async move {
        let began = Instant::now();
        loop {
            let overdue = began.elapsed() > deadline;
            let seen = match condition().await.into_result() {
                Ok(value) => return value,
                Err(seen) => seen,
            };
            assert_none_crashed(what);
            assert!(!overdue, "{caller}: waited {deadline:?} for {what}; last saw {seen}");
            tokio::time::sleep(pause(began.elapsed())).await;
        }
    }
}

/// Polls until `read` returns `expected`, and shows both on failure.
#[track_caller]
pub fn eventually_eq<T: PartialEq<E> + Debug, E: Debug>(
    what: &str,
    expected: E,
    mut read: impl AsyncFnMut() -> T,
) -> impl Future<Output = ()> {
    let caller = Location::caller();
    async move {
        let what = format!("{what} to be {expected:?} ({caller})");
        eventually(&what, async || {
            let seen = read().await;
            if seen == expected { Ok(()) } else { Err(seen) }
        })
        .await;
    }
}

/// Checks that the condition holds throughout `period`, and that the controllers keep running.
#[track_caller]
pub fn consistently<O: Outcome>(
    what: &str,
    period: Duration,
    mut condition: impl AsyncFnMut() -> O,
) -> impl Future<Output = ()> {
    let caller = Location::caller();
    async move {
        let began = Instant::now();
        loop {
            let held = began.elapsed();
            if let Err(seen) = condition().await.into_result() {
                panic!("{caller}: expected {what} for {period:?}, but after {held:.1?} saw {seen}");
            }
            assert_none_crashed(what);
            if held >= period {
                return;
            }
            tokio::time::sleep(pause(period)).await;
        }
    }
}
