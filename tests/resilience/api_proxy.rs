//! A plain HTTP front for a leased API server, to interrupt writes and watches.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::body::Body;
use bytes::Bytes;
use futures::stream;
use harness::{Builder, Cluster, Permission, Value, json, unique};
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use simulated_cloud::Fault;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

type Injector = Box<dyn FnMut(String) -> Option<Fault> + Send>;

pub struct ApiProxy {
    kubeconfig: String,
    account: String,
    shared: Arc<Shared>,
    _server: JoinSet<()>,
}

struct Shared {
    api_server: String,
    http: reqwest::Client,
    injector: Mutex<Option<Injector>>,
    expiries: watch::Sender<()>,
    watches_stalled: AtomicBool,
    replacement: Mutex<Option<(String, String)>>,
}

impl ApiProxy {
    pub async fn start(cluster: &Cluster) -> Self {
        let authority = std::fs::read(cluster.ca_file()).unwrap();
        let http = (reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false))
            .add_root_certificate(reqwest::Certificate::from_pem(&authority).unwrap());
        let shared = Arc::new(Shared {
            api_server: cluster.url().to_owned(),
            http: http.build().unwrap(),
            injector: Mutex::default(),
            expiries: watch::Sender::default(),
            watches_stalled: AtomicBool::default(),
            replacement: Mutex::default(),
        });
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();

        let account = unique("proxied");
        cluster.grant(&account, Permission::UPSTREAM).await;
        let kubeconfig = cluster.kubeconfig(json!({"token": cluster.token(&account).await}));
        let mut kubeconfig: Value = serde_json::from_str(&kubeconfig).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        kubeconfig["clusters"][0]["cluster"] = json!({"server": url});

        let mut server = JoinSet::new();
        server.spawn(serve(socket, shared.clone()));
        Self { kubeconfig: kubeconfig.to_string(), account, shared, _server: server }
    }

    /// Makes a controller reach the API server through here, under upstream's role.
    pub fn connect(&self, builder: Builder) -> Builder {
        let flag = format!("--kubeconfig={}", builder.path("proxied").display());
        builder.service_account(&self.account).file("proxied", &self.kubeconfig).flag(flag)
    }

    /// Adds to upstream's role.
    pub async fn allow(&self, cluster: &Cluster, permissions: &[Permission]) {
        cluster.grant(&self.account, permissions).await;
    }

    /// Asks `injector` about each write to a Node or a Service, which it gets described. It may
    /// answer with `Hold`, `HoldReply`, `LoseReply` or `Disconnect`.
    pub fn inject(&self, injector: impl FnMut(String) -> Option<Fault> + Send + 'static) {
        *self.shared.injector.lock() = Some(Box::new(injector));
    }

    /// Replaces text in every answer, to show objects that today's API server wouldn't store.
    pub fn replace(&self, old: &str, new: &str) {
        *self.shared.replacement.lock() = Some((old.to_owned(), new.to_owned()));
    }

    /// Open watches lose every event until [`Self::expire_watches`], so the caches go stale.
    pub fn stall_watches(&self) {
        self.shared.watches_stalled.store(true, Ordering::Relaxed);
    }

    /// Ends every watch with 410 Gone, as a compaction does.
    pub fn expire_watches(&self) {
        self.shared.expiries.send_replace(());
        self.shared.watches_stalled.store(false, Ordering::Relaxed);
    }
}

impl Shared {
    fn edited(&self, answer: Bytes) -> Bytes {
        match &*self.replacement.lock() {
            Some((old, new)) => String::from_utf8_lossy(&answer).replace(old, new).into(),
            None => answer,
        }
    }
}

async fn serve(socket: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = socket.accept().await {
        stream.set_nodelay(true).unwrap();
        let shared = shared.clone();
        let service = service_fn(move |request| forward(shared.clone(), request));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

/// An error closes the connection without an answer.
async fn forward(shared: Arc<Shared>, request: Request<Incoming>) -> io::Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    let body = axum::body::to_bytes(Body::new(body), usize::MAX).await.map_err(io::Error::other)?;
    let target = head.uri.path_and_query().unwrap().as_str();
    let counts =
        !head.method.is_safe() && ["/nodes/", "/services/"].iter().any(|it| target.contains(it));
    let description = || format!("kubernetes {} {target} {}", head.method, body.escape_ascii());
    let fault = shared.injector.lock().as_mut().filter(|_| counts).and_then(|it| it(description()));
    let expiry = target.contains("watch=true").then(|| shared.expiries.subscribe());

    match &fault {
        Some(Fault::Hold(gate)) => gate.pass().await,
        Some(Fault::Disconnect) => return Err(io::ErrorKind::ConnectionAborted.into()),
        _ => {}
    }
    head.headers.remove("host");
    let request = shared.http.request(head.method, format!("{}{target}", shared.api_server));
    let answer = request.headers(head.headers).body(body).send().await.map_err(io::Error::other)?;
    match &fault {
        Some(Fault::HoldReply(gate)) => gate.pass().await,
        Some(Fault::LoseReply) => return Err(io::ErrorKind::ConnectionAborted.into()),
        _ => {}
    }

    let response = Response::builder().status(answer.status());
    let body = match expiry.filter(|_| answer.status().is_success()) {
        Some(expiry) => Watch { shared, answer, expiry, unsent: Vec::new() }.into_body(),
        None => shared.edited(answer.bytes().await.map_err(io::Error::other)?).into(),
    };
    Ok(response.header("content-type", "application/json").body(body).unwrap())
}

struct Watch {
    shared: Arc<Shared>,
    answer: reqwest::Response,
    expiry: watch::Receiver<()>,
    /// The start of an event whose end has yet to come.
    unsent: Vec<u8>,
}

impl Watch {
    fn into_body(self) -> Body {
        Body::from_stream(stream::unfold(Some(self), async |watch| {
            let mut watch = watch?;
            let mut expiry = watch.expiry.clone();
            let (bytes, rest) = tokio::select! {
                biased;
                _ = expiry.changed() => (expired(), None),
                events = watch.next_events() => (events?, Some(watch)),
            };
            Some((io::Result::Ok(bytes), rest))
        }))
    }

    async fn next_events(&mut self) -> Option<Bytes> {
        loop {
            self.unsent.extend(self.answer.chunk().await.ok()??);
            if self.shared.watches_stalled.load(Ordering::Relaxed) {
                return std::future::pending().await;
            }
            if self.unsent.ends_with(b"\n") {
                return Some(self.shared.edited(std::mem::take(&mut self.unsent).into()));
            }
        }
    }
}

fn expired() -> Bytes {
    let status = json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "message": "too old resource version", "reason": "Expired", "code": 410,
    });
    format!("{}\n", json!({"type": "ERROR", "object": status})).into()
}
