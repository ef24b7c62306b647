//! The things that can go wrong with one request.

use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;

use super::{Request, Response};
use crate::ApiError;

#[derive(Clone, Debug)]
pub enum Fault {
    /// Answers in the service's place. See [`Fault::status`], [`Fault::html`] and [`Fault::json`].
    Refuse(Refusal),
    /// Neither delivers the request nor answers it.
    Hang,
    /// Closes the connection without delivering the request.
    Disconnect,
    /// Delivers the request late, even if the client has gone.
    Delay(Duration),
    /// Delivers the request when the gate opens, even if the client has gone.
    Hold(Gate),
    /// Delivers the request, and sends the answer when the gate opens.
    HoldReply(Gate),
    /// Delivers the request, and closes the connection without answering.
    LoseReply,
    /// Delivers the request, and sends another answer. See [`Fault::after_delivery`].
    ReplaceReply(Refusal),
    /// Delivers the request, and closes the connection halfway through the answer's body.
    Truncate,
}

#[derive(Clone, Debug)]
pub struct Refusal {
    status: u16,
    body: Body,
    retry_after: Option<u32>,
}

#[derive(Clone, Debug)]
enum Body {
    ServiceError,
    Html,
    Json(Value),
}

impl Fault {
    /// An error in the format of whichever service was asked.
    pub fn status(status: u16) -> Self {
        Self::refuse(status, Body::ServiceError)
    }

    /// An error page from a proxy in front of the service.
    pub fn html(status: u16) -> Self {
        Self::refuse(status, Body::Html)
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::refuse(status, Body::Json(body))
    }

    fn refuse(status: u16, body: Body) -> Self {
        Self::Refuse(Refusal { status, body, retry_after: None })
    }

    /// Adds a `Retry-After` header to a refusal.
    pub fn retry_after(self, seconds: u32) -> Self {
        Self::Refuse(Refusal { retry_after: Some(seconds), ..self.into_refusal() })
    }

    /// Makes a refusal come after the service has acted, as a gateway's timeout does.
    pub fn after_delivery(self) -> Self {
        Self::ReplaceReply(self.into_refusal())
    }

    fn into_refusal(self) -> Refusal {
        match self {
            Self::Refuse(refusal) => refusal,
            other => panic!("{other:?} is not a refusal"),
        }
    }
}

impl Refusal {
    pub(super) fn response(&self, request: &Request) -> Response {
        let status = self.status;
        let mut response = match &self.body {
            Body::ServiceError => {
                let error = ApiError::new(status, "The test injected this fault.");
                request.json_response(status, &error.body(request.service))
            }
            Body::Json(body) => request.json_response(status, body),
            Body::Html => http::Response::builder()
                .status(status)
                .header("content-type", "text/html")
                .body(format!("<html><body><h1>Error {status}</h1></body></html>\n").into())
                .expect("the status is valid"),
        };
        if let Some(seconds) = self.retry_after {
            response.headers_mut().insert("retry-after", seconds.into());
        }
        response
    }
}

/// Holds requests or replies until the test releases them, and tells it when one has arrived.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    arrivals: watch::Sender<usize>,
    open: watch::Sender<bool>,
}

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn arrivals(&self) -> usize {
        *self.arrivals.borrow()
    }

    /// Waits for the first arrival.
    pub async fn reached(&self) {
        self.reached_by(1).await;
    }

    pub async fn reached_by(&self, count: usize) {
        let mut arrivals = self.arrivals.subscribe();
        arrivals.wait_for(|arrivals| *arrivals >= count).await.expect("the gate holds the sender");
    }

    /// Opens the gate for good.
    pub fn release(&self) {
        self.open.send_replace(true);
    }

    /// Arrives, and waits for the release.
    pub async fn pass(&self) {
        self.arrivals.send_modify(|arrivals| *arrivals += 1);
        self.open.subscribe().wait_for(|open| *open).await.expect("the gate holds the sender");
    }
}
