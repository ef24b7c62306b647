//! A forward proxy that listens on, and reaches, only loopback.

use std::{collections::BTreeSet, io, net::SocketAddr, sync::Arc};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use url::{Position, Url};

/// Each host and port that was asked for, with the login that came along.
type Targets = Arc<Mutex<BTreeSet<(String, Option<String>)>>>;

pub struct Proxy {
    address: SocketAddr,
    targets: Targets,
    _server: JoinSet<()>,
}

impl Proxy {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, targets) = (listener.local_addr().unwrap(), Targets::default());
        let (mut server, seen) = (JoinSet::new(), targets.clone());
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, seen.clone()));
            }
        });
        Self { address, targets, _server: server }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Whether anything went through it to the host and port of `url`.
    pub fn has_reached(&self, url: &str) -> bool {
        let url = Url::parse(url).unwrap();
        self.targets.lock().iter().any(|(target, _)| target == url.authority())
    }

    pub fn logins(&self) -> BTreeSet<Option<String>> {
        self.targets.lock().iter().map(|(_, login)| login.clone()).collect()
    }
}

/// One tunnel, or one plain request.
async fn relay(client: TcpStream, targets: Targets) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if client.read_line(&mut head).await? == 0 {
            return Ok(());
        }
    }
    let [method, target, rest] = head.splitn(3, ' ').collect::<Vec<_>>().try_into().unwrap();
    let url = (method != "CONNECT").then(|| Url::parse(target).unwrap());
    let authority = url.as_ref().map_or(target, Url::authority);
    let address: SocketAddr = authority.parse().unwrap();
    assert!(address.ip().is_loopback(), "asked for {address}");
    let login = (rest.lines().filter_map(|line| line.split_once(": Basic ")))
        .find(|(name, _)| name.eq_ignore_ascii_case("proxy-authorization"))
        .map(|(_, login)| String::from_utf8(BASE64_STANDARD.decode(login).unwrap()).unwrap());
    targets.lock().insert((authority.to_owned(), login));

    let mut service = TcpStream::connect(address).await?;
    match &url {
        None => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?,
        Some(url) => {
            let (path, headers) = (&url[Position::BeforePath..], rest.trim_end());
            let head = format!("{method} {path} {headers}\r\nConnection: close\r\n\r\n");
            service.write_all(head.as_bytes()).await?;
        }
    }
    copy_bidirectional(&mut client, &mut service).await.map(drop)
}
