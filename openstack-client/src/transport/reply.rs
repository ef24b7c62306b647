//! A whole answer, and the JSON in it.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

use reqwest::{
    Response, StatusCode,
    header::{HeaderMap, HeaderName, RETRY_AFTER},
};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    call::{Call, FailedAttempt},
    network_error,
    urls::where_to_check,
};
use crate::{Error, ErrorKind, Result, config::Service, error::ErrorDetails};

/// Room for an unpaged list of about 40,000 ports.
pub(crate) const MAX_BODY: usize = 64 << 20;
const REQUEST_IDS: [HeaderName; 2] = [
    HeaderName::from_static("x-openstack-request-id"),
    HeaderName::from_static("x-compute-request-id"),
];

pub(crate) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    service: Service,
    request: String,
}

impl Reply {
    pub(super) async fn receive(
        call: &Call,
        mut response: Response,
    ) -> Result<Self, FailedAttempt> {
        let announced = response.content_length().unwrap_or(0);
        let mut reply = Self {
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body: Vec::new(),
            service: call.service,
            request: call.describe(),
        };
        while let Some(chunk) =
            response.chunk().await.map_err(|error| network_error::diagnose(call, &error))?
        {
            if announced > MAX_BODY as u64 || reply.body.len() + chunk.len() > MAX_BODY {
                let problem = format!("it is larger than {} MiB", MAX_BODY >> 20);
                return Err(FailedAttempt::without_retry(reply.malformed(&problem)));
            }
            reply.body.extend_from_slice(&chunk);
        }
        Ok(reply)
    }

    pub fn header(&self, name: &HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn request_id(&self) -> Option<&str> {
        REQUEST_IDS.iter().find_map(|name| self.header(name)).filter(|id| id.len() <= 128)
    }

    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header(&RETRY_AFTER)?.trim();
        match text.parse() {
            Ok(seconds) => Some(Duration::from_secs(seconds)),
            Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
        }
    }

    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| self.malformed(&error.to_string()))
    }

    /// One field of the body, which is how OpenStack wraps every resource and list.
    pub fn field<'a, T: Deserialize<'a>>(&'a self, name: &str) -> Result<T> {
        self.take(&self.parse()?, name)
    }

    pub(crate) fn take<'a, T: Deserialize<'a>>(
        &self,
        fields: &HashMap<String, &'a RawValue>,
        name: &str,
    ) -> Result<T> {
        let raw = fields.get(name).ok_or_else(|| self.malformed(&format!("it has no {name:?}")))?;
        self.decode(raw)
    }

    pub(crate) fn decode<'a, T: Deserialize<'a>>(&self, raw: &'a RawValue) -> Result<T> {
        serde_json::from_str(raw.get()).map_err(|error| self.malformed(&error.to_string()))
    }

    pub fn malformed(&self, what: &str) -> Error {
        self.failed(ErrorKind::Malformed, format!("unexpected answer: {what:.300}"))
            .remedy(where_to_check(self.service))
            .into()
    }

    pub(crate) fn failed(&self, kind: ErrorKind, problem: String) -> ErrorDetails {
        ErrorDetails {
            request: Some(self.request.clone()),
            request_id: self.request_id().map(str::to_owned),
            ..ErrorDetails::new(kind, self.service, problem)
        }
    }
}
