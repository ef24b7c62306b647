//! A host that connects to Services. Its sockets are made in its own network namespace.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsFd;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use futures::future::join_all;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use socket2::{Domain, Socket, Type};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream, UdpSocket};
use tokio::time::{sleep, timeout};

use crate::{Server, eventually};

/// How long a request that should succeed may take on a busy machine.
const PATIENT: Duration = Duration::from_secs(15);
/// How long one that should fail is given. It covers a second SYN.
const BRIEF: Duration = Duration::from_secs(3);
/// Enough that a fault in one of three nodes goes unseen less than once in a million runs.
const SAMPLE: u32 = 40;
const PACE: Duration = Duration::from_millis(25);

#[derive(Clone, Debug)]
pub struct Client {
    namespace: String,
    ipv4: Ipv4Addr,
    ipv6: Ipv6Addr,
    speaks_udp: bool,
}

/// What a pod of `pods.yaml` said.
#[derive(Clone, Debug)]
pub struct Answer {
    pub node: String,
    /// Where the pod saw the connection come from.
    pub peer: IpAddr,
    /// The request's head as it reached the pod, with any PROXY line.
    pub head: String,
}

impl Client {
    /// Ranges that admit [`Self::outside`] and not [`Self::stranger`].
    pub const OUTSIDE_RANGES: [&str; 2] = ["192.0.2.0/25", "2001:db8:a::100/128"];

    /// A host beyond the external network.
    pub fn outside() -> Self {
        Self::beyond(100, 0x100)
    }

    /// The same host, from other addresses.
    pub fn stranger() -> Self {
        Self::beyond(200, 0x200)
    }

    fn beyond(ipv4: u8, ipv6: u16) -> Self {
        Self {
            namespace: "outside".into(),
            ipv4: Ipv4Addr::new(192, 0, 2, ipv4),
            ipv6: Ipv6Addr::new(0x2001, 0xdb8, 0xa, 0, 0, 0, 0, ipv6),
            speaks_udp: false,
        }
    }

    pub fn on(server: &Server) -> Self {
        Self {
            namespace: format!("{}-{}", server.name, &server.id[..8]),
            ipv4: Ipv4Addr::UNSPECIFIED,
            ipv6: Ipv6Addr::UNSPECIFIED,
            speaks_udp: false,
        }
    }

    pub fn over_udp(self) -> Self {
        Self { speaks_udp: true, ..self }
    }

    /// The address that it connects to `target` from.
    pub fn address_for(&self, target: SocketAddr) -> IpAddr {
        if target.is_ipv4() { self.ipv4.into() } else { self.ipv6.into() }
    }

    /// Waits until every one of many new connections is answered, and then requires it again.
    #[track_caller]
    pub fn is_served(&self, target: SocketAddr) -> impl Future<Output = Vec<Answer>> {
        let caller = std::panic::Location::caller();
        async move {
            eventually(&format!("{target} to serve {} ({caller})", self.namespace), async || {
                self.request(target, BRIEF).await.map_err(|error| error.to_string())?;
                all_answered(self.sample(target, BRIEF).await)
            })
            .await;
            let answers = all_answered(self.sample(target, PATIENT).await);
            answers.unwrap_or_else(|failures| panic!("{caller}: {target}: {failures}"))
        }
    }

    /// Requires that none of many new connections is answered.
    #[track_caller]
    pub fn gets_nothing(&self, target: SocketAddr) -> impl Future<Output = ()> {
        let caller = std::panic::Location::caller();
        async move {
            let answered = self.answered(target).await;
            assert_eq!(answered, 0, "{caller}: {target} answered {}", self.address_for(target));
        }
    }

    /// Waits until [`Self::gets_nothing`] holds.
    #[track_caller]
    pub fn comes_to_get_nothing(&self, target: SocketAddr) -> impl Future<Output = ()> {
        let caller = std::panic::Location::caller();
        async move {
            let what = format!("{target} to stop answering ({caller})");
            eventually(&what, async || self.answered(target).await == 0).await;
        }
    }

    /// How many of many new connections are answered now.
    pub async fn answered(&self, target: SocketAddr) -> usize {
        self.sample(target, BRIEF).await.iter().flatten().count()
    }

    async fn sample(&self, target: SocketAddr, limit: Duration) -> Vec<io::Result<Answer>> {
        join_all((0..SAMPLE).map(async |index| {
            sleep(PACE * index).await;
            self.request(target, limit).await
        }))
        .await
    }

    pub(super) async fn request(&self, target: SocketAddr, limit: Duration) -> io::Result<Answer> {
        let exchange = async {
            if self.speaks_udp { self.exchange_udp(target).await } else { self.get(target).await }
        };
        Answer::parse(&timeout(limit, exchange).await??)
    }

    async fn get(&self, target: SocketAddr) -> io::Result<String> {
        let mut stream = self.connect(target).await?;
        stream.write_all(b"GET / HTTP/1.0\r\nHost: web\r\n\r\n").await?;
        let mut response = String::new();
        stream.read_to_string(&mut response).await?;
        Ok(response.split_once("\r\n\r\n").map_or(&*response, |(_, body)| body).to_owned())
    }

    /// Asks for the TXT record `node`, and again while no answer comes, as a resolver does.
    async fn exchange_udp(&self, target: SocketAddr) -> io::Result<String> {
        const QUERY: &[u8] = b"\0\x01\0\0\0\x01\0\0\0\0\0\0\x04node\0\0\x10\0\x01";
        // The answer repeats the query, and then has the record's header and the text's length.
        const TEXT: usize = QUERY.len() + 13;
        let socket = UdpSocket::from_std(self.socket(target, Type::DGRAM).into())?;
        socket.connect(target).await?;
        let mut buffer = [0; 512];
        loop {
            socket.send(QUERY).await?;
            if let Ok(length) = timeout(Duration::from_secs(1), socket.recv(&mut buffer)).await {
                let text = buffer.get(TEXT..length?).unwrap_or_default();
                return Ok(format!("{}\n", String::from_utf8_lossy(text)));
            }
        }
    }

    /// Opens a connection to a Service's echo port.
    pub async fn hold(&self, target: SocketAddr) -> Connection {
        let opened = self.try_hold(target).await;
        opened.unwrap_or_else(|error| panic!("connecting to {target}: {error}"))
    }

    pub(super) async fn try_hold(&self, target: SocketAddr) -> io::Result<Connection> {
        let open = async {
            let mut stream = BufReader::new(self.connect(target).await?);
            let mut greeting = String::new();
            stream.read_line(&mut greeting).await?;
            io::Result::Ok(Connection { node: Answer::parse(&greeting)?.node, stream })
        };
        timeout(PATIENT, open).await?
    }

    async fn connect(&self, target: SocketAddr) -> io::Result<TcpStream> {
        TcpSocket::from_std_stream(self.socket(target, Type::STREAM).into()).connect(target).await
    }

    /// A failure here is the test's own, and must not count as a refusal.
    fn socket(&self, target: SocketAddr, kind: Type) -> Socket {
        let make = || {
            let namespace = File::open(format!("/run/netns/{}", self.namespace))?;
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
            let socket = Socket::new(Domain::for_address(target), kind, None)?;
            socket.set_nonblocking(true)?;
            let bind = |port| socket.bind(&SocketAddr::new(self.address_for(target), port).into());
            // Other tests' processes hold long runs of ports.
            let is_taken = |it: &io::Result<_>| {
                it.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::AddrInUse)
            };
            let mut attempts = (0..u16::MAX).map(|_| bind(fresh_port()));
            attempts.find(|it| !is_taken(it)).expect("a free port")?;
            io::Result::Ok(socket)
        };
        // Only the thread moves, and a socket stays in the namespace that it was made in.
        let made = std::thread::scope(|scope| scope.spawn(make).join()).expect("a thread");
        made.unwrap_or_else(|error| panic!("making a socket on {}: {error}", self.namespace))
    }
}

/// A switch remembers where it sent a connection, also one that went nowhere. A later one from the
/// same port would follow it, and the kernel's own choice repeats too soon.
fn fresh_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(fastrand::u16(..)));
    loop {
        if let port @ 1024.. = NEXT.fetch_add(1, Ordering::Relaxed) {
            return port;
        }
    }
}

fn all_answered(outcomes: Vec<io::Result<Answer>>) -> Result<Vec<Answer>, String> {
    let errors = || outcomes.iter().filter_map(|it| Some(it.as_ref().err()?.to_string()));
    match errors().count() {
        0 => Ok(outcomes.into_iter().flatten().collect()),
        failed => Err(format!("{failed} of {SAMPLE} failed: {:?}", BTreeSet::from_iter(errors()))),
    }
}

impl Answer {
    pub(super) fn parse(text: &str) -> io::Result<Self> {
        let parse = || {
            let (first, head) = text.split_once('\n')?;
            let (node, peer) = first.split_once(' ')?;
            let peer: IpAddr = peer.trim_matches(['[', ']']).parse().ok()?;
            Some(Self { node: node.into(), peer: peer.to_canonical(), head: head.into() })
        };
        parse().ok_or_else(|| io::Error::other(format!("no pod's answer: {text:?}")))
    }

    /// The nodes whose pods gave these.
    pub fn nodes(answers: &[Self]) -> Vec<&str> {
        BTreeSet::from_iter(answers.iter().map(|it| it.node.as_str())).into_iter().collect()
    }
}

/// A long-lived connection.
pub struct Connection {
    pub node: String,
    stream: BufReader<TcpStream>,
}

impl Connection {
    pub async fn is_alive(&mut self) -> bool {
        let echo = async {
            self.stream.write_u8(b'x').await?;
            self.stream.read_u8().await
        };
        matches!(timeout(PATIENT, echo).await, Ok(Ok(b'x')))
    }
}
