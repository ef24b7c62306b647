//! A relay in front of Keystone, so that a test can have a catalog of its own.

use std::sync::Arc;

use axum::{Json, Router, extract::State, routing::post};
use harness::{Cloud, Value, json};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use tokio::{net::TcpListener, task::JoinSet};

pub struct Keystone {
    url: String,
    shared: Arc<Shared>,
    _server: JoinSet<std::io::Result<()>>,
}

struct Shared {
    real_url: String,
    /// They go before the catalog's own entries.
    entries: Mutex<Vec<Value>>,
}

impl Keystone {
    pub async fn before(cloud: &Cloud) -> Self {
        let real_url = format!("{}/v3/auth/tokens", cloud.url("keystone").trim_end_matches("/v3"));
        let shared = Arc::new(Shared { real_url, entries: Mutex::default() });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v3", listener.local_addr().unwrap());
        let router =
            Router::new().route("/v3/auth/tokens", post(log_in)).with_state(shared.clone());
        let mut server = JoinSet::new();
        server.spawn(axum::serve(listener, router).into_future());
        Self { url, shared, _server: server }
    }

    /// Lines for `[Global]`.
    pub fn config(&self) -> String {
        format!("auth-url = {}", self.url)
    }

    /// Later logins list this public endpoint first.
    pub fn list_first(&self, service_type: &str, region: &str, url: &str) {
        let endpoint = json!({"interface": "public", "region_id": region, "url": url});
        self.shared
            .entries
            .lock()
            .insert(0, json!({"type": service_type, "endpoints": [endpoint]}));
    }
}

async fn log_in(
    State(shared): State<Arc<Shared>>,
    Json(request): Json<Value>,
) -> (StatusCode, HeaderMap, Json<Value>) {
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let reply = http.post(&shared.real_url).json(&request).send().await.unwrap();
    let (status, mut headers) = (reply.status(), HeaderMap::new());
    headers.insert("x-subject-token", reply.headers()["x-subject-token"].clone());
    let mut body: Value = reply.json().await.unwrap();
    body["token"]["catalog"].as_array_mut().unwrap().splice(..0, shared.entries.lock().clone());
    (status, headers, Json(body))
}
