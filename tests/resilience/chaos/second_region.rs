//! Nodes that come and go in a second region, which has faults and outages of its own.
//!
//! The first region's model shows that they become no members and get no routes.

use fastrand::Rng;
use harness::{
    Cloud, Cluster, NodeExt, SHUTDOWN_TAINT, Server, UNINITIALIZED_TAINT, json, merged, pod_cidrs,
};
use simulated_cloud::{Fault, SecondRegion};

use super::{faults, model::Model};

/// Starts the name of each of its nodes.
pub const PREFIX: &str = "far";
/// Beyond those of the first region's nodes.
const FIRST_RANGE: u16 = 5000;

pub struct FarNodes {
    pub region: SecondRegion,
    cluster: Cluster,
    rng: Rng,
    machines: Vec<(Server, Fate)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Running,
    Silent,
    Stopped,
    Deleted,
}

impl FarNodes {
    pub async fn start(cluster: &Cluster, first: &Cloud, mut rng: Rng) -> Self {
        let region = SecondRegion::beside(first.manifest()).await;
        region.traffic().inject(faults::on_simulated_cloud(rng.fork(), &region));
        Self { region, cluster: cluster.clone(), rng, machines: Vec::new() }
    }

    pub async fn edit(&mut self, model: &mut Model) {
        let traffic = self.region.traffic();
        match self.rng.u8(..16) {
            0 => {
                model.note("the second region goes down");
                let fault = self.rng.choice([Fault::Hang, Fault::html(404), Fault::status(503)]);
                traffic.inject(move |_| fault.clone());
            }
            1..=3 => {
                model.note("the second region is up");
                traffic.inject(faults::on_simulated_cloud(self.rng.fork(), &self.region));
            }
            4..=6 => self.add_node(model).await,
            7..=12 => self.change_a_node(model).await,
            _ => {}
        }
    }

    async fn add_node(&mut self, model: &mut Model) {
        let index = u16::try_from(self.machines.len()).unwrap();
        let server = Server::from(self.region.add_server(&format!("{PREFIX}-{index}")));
        let clues = match self.rng.u8(..3) {
            0 => json!({"spec": {"providerID": server.provider_id()}}),
            1 => json!({"status": {"nodeInfo": {"systemUUID": ""}}}),
            _ => json!({}),
        };
        model.note(format!("{} joins with {clues}", server.name));
        self.cluster.join_with(&server, merged(pod_cidrs(FIRST_RANGE + index), clues)).await;
        self.machines.push((server, Fate::Running));
    }

    async fn change_a_node(&mut self, model: &mut Model) {
        let is_up = |(_, fate): &&mut (Server, Fate)| matches!(fate, Fate::Running | Fate::Silent);
        let up: Vec<_> = self.machines.iter_mut().filter(is_up).collect();
        let Some((server, fate)) = self.rng.choice(up) else { return };
        // Only a Node that has been matched to its server is ever tainted or deleted.
        let initialized = !self.cluster.node(&server.name).await.has_taint(UNINITIALIZED_TAINT);
        self.cluster.set_ready(&server.name, false).await;
        *fate = match self.rng.u8(..3) {
            0 if initialized => {
                self.region.delete_server(&server.id);
                Fate::Deleted
            }
            1 if initialized => {
                self.region.set_server_status(&server.id, "SHUTOFF");
                Fate::Stopped
            }
            _ => Fate::Silent,
        };
        model.note(format!("{} is {fate:?}", server.name));
    }

    /// No live Node is gone, and nothing has been written to the region.
    pub async fn check(&self) {
        for (server, _) in self.machines.iter().filter(|(_, fate)| *fate != Fate::Deleted) {
            let node = self.cluster.find_node(&server.name).await;
            assert!(node.is_some(), "the live Node {} was deleted", server.name);
        }
        let writes = self.region.traffic().writes();
        assert!(writes.is_empty(), "{writes:#?}");
    }

    pub async fn converged(&self) -> Result<(), String> {
        for (server, fate) in &self.machines {
            let seen = self.cluster.find_node(&server.name).await.map(|node| {
                let region = node.label("topology.kubernetes.io/region").map(String::from);
                let routed = node.condition("NetworkUnavailable").is_some();
                (region, node.has_taint(SHUTDOWN_TAINT), routed)
            });
            let wanted = (Some(SecondRegion::NAME.to_owned()), *fate == Fate::Stopped, false);
            if seen != (*fate != Fate::Deleted).then_some(wanted) {
                return Err(format!("{} is {fate:?}, and its Node {seen:?}", server.name));
            }
        }
        Ok(())
    }
}
