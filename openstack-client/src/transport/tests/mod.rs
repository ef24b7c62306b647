//! The transport against small servers on loopback.

mod catalog;
mod faults;
mod lists;
mod logins;
mod tls;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{
    Json, Router,
    extract::{Request, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use connection::WriteGate;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::AbortHandle};
use url::Url;

use crate::{config::*, *};

const PASSWORD: &str = "correct horse";

/// Keystone, and one handler for every other service.
struct Mock {
    state: Arc<MockState>,
    server: AbortHandle,
}

type Handler = dyn Fn(&Seen) -> Response + Send + Sync;

struct MockState {
    url: Url,
    handler: Box<Handler>,
    logins: Mutex<Vec<Value>>,
    requests: Mutex<Vec<Seen>>,
    /// Tokens are numbered from 1, and those up to this one are revoked.
    revoked: AtomicUsize,
    has_octavia: AtomicBool,
    octavia_moved_to: Mutex<Option<Url>>,
    access_rules: Mutex<Value>,
    keystone_down: AtomicBool,
}

#[derive(Clone)]
struct Seen {
    /// How many requests the handler got before this one.
    number: usize,
    target: String,
    headers: HeaderMap,
}

impl Mock {
    async fn start(handler: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let state = Arc::new(MockState {
            url: format!("http://{}", listener.local_addr().unwrap()).parse().unwrap(),
            handler: Box::new(handler),
            logins: Mutex::default(),
            requests: Mutex::default(),
            revoked: AtomicUsize::new(0),
            has_octavia: AtomicBool::new(true),
            octavia_moved_to: Mutex::default(),
            access_rules: Mutex::default(),
            keystone_down: AtomicBool::new(false),
        });
        let router = Router::new().fallback(answer).with_state(state.clone());
        let server = tokio::spawn(axum::serve(listener, router).into_future()).abort_handle();
        Self { state, server }
    }

    async fn healthy() -> Self {
        Self::start(|_| ok(json!({"port": {}}))).await
    }

    fn config(&self) -> Config {
        config(self.state.url.clone())
    }

    fn cloud(&self) -> Cloud {
        cloud(self.config())
    }

    fn logins(&self) -> usize {
        self.state.logins.lock().len()
    }

    fn targets(&self) -> Vec<String> {
        self.state.requests.lock().iter().map(|seen| seen.target.clone()).collect()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn answer(State(state): State<Arc<MockState>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    if parts.uri.path() == "/v3/auth/tokens" {
        return state.log_in(serde_json::from_slice(&body).unwrap_or_default());
    }
    let token = parts.headers["x-auth-token"].to_str().unwrap();
    if token.trim_start_matches("token-").parse::<usize>().unwrap() <= state.revoked.load(SeqCst) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let number = state.requests.lock().len();
    let seen = Seen { number, target: parts.uri.to_string(), headers: parts.headers };
    state.requests.lock().push(seen.clone());
    (state.handler)(&seen)
}

impl MockState {
    fn log_in(&self, request: Value) -> Response {
        let password = request["auth"]["identity"]["password"]["user"]["password"].clone();
        self.logins.lock().push(request);
        if self.keystone_down.load(SeqCst) {
            return StatusCode::BAD_GATEWAY.into_response();
        }
        if password.is_string() && password != PASSWORD {
            return reply(401, json!({"error": {"message": format!("{password} is wrong")}}));
        }
        let entry = |kind: &str| {
            let endpoint = |region, interface, path: &str| json!({"region_id": region, "interface": interface, "url": self.url.join(path).unwrap()});
            json!({"type": kind, "endpoints": [
                endpoint("one", "public", kind),
                endpoint("two", "public", "two-public"),
                endpoint("two", "internal", "two-internal"),
            ]})
        };
        let mut catalog = vec![entry("compute"), entry("network"), entry("key-manager")];
        let mut octavia = entry("load-balancer");
        if let Some(url) = &*self.octavia_moved_to.lock() {
            octavia["endpoints"][0]["url"] = json!(url);
        }
        catalog.extend(self.has_octavia.load(SeqCst).then_some(octavia));
        let token = json!({"token": {
            "issued_at": "2020-01-01T00:00:00.000000Z",
            "expires_at": "2020-01-01T01:00:00.000000Z",
            "project": {"id": "project"},
            "catalog": catalog,
            "application_credential": {"access_rules": *self.access_rules.lock()},
        }});
        let subject = format!("token-{}", self.logins.lock().len());
        ([("x-subject-token", subject)], reply(201, token)).into_response()
    }
}

fn user() -> Named {
    Named::Name { name: "user".into(), domain: Domain::Name("Default".into()) }
}

fn config(auth_url: Url) -> Config {
    Config {
        auth_url,
        login: Login::Password { user: user(), password: PASSWORD.into(), scope: Scope::Default },
        region: Some("one".into()),
        interface: Interface::Public,
        endpoint_overrides: Default::default(),
        tls: Tls::default(),
        request_timeout: Duration::from_secs(60),
        limits: Default::default(),
    }
}

fn options() -> Options {
    Options {
        user_agent: "test".into(),
        metrics: Metrics::default(),
        write_gate: WriteGate::open(),
    }
}

fn cloud(config: Config) -> Cloud {
    Cloud::new(config, options()).unwrap()
}

async fn get_port(cloud: &Cloud) -> Result<Option<Value>> {
    cloud.api(Service::Network).get("port_get", &["ports", "a"]).find("port").await
}

fn reply(status: u16, body: Value) -> Response {
    let status = StatusCode::from_u16(status).unwrap();
    (status, [("x-openstack-request-id", "req-1")], Json(body)).into_response()
}

fn ok(body: Value) -> Response {
    reply(200, body)
}

/// Moves the clock on, which can't stay paused while real sockets are in use.
async fn skip(duration: Duration) {
    tokio::time::pause();
    tokio::time::advance(duration).await;
    tokio::time::resume();
}

#[track_caller]
fn assert_says(error: &Error, parts: &[&str]) {
    let text = error.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}
