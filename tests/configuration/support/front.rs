//! A TLS terminator on loopback, in front of one of the lab's services.

use std::{
    io,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use connection::tls::{ServerVerifier, client_config};
use harness::Port;
use rustls::{RootCertStore, ServerConfig, pki_types::PrivateKeyDer, server::WebPkiClientVerifier};
use tokio::{
    io::{AsyncWriteExt, copy, copy_bidirectional, sink},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use url::Url;

use super::{Authority, Identity};

pub struct Front {
    port: Port,
    service: Url,
    handshakes: Arc<AtomicUsize>,
    server: JoinSet<()>,
}

impl Front {
    /// Refuses connections until [`Self::serve`].
    pub fn closed(service: &str) -> Self {
        Self {
            port: Port::reserve(),
            service: service.parse().unwrap(),
            handshakes: Arc::default(),
            server: JoinSet::new(),
        }
    }

    pub async fn start(service: &str, identity: &Identity) -> Self {
        let mut front = Self::closed(service);
        front.serve(identity, None).await;
        front
    }

    /// Starts over as `identity`. With `clients`, it demands a certificate of that authority.
    pub async fn serve(&mut self, identity: &Identity, clients: Option<&Authority>) {
        self.server.shutdown().await;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port.number())).await.unwrap();
        let service = self.service.clone();
        let (acceptor, handshakes) = (acceptor(identity, clients), self.handshakes.clone());
        self.server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(
                    client,
                    acceptor.clone(),
                    service.clone(),
                    handshakes.clone(),
                ));
            }
        });
    }

    /// In place of the service's own URL.
    pub fn url(&self) -> String {
        format!("https://{}{}", self.address(), self.service.path())
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port.number())
    }

    /// How many have succeeded.
    pub fn handshakes(&self) -> usize {
        self.handshakes.load(Ordering::Relaxed)
    }
}

fn acceptor(identity: &Identity, clients: Option<&Authority>) -> TlsAcceptor {
    let provider = Arc::new(connection::tls::provider());
    let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |authority| {
        let mut roots = RootCertStore::empty();
        roots.add(authority.certificate().der().clone()).unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
    });
    let chain = vec![identity.certificate.der().clone()];
    let key = PrivateKeyDer::Pkcs8(identity.key.serialize_der().into());
    let config =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_client_cert_verifier(verifier);
    Arc::new(config.with_single_cert(chain, key).unwrap()).into()
}

async fn relay(
    client: TcpStream,
    acceptor: TlsAcceptor,
    service: Url,
    handshakes: Arc<AtomicUsize>,
) -> io::Result<()> {
    match acceptor.accept(client).into_fallible().await {
        Ok(mut client) => {
            handshakes.fetch_add(1, Ordering::Relaxed);
            let mut back =
                TcpStream::connect((Ipv4Addr::LOCALHOST, service.port().unwrap())).await?;
            if service.scheme() == "https" {
                let tls = TlsConnector::from(Arc::new(
                    client_config(ServerVerifier::Anyone, None).unwrap(),
                ));
                let mut back = tls.connect(Ipv4Addr::LOCALHOST.into(), back).await?;
                copy_bidirectional(&mut client, &mut back).await?;
            } else {
                copy_bidirectional(&mut client, &mut back).await?;
            }
        }
        // Closing with the request unread would send a reset, which can overtake the alert.
        Err((_, mut client)) => {
            client.shutdown().await?;
            copy(&mut client, &mut sink()).await?;
        }
    }
    Ok(())
}
