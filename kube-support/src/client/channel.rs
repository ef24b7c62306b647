//! The path of every Kubernetes request: rate limit, token, write gate, deadline, metrics.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use bytes::Bytes;
use connection::WriteGate;
use http::{Method, Request, Response, StatusCode, Uri, header::AUTHORIZATION};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use kube::{Client, client::Body};
use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use tokio::time::{Instant, timeout, timeout_at};
use tower::BoxError;

use super::{
    access::{Access, CurrentAccess, LoadedKubeconfig},
    connections::plugin_failure,
    credentials::Credentials,
    denials::Denials,
    rate_limit::{Rate, RateLimit},
    source::ConfigSource,
};

/// For a whole exchange, or for the start of a watch.
const DEADLINE: Duration = Duration::from_secs(30);

type Reply = Response<UnsyncBoxBody<Bytes, BoxError>>;

#[derive(Debug, thiserror::Error)]
enum NotAnswered {
    #[error("this process is not the leader, so it writes nothing")]
    WritesBlocked,
    #[error("the Kubernetes API at {0} did not answer within {DEADLINE:?}")]
    Timeout(String),
    #[error("can't reach the Kubernetes API at {host}: {cause}")]
    Unreachable { host: String, cause: String },
}

#[derive(Debug, Clone, Default)]
pub struct Metrics {
    requests: Family<RequestLabels, Counter>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    code: String,
    host: String,
    method: String,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let help = "Kubernetes API requests, by status code, host and method";
        registry.register("rest_client_requests", help, metrics.requests.clone());
        metrics
    }
}

/// One client's share of a [`Transport`].
pub struct RequestPipeline {
    transport: Arc<Transport>,
    /// A service account's token. `None` uses the kubeconfig's or the pod's credentials.
    credentials: Option<Arc<Credentials>>,
    rate_limit: RateLimit,
    gate: WriteGate,
}

impl RequestPipeline {
    pub fn client(
        transport: Arc<Transport>,
        credentials: Option<Arc<Credentials>>,
        rate: Rate,
        gate: WriteGate,
    ) -> Client {
        let channel =
            Arc::new(Self { transport, credentials, rate_limit: RateLimit::new(rate), gate });
        Client::new(tower::service_fn(move |request| channel.clone().send(request)), "default")
    }

    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Reply, BoxError> {
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect_bytes().await?);
        self.rate_limit.wait().await;
        let access = self.transport.access.get().await;
        let reply = self.attempt(&access, request.clone()).await?;
        if reply.status() != StatusCode::UNAUTHORIZED {
            return Ok(reply);
        }
        // Nothing was done, and the next kubeconfig or token may be good.
        let next = self.transport.access.reload().await;
        if !Arc::ptr_eq(&access, &next) || self.credentials(&next).is_some() {
            return self.attempt(&next, request).await;
        }
        Ok(reply)
    }

    fn credentials<'a>(&'a self, access: &'a Access) -> Option<&'a Credentials> {
        self.credentials.as_deref().or(access.token_file.as_deref())
    }

    async fn attempt(
        &self,
        access: &Access,
        mut request: Request<Bytes>,
    ) -> Result<Reply, BoxError> {
        let mut token = None;
        if let Some(credentials) = self.credentials(access) {
            // Requests queue for a token, and in an outage each would wait for all before it.
            let header = timeout(DEADLINE, credentials.header()).await;
            let header =
                header.map_err(|_| NotAnswered::Timeout(self.transport.host.clone()))??;
            request.headers_mut().insert(AUTHORIZATION, header.clone());
            token = Some((credentials, header));
        }
        // Asked last, because the Lease may have run out during any wait above.
        if request.method() != Method::GET && !self.gate.is_open() {
            return Err(NotAnswered::WritesBlocked.into());
        }
        let reply = self.transport.exchange(&access.connections, request).await?;
        if let (StatusCode::UNAUTHORIZED, Some((credentials, header))) = (reply.status(), token) {
            credentials.rejected(&header).await;
        }
        Ok(reply)
    }
}

/// A pool of connections to one API server.
pub struct Transport {
    pub server: Uri,
    access: CurrentAccess,
    host: String,
    metrics: Metrics,
    denials: Denials,
}

impl Transport {
    pub fn new(source: ConfigSource, metrics: Metrics) -> anyhow::Result<Self> {
        let (config, files) = source.load()?;
        let server = config.cluster_url.clone();
        let host = server.host().unwrap_or_default();
        let host = server.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
        let access = Access::new(config)
            .with_context(|| format!("can't set up a client for the Kubernetes API at {host}"))?;
        let has_kubeconfig = source.kubeconfig.is_some();
        let kubeconfig =
            has_kubeconfig.then(|| LoadedKubeconfig::new(source, server.clone(), files));
        let access = CurrentAccess::new(access, kubeconfig);
        Ok(Self { server, access, host, metrics, denials: Denials::default() })
    }

    async fn exchange(
        &self,
        connections: &Client,
        request: Request<Bytes>,
    ) -> Result<Reply, BoxError> {
        let deadline = Instant::now() + DEADLINE;
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let outcome = timeout_at(deadline, connections.send(request.map(Body::from))).await;
        let code = match &outcome {
            Ok(Ok(response)) => response.status().as_str().to_owned(),
            _ => "<error>".to_owned(),
        };
        tracing::trace!(%method, path = uri.path(), code, "Kubernetes request");
        let labels = RequestLabels { code, host: self.host.clone(), method: method.to_string() };
        self.metrics.requests.get_or_create(&labels).inc();

        let response = outcome.map_err(|_| NotAnswered::Timeout(self.host.clone()))?;
        let (head, body) = response.map_err(|error| self.unreachable(error))?.into_parts();
        let watching = uri.query().is_some_and(|q| q.split('&').any(|pair| pair == "watch=true"));
        let mut body = if watching && head.status.is_success() {
            body.map_err(BoxError::from).boxed_unsync()
        } else {
            with_deadline(body, deadline, self.host.clone())
        };
        if head.status == StatusCode::FORBIDDEN {
            let status = body.collect().await?.to_bytes();
            self.denials.report(&status);
            body = Full::new(status).map_err(BoxError::from).boxed_unsync();
        }
        Ok(Response::from_parts(head, body))
    }

    /// The reason, such as a refused connection or an unknown CA, is at the end of the chain.
    fn unreachable(&self, error: kube::Error) -> NotAnswered {
        let cause = plugin_failure(&error)
            .unwrap_or_else(|| anyhow::Error::from(error).root_cause().to_string());
        NotAnswered::Unreachable { host: self.host.clone(), cause }
    }
}

fn with_deadline(body: Body, deadline: Instant, host: String) -> UnsyncBoxBody<Bytes, BoxError> {
    let frames = futures::stream::try_unfold((body, host), move |(mut body, host)| async move {
        match timeout_at(deadline, body.frame()).await {
            Ok(frame) => Ok(frame.transpose()?.map(|frame| (frame, (body, host)))),
            Err(_) => Err(BoxError::from(NotAnswered::Timeout(host))),
        }
    });
    StreamBody::new(frames).boxed_unsync()
}

#[cfg(test)]
mod tests {
    use std::{
        convert::Infallible,
        sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    };

    use futures::{future, stream};
    use hyper::body::Frame;
    use kube::Config;

    use super::*;

    /// A server that counts requests, never answers `/silent`, and never ends any other answer.
    fn stalling_server() -> (Arc<Transport>, Arc<AtomicUsize>) {
        let received = Arc::new(AtomicUsize::new(0));
        let count = received.clone();
        let server = tower::service_fn(move |request: Request<Body>| {
            count.fetch_add(1, SeqCst);
            async move {
                if request.uri().path() == "/silent" {
                    future::pending::<()>().await;
                }
                let body = StreamBody::new(stream::pending::<Result<Frame<Bytes>, Infallible>>());
                Ok::<_, Infallible>(Response::new(body))
            }
        });
        let access = Access { connections: Client::new(server, "default"), token_file: None };
        let transport = Transport {
            server: Uri::from_static("https://api"),
            access: CurrentAccess::new(access, None),
            host: "api".to_owned(),
            metrics: Metrics::default(),
            denials: Denials::default(),
        };
        (Arc::new(transport), received)
    }

    fn request<B: From<Vec<u8>>>(method: Method, uri: &str) -> Request<B> {
        Request::builder().method(method).uri(uri).body(Vec::new().into()).unwrap()
    }

    #[tokio::test]
    async fn a_proxy_needs_no_scheme_and_an_unusable_one_is_named_without_its_password() {
        let through = |proxy: &str| {
            let mut config = Config::new(Uri::from_static("http://127.0.0.1"));
            config.proxy_url = Some(proxy.parse().unwrap());
            Access::new(config).map(drop).map_err(|e| format!("{e:#}"))
        };
        assert_eq!(through("user:hunter2@127.0.0.1:3128"), Ok(()));
        for scheme in ["socks5", "ftp"] {
            let error = through(&format!("{scheme}://user:hunter2@127.0.0.1:1080")).unwrap_err();
            assert!(error.contains(&format!("{scheme}://127.0.0.1")), "{error}");
            assert!(!error.contains("hunter2"), "{error}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn every_call_but_a_watch_has_a_deadline() {
        let client =
            RequestPipeline::client(stalling_server().0, None, Rate::UNLIMITED, WriteGate::open());
        let get = |uri| timeout(2 * DEADLINE, client.request_text(request(Method::GET, uri)));
        for uri in ["/silent", "/silent?watch=true", "/nodes", "/nodes?labelSelector=watch=true"] {
            let error = get(uri).await.expect(uri).unwrap_err().to_string();
            assert!(error.contains("api did not answer within 30s"), "{uri}: {error}");
        }
        assert!(get("/nodes?&watch=true").await.is_err(), "a watch goes on");
    }

    #[tokio::test(start_paused = true)]
    async fn requests_that_queue_for_a_token_time_out_together() {
        let (transport, _) = stalling_server();
        let issuer =
            RequestPipeline::client(transport.clone(), None, Rate::UNLIMITED, WriteGate::open());
        let credentials = Some(Arc::new(Credentials::of_service_account(issuer, "account")));
        let client =
            RequestPipeline::client(transport, credentials, Rate::UNLIMITED, WriteGate::open());

        let calls = future::join_all((0..64).map(|_| client.send(request(Method::GET, "/nodes"))));

        assert!(timeout(2 * DEADLINE, calls).await.unwrap().iter().all(Result::is_err));
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_that_waited_its_turn_is_dropped_if_the_gate_has_closed() {
        let (transport, received) = stalling_server();
        let leading = Arc::new(AtomicBool::new(true));
        let flag = leading.clone();
        let gate = WriteGate::new(move || flag.load(SeqCst));
        let client =
            RequestPipeline::client(transport, None, Rate { per_second: 0.1, burst: 1 }, gate);
        client.send(request(Method::PATCH, "/nodes/a")).await.unwrap();

        let (waiting, ()) = tokio::join!(client.send(request(Method::PATCH, "/nodes/b")), async {
            tokio::time::sleep(Duration::from_secs(5)).await;
            leading.store(false, SeqCst);
        });

        assert!(waiting.unwrap_err().to_string().contains("not the leader"));
        assert_eq!(received.load(SeqCst), 1);
        client.send(request(Method::GET, "/nodes/b")).await.expect("reading is still allowed");
    }
}
