//! The state of the servers of nodes that are not Ready, over successive checks.

use std::{collections::HashMap, sync::Arc};

use openstack_client::{Cloud, Result, compute::Power};
use tokio::time::Instant;

use super::plan::{Missing, ServerState};
use crate::{
    cluster::{ConditionStatus, Node, UNINITIALIZED_TAINT, Uid},
    node::{Directory, Identity, PROJECT_ANNOTATION, Unmatched},
};

pub(super) struct Observer {
    cloud: Cloud,
    directory: Directory,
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
    pub fn new(cloud: &Cloud) -> Self {
        Self { cloud: cloud.clone(), directory: Directory::new(cloud), previous: HashMap::new() }
    }

    /// Checks those nodes of `cluster` that are not Ready and that are `due`.
    pub async fn check(
        &mut self,
        cluster: &[Arc<Node>],
        due: impl Fn(&Node) -> bool,
    ) -> Vec<Observation> {
        let region = self.cloud.region();
        let (nodes, identities): (Vec<_>, Vec<_>) = (cluster.iter())
            .filter(|node| node.ready != ConditionStatus::True && due(node))
            .filter(|node| node.provider_id.is_some() || !node.has_taint(UNINITIALIZED_TAINT))
            .filter_map(|node| Some((node.clone(), Identity::of(node, region).ok()?)))
            .unzip();
        let found = self.directory.find(&identities, cluster).await;

        let is_missing = |server: &Result<_, _>| matches!(server, Err(Unmatched::Missing(_)));
        let needs_evidence = nodes.iter().zip(&found).any(|(node, server)| {
            is_missing(server) && node.meta.annotation(PROJECT_ANNOTATION).is_none()
        });
        let found_by_id = (identities.iter().zip(&found))
            .any(|(identity, server)| matches!(identity, Identity::Server(_)) && server.is_ok());
        let others_in_view = match needs_evidence && !found_by_id {
            true => self.sees_a_ready_node(cluster).await,
            false => Ok(found_by_id),
        };

        let previous = std::mem::take(&mut self.previous);
        let mut observations = Vec::with_capacity(nodes.len());
        for (node, server) in nodes.into_iter().zip(found) {
            let before = previous.get(&node.meta.uid).copied();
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
                    let missing = self.cloud.project().await.and_then(|project| {
                        Ok(ServerState::Missing(Missing {
                            server,
                            project,
                            twice: matches!(before, Some(Sighting::Missing)),
                            region: region.map(str::to_owned),
                            others_in_view: others_in_view.clone()?,
                        }))
                    });
                    (Some(Sighting::Missing), missing)
                }
                // A failed check doesn't restart the clock: the node stayed not Ready throughout.
                Err(Unmatched::Cloud(error)) => {
                    (shut_down_since.map(Sighting::ShutDownSince), Err(error))
                }
                // A name that matches nothing proves nothing.
                Ok(_) | Err(Unmatched::NoSuchName(_) | Unmatched::Ambiguous { .. }) => {
                    (None, Ok(ServerState::MayBeUp))
                }
            };
            self.previous.extend(sighting.map(|sighting| (node.meta.uid.clone(), sighting)));
            observations.push(Observation { node, server });
        }
        observations
    }

    async fn sees_a_ready_node(&self, cluster: &[Arc<Node>]) -> Result<bool> {
        let ready = cluster.iter().filter(|node| node.ready == ConditionStatus::True);
        let servers = ready.filter_map(|node| match Identity::of(node, self.cloud.region()) {
            Ok(Identity::Server(id)) => Some(id),
            _ => None,
        });
        self.directory.shows_any(&servers.collect::<Vec<_>>()).await
    }
}
