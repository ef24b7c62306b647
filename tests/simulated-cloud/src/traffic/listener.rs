//! HTTP on loopback, on a thread of its own so that a test may block without stopping the cloud.

use std::io;
use std::net::{Ipv4Addr, TcpListener};

use axum::body::Body;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{StatusCode, Uri};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::runtime::Runtime;

use super::{Ending, Request, Traffic};
use crate::Service;

pub type Response = http::Response<Bytes>;

/// What a listener stands in front of.
pub trait Backend: Clone + Send + Sync + 'static {
    /// None refuses the request.
    fn service_at(&self, uri: &Uri) -> Option<Service>;

    /// None drops the connection.
    fn answer(&self, request: &Request) -> impl Future<Output = Option<Response>> + Send;
}

/// Dropping it closes every port and connection.
pub struct Listeners {
    runtime: Option<Runtime>,
    pub traffic: Traffic,
}

impl Listeners {
    pub fn new() -> Self {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().expect("a runtime starts");
        Self { runtime: Some(runtime), traffic: Traffic::default() }
    }

    /// Returns a socket on a free port, and its URL.
    pub fn bind() -> (TcpListener, String) {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port is free");
        socket.set_nonblocking(true).expect("the socket is open");
        let url = format!("http://{}", socket.local_addr().expect("the socket is bound"));
        (socket, url)
    }

    pub fn serve(&self, socket: TcpListener, backend: impl Backend) {
        let traffic = self.traffic.clone();
        let runtime = self.runtime.as_ref().expect("only drop takes the runtime");
        runtime.spawn(async move {
            let socket = tokio::net::TcpListener::from_std(socket).expect("the socket is open");
            loop {
                let Ok((stream, _)) = socket.accept().await else { continue };
                let _ = stream.set_nodelay(true);
                let (traffic, backend) = (traffic.clone(), backend.clone());
                let service = service_fn(move |it| exchange(traffic.clone(), backend.clone(), it));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
    }
}

impl Drop for Listeners {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// An error makes hyper close the connection without a word.
async fn exchange(
    traffic: Traffic,
    backend: impl Backend,
    request: http::Request<Incoming>,
) -> io::Result<http::Response<Body>> {
    let (head, body) = request.into_parts();
    let Some(service) = backend.service_at(&head.uri) else {
        let mut refusal = http::Response::new(Body::from("not one of the cloud's endpoints"));
        *refusal.status_mut() = StatusCode::FORBIDDEN;
        return Ok(refusal);
    };
    let body = axum::body::to_bytes(Body::new(body), usize::MAX).await.map_err(io::Error::other)?;
    // In a task of its own, because a service finishes its work even if the client has gone.
    match tokio::spawn(traffic.carry(Request::new(service, head, body), backend)).await? {
        Ending::Whole(response) => Ok(response.map(Body::from)),
        Ending::Half(response) => Ok(truncated(response)),
        Ending::Disconnect => Err(io::ErrorKind::ConnectionAborted.into()),
        Ending::Hang => std::future::pending().await,
    }
}

fn truncated(response: Response) -> http::Response<Body> {
    let (mut head, body) = response.into_parts();
    head.headers.insert("content-length", body.len().into());
    let half = stream::iter([Ok(body.slice(..body.len() / 2))]);
    let failure = stream::once(async {
        // Lets hyper send what it has.
        tokio::task::yield_now().await;
        Err(io::Error::from(io::ErrorKind::ConnectionAborted))
    });
    http::Response::from_parts(head, Body::from_stream(half.chain(failure)))
}
