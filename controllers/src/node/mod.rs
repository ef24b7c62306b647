//! The two node controllers.
//!
//! ```text
//!  new Node ─────┐
//!  every 5 min ──┴─▶ sync ───────┬─▶ server_finder ─▶ Nova  provider ID, labels, addresses
//!  not Ready ──────▶ lifecycle ──┘   (one read, or a list)  taints, deletion
//! ```
//!
//! Both work on batches: all the nodes that want attention share one round of requests.
//! Each region's nodes have a partition of their own in both.

mod identity;
pub(crate) mod lifecycle;
mod partition;
mod server_finder;
mod states;
pub(crate) mod sync;

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use futures::future::join_all;
use kube_support::{KubeError, Writer};
use openstack_client::compute::Server;

use self::{identity::NodeIdentity, partition::Partition, server_finder::ServerFinder};
use crate::{
    cluster::Node,
    regions::Regions,
    report::{Kind, Preview},
    settings::Settings,
};

pub use self::identity::{NotOurs, Unmatched};
pub(crate) use self::states::{NodePhase, count_states};

const WRITE_ATTEMPTS: usize = 5;

/// Why a node has no server.
#[derive(Debug, Clone, thiserror::Error)]
pub enum NoServer {
    #[error(transparent)]
    NotOurs(#[from] NotOurs),
    #[error(transparent)]
    Unmatched(#[from] Unmatched),
}

/// The server of each node, in order, found exactly as the controllers find it.
pub async fn match_servers(
    regions: &Regions,
    nodes: &[Arc<Node>],
) -> Vec<Result<Server, NoServer>> {
    let mut matches = HashMap::new();
    for partition in Partition::all(regions) {
        let mut batch = Vec::new();
        for node in nodes {
            match partition.identify(node) {
                Ok(identity) => batch.push((node.clone(), identity)),
                Err(NotOurs::OtherPartition) => {}
                Err(reason) => _ = matches.insert(node.meta.key.clone(), Err(reason.into())),
            }
        }
        for found_in in partition.find(batch, nodes).await {
            for ((node, _), server) in found_in.nodes.iter().zip(found_in.servers) {
                matches.insert(node.meta.key.clone(), server.map_err(NoServer::from));
            }
        }
    }
    nodes.iter().filter_map(|node| matches.remove(&node.meta.key)).collect()
}

async fn run_all(loops: Vec<impl Future<Output = Infallible>>) -> Infallible {
    join_all(loops).await;
    std::future::pending().await
}

/// Runs `write`, which must name the node's resource version, again on the latest node for as long
/// as others get in first. `None` means that the node has gone.
async fn on_latest<T, F: Future<Output = Result<T, KubeError>>>(
    writer: &Writer<Node>,
    mut node: Arc<Node>,
    write: impl Fn(Arc<Node>) -> F,
) -> Result<Option<T>, KubeError> {
    let mut attempts = 1;
    loop {
        match write(node.clone()).await {
            Err(error) if error.is_outdated() && attempts < WRITE_ATTEMPTS => attempts += 1,
            outcome => return outcome.map(Some),
        }
        match writer.reread(&node.meta.key).await? {
            Some(latest) if latest.meta.uid == node.meta.uid => node = latest,
            _ => return Ok(None),
        }
    }
}

/// What the two controllers would do to each node.
pub(crate) async fn preview(
    regions: &Regions,
    settings: &Settings,
    nodes: &[Arc<Node>],
) -> Vec<Preview> {
    if settings.node.is_none() && settings.lifecycle.is_none() {
        return Vec::new();
    }
    let mut previews: Vec<_> =
        nodes.iter().map(|node| Preview::new(Kind::Node, node.name())).collect();
    if let Some(settings) = &settings.node {
        sync::preview(regions, settings, nodes, &mut previews).await;
    }
    if let Some(settings) = &settings.lifecycle {
        lifecycle::preview(regions, settings, nodes, &mut previews).await;
    }
    previews
}
