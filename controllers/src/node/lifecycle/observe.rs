//! The state of the servers of nodes that are not Ready, over successive checks.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use kube_support::Uid;
use openstack_client::{
    Result, ServerId,
    compute::{Power, Server},
};
use tokio::time::Instant;

use super::plan::{Missing, ServerState, label_to_prove, needs_evidence, other_server};
use crate::{
    cluster::{ConditionStatus, Node, REGION_LABEL, UNINITIALIZED_TAINT},
    node::{
        NodeIdentity, Partition, Unmatched,
        partition::{Region, RegionBatch, RegionRole},
    },
};

pub(super) struct Observer {
    partition: Partition,
    /// Losing this to a restart only delays a taint or a deletion.
    previous: HashMap<Uid, LastCheck>,
}

#[derive(Clone, Copy)]
enum LastCheck {
    ShutDownSince(Instant),
    Missing,
}

pub(super) struct Observation {
    pub node: Arc<Node>,
    pub server: Result<ServerState>,
}

impl Observer {
    pub fn new(partition: Partition) -> Self {
        Self { partition, previous: HashMap::new() }
    }

    /// Checks the partition's nodes in `cluster` that are not Ready and that are `due`.
    pub async fn check(
        &mut self,
        cluster: &[Arc<Node>],
        due: impl Fn(&Node) -> bool,
    ) -> Vec<Observation> {
        let batch: Vec<_> = (cluster.iter())
            .filter(|node| node.ready != ConditionStatus::True && due(node))
            .filter(|node| node.provider_id.is_some() || !node.has_taint(UNINITIALIZED_TAINT))
            .filter_map(|node| Some((node.clone(), self.partition.identify(node).ok()?)))
            .collect();
        let mut judged = Vec::with_capacity(batch.len());
        for found_in in self.partition.find(batch, cluster).await {
            judged.extend(self.observe_batch(found_in, cluster).await);
        }
        self.previous = (judged.iter())
            .filter_map(|(seen, last_check)| Some((seen.node.meta.uid.clone(), (*last_check)?)))
            .collect();
        judged.into_iter().map(|(seen, _)| seen).collect()
    }

    async fn observe_batch(
        &self,
        RegionBatch { region, nodes, servers: found }: RegionBatch<'_>,
        cluster: &[Arc<Node>],
    ) -> Vec<(Observation, Option<LastCheck>)> {
        let name = region.cloud.region();
        let nodes: Vec<_> = nodes.into_iter().map(|(node, _)| node).collect();
        let found_by_id: Vec<_> = (nodes.iter().zip(&found))
            .filter(|(node, server)| node.provider_id.is_some() && server.is_ok())
            .map(|(node, _)| &**node)
            .collect();
        let mut evidence = HashMap::new();
        for (node, server) in nodes.iter().zip(&found) {
            if matches!(server, Err(Unmatched::Missing(_)))
                && needs_evidence(node, name)
                && let Entry::Vacant(entry) = evidence.entry(label_to_prove(node, name))
            {
                let label = *entry.key();
                entry.insert(sees_another_node(region, label, &found_by_id, cluster).await);
            }
        }

        let mut hosts = actual_servers(region, &nodes, &found).await;

        let mut observations = Vec::with_capacity(nodes.len());
        for (node, server) in nodes.iter().cloned().zip(found) {
            let before = self.previous.get(&node.meta.uid).copied();
            let shut_down_since = match before {
                Some(LastCheck::ShutDownSince(since)) => Some(since),
                _ => None,
            };
            let (last_check, server) = match server {
                Ok(server) if server.power() == Power::ShutDown => {
                    let since =
                        server.task.is_none().then(|| shut_down_since.unwrap_or(Instant::now()));
                    let settled_for = since.map(|since| since.elapsed());
                    (since.map(LastCheck::ShutDownSince), Ok(ServerState::ShutDown { settled_for }))
                }
                Err(Unmatched::Missing(server)) => {
                    let nova_shows_other_nodes = match needs_evidence(&node, name) {
                        true => evidence.get(&label_to_prove(&node, name)).cloned(),
                        false => None,
                    };
                    let missing = region.cloud.project().await.and_then(|project| {
                        Ok(ServerState::Missing(Missing {
                            server,
                            project,
                            twice: matches!(before, Some(LastCheck::Missing)),
                            region: name.map(str::to_owned),
                            among_several: region.role != RegionRole::Only,
                            nova_shows_other_nodes: nova_shows_other_nodes.unwrap_or(Ok(false))?,
                            runs_on: hosts.remove(&node.meta.uid).transpose()?,
                        }))
                    });
                    (Some(LastCheck::Missing), missing)
                }
                // A failed check doesn't restart the clock: the node stayed not Ready throughout.
                Err(Unmatched::Cloud(error)) => {
                    (shut_down_since.map(LastCheck::ShutDownSince), Err(error))
                }
                // A name that matches nothing proves nothing.
                Ok(_)
                | Err(
                    Unmatched::NoSuchName(_) | Unmatched::Ambiguous { .. } | Unmatched::NotHere,
                ) => (None, Ok(ServerState::MayBeUp)),
            };
            observations.push((Observation { node, server }, last_check));
        }
        observations
    }
}

/// The servers that nodes run on although those of their provider IDs are missing.
async fn actual_servers(
    region: &Region,
    nodes: &[Arc<Node>],
    found: &[Result<Server, Unmatched>],
) -> HashMap<Uid, Result<ServerId>> {
    let guess = |(node, server): (&Arc<Node>, &Result<Server, Unmatched>)| match server {
        Err(Unmatched::Missing(id)) => {
            Some((node.meta.uid.clone(), NodeIdentity::Guess(other_server(node, id)?)))
        }
        _ => None,
    };
    let (uids, guesses): (Vec<_>, Vec<_>) = nodes.iter().zip(found).filter_map(guess).unzip();
    let hosts = uids.into_iter().zip(region.server_finder.find(&guesses, &[]).await);
    let hosts = hosts.filter_map(|(uid, host)| match host {
        Ok(server) => Some((uid, Ok(server.id))),
        Err(Unmatched::Cloud(error)) => Some((uid, Err(error))),
        Err(_) => None,
    });
    hosts.collect()
}

/// Whether Nova shows the server of another node. With `label`, that node must have this region
/// label.
async fn sees_another_node(
    region: &Region,
    label: Option<&str>,
    just_seen: &[&Node],
    cluster: &[Arc<Node>],
) -> Result<bool> {
    let counts = |node: &Node| label.is_none() || node.labels.get(REGION_LABEL) == label;
    if just_seen.iter().any(|node| counts(node)) {
        return Ok(true);
    }
    let ready = cluster.iter().filter(|node| node.ready == ConditionStatus::True && counts(node));
    let servers = ready.filter_map(|node| match NodeIdentity::of(node, region.cloud.region()) {
        Ok(NodeIdentity::Server(id)) => Some(id),
        _ => None,
    });
    region.server_finder.shows_any(&servers.collect::<Vec<_>>()).await
}
