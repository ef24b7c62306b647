//! A request as tests and fault injectors see it.

use std::fmt;
use std::time::Instant;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Method, Uri};
use serde_json::Value;

use super::Response;
use crate::Service;

pub struct Request {
    pub service: Service,
    pub method: Method,
    /// From the root of the service's port, as in `/v2.0/ports`.
    pub path: String,
    /// Decoded.
    pub query: Vec<(String, String)>,
    pub headers: HeaderMap,
    /// Null when there is none, or it isn't JSON.
    pub body: Value,
    pub arrived: Instant,
    pub uri: Uri,
    pub(crate) raw_body: Bytes,
}

impl Request {
    pub(super) fn new(service: Service, head: Parts, raw_body: Bytes) -> Self {
        let query = head.uri.query().unwrap_or_default();
        Self {
            service,
            method: head.method,
            path: head.uri.path().to_owned(),
            query: url::form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            headers: head.headers,
            body: serde_json::from_slice(&raw_body).unwrap_or_default(),
            arrived: Instant::now(),
            uri: head.uri,
            raw_body,
        }
    }

    pub fn is_login(&self) -> bool {
        self.method == Method::POST && self.path.ends_with("/auth/tokens")
    }

    /// Whether it asks for a change. A login doesn't.
    pub fn is_write(&self) -> bool {
        !self.method.is_safe() && !self.is_login()
    }

    /// Whether it has this method, and a path that contains `fragment`.
    pub fn is(&self, method: &str, fragment: &str) -> bool {
        self.method == method && self.path.contains(fragment)
    }

    /// Empty when it is missing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub(super) fn is_the_tests_own(&self) -> bool {
        let agent = self.header("user-agent");
        agent.is_empty() || agent.contains("harness")
    }

    /// An answer with a new request ID. A null body is sent as none.
    pub(crate) fn json_response(&self, status: u16, body: &Value) -> Response {
        let (head, tail) = (fastrand::u32(..), fastrand::u64(..1 << 48));
        let id = format!("req-{head:08x}-0000-4000-8000-{tail:012x}");
        let mut response = http::Response::builder().status(status);
        if self.service == Service::Nova {
            response = response.header("x-compute-request-id", &id);
        }
        response = response.header("x-openstack-request-id", id);
        let response = match body {
            Value::Null => response.body(Bytes::new()),
            _ => response.header("content-type", "application/json").body(body.to_string().into()),
        };
        response.expect("the status is valid")
    }
}

impl fmt::Display for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = self.uri.path_and_query().map_or("/", |target| target.as_str());
        write!(formatter, "{} {} {target}", self.service.name(), self.method)
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_write() && !self.body.is_null() {
            write!(formatter, "{self} {}", self.body)
        } else {
            write!(formatter, "{self}")
        }
    }
}
