//! The state of the servers of nodes that are not Ready, over successive checks.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use openstack_client::{
    Result, ServerId,
    compute::{Power, Server},
};
use tokio::time::Instant;

use super::plan::{Missing, ServerState, label_to_prove, needs_evidence, other_server};
use crate::{
    cluster::{ConditionStatus, Node, REGION_LABEL, UNINITIALIZED_TAINT, Uid},
    node::{
        Identity, Lane, Unmatched,
        lane::{Rank, Share, Site},
    },
};

pub(super) struct Observer {
    lane: Lane,
    /// Losing this to a restart only delays a taint or a deletion.
    previous: HashMap<Uid, Sighting>,
}

#[derive(Clone, Copy)]
enum Sighting {
    ShutDownSince(Instant),
    Missing,
}

pub(super) struct Observation {
    pub node: Arc<Node>,
    pub server: Result<ServerState>,
}

impl Observer {
    pub fn new(lane: Lane) -> Self {
        Self { lane, previous: HashMap::new() }
    }

    /// Checks the lane's nodes in `cluster` that are not Ready and that are `due`.
    pub async fn check(
        &mut self,
        cluster: &[Arc<Node>],
        due: impl Fn(&Node) -> bool,
    ) -> Vec<Observation> {
        let batch: Vec<_> = (cluster.iter())
            .filter(|node| node.ready != ConditionStatus::True && due(node))
            .filter(|node| node.provider_id.is_some() || !node.has_taint(UNINITIALIZED_TAINT))
            .filter_map(|node| Some((node.clone(), self.lane.identify(node)?.ok()?)))
            .collect();
        let mut judged = Vec::with_capacity(batch.len());
        for share in self.lane.find(batch, cluster).await {
            judged.extend(self.judge(share, cluster).await);
        }
        self.previous = (judged.iter())
            .filter_map(|(seen, sighting)| Some((seen.node.meta.uid.clone(), (*sighting)?)))
            .collect();
        judged.into_iter().map(|(seen, _)| seen).collect()
    }

    async fn judge(
        &self,
        Share { site, nodes, servers: found }: Share<'_>,
        cluster: &[Arc<Node>],
    ) -> Vec<(Observation, Option<Sighting>)> {
        let region = site.cloud.region();
        let nodes: Vec<_> = nodes.into_iter().map(|(node, _)| node).collect();
        let found_by_id: Vec<_> = (nodes.iter().zip(&found))
            .filter(|(node, server)| node.provider_id.is_some() && server.is_ok())
            .map(|(node, _)| &**node)
            .collect();
        let mut evidence = HashMap::new();
        for (node, server) in nodes.iter().zip(&found) {
            if matches!(server, Err(Unmatched::Missing(_)))
                && needs_evidence(node, region)
                && let Entry::Vacant(entry) = evidence.entry(label_to_prove(node, region))
            {
                let label = *entry.key();
                entry.insert(sees_another_node(site, label, &found_by_id, cluster).await);
            }
        }

        let mut hosts = real_hosts(site, &nodes, &found).await;

        let mut observations = Vec::with_capacity(nodes.len());
        for (node, server) in nodes.iter().cloned().zip(found) {
            let before = self.previous.get(&node.meta.uid).copied();
            let shut_down_since = match before {
                Some(Sighting::ShutDownSince(since)) => Some(since),
                _ => None,
            };
            let (sighting, server) = match server {
                Ok(server) if server.power() == Power::ShutDown => {
                    let since =
                        server.task.is_none().then(|| shut_down_since.unwrap_or(Instant::now()));
                    let settled_for = since.map(|since| since.elapsed());
                    (since.map(Sighting::ShutDownSince), Ok(ServerState::ShutDown { settled_for }))
                }
                Err(Unmatched::Missing(server)) => {
                    let others_in_view = match needs_evidence(&node, region) {
                        true => evidence.get(&label_to_prove(&node, region)).cloned(),
                        false => None,
                    };
                    let missing = site.cloud.project().await.and_then(|project| {
                        Ok(ServerState::Missing(Missing {
                            server,
                            project,
                            twice: matches!(before, Some(Sighting::Missing)),
                            region: region.map(str::to_owned),
                            among_several: site.rank != Rank::Only,
                            others_in_view: others_in_view.unwrap_or(Ok(false))?,
                            runs_on: hosts.remove(&node.meta.uid).transpose()?,
                        }))
                    });
                    (Some(Sighting::Missing), missing)
                }
                // A failed check doesn't restart the clock: the node stayed not Ready throughout.
                Err(Unmatched::Cloud(error)) => {
                    (shut_down_since.map(Sighting::ShutDownSince), Err(error))
                }
                // A name that matches nothing proves nothing.
                Ok(_)
                | Err(
                    Unmatched::NoSuchName(_) | Unmatched::Ambiguous { .. } | Unmatched::NotHere,
                ) => (None, Ok(ServerState::MayBeUp)),
            };
            observations.push((Observation { node, server }, sighting));
        }
        observations
    }
}

/// The servers that nodes run on although those of their provider IDs are missing.
async fn real_hosts(
    site: &Site,
    nodes: &[Arc<Node>],
    found: &[Result<Server, Unmatched>],
) -> HashMap<Uid, Result<ServerId>> {
    let guess = |(node, server): (&Arc<Node>, &Result<Server, Unmatched>)| match server {
        Err(Unmatched::Missing(id)) => {
            Some((node.meta.uid.clone(), Identity::Guess(other_server(node, id)?)))
        }
        _ => None,
    };
    let (uids, guesses): (Vec<_>, Vec<_>) = nodes.iter().zip(found).filter_map(guess).unzip();
    let hosts = uids.into_iter().zip(site.directory.find(&guesses, &[]).await);
    let hosts = hosts.filter_map(|(uid, host)| match host {
        Ok(server) => Some((uid, Ok(server.id))),
        Err(Unmatched::Cloud(error)) => Some((uid, Err(error))),
        Err(_) => None,
    });
    hosts.collect()
}

/// Whether Nova shows the server of a node that has `label`, or of any node without one given.
async fn sees_another_node(
    site: &Site,
    label: Option<&str>,
    just_seen: &[&Node],
    cluster: &[Arc<Node>],
) -> Result<bool> {
    let counts = |node: &Node| label.is_none() || node.labels.get(REGION_LABEL) == label;
    if just_seen.iter().any(|node| counts(node)) {
        return Ok(true);
    }
    let ready = cluster.iter().filter(|node| node.ready == ConditionStatus::True && counts(node));
    let servers = ready.filter_map(|node| match Identity::of(node, site.cloud.region()) {
        Ok(Identity::Server(id)) => Some(id),
        _ => None,
    });
    site.directory.shows_any(&servers.collect::<Vec<_>>()).await
}
