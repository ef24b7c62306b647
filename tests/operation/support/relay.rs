//! A piece of network in front of one of the test's loopback servers, which the test can break.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::{JoinHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;
use url::Url;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Up,
    /// Connections stay open and carry nothing, as when packets are dropped.
    Silent,
    /// Connections are closed at once.
    Down,
}

pub struct Relay {
    url: Url,
    link: watch::Sender<Link>,
    task: JoinHandle<()>,
}

impl Relay {
    pub async fn to(target: &str) -> Self {
        Self::start(target, 0, None).await
    }

    pub async fn on_port(port: u16, target: &str) -> Self {
        Self::start(target, port, None).await
    }

    /// Puts HTTPS in front of a plain HTTP server.
    pub async fn with_tls(target: &str, tls: TlsAcceptor) -> Self {
        Self::start(target, 0, Some(tls)).await
    }

    async fn start(target: &str, port: u16, tls: Option<TlsAcceptor>) -> Self {
        let mut url = Url::parse(target).unwrap();
        let target = SocketAddr::from((Ipv4Addr::LOCALHOST, url.port().unwrap()));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        if tls.is_some() {
            url.set_scheme("https").unwrap();
        }
        let (link, state) = watch::channel(Link::Up);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((caller, _)) = listener.accept().await {
                connections.spawn(carry(caller, target, tls.clone(), state.clone()));
            }
        });
        Self { url, link, task }
    }

    /// The target's URL, with the relay's port.
    pub fn url(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn carry(
    mut caller: TcpStream,
    target: SocketAddr,
    tls: Option<TlsAcceptor>,
    mut link: watch::Receiver<Link>,
) {
    let forward = async {
        let mut server = TcpStream::connect(target).await?;
        match tls {
            Some(tls) => copy_bidirectional(&mut tls.accept(&mut caller).await?, &mut server).await,
            None => copy_bidirectional(&mut caller, &mut server).await,
        }
    };
    tokio::select! {
        biased;
        _ = link.wait_for(|link| *link != Link::Up) => {}
        _ = forward => return,
    }
    let _ = link.wait_for(|link| *link != Link::Silent).await;
}
