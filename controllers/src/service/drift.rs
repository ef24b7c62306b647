//! Checks the settled Services for drift together, in a few lists. Only one whose cloud resources
//! have changed gets a pass.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use futures::{StreamExt, stream};
use kube_support::{Key, jittered};
use load_balancer::{
    DefaultMonitor,
    health::HealthStatus,
    observe::{Fingerprint, Observed, ProjectSnapshot},
    plan::{Plan, ReplacementStage},
    spec::LoadBalancerSpec,
};
use parking_lot::Mutex;
use tracing::debug;

use super::{shared::Shared, status::health};

/// Up to this many Services are read one by one, since the project may be large and shared.
const FEW: usize = 3;
/// A settled Service still gets a pass this often, for what a fingerprint can miss, such as a second
/// change to a member within the same second.
pub const ROUNDS_PER_PASS: u32 = 12;

#[derive(Default)]
pub struct DriftCheck {
    /// What each Service's last pass saw, if it found nothing to do or to report.
    settled: Mutex<HashMap<Key, Fingerprint>>,
}

/// None if the Service needs passes of its own, also while the cloud stays as it is.
pub fn settled_fingerprint(
    spec: &LoadBalancerSpec,
    plan: &Plan,
    observed: &Observed,
) -> Option<Fingerprint> {
    let is_settled = plan.steps.is_empty()
        && plan.findings.is_empty()
        && plan.wait.is_none()
        && matches!(plan.replacement, None | Some(ReplacementStage::None))
        && matches!(
            plan.default_monitor.unwrap_or_default(),
            DefaultMonitor::Absent | DefaultMonitor::InPlace { all_members_are_down: false, .. }
        );
    if is_settled && spec.secrets().is_empty() { Fingerprint::of(observed) } else { None }
}

impl DriftCheck {
    /// None takes the Service out of the rounds. It then gets a pass after each resync period.
    pub fn set(&self, key: &Key, fingerprint: Option<Fingerprint>) {
        match fingerprint {
            Some(fingerprint) => self.settled.lock().insert(key.clone(), fingerprint),
            None => self.settled.lock().remove(key),
        };
    }

    pub async fn run<F: Future<Output = Option<LoadBalancerSpec>>>(
        &self,
        shared: &Shared,
        period: Option<Duration>,
        spec_of: impl Fn(Key) -> F,
    ) -> Infallible {
        let Some(period) = period else { return std::future::pending().await };
        loop {
            tokio::time::sleep(jittered(period)).await;
            let settled = self.settled.lock().clone();
            let snapshot = if settled.len() > FEW {
                let snapshot = ProjectSnapshot::read(&shared.cloud, &shared.cloud_reader).await;
                snapshot.inspect_err(|error| debug!(%error, "cannot check for drift in bulk")).ok()
            } else {
                None
            };
            let (snapshot, spec_of) = (snapshot.as_ref(), &spec_of);
            let current = move |key: Key| async move {
                snapshot?.fingerprint(&spec_of(key).await?).await.ok()?
            };
            // A Service that can't be checked gets a pass too, which reports the failure.
            let check = |(key, fingerprint): (Key, Fingerprint)| async move {
                if health_needs_pass(shared, &key)
                    || current(key.clone()).await != Some(fingerprint)
                {
                    shared.wake(key);
                } else {
                    // A worker then checks, without a request, whether its nodes have changed.
                    shared.queue.add(key);
                }
            };
            stream::iter(settled)
                .for_each_concurrent(shared.settings.concurrency.get(), check)
                .await;
        }
    }
}

/// It takes a pass to tell whether a dead pool is the default monitor's fault, and to put back a
/// condition that someone has overwritten.
fn health_needs_pass(shared: &Shared, key: &Key) -> bool {
    shared.services.get(key).zip(shared.health.get(key)).is_some_and(|(service, health)| {
        let shown = service.healthy.as_ref().map(|it| it.reason.as_str());
        matches!(health.status(), HealthStatus::NoHealthyMembers(_))
            || shown != Some(health::condition(&service, &health).reason)
    })
}
