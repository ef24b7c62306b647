//! One request, and how an attempt at it has failed.

use std::time::Duration;

use bytes::Bytes;
use openstack::session::Session;
use reqwest::{
    Method,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use secrecy::SecretString;
use url::Url;

use super::limiter::RequestClass;
use crate::{Error, ErrorKind, config::Service, error::ErrorDetails};

pub(crate) const AUTH_TOKEN: HeaderName = HeaderName::from_static("x-auth-token");
/// With a longer `Retry-After`, the request fails, and the caller's backoff applies.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);

/// A request that is ready to be sent.
pub(crate) struct Call {
    pub service: Service,
    pub metric: &'static str,
    /// For the metrics. Empty while it is unknown.
    pub region: String,
    pub method: Method,
    pub url: Url,
    /// Adds the token. A login has none.
    pub session: Option<Session>,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
    pub effect: Effect,
    pub for_nodes: bool,
    /// Whether the token is new, so that a 401 is the service's fault and not an expiry.
    pub fresh_token: bool,
    pub access: AccessRuleMatch,
    /// Removed from whatever the service says back.
    pub secret: Option<SecretString>,
    /// The session's token, which is removed likewise.
    pub token: Option<HeaderValue>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Read,
    /// Twice is the same as once.
    IdempotentWrite,
    Create,
}

/// What the credential's access rules say of a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AccessRuleMatch {
    Unrestricted,
    Allowed,
    Denied,
}

/// A failed attempt.
pub(super) struct FailedAttempt {
    pub(super) error: Error,
    pub(super) retry: Retry,
    pub(super) retry_after: Option<Duration>,
    /// Whether this says that the service, and not the request, is at fault.
    pub(super) outage: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Retry {
    Never,
    /// The service may have acted on the request.
    IfRepeatable,
    /// The service certainly didn't act on the request.
    Always,
}

impl Call {
    pub fn new(service: Service, metric: &'static str, method: Method, url: Url) -> Self {
        let effect = match method {
            Method::GET => Effect::Read,
            Method::POST => Effect::Create,
            _ => Effect::IdempotentWrite,
        };
        Self {
            service,
            metric,
            region: String::new(),
            method,
            url,
            effect,
            session: None,
            headers: HeaderMap::new(),
            body: None,
            for_nodes: false,
            fresh_token: false,
            access: AccessRuleMatch::Unrestricted,
            secret: None,
            token: None,
        }
    }

    pub(super) fn describe(&self) -> String {
        format!("{} {}{}", self.method, self.url.origin().ascii_serialization(), self.url.path())
    }

    pub(super) fn failed(&self, kind: ErrorKind, problem: impl Into<String>) -> ErrorDetails {
        ErrorDetails {
            request: Some(self.describe()),
            ..ErrorDetails::new(kind, self.service, problem)
        }
    }

    pub(super) fn class(&self) -> RequestClass {
        match (self.effect, self.for_nodes) {
            (Effect::Read, true) => RequestClass::NodeRead,
            (Effect::Read, false) => RequestClass::Read,
            (_, true) => RequestClass::NodeWrite,
            (_, false) => RequestClass::Write,
        }
    }
}

impl FailedAttempt {
    /// A failure that is neither retried nor held against the service.
    pub(super) fn without_retry(error: impl Into<Error>) -> Self {
        Self { error: error.into(), retry: Retry::Never, retry_after: None, outage: false }
    }

    pub(super) fn may_repeat(&self, effect: Effect) -> bool {
        let safe = match self.retry {
            Retry::Never => false,
            Retry::IfRepeatable => effect != Effect::Create,
            Retry::Always => true,
        };
        safe && self.retry_after.is_none_or(|wait| wait <= LONGEST_RETRY_AFTER)
    }
}
