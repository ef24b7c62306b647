//! The node, service and route controllers.
//!
//! ```text
//!  API server ──watch──▶ informers ──▶ work queues ──▶ read ─▶ observe ─▶ plan ─▶ apply
//!      ▲                (one a kind)  (per controller)           │       (pure)     │
//!      │                                                         ▼                  ▼
//!      └───────────────── patches and events ◀─────────────    OpenStack    ◀── writes
//! ```
//!
//! [`run`] runs them and [`preview()`] says what they would do. No controller imports another.

pub mod cluster;
mod digest;
#[cfg(test)]
mod fixtures;
pub mod node;
mod preview;
mod regions;
mod route;
pub mod runtime;
pub mod service;
pub mod settings;
mod spelling;
mod telemetry;

use std::convert::Infallible;

use tokio::task::JoinSet;

pub use self::{
    preview::{Change, Kind, Preview, PreviewError, preview},
    regions::Regions,
    telemetry::{Busy, Telemetry},
};
use self::{
    runtime::{Context, Informer},
    settings::Settings,
};

/// Who the controllers are to the API server. All may be the same client.
#[derive(Clone)]
pub struct Clients {
    /// Watches, and reads that bypass the cache.
    pub watch: kube::Client,
    pub node: kube::Client,
    /// Writes a Service's status and finalizer.
    pub service: kube::Client,
    pub route: kube::Client,
    /// Writes a Service's annotations.
    pub annotations: kube::Client,
}

/// Runs the controllers that have settings, until the future is dropped.
pub async fn run(
    clients: Clients,
    regions: Regions,
    settings: Settings,
    telemetry: Telemetry,
) -> Infallible {
    let (cloud, atlas) = (regions.home.clone(), regions.atlas());
    let context =
        Context { cloud, nodes: Informer::default(), telemetry, reader: clients.watch.clone() };
    let mut tasks = JoinSet::new();
    tasks.spawn(context.nodes.clone().run(clients.watch.clone()));
    node::count_states(&context);
    if let Some(settings) = settings.node {
        tasks.spawn(node::sync::run(
            context.clone(),
            regions.clone(),
            clients.node.clone(),
            settings,
        ));
    }
    if let Some(settings) = settings.lifecycle {
        tasks.spawn(node::lifecycle::run(context.clone(), regions, clients.node.clone(), settings));
    }
    if let Some(settings) = settings.route {
        tasks.spawn(route::run(context.clone(), atlas.clone(), clients.route.clone(), settings));
    }
    if let Some(settings) = settings.service {
        let Context { cloud, reader, telemetry, .. } = context.clone();
        tasks.spawn(service::leaks::audit(cloud, reader, settings.clone(), telemetry));
        let nodes = context.nodes.only(move |node| atlas.counts_as_home(node));
        tasks.spawn(service::run(Context { nodes, ..context }, clients, settings));
    }
    // A task ends only by a bug. Going on without it would be a silent failure.
    if let Some(Err(error)) = tasks.join_next().await
        && let Ok(panic) = error.try_into_panic()
    {
        std::panic::resume_unwind(panic);
    }
    std::future::pending().await
}
