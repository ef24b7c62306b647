//! Crash at every step.
//!
//! A scenario runs once undisturbed. Then, for each of its writes to OpenStack or Kubernetes, it
//! runs three more times: killed before the write, killed after it, and with the reply lost. Every
//! run must end exactly like the first.

mod cleanup;
mod nodes;
mod regions;
mod services;
mod world;

use std::sync::Arc;

use harness::{Cluster, eventually};
use parking_lot::Mutex;
use simulated_cloud::{Fault, Gate};

use self::world::{Outcome, World};
use crate::api_proxy::ApiProxy;
use crate::report;

trait Scenario {
    const NAME: &str;
    /// More lines for cloud.conf, after those of `[LoadBalancer]`.
    const CONFIG: &str = "";
    const HAS_SECOND_REGION: bool = false;

    /// Reaches the state in which the scenario starts.
    async fn given(_: &World) {}

    /// Makes the change whose writes are interrupted.
    async fn when(world: &World);

    /// Whether the change has had all its effects.
    async fn then(world: &World) -> bool;
}

#[derive(Clone, Copy, Debug)]
enum Disturbance {
    KillBefore,
    KillAfter,
    LoseReply,
}

async fn survives_a_crash_at_every_step<S: Scenario>() {
    let cluster = Cluster::lease().await;
    let proxy = ApiProxy::start(&cluster).await;
    let (expected, writes) = run::<S>(&cluster, &proxy, None, None).await;
    assert!(writes > 0, "{} wrote nothing", S::NAME);
    let mut points = 0;
    for disturbance in [Disturbance::KillBefore, Disturbance::KillAfter, Disturbance::LoseReply] {
        for index in 0..writes {
            // Batching can merge two writes into one, and then the last point doesn't come.
            let (_, made) =
                run::<S>(&cluster, &proxy, Some((disturbance, index)), Some(&expected)).await;
            points += usize::from(index < made);
        }
    }
    report(&format!("{}: {writes} writes, {points} crash points", S::NAME));
}

/// Returns how the run ended, and how many writes it took.
async fn run<S: Scenario>(
    cluster: &Cluster,
    proxy: &ApiProxy,
    point: Option<(Disturbance, usize)>,
    expected: Option<&Outcome>,
) -> (Outcome, usize) {
    let world = World::start(cluster, proxy, S::CONFIG, S::HAS_SECOND_REGION).await;
    S::given(&world).await;
    let tripwire = Tripwire::set(&world, proxy, point);

    S::when(&world).await;
    let ended = async {
        eventually("the change to take effect", async || S::then(&world).await).await;
        world.await_nothing_planned().await;
        eventually("the outcome of the undisturbed run", async || {
            let outcome = world.outcome().await;
            expected.map_or(Ok(()), |expected| outcome.matches(expected)).map(|()| outcome)
        })
        .await
    };
    let crash = async {
        tripwire.gate.reached().await;
        world.controller.restart();
        std::future::pending().await
    };
    let outcome = tokio::select! {
        biased;
        outcome = crash => outcome,
        outcome = ended => outcome,
    };
    (outcome, tripwire.writes.lock().len())
}

/// Counts the writes to both systems, and disturbs one.
struct Tripwire {
    point: Option<(Disturbance, usize)>,
    /// Never opens: whatever waits here is lost with the process.
    gate: Gate,
    writes: Mutex<Vec<String>>,
}

impl Tripwire {
    fn set(world: &World, proxy: &ApiProxy, point: Option<(Disturbance, usize)>) -> Armed {
        let tripwire = Arc::new(Self { point, gate: Gate::new(), writes: Mutex::default() });
        let (cloud, cluster) = (tripwire.clone(), tripwire.clone());
        world.simulated.traffic().inject(move |request| {
            request.is_write().then(|| cloud.cross(format!("{request:?}"))).flatten()
        });
        proxy.inject(move |write| cluster.cross(write));
        Armed(tripwire)
    }

    fn cross(&self, write: String) -> Option<Fault> {
        let mut writes = self.writes.lock();
        let disturbance = self.point.filter(|(_, index)| *index == writes.len()).map(|(it, _)| it);
        writes.push(disturbance.map_or(write.clone(), |it| format!("{it:?}: {write}")));
        Some(match disturbance? {
            Disturbance::KillBefore => Fault::Hold(self.gate.clone()),
            Disturbance::KillAfter => Fault::HoldReply(self.gate.clone()),
            Disturbance::LoseReply => Fault::LoseReply,
        })
    }
}

/// Shows the writes if the run fails.
struct Armed(Arc<Tripwire>);

impl std::ops::Deref for Armed {
    type Target = Tripwire;

    fn deref(&self) -> &Tripwire {
        &self.0
    }
}

impl Drop for Armed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- writes of the run with {:?}", self.point);
            self.writes.lock().iter().take(60).for_each(|write| eprintln!("{write:.400}"));
        }
    }
}
