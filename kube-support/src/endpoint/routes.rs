//! What each path answers.

use http::{
    HeaderValue, Method, Response, StatusCode,
    header::{ALLOW, CONTENT_TYPE, WWW_AUTHENTICATE},
    request::Parts,
};
use prometheus_client::{encoding::prometheus_text, registry::Registry};
use rustls::pki_types::CertificateDer;

use super::access::{AccessError, Authorizer};

/// What the kubelet's probes are told. A check fails with its reason.
pub trait Probes: Send + Sync + 'static {
    fn live(&self) -> Result<(), String>;
    fn ready(&self) -> Result<(), String>;
}

pub struct Routes {
    pub access: Authorizer,
    pub registry: Registry,
    pub probes: Box<dyn Probes>,
}

impl Routes {
    pub async fn respond(
        &self,
        request: &Parts,
        certificates: &[CertificateDer<'static>],
    ) -> Response<String> {
        if !matches!(request.method, Method::GET | Method::HEAD) {
            let mut response = text(StatusCode::METHOD_NOT_ALLOWED, "only GET is served\n");
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        let page: fn(&Self) -> Response<String> = match request.uri.path() {
            "/healthz" | "/livez" => |routes| verdict(routes.probes.live()),
            "/readyz" => |routes| verdict(routes.probes.ready()),
            "/metrics" => Self::metrics,
            _ => return text(StatusCode::NOT_FOUND, "try /healthz, /livez, /readyz or /metrics\n"),
        };
        match self.access.admit(request, certificates).await {
            Ok(()) => page(self),
            Err(refusal) => refuse(&refusal),
        }
    }

    fn metrics(&self) -> Response<String> {
        let mut page = String::new();
        if prometheus_text::encode(&mut page, &self.registry).is_err() {
            return text(StatusCode::INTERNAL_SERVER_ERROR, "can't encode the metrics\n");
        }
        let mut response = Response::new(page);
        let format = HeaderValue::from_static(prometheus_text::CONTENT_TYPE);
        response.headers_mut().insert(CONTENT_TYPE, format);
        response
    }
}

fn verdict(check: Result<(), String>) -> Response<String> {
    match check {
        Ok(()) => text(StatusCode::OK, "ok"),
        Err(reason) => text(StatusCode::SERVICE_UNAVAILABLE, reason + "\n"),
    }
}

fn refuse(refusal: &AccessError) -> Response<String> {
    let status = match refusal {
        AccessError::Unidentified => StatusCode::UNAUTHORIZED,
        AccessError::Forbidden { .. } => StatusCode::FORBIDDEN,
        AccessError::Busy => StatusCode::TOO_MANY_REQUESTS,
        AccessError::Undecided => StatusCode::SERVICE_UNAVAILABLE,
    };
    let mut response = text(status, format!("{refusal}\n"));
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

fn text(status: StatusCode, body: impl Into<String>) -> Response<String> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let plain = HeaderValue::from_static("text/plain; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, plain);
    response
}
