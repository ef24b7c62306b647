//! Finds nodes' servers: one by one when few are wanted, and in the project's list when many are.
//!
//! Nova ignores a filter by ID from anyone but an administrator, so there is nothing in between.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use futures::{StreamExt, stream};
use openstack_client::{
    Cloud, Error, ServerId,
    compute::{Nova, Server},
};
use parking_lot::Mutex;

use super::identity::{NameAndUuid, NodeIdentity, Unmatched, short};
use crate::cluster::Node;

/// Nova's default page size.
const PAGE: usize = 1000;
/// A page costs Nova about as much as this many single reads.
const READS_PER_PAGE: usize = 5;
const READS_AT_ONCE: usize = 8;
/// After this many failed reads, the rest of a batch isn't tried. A cell that is down would
/// otherwise cost a request for each of its servers in every pass.
const MAX_FAILURES: usize = 4;
/// The most single reads that stand in for a list that fails. The next batch goes on from there.
const MAX_FALLBACK_READS: usize = 100;

pub(super) struct ServerFinder {
    nova: Nova,
    /// As of the last listing.
    project_size: AtomicUsize,
}

/// What one call of [`ServerFinder::find`] knows.
struct ServerLookup<'a> {
    nova: &'a Nova,
    listing: Option<ServerIndex<'a>>,
    /// Why there is no listing, if one was asked for.
    list_failure: Option<Error>,
    reads: AtomicUsize,
    /// The servers and the names that nodes of the cluster have.
    linked: HashSet<ServerId>,
    node_names: HashSet<&'a str>,
    failures: Mutex<Vec<Error>>,
}

struct ServerIndex<'a> {
    by_id: HashMap<&'a ServerId, &'a Server>,
    by_short_name: HashMap<String, Vec<&'a Server>>,
}

impl ServerFinder {
    pub fn new(cloud: &Cloud) -> Self {
        Self { nova: cloud.compute(), project_size: AtomicUsize::new(0) }
    }

    /// A result for each of `wanted`, in order. `cluster` is every node.
    pub async fn find(
        &self,
        wanted: &[NodeIdentity],
        cluster: &[Arc<Node>],
    ) -> Vec<Result<Server, Unmatched>> {
        let pages = self.project_size.load(Relaxed) / PAGE + 1;
        let (mut servers, mut list_failure) = (None, None);
        if wanted.len() >= pages * READS_PER_PAGE {
            match self.list().await {
                Ok(listed) => servers = Some(listed),
                // One server that Nova can't describe is enough to fail every list.
                Err(error) => list_failure = Some(error),
            }
        }
        let guesses =
            wanted.iter().any(|identity| matches!(identity, NodeIdentity::NameAndUuid(_)));
        let cluster = if guesses { cluster } else { &[] };
        let search = ServerLookup {
            nova: &self.nova,
            listing: servers.as_deref().map(ServerIndex::new),
            list_failure,
            reads: AtomicUsize::new(0),
            linked: cluster.iter().filter_map(|node| node.server_id()).collect(),
            node_names: cluster.iter().map(|node| node.name()).collect(),
            failures: Mutex::default(),
        };

        // In a random order, so that servers which always fail can't always crowd others out.
        let mut order: Vec<_> = (0..wanted.len()).collect();
        fastrand::shuffle(&mut order);
        let search = &search;
        let lookups =
            stream::iter(order).map(|at| async move { (at, search.find(&wanted[at]).await) });
        let mut found: Vec<_> = lookups.buffer_unordered(READS_AT_ONCE).collect().await;
        found.sort_unstable_by_key(|(at, _)| *at);
        found.into_iter().map(|(_, server)| server).collect()
    }

    /// Whether Nova shows any of `servers`. The likeliest should come first.
    pub async fn shows_any(&self, servers: &[ServerId]) -> Result<bool, Error> {
        let (first, rest) = servers.split_at(servers.len().min(READS_PER_PAGE));
        let mut outcome = Ok(false);
        for id in first {
            match self.nova.server(id).await {
                Ok(Some(_)) => return Ok(true),
                Ok(None) => {}
                Err(error) => outcome = Err(error),
            }
        }
        let rest: HashSet<_> = rest.iter().collect();
        if !rest.is_empty() && self.list().await?.iter().any(|server| rest.contains(&server.id)) {
            return Ok(true);
        }
        outcome
    }

    async fn list(&self) -> Result<Vec<Server>, Error> {
        let servers = self.nova.servers().await?;
        self.project_size.store(servers.len(), Relaxed);
        Ok(servers)
    }
}

impl<'a> ServerIndex<'a> {
    fn new(servers: &'a [Server]) -> Self {
        let mut by_short_name = HashMap::<_, Vec<_>>::new();
        for server in servers {
            by_short_name.entry(short(&server.name).to_lowercase()).or_default().push(server);
        }
        Self { by_id: servers.iter().map(|server| (&server.id, server)).collect(), by_short_name }
    }

    fn named_like(&self, name: &str) -> &[&'a Server] {
        self.by_short_name.get(&short(name).to_lowercase()).map_or(&[], Vec::as_slice)
    }
}

impl ServerLookup<'_> {
    async fn find(&self, identity: &NodeIdentity) -> Result<Server, Unmatched> {
        match identity {
            NodeIdentity::Server(id) => self.by_id(id).await?.ok_or(Unmatched::Missing(id.clone())),
            NodeIdentity::NameAndUuid(name_and_uuid) => self.by_name_or_uuid(name_and_uuid).await,
            // Most guesses are wrong, so reading each would cost the requests that the listing
            // saved.
            NodeIdentity::Guess(id) if self.listing.is_some() => {
                self.listed(id).cloned().ok_or(Unmatched::NotHere)
            }
            NodeIdentity::Guess(id) => self.by_id(id).await?.ok_or(Unmatched::NotHere),
        }
    }

    fn listed(&self, id: &ServerId) -> Option<&Server> {
        self.listing.as_ref()?.by_id.get(id).copied()
    }

    /// A list leaves out unreachable cells, so only Nova's answer about one server means "none".
    async fn by_id(&self, id: &ServerId) -> Result<Option<Server>, Error> {
        if let Some(server) = self.listed(id) {
            return Ok(Some(server.clone()));
        }
        self.read_within_limits(self.nova.server(id)).await
    }

    /// Sends a request about one node, unless the batch has had its share of failures or reads.
    async fn read_within_limits<T>(
        &self,
        read: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        if let Some(error) = self.failures.lock().get(MAX_FAILURES - 1) {
            return Err(error.clone());
        }
        if let Some(error) = &self.list_failure
            && self.reads.fetch_add(1, Relaxed) >= MAX_FALLBACK_READS
        {
            return Err(error.clone());
        }
        read.await.inspect_err(|error| self.failures.lock().push(error.clone()))
    }

    async fn by_name_or_uuid(&self, name_and_uuid: &NameAndUuid) -> Result<Server, Unmatched> {
        let listed = self.listing.as_ref().map(|listing| listing.named_like(&name_and_uuid.name));
        if let Some(uuid) = &name_and_uuid.system_uuid {
            // A bare-metal node's UUID is no server ID, so a listed server of the same name saves a
            // request. A new node's UUID is still read first, since a provider ID can't be changed.
            let same_name = if name_and_uuid.awaits_initialization { None } else { listed };
            let same_name = same_name.and_then(|servers| name_and_uuid.same_name(servers).ok());
            if let Some(server) = self.listed(uuid).or(same_name) {
                return Ok(server.clone());
            }
            if let Some(server) = self.by_id(uuid).await? {
                return Ok(server);
            }
        }
        let is_another_nodes = |server: &Server| {
            self.linked.contains(&server.id) || self.node_names.contains(server.name.as_str())
        };
        match listed {
            Some(servers) => name_and_uuid.choose(servers, is_another_nodes).cloned(),
            None => {
                let read = self.nova.servers_with_host_name(short(&name_and_uuid.name));
                let servers = self.read_within_limits(read).await?;
                name_and_uuid.choose(&Vec::from_iter(&servers), is_another_nodes).cloned()
            }
        }
    }
}
