//! The simulated cloud's faults and log, in front of the lab.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use http::Uri;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;

use crate::traffic::{Backend, Listeners, Response};
use crate::{Request, Service, Traffic};

/// An HTTP forward proxy, for a controller's `HTTP_PROXY`. It forwards to the loopback ports of one
/// cloud's services, and answers 403 to anything else.
pub struct FaultProxy {
    listeners: Listeners,
    url: String,
}

impl FaultProxy {
    /// `manifest` is the lab's `lab.json`, or a simulated cloud's.
    pub async fn start(manifest: &Value) -> Self {
        let targets = Service::ALL.into_iter().filter_map(|service| {
            let url = manifest["urls"][service.name()].as_str()?;
            Some((loopback_address(url), service))
        });
        let listeners = Listeners::new();
        let (socket, url) = Listeners::bind();
        listeners.serve(socket, Forwarder(Arc::new(targets.collect())));
        Self { listeners, url }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn traffic(&self) -> &Traffic {
        &self.listeners.traffic
    }
}

fn address(uri: &Uri) -> Option<SocketAddr> {
    uri.authority().filter(|_| uri.scheme_str() == Some("http"))?.as_str().parse().ok()
}

pub fn loopback_address(url: &str) -> SocketAddr {
    let address = url.parse().ok().and_then(|uri| address(&uri));
    address
        .filter(|it| it.ip().is_loopback())
        .unwrap_or_else(|| panic!("{url} is not HTTP on loopback"))
}

#[derive(Clone)]
struct Forwarder(Arc<HashMap<SocketAddr, Service>>);

impl Backend for Forwarder {
    fn service_at(&self, uri: &Uri) -> Option<Service> {
        self.0.get(&address(uri)?).copied()
    }

    async fn answer(&self, request: &Request) -> Option<Response> {
        forward(request, address(&request.uri)?).await
    }
}

pub async fn forward(request: &Request, to: SocketAddr) -> Option<Response> {
    let stream = TcpStream::connect(to).await.ok()?;
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.ok()?;
    tokio::spawn(connection);

    let mut forwarded = http::Request::new(Body::from(request.raw_body.clone()));
    *forwarded.method_mut() = request.method.clone();
    *forwarded.uri_mut() = request.uri.path_and_query()?.clone().into();
    *forwarded.headers_mut() = request.headers.clone();
    let (mut head, body) = sender.send_request(forwarded).await.ok()?.into_parts();
    for hop_by_hop in ["connection", "transfer-encoding"] {
        head.headers.remove(hop_by_hop);
    }
    let body = axum::body::to_bytes(Body::new(body), usize::MAX).await.ok()?;
    Some(Response::from_parts(head, body))
}
