//! The long-running process.
//!
//! ```text
//! Reloader -- Session --+
//!                       +--> controllers::run, started afresh when either changes
//! Election ---- Role ---+         |
//!     +-------- Fence --> WriteGate on every OpenStack and Kubernetes write
//! ```

use std::convert::Infallible;

use anyhow::{Context, anyhow};
use controllers::{Clients, Telemetry};
use openstack_client::WriteGate;
use prometheus_client::registry::Registry;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};
use tokio_util::sync::CancellationToken;

use crate::{
    election::{Election, Role},
    endpoint::Endpoint,
    flags::Flags,
    health::Health,
    kubernetes::{self, Cluster, Rate},
    process_metrics,
    session::{self, Reloader, Session},
};

pub async fn run(flags: &Flags) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate()).context("can't listen for SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("can't listen for SIGINT")?;

    let mut registry = Registry::default();
    process_metrics::register(&mut registry);
    let telemetry = Telemetry::register(&mut registry);
    let cluster = Cluster::new(&flags.kubernetes, kubernetes::Metrics::register(&mut registry))?;

    // A renewal must never queue behind the controllers' requests.
    let lease_client = cluster.client(Rate::UNLIMITED, WriteGate::open());
    let election = Election::new(&flags.election, lease_client, &mut registry);
    let (role, gate) = (election.role(), election.fence().gate());
    let clients = cluster.controller_clients(&flags.kubernetes, &gate)?;

    let cloud_metrics = openstack_client::Metrics::register(&mut registry);
    let options = session::client_options(&flags.cloud, cloud_metrics, gate);
    let reloader = Reloader::new(flags, options, &mut registry)?;
    let sessions = reloader.sessions();

    let health =
        Health { telemetry: telemetry.clone(), sessions: sessions.clone(), role: role.clone() };
    let endpoint = Endpoint::bind(&flags.endpoint, &cluster, registry, health)?;

    // Tasks of their own, so that busy controllers delay neither a renewal nor a probe.
    let stop = CancellationToken::new();
    let mut electing = tokio::spawn(stand(election, sessions.clone(), stop.clone()));
    let serving = tokio::spawn(async {
        match endpoint {
            Some(endpoint) => endpoint.serve().await,
            None => std::future::pending().await,
        }
    });

    let outcome = tokio::select! {
        biased;
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        _ = &mut electing => return Err(anyhow!("leader election ended unexpectedly")),
        _ = serving => Err(anyhow!("the HTTPS endpoint ended unexpectedly")),
        never = reloader.run() => match never {},
        never = lead(role, sessions, clients, telemetry) => match never {},
    };
    // The controllers have been dropped by now, so the Lease can go.
    tracing::info!("stopping");
    stop.cancel();
    electing.await.context("leader election ended unexpectedly")?;
    outcome
}

/// A replica that can't log in must not take the Lease from one that can.
async fn stand(
    election: Election,
    mut sessions: watch::Receiver<Option<Session>>,
    stop: CancellationToken,
) {
    let logged_in = async { sessions.wait_for(Option::is_some).await.is_ok() };
    if stop.run_until_cancelled(logged_in).await == Some(true) {
        election.run(stop).await;
    }
}

/// Runs the controllers whenever this process leads.
async fn lead(
    mut role: watch::Receiver<Role>,
    mut sessions: watch::Receiver<Option<Session>>,
    clients: Clients,
    telemetry: Telemetry,
) -> Infallible {
    loop {
        let leading = *role.borrow_and_update() == Role::Leader;
        let session = sessions.borrow_and_update().clone().filter(|_| leading);
        let work = async {
            let Some(Session { regions, settings }) = session else {
                return std::future::pending().await;
            };
            controllers::run(clients.clone(), regions, settings, telemetry.clone()).await
        };
        tokio::select! {
            biased;
            Ok(()) = role.changed() => {}
            Ok(()) = sessions.changed() => {}
            never = work => match never {},
        }
        telemetry.clear_states();
    }
}
