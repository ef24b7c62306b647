//! Backs off from a service that is down, for all requests together.
//!
//! After a run of failures only one request is sent every two seconds, however many wait. The first
//! that gets an answer releases the rest.

use std::time::Duration;

use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep_until},
};

use crate::{Error, Result, config::Service};

/// More than the attempts of one request, so that one bad resource isn't taken for an outage.
const FAILURES_TO_OPEN: u32 = 6;
const PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// How long a request waits for the outage to end before it reports it.
const MAX_WAIT_FOR_RECOVERY: Duration = Duration::from_secs(5);

pub(super) struct Breaker {
    service: Service,
    state: watch::Sender<State>,
    /// Requests queue on this lock, so that each gets its turn as the probe.
    last_probe: Mutex<Option<Instant>>,
}

enum State {
    Closed { failures: u32 },
    Open { cause: Error },
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Admission {
    Normal,
    Probe,
}

impl Breaker {
    pub fn new(service: Service) -> Self {
        let state = watch::Sender::new(State::Closed { failures: 0 });
        Self { service, state, last_probe: Mutex::new(None) }
    }

    pub fn is_open(&self) -> bool {
        matches!(*self.state.borrow(), State::Open { .. })
    }

    /// Fails with the outage's latest error if neither a recovery nor a turn comes soon.
    pub async fn admit(&self) -> Result<Admission> {
        if !self.is_open() {
            return Ok(Admission::Normal);
        }
        let mut state = self.state.subscribe();
        tokio::select! {
            biased;
            _ = state.wait_for(|state| matches!(state, State::Closed { .. })) => {}
            () = self.turn() => return Ok(Admission::Probe),
            () = tokio::time::sleep(MAX_WAIT_FOR_RECOVERY) => {}
        }
        match &*self.state.borrow() {
            State::Closed { .. } => Ok(Admission::Normal),
            State::Open { cause } => Err(held_back(cause)),
        }
    }

    async fn turn(&self) {
        let mut last_probe = self.last_probe.lock().await;
        if let Some(last) = *last_probe {
            sleep_until(last + PROBE_INTERVAL).await;
        }
        *last_probe = Some(Instant::now());
    }

    pub fn answered(&self) {
        if let State::Open { .. } = self.state.send_replace(State::Closed { failures: 0 }) {
            tracing::info!("{} answers again", self.service);
        }
    }

    pub fn failed(&self, error: &Error) {
        self.state.send_modify(|state| match state {
            State::Closed { failures } if *failures + 1 < FAILURES_TO_OPEN => *failures += 1,
            State::Closed { .. } => {
                tracing::warn!(%error, "{} keeps failing; holding requests back", self.service);
                *state = State::Open { cause: error.clone() };
            }
            State::Open { cause } => *cause = error.clone(),
        });
    }
}

/// The cause, without the URL of the request that met it, which may be about someone else's object.
fn held_back(cause: &Error) -> Error {
    let mut details = cause.details();
    details.request = None;
    details.problem = format!("not sent, because other requests fail with: {}", details.problem);
    details.into()
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    fn open_breaker() -> Breaker {
        let breaker = Breaker::new(Service::Compute);
        for _ in 0..FAILURES_TO_OPEN {
            assert!(!breaker.is_open());
            breaker.failed(&Error::malformed(Service::Compute, "a proxy's page"));
        }
        breaker
    }

    #[tokio::test(start_paused = true)]
    async fn probes_do_not_grow_with_the_number_of_requests() {
        for requests in [10, 1000] {
            let breaker = open_breaker();
            let outcomes = join_all((0..requests).map(|_| breaker.admit())).await;
            assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 3);
            let error = outcomes.into_iter().find_map(Result::err).unwrap();
            assert!(error.to_string().contains("a proxy's page"), "{error}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn one_answer_releases_everyone() {
        let breaker = open_breaker();
        assert_eq!(breaker.admit().await.unwrap(), Admission::Probe);
        let started = Instant::now();
        let waiting = join_all((0..50).map(|_| breaker.admit()));
        let (outcomes, ()) = tokio::join!(waiting, async { breaker.answered() });
        assert!(outcomes.into_iter().all(|outcome| outcome.unwrap() == Admission::Normal));
        assert_eq!(started.elapsed(), Duration::ZERO);
    }
}
