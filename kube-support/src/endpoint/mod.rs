//! The HTTPS endpoint: health for the kubelet, metrics for those whom the cluster admits.

mod access;
mod certificate;
mod routes;
mod tls;

use std::{
    collections::VecDeque,
    convert::Infallible,
    io,
    net::{Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::registry::Registry;
use socket2::{Domain, Socket, Type};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

pub use self::routes::Probes;
use self::routes::Routes;
use crate::{client::Cluster, flags::EndpointFlags};

const MAX_CONNECTIONS: usize = 128;
/// Room for the largest bearer tokens in use.
const MAX_HEAD_BYTES: usize = 32 << 10;
/// For the TLS handshake, and again for the request's head.
const CALLER_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECTION_LIFETIME: Duration = Duration::from_secs(30);

pub struct Endpoint {
    listener: TcpListener,
    tls: TlsAcceptor,
    routes: Arc<Routes>,
}

impl Endpoint {
    /// With port 0 there is none.
    pub fn bind(
        flags: &EndpointFlags,
        cluster: &Cluster,
        registry: Registry,
        probes: impl Probes,
    ) -> anyhow::Result<Option<Self>> {
        if flags.secure_port == 0 {
            return Ok(None);
        }
        let tls = tls::acceptor(flags)?;
        let access = access::Authorizer::new(flags, cluster)?;
        let address = SocketAddr::new(flags.bind_address, flags.secure_port);
        let listener = listen(address).with_context(|| {
            format!("can't listen on {address}; check --bind-address and --secure-port")
        })?;
        tracing::info!(%address, "serving health and metrics");
        Ok(Some(Self {
            listener,
            tls,
            routes: Arc::new(Routes { access, registry, probes: Box::new(probes) }),
        }))
    }

    pub async fn serve(self) -> Infallible {
        let mut connections = VecDeque::<JoinHandle<()>>::new();
        loop {
            let stream = match self.listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!("can't accept a connection: {error}");
                    sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            connections.retain(|connection| !connection.is_finished());
            // The oldest goes, not the newest: idle callers must not lock the kubelet's probe out.
            if connections.len() >= MAX_CONNECTIONS
                && let Some(oldest) = connections.pop_front()
            {
                oldest.abort();
            }
            let exchange = exchange(stream, self.tls.clone(), self.routes.clone());
            connections.push_back(tokio::spawn(async {
                if let Ok(Err(error)) = timeout(CONNECTION_LIFETIME, exchange).await {
                    tracing::debug!("a connection to the endpoint failed: {error:#}");
                }
            }));
        }
    }
}

/// Answers one request and closes. No request body is ever read.
async fn exchange(stream: TcpStream, tls: TlsAcceptor, routes: Arc<Routes>) -> anyhow::Result<()> {
    let stream = timeout(CALLER_TIMEOUT, tls.accept(stream)).await??;
    let certificates = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
    let (routes, certificates) = (&routes, &certificates);
    let service = service_fn(|request: http::Request<_>| async move {
        let (head, _) = request.into_parts();
        Ok::<_, Infallible>(routes.respond(&head, certificates).await)
    });
    http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(MAX_HEAD_BYTES)
        .timer(TokioTimer::new())
        .header_read_timeout(CALLER_TIMEOUT)
        .serve_connection(TokioIo::new(stream), service)
        .await?;
    Ok(())
}

/// As in Go, an unspecified address means both families, which IPv6 clusters' probes rely on.
fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    if address.ip().is_unspecified()
        && let Ok(listener) = listen_on((Ipv6Addr::UNSPECIFIED, address.port()).into())
    {
        return Ok(listener);
    }
    listen_on(address)
}

fn listen_on(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    TcpListener::from_std(socket.into())
}
