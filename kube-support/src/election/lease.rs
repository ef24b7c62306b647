//! Reading and writing the Lease by client-go's rules, so that we and upstream exclude each other.

use std::time::{Duration, Instant};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{Api, Client, api::PostParams};

use crate::flags::ElectionFlags;

#[derive(Debug, PartialEq, Eq)]
pub enum ClaimResult {
    Ours,
    Theirs { holder: String, expires_in: Duration },
}

pub struct LeaseLock {
    leases: Api<Lease>,
    name: String,
    identity: String,
    duration_seconds: i32,
    seen: Option<ObservedLease>,
}

/// A version of the Lease, and when we first saw it. Expiry is measured on our clock, since the
/// holder's may be wrong.
struct ObservedLease {
    lease: Lease,
    since: Instant,
}

impl LeaseLock {
    pub fn new(client: Client, flags: &ElectionFlags, identity: String) -> Self {
        // Rounded up: others must wait at least as long as our deadline was checked against.
        let seconds = flags.lease_duration.as_nanos().div_ceil(1_000_000_000);
        Self {
            leases: Api::namespaced(client, &flags.namespace),
            name: flags.name.clone(),
            identity,
            duration_seconds: seconds.try_into().unwrap_or(i32::MAX),
            seen: None,
        }
    }

    /// Takes or renews the Lease, unless another holds it. Every write carries the resource
    /// version that it was decided on, so of two rivals one gets a conflict.
    pub async fn claim(&mut self) -> kube::Result<ClaimResult> {
        if let Some(ours) = self.seen.as_ref().filter(|seen| holder(&seen.lease) == self.identity) {
            match self.write(self.claimed(ours.lease.clone())).await {
                Err(error) if is_lost_race(&error) => {}
                outcome => return outcome.map(|()| ClaimResult::Ours),
            }
        }
        match self.read_and_claim().await {
            Err(error) if is_lost_race(&error) => self.read_and_claim().await,
            outcome => outcome,
        }
    }

    async fn read_and_claim(&mut self) -> kube::Result<ClaimResult> {
        let current = self.leases.get_opt(&self.name).await?;
        if let Some(lease) = &current {
            self.observe(lease.clone());
        }
        // This also holds when the Lease was deleted: its last holder may not know yet.
        if let Some(theirs) = self.seen.as_ref().and_then(|seen| seen.held_by_other(&self.identity))
        {
            return Ok(theirs);
        }
        self.write(self.claimed(current.unwrap_or_default())).await.map(|()| ClaimResult::Ours)
    }

    /// Gives the Lease up, and says whether it was ours.
    pub async fn release(&mut self) -> kube::Result<bool> {
        loop {
            let current = self.leases.get_opt(&self.name).await?;
            let Some(mut lease) = current.filter(|lease| holder(lease) == self.identity) else {
                return Ok(false);
            };
            let spec = lease.spec.get_or_insert_default();
            spec.holder_identity = Some(String::new());
            spec.lease_duration_seconds = Some(1);
            spec.renew_time = Some(MicroTime(Timestamp::now()));
            match self.write(lease).await {
                // A renewal that we abandoned may have arrived in between.
                Err(error) if is_lost_race(&error) => {}
                outcome => return outcome.map(|()| true),
            }
        }
    }

    fn claimed(&self, mut lease: Lease) -> Lease {
        let now = Some(MicroTime(Timestamp::now()));
        let taking_over = holder(&lease) != self.identity;
        let transitions = lease.spec.as_ref().map(|spec| spec.lease_transitions.unwrap_or(0));
        lease.metadata.name = Some(self.name.clone());
        let spec = lease.spec.get_or_insert_default();
        if taking_over {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.lease_duration_seconds = Some(self.duration_seconds);
        spec.renew_time = now;
        lease
    }

    /// By POST or PUT, since upstream's role may not patch a Lease.
    async fn write(&mut self, lease: Lease) -> kube::Result<()> {
        let params = PostParams::default();
        let written = match lease.metadata.resource_version {
            Some(_) => self.leases.replace(&self.name, &params, &lease).await?,
            None => self.leases.create(&params, &lease).await?,
        };
        self.observe(written);
        Ok(())
    }

    fn observe(&mut self, lease: Lease) {
        let unchanged = self.seen.take().filter(|seen| seen.lease.spec == lease.spec);
        let since = unchanged.map_or_else(Instant::now, |seen| seen.since);
        self.seen = Some(ObservedLease { lease, since });
    }
}

impl ObservedLease {
    fn held_by_other(&self, identity: &str) -> Option<ClaimResult> {
        let holder = holder(&self.lease);
        let LeaseSpec { lease_duration_seconds, .. } = self.lease.spec.as_ref()?;
        let duration = Duration::from_secs((*lease_duration_seconds)?.try_into().ok()?);
        let expires_in = duration.checked_sub(self.since.elapsed())?;
        (!holder.is_empty() && holder != identity)
            .then(|| ClaimResult::Theirs { holder: holder.to_owned(), expires_in })
    }
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

fn is_lost_race(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 404 | 409))
}
