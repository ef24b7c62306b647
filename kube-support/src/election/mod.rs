//! Leader election.
//!
//! ```text
//! renewal sent    renew deadline          lease duration after a standby saw that renewal
//!      |---- we may write ----|---- margin ----|---- a standby may lead
//! ```
//!
//! Our time counts from before a renewal is sent and a standby's from after it is seen, so the two
//! can't overlap however slow the network is.

mod fence;
mod lease;

use std::time::Duration;

use kube::Client;
use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use self::lease::{ClaimResult, LeaseLock};
use crate::{error::explain, flags::ElectionFlags};

pub use fence::Fence;

/// Well inside a pod's usual 30 seconds of grace.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The Lease has not been read yet.
    Unknown,
    Standby,
    Leader,
}

pub struct Election {
    flags: ElectionFlags,
    identity: String,
    lock: LeaseLock,
    fence: Fence,
    role: watch::Sender<Role>,
    is_leader: Gauge,
    /// What a standby last logged, so that it doesn't repeat itself.
    last_report: Option<String>,
}

impl Election {
    pub fn new(flags: &ElectionFlags, client: Client, registry: &mut Registry) -> Self {
        let status = Family::<[(&str, String); 1], Gauge>::default();
        let is_leader = status.get_or_create(&[("name", flags.name.clone())]).clone();
        if flags.enabled {
            registry.register("leader_election_master_status", "1 while leading, else 0", status);
        }
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        // Pods on the host's network share its name.
        let identity = format!("{host}_{:016x}", unique_number());
        Self {
            flags: flags.clone(),
            lock: LeaseLock::new(client, flags, identity.clone()),
            identity,
            fence: Fence::default(),
            role: watch::Sender::new(Role::Unknown),
            is_leader,
            last_report: None,
        }
    }

    pub fn fence(&self) -> Fence {
        self.fence.clone()
    }

    pub fn role(&self) -> watch::Receiver<Role> {
        self.role.subscribe()
    }

    /// Tries to become leader, and again after losing the Lease, until `stop`. Then releases the
    /// Lease.
    pub async fn run(mut self, stop: CancellationToken) {
        if !self.flags.enabled {
            self.fence.open_until(Duration::MAX);
            self.set_role(Role::Leader);
            stop.cancelled().await;
            return self.fence.close();
        }
        stop.run_until_cancelled(async {
            loop {
                self.acquire().await;
                self.set_role(Role::Leader);
                tracing::info!(identity = self.identity, "leading");
                let reason = self.hold().await;
                self.set_role(Role::Standby);
                tracing::warn!("stopped leading: {reason}");
            }
        })
        .await;
        self.set_role(Role::Standby);
        match timeout(RELEASE_TIMEOUT, self.lock.release()).await {
            Ok(Ok(true)) => tracing::info!("released the Lease"),
            Ok(Ok(false)) => {}
            Ok(Err(error)) => tracing::warn!("can't release the Lease: {}", explain(&error)),
            Err(_) => tracing::warn!("can't release the Lease: no answer in {RELEASE_TIMEOUT:?}"),
        }
    }

    async fn acquire(&mut self) {
        self.last_report = None;
        loop {
            let next_try = sleep(self.flags.retry_period);
            match self.claim().await {
                Ok(ClaimResult::Ours) => return,
                Ok(ClaimResult::Theirs { holder, expires_in }) => {
                    self.set_role(Role::Standby);
                    if self.should_log(&holder) {
                        tracing::info!(leader = holder, "standing by");
                    }
                    if expires_in < self.flags.retry_period {
                        sleep(expires_in).await;
                        continue;
                    }
                }
                Err(problem) if self.should_log(&problem) => {
                    tracing::warn!("can't take part in leader election, and will retry: {problem}");
                }
                Err(_) => {}
            }
            next_try.await;
        }
    }

    /// Renews the Lease for as long as that works, and says why it ended.
    async fn hold(&mut self) -> String {
        let mut problem = None;
        loop {
            sleep(self.flags.retry_period.min(self.fence.remaining())).await;
            let remaining = self.fence.remaining();
            if remaining.is_zero() {
                let deadline = self.flags.renew_deadline;
                let problem =
                    problem.as_deref().unwrap_or("this process or the API server stalled");
                return format!("the Lease was not renewed for {deadline:?}: {problem}");
            }
            match timeout(remaining, self.claim()).await {
                Ok(Ok(ClaimResult::Ours)) => problem = None,
                Ok(Ok(ClaimResult::Theirs { holder, .. })) => {
                    return format!("{holder} holds the Lease");
                }
                Ok(Err(failure)) => {
                    tracing::warn!("can't renew the Lease, and will retry: {failure}");
                    problem = Some(failure);
                }
                Err(_) => {}
            }
        }
    }

    /// One attempt, short enough to leave time for another on a fresh connection.
    async fn claim(&mut self) -> Result<ClaimResult, String> {
        let started = fence::clock();
        let patience = self.flags.renew_deadline / 2;
        let claim = timeout(patience, self.lock.claim())
            .await
            .map_err(|_| format!("the Kubernetes API did not answer within {patience:?}"))?
            .map_err(|error| explain(&error))?;
        if claim == ClaimResult::Ours {
            self.fence.open_until(started.saturating_add(self.flags.renew_deadline));
        }
        Ok(claim)
    }

    fn set_role(&self, role: Role) {
        if role != Role::Leader {
            self.fence.close();
        }
        self.is_leader.set((role == Role::Leader).into());
        self.role.send_if_modified(|current| std::mem::replace(current, role) != role);
    }

    fn should_log(&mut self, report: &str) -> bool {
        self.last_report.replace(report.to_owned()).as_deref() != Some(report)
    }
}

/// Two replicas with one identity would both lead, so this must not be seeded by the clock. The
/// standard library keys its hashers from the operating system's randomness.
fn unique_number() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    RandomState::new().hash_one(std::process::id())
}
