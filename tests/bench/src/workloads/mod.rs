//! What the controllers are given to do.

mod lab;
mod large;
mod nodes;
mod services;
mod stage;

use std::path::Path;
use std::time::Duration;

use clap::ValueEnum;

pub use self::services::PROVISIONING;
use self::stage::Stage;
use crate::contender::Contender;
use crate::meter::CutOff;
use crate::results::Scale;

/// One contender's turn at a workload.
pub struct Trial<'a> {
    pub contender: &'a Contender,
    pub scale: Scale,
    pub deadline: Duration,
    pub idle: Duration,
    pub results: &'a Path,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Workload {
    /// On real OpenStack: 30 nodes, 10 Services, a restart, 10 nodes not Ready, 6,000 more objects
    Lab,
    /// 1,000 nodes join at once
    Nodes,
    /// The same, with routes
    Routes,
    /// One Service alone, then 200 at once
    Services,
    /// A node joins alone, then another during a burst of 200 Services
    Burst,
    /// 50 nodes join over 10 s, under 100 Services
    Members,
    /// The same, with managed security groups
    Groups,
    /// 5,000 nodes and 10,000 Services: a start, heartbeats, idling and a relist
    Large,
}

impl Workload {
    pub async fn run(self, trials: &[Trial<'_>]) {
        if let Self::Lab = self {
            return lab::run(trials).await;
        }
        for trial in trials {
            let stage = Stage::new(trial).await;
            note(self.play(&stage).await);
            stage.clear().await;
        }
    }

    async fn play(self, stage: &Stage<'_>) -> Result<(), CutOff> {
        match self {
            Self::Lab => unreachable!("it needs no simulated cloud"),
            Self::Nodes => nodes::join(stage).await,
            Self::Routes => nodes::join_with_routes(stage).await,
            Self::Services => services::one_then_many(stage).await,
            Self::Burst => services::node_in_burst(stage).await,
            Self::Members => services::follow_nodes(stage, false).await,
            Self::Groups => services::follow_nodes(stage, true).await,
            Self::Large => large::run(stage).await,
        }
    }
}

fn note(outcome: Result<(), CutOff>) {
    if outcome.is_err() {
        eprintln!("cut off at the deadline; the rest of this workload is not measured");
    }
}
