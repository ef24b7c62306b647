//! The one way to the cloud.
//!
//! ```text
//! Request     token and endpoint; a new login after a 401, or when an endpoint fails; pages
//!   perform   retries, where they are safe
//!     attempt circuit breaker, limiter, write gate, deadline, metrics, log
//! ```

mod breaker;
mod fault;
mod limiter;
mod network_error;
mod pages;
mod reply;
mod request;
#[cfg(test)]
mod tests;
mod tls;
mod urls;

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use connection::proxy::Proxies;
use reqwest::{
    Client, Method, Proxy, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, LOCATION},
    redirect,
};
use secrecy::SecretString;
use tokio::time::{Instant, sleep};
use url::Url;

pub use self::tls::SetupError;
use self::{
    breaker::{Admission, Breaker},
    limiter::{Lane, Limiter, Slot},
    reply::Reply,
};
pub(crate) use self::{
    request::{Api, Request},
    urls::versioned_url,
};
use crate::{
    Error, ErrorKind, Metrics, Options, Result, WriteGate,
    config::{Config, Service},
    error::Details,
};

pub(crate) const AUTH_TOKEN: HeaderName = HeaderName::from_static("x-auth-token");

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A service that asks for a longer wait gets it from the caller's backoff.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);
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
    identity: Channel,
    compute: Channel,
    network: Channel,
    load_balancer: Channel,
    key_manager: Channel,
}

/// What all requests to one service share.
struct Channel {
    limiter: Limiter,
    breaker: Breaker,
}

/// A request that is ready to be sent.
pub(crate) struct Call {
    pub service: Service,
    pub metric: &'static str,
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
    pub effect: Effect,
    pub for_nodes: bool,
    /// Whether a 401 would be news about the service, and not just about an old token.
    pub fresh_token: bool,
    pub access: Access,
    /// Removed from whatever the service says back.
    pub secret: Option<SecretString>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    None,
    /// Twice is the same as once.
    Idempotent,
    Creates,
}

/// What the credential's access rules say of a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Unrestricted,
    Allowed,
    Denied,
}

/// A failed attempt.
struct Failure {
    error: Error,
    retry: Retry,
    retry_after: Option<Duration>,
    /// Whether this says that the service, and not the request, is at fault.
    outage: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Retry {
    Never,
    /// The service may have acted on the request.
    IfRepeatable,
    /// The service certainly didn't.
    Always,
}

impl Call {
    pub fn new(service: Service, metric: &'static str, method: Method, url: Url) -> Self {
        let effect = match method {
            Method::GET => Effect::None,
            Method::POST => Effect::Creates,
            _ => Effect::Idempotent,
        };
        Self {
            service,
            metric,
            method,
            url,
            effect,
            headers: HeaderMap::new(),
            body: None,
            for_nodes: false,
            fresh_token: false,
            access: Access::Unrestricted,
            secret: None,
        }
    }

    fn describe(&self) -> String {
        format!("{} {}{}", self.method, self.url.origin().ascii_serialization(), self.url.path())
    }

    fn failed(&self, kind: ErrorKind, problem: impl Into<String>) -> Details {
        Details { request: Some(self.describe()), ..Details::new(kind, self.service, problem) }
    }

    fn lane(&self) -> Lane {
        match (self.effect, self.for_nodes) {
            (Effect::None, true) => Lane::NodeRead,
            (Effect::None, false) => Lane::Read,
            (_, true) => Lane::NodeWrite,
            (_, false) => Lane::Write,
        }
    }
}

impl Failure {
    /// A failure that is neither retried nor held against the service.
    fn last(error: impl Into<Error>) -> Self {
        Self { error: error.into(), retry: Retry::Never, retry_after: None, outage: false }
    }

    fn may_repeat(&self, effect: Effect) -> bool {
        let safe = match self.retry {
            Retry::Never => false,
            Retry::IfRepeatable => effect != Effect::Creates,
            Retry::Always => true,
        };
        safe && self.retry_after.is_none_or(|wait| wait <= LONGEST_RETRY_AFTER)
    }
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
        let channel = |service| Channel {
            limiter: Limiter::new(config.limits.get(&service).copied().unwrap_or_default()),
            breaker: Breaker::new(service),
        };
        Ok(Self {
            http,
            timeout: config.request_timeout,
            metrics: options.metrics,
            write_gate: options.write_gate,
            identity: channel(Service::Identity),
            compute: channel(Service::Compute),
            network: channel(Service::Network),
            load_balancer: channel(Service::LoadBalancer),
            key_manager: channel(Service::KeyManager),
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
            let down = self.channel(call.service).breaker.is_open();
            match pauses.next() {
                Some(pause) if failure.may_repeat(call.effect) && !down => {
                    sleep(pause + failure.retry_after.unwrap_or_default()).await;
                }
                _ => return Err(failure.error),
            }
        }
    }

    fn channel(&self, service: Service) -> &Channel {
        match service {
            Service::Identity => &self.identity,
            Service::Compute => &self.compute,
            Service::Network => &self.network,
            Service::LoadBalancer => &self.load_balancer,
            Service::KeyManager => &self.key_manager,
        }
    }

    async fn attempt(&self, call: &Call) -> Result<Reply, Failure> {
        let channel = self.channel(call.service);
        let slot = channel.admit(call.lane()).await.map_err(Failure::last)?;
        if call.effect != Effect::None && !self.write_gate.is_open() {
            let problem = "not sent, because this process may not write now";
            return Err(Failure::last(call.failed(ErrorKind::WritesBlocked, problem)));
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
        let outcome = answer.and_then(|reply| fault::judge(call, reply));
        self.metrics.record(call.metric, took, outcome.is_err());

        match &outcome {
            Err(failure) if failure.outage => channel.breaker.failed(&failure.error),
            // The token is checked before the service is asked, so this says nothing of it.
            Err(failure) if failure.error.kind() == ErrorKind::Unauthorized => {}
            _ => channel.breaker.answered(),
        }
        match (slot, &outcome) {
            (Some(slot), Ok(_)) => slot.succeeded(),
            (Some(slot), Err(f)) if f.error.kind() == ErrorKind::Overloaded => slot.overloaded(),
            _ => {}
        }
        outcome
    }

    /// One request and its whole answer. Only reads follow redirects, and only within the origin.
    async fn exchange(&self, call: &Call) -> Result<Reply, Failure> {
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

    async fn send(&self, call: &Call, url: Url) -> Result<Reply, Failure> {
        let mut request = (self.http.request(call.method.clone(), url))
            .headers(call.headers.clone())
            .header(ACCEPT, "application/json")
            .timeout(self.timeout);
        if let Some(body) = &call.body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.clone());
        }
        let response =
            request.send().await.map_err(|error| network_error::diagnose(call, &error))?;
        Reply::receive(call, response).await
    }
}

impl Channel {
    /// Waits for a turn. A probe takes no slot, since requests that hang may hold them all.
    async fn admit(&self, lane: Lane) -> Result<Option<Slot<'_>>> {
        loop {
            if self.breaker.admit().await? == Admission::Probe {
                return Ok(None);
            }
            let slot = self.limiter.acquire(lane).await;
            if !self.breaker.is_open() {
                return Ok(Some(slot));
            }
        }
    }
}
