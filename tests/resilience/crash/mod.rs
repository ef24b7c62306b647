//! Crash at every step.
//!
//! A scenario runs once undisturbed. Then, for each of its writes to OpenStack or Kubernetes, it
//! runs three more times: killed before the write, killed after it, and with the reply lost. Every
//! run must reach its write, and end exactly like the first.

mod cleanup;
mod nodes;
mod regions;
mod services;
mod world;

use std::cell::Cell;
use std::sync::Arc;

use harness::{Cluster, eventually};
use parking_lot::Mutex;
use simulated_cloud::{Fault, Gate};

use self::world::{Outcome, World, without_ids};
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

/// A write, by where it goes and how many went there before it.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Write {
    target: String,
    repeat: usize,
}

impl Write {
    /// Status patches can repeat after a conflict, and a quick cloud can spare a condition.
    fn depends_on_timing(&self) -> bool {
        self.target.starts_with("kubernetes") && self.repeat > 0
    }
}

async fn survives_a_crash_at_every_step<S: Scenario>() {
    survives::<S>(&[Disturbance::KillBefore, Disturbance::KillAfter, Disturbance::LoseReply]).await;
}

async fn survives<S: Scenario>(disturbances: &[Disturbance]) {
    let cluster = Cluster::lease().await;
    let proxy = ApiProxy::start(&cluster).await;
    let (expected, writes) = run::<S>(&cluster, &proxy, None, None).await;
    assert!(!writes.is_empty(), "{} wrote nothing", S::NAME);
    let mut points = 0;
    for &disturbance in disturbances {
        for write in &writes {
            let point = Some((disturbance, write.clone()));
            let has_fired =
                run::<S>(&cluster, &proxy, point, Some(&expected)).await.1.contains(write);
            assert!(has_fired || write.depends_on_timing(), "{disturbance:?} never met {write:?}");
            points += usize::from(has_fired);
        }
    }
    report(&format!("{}: {points} of {} crash points", S::NAME, disturbances.len() * writes.len()));
}

/// Returns how the run ended, and its writes.
async fn run<S: Scenario>(
    cluster: &Cluster,
    proxy: &ApiProxy,
    point: Option<(Disturbance, Write)>,
    expected: Option<&Outcome>,
) -> (Outcome, Vec<Write>) {
    let world = World::start(cluster, proxy, S::CONFIG, S::HAS_SECOND_REGION).await;
    S::given(&world).await;
    let tripwire = Tripwire::set(&world, proxy, point);

    S::when(&world).await;
    let ended = async {
        eventually("the change to take effect", async || S::then(&world).await).await;
        let as_expected = || {
            eventually("the outcome of the undisturbed run", async || {
                let outcome = world.outcome().await;
                expected.map_or(Ok(()), |expected| outcome.matches(expected)).map(|()| outcome)
            })
        };
        // Each look at the plan starts a process, so the cheaper check comes first as well.
        as_expected().await;
        world.await_nothing_planned().await;
        as_expected().await
    };
    let has_crashed = Cell::new(false);
    let crash = async {
        tripwire.gate.reached().await;
        world.controller.restart();
        has_crashed.set(true);
        std::future::pending().await
    };
    let outcome = tokio::select! {
        biased;
        outcome = crash => outcome,
        outcome = ended => outcome,
    };
    let writes: Vec<_> = tripwire.writes.lock().iter().map(|(write, _)| write.clone()).collect();
    if let Some((Disturbance::KillBefore | Disturbance::KillAfter, write)) = &tripwire.point {
        assert_eq!(has_crashed.get(), writes.contains(write), "the kill at {write:?}");
    }
    (outcome, writes)
}

/// Counts the writes to both systems, and disturbs one.
struct Tripwire {
    point: Option<(Disturbance, Write)>,
    /// Never opens: whatever waits here is lost with the process.
    gate: Gate,
    /// Each with its whole request.
    writes: Mutex<Vec<(Write, String)>>,
}

impl Tripwire {
    fn set(world: &World, proxy: &ApiProxy, point: Option<(Disturbance, Write)>) -> Armed {
        let tripwire = Arc::new(Self { point, gate: Gate::new(), writes: Mutex::default() });
        let (cloud, cluster) = (tripwire.clone(), tripwire.clone());
        world.simulated.traffic().inject(move |request| {
            request
                .is_write()
                .then(|| {
                    cloud.cross(
                        &format!("{} {}", request.method, request.path),
                        format!("{request:?}"),
                    )
                })
                .flatten()
        });
        proxy.inject(move |write| cluster.cross(write.split('?').next().unwrap(), write.clone()));
        Armed(tripwire)
    }

    fn cross(&self, target: &str, request: String) -> Option<Fault> {
        let (mut writes, target) = (self.writes.lock(), without_ids(target));
        let repeat = writes.iter().filter(|(earlier, _)| earlier.target == target).count();
        let write = Write { target, repeat };
        let disturbance = self.point.as_ref().filter(|(_, at)| *at == write).map(|(it, _)| *it);
        writes.push((write, request));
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
            self.writes.lock().iter().take(60).for_each(|(_, request)| eprintln!("{request:.400}"));
        }
    }
}
