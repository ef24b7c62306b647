//! The one way to the cloud.
//!
//! ```text
//! perform      retries, where they are safe
//!   attempt    circuit breaker, limiter, write gate, metrics, log
//!     send     the session's token, and the deadline
//! ```

mod breaker;
mod call;
mod fault;
mod limiter;
mod network_error;
pub(crate) mod reply;
#[cfg(test)]
mod tests;
mod tls;
pub(crate) mod urls;

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use connection::{WriteGate, proxy::Proxies};
use reqwest::{
    Client, Method, Proxy, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, LOCATION},
    redirect,
};
use tokio::time::{Instant, sleep};
use url::Url;

use self::{
    breaker::{Admission, Breaker},
    call::FailedAttempt,
    limiter::{Limiter, Permit, RequestClass},
    reply::Reply,
};
use crate::{
    ErrorKind, Metrics, Options, Result,
    config::{Config, Service},
};

pub(crate) use self::call::{AUTH_TOKEN, AccessRuleMatch, Call, Effect};
pub use self::tls::SetupError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 3;
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(150))
    .with_max_times(3)
    .with_jitter();

pub(crate) struct Transport {
    http: Client,
    timeout: Duration,
    metrics: Metrics,
    write_gate: WriteGate,
    /// In the order of [`Service::ALL`].
    throttles: [ServiceThrottle; Service::ALL.len()],
}

/// What all requests to one service share.
struct ServiceThrottle {
    limiter: Limiter,
    breaker: Breaker,
}

impl Transport {
    pub fn new(config: &Config, options: Options) -> Result<Self, SetupError> {
        let proxies = Proxies::from_env();
        let http = Client::builder()
            .proxy(Proxy::custom(move |url| proxies.for_url(url).cloned()))
            .use_preconfigured_tls(tls::client_config(&config.tls)?)
            .user_agent(options.user_agent)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .build()
            .map_err(|error| SetupError::Client(network_error::root_cause(&error)))?;
        let throttle = |service| ServiceThrottle {
            limiter: Limiter::new(config.limits.get(&service).copied().unwrap_or_default()),
            breaker: Breaker::new(service),
        };
        Ok(Self {
            http,
            timeout: config.request_timeout,
            metrics: options.metrics,
            write_gate: options.write_gate,
            throttles: Service::ALL.map(throttle),
        })
    }

    pub fn http(&self) -> &Client {
        &self.http
    }

    /// Sends `call` until it succeeds, or until repeating it is unsafe or has been tried enough.
    pub async fn perform(&self, call: &Call) -> Result<Reply> {
        let mut pauses = RETRIES.build();
        loop {
            let failure = match self.attempt(call).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            // In an outage, the breaker alone decides when to try again.
            let down = self.throttle(call.service).breaker.is_open();
            match pauses.next() {
                Some(pause) if failure.may_repeat(call.effect) && !down => {
                    sleep(pause + failure.retry_after.unwrap_or_default()).await;
                }
                _ => return Err(failure.error),
            }
        }
    }

    fn throttle(&self, service: Service) -> &ServiceThrottle {
        &self.throttles[service as usize]
    }

    async fn attempt(&self, call: &Call) -> Result<Reply, FailedAttempt> {
        let throttle = self.throttle(call.service);
        let permit = throttle.admit(call.class()).await.map_err(FailedAttempt::without_retry)?;
        if call.effect != Effect::Read && !self.write_gate.is_open() {
            let problem = "not sent, because this process may not write now";
            return Err(FailedAttempt::without_retry(
                call.failed(ErrorKind::WritesBlocked, problem),
            ));
        }

        let started = Instant::now();
        let answer = self.exchange(call).await;
        let took = started.elapsed();
        tracing::debug!(
            request = call.metric,
            status = answer.as_ref().ok().map(|reply| reply.status.as_u16()),
            request_id = answer.as_ref().ok().and_then(Reply::request_id),
            error = answer.as_ref().err().map(|failure| tracing::field::display(&failure.error)),
            milliseconds = took.as_millis(),
            "{}",
            call.describe(),
        );
        let outcome = answer.and_then(|reply| fault::check_status(call, reply));
        self.metrics.record(call.metric, &call.region, took, outcome.is_err());

        match &outcome {
            Err(failure) if failure.outage => throttle.breaker.failed(&failure.error),
            // The token is checked before the service is asked, so this says nothing of it.
            Err(failure) if failure.error.kind() == ErrorKind::Unauthorized => {}
            _ => throttle.breaker.answered(),
        }
        match (permit, &outcome) {
            (Some(permit), Ok(_)) => permit.succeeded(),
            (Some(permit), Err(f)) if f.error.kind() == ErrorKind::Overloaded => {
                permit.overloaded()
            }
            _ => {}
        }
        outcome
    }

    /// One request and its whole answer. Only reads follow redirects, and only within the origin.
    async fn exchange(&self, call: &Call) -> Result<Reply, FailedAttempt> {
        let mut reply = self.send(call, call.url.clone()).await?;
        for _ in 0..MAX_REDIRECTS {
            let moved = reply.status.is_redirection()
                && reply.status != StatusCode::MULTIPLE_CHOICES
                && call.method == Method::GET;
            let target = reply.header(&LOCATION).and_then(|target| call.url.join(target).ok());
            match target.filter(|target| moved && target.origin() == call.url.origin()) {
                Some(target) => reply = self.send(call, target).await?,
                None => break,
            }
        }
        Ok(reply)
    }

    async fn send(&self, call: &Call, url: Url) -> Result<Reply, FailedAttempt> {
        let mut request = (self.http.request(call.method.clone(), url))
            .headers(call.headers.clone())
            .header(ACCEPT, "application/json")
            .timeout(self.timeout);
        if let Some(body) = &call.body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.clone());
        }
        // The session's own `send` would flatten an error to text, and so lose whether the request
        // left this process. That decides whether a create may be repeated.
        if let Some(session) = &call.session {
            let authenticated = session.auth_type().authenticate(&self.http, request).await;
            request = authenticated.map_err(|error| {
                FailedAttempt::without_retry(
                    call.failed(ErrorKind::Unauthorized, error.to_string()),
                )
            })?;
        }
        let response =
            request.send().await.map_err(|error| network_error::diagnose(call, &error))?;
        Reply::receive(call, response).await
    }
}

impl ServiceThrottle {
    /// Waits for a turn. A probe takes no permit, since requests that hang may hold them all.
    async fn admit(&self, class: RequestClass) -> Result<Option<Permit<'_>>> {
        loop {
            if self.breaker.admit().await? == Admission::Probe {
                return Ok(None);
            }
            let permit = self.limiter.acquire(class).await;
            if !self.breaker.is_open() {
                return Ok(Some(permit));
            }
        }
    }
}
