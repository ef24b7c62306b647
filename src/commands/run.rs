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
use cli_support::{process_metrics, runtime};
use connection::WriteGate;
use controllers::{Clients, Telemetry};
use kube_support::{
    client::{self, Cluster, Rate},
    election::{Election, Role},
    endpoint::Endpoint,
};
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    about::{USER_AGENT, VERSION},
    flags::Flags,
    health::ProbeState,
    kubernetes_version,
    reload::Reloader,
    session::{self, Session},
};

pub async fn run(flags: &Flags) -> anyhow::Result<()> {
    let termination = runtime::termination()?;

    let mut registry = Registry::default();
    process_metrics::register(&mut registry, VERSION);
    let telemetry = Telemetry::register(&mut registry);
    let cluster =
        Cluster::new(&flags.kubernetes, USER_AGENT, client::Metrics::register(&mut registry))?;

    // A renewal must never queue behind the controllers' requests.
    let lease_client = cluster.client(Rate::UNLIMITED, WriteGate::open());
    let election = Election::new(&flags.election, lease_client, &mut registry);
    let (role, gate) = (election.role(), election.fence().gate());
    let clients = controller_clients(&cluster, flags, &gate)?;

    let cloud_metrics = openstack_client::Metrics::register(&mut registry);
    let options = session::client_options(&flags.cloud, cloud_metrics, gate);
    let reloader = Reloader::new(flags, options, &mut registry)?;
    let sessions = reloader.sessions();

    let health =
        ProbeState { telemetry: telemetry.clone(), sessions: sessions.clone(), role: role.clone() };
    let endpoint = Endpoint::bind(&flags.endpoint, &cluster, registry, health)?;

    kubernetes_version::require_supported(&clients.watch).await?;

    // Tasks of their own, so that busy controllers delay neither a renewal nor a probe.
    let stop = CancellationToken::new();
    let mut electing = tokio::spawn(elect(election, sessions.clone(), stop.clone()));
    let serving = tokio::spawn(async {
        match endpoint {
            Some(endpoint) => endpoint.serve().await,
            None => std::future::pending().await,
        }
    });

    let outcome = tokio::select! {
        biased;
        () = termination => Ok(()),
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

fn controller_clients(
    cluster: &Cluster,
    flags: &Flags,
    gate: &WriteGate,
) -> anyhow::Result<Clients> {
    let acting_as = cluster.service_accounts(&flags.kubernetes, gate)?;
    Ok(Clients {
        watch: cluster.client(Rate::from(&flags.kubernetes), gate.clone()),
        node: acting_as("node-controller"),
        service: acting_as("service-controller"),
        route: acting_as("route-controller"),
        annotations: acting_as("cloud-controller-manager"),
    })
}

/// A replica that can't log in must not take the Lease from one that can.
async fn elect(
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
        let session = sessions.borrow_and_update().clone();
        let work = async {
            let (true, Some(Session { regions, settings })) = (leading, session) else {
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
