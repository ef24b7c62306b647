//! Lets one Service at a time make the OVN provider create the port that a subnet's monitors probe
//! from. A turn lasts from pass to pass, because the provider works after it has accepted the write.
//! Once the port exists, nobody waits.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use kube_support::Key;
use load_balancer::apply::Progress;
use openstack_client::{SubnetId, network::Neutron};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::debug;

use crate::service::reconcile::Outcome;

/// The provider takes seconds, so after this the Service is more likely stuck than making the port.
const LONGEST_TURN: Duration = Duration::from_secs(45);

#[derive(Default)]
pub struct MonitorPortTurns(Mutex<HashMap<SubnetId, Turn>>);

struct Turn {
    service: Key,
    since: Instant,
    waiting: BTreeSet<Key>,
}

impl MonitorPortTurns {
    /// Takes the turn on those of `subnets` that lack the port. The error is a subnet on which
    /// another Service has it.
    pub async fn take(
        &self,
        neutron: &Neutron,
        service: &Key,
        subnets: &BTreeSet<SubnetId>,
    ) -> Result<(), SubnetId> {
        let present = neutron.subnets_with_monitor_port(subnets).await.unwrap_or_else(|error| {
            debug!(%error, "cannot look for the monitors' ports, so they count as missing");
            BTreeSet::new()
        });
        self.take_all(service, subnets - &present)
    }

    fn take_all(&self, service: &Key, subnets: BTreeSet<SubnetId>) -> Result<(), SubnetId> {
        let mut turns = self.0.lock();
        turns.retain(|_, turn| turn.since.elapsed() < LONGEST_TURN);
        for subnet in &subnets {
            if let Some(turn) = turns.get_mut(subnet).filter(|turn| turn.service != *service) {
                turn.waiting.insert(service.clone());
                return Err(subnet.clone());
            }
        }
        for subnet in subnets {
            let (service, since) = (service.clone(), Instant::now());
            turns.entry(subnet).or_insert(Turn { service, since, waiting: BTreeSet::new() });
        }
        Ok(())
    }

    /// Ends the Service's turns once Octavia is known to be done, whether or not a port has
    /// appeared. Returns the Services that have waited for that.
    pub fn note_pass(&self, service: &Key, outcome: &Outcome) -> Vec<Key> {
        let is_done = !matches!(outcome.applied.progress, Progress::Waiting(_) | Progress::Again)
            && outcome.failure().is_none_or(|failure| failure.is_refusal());
        if is_done { self.end(service) } else { Vec::new() }
    }

    fn end(&self, service: &Key) -> Vec<Key> {
        let mut turns = self.0.lock();
        let ended = turns.extract_if(|_, turn| turn.service == *service);
        ended.flat_map(|(_, turn)| turn.waiting).collect()
    }
}

#[cfg(test)]
mod tests {
    use load_balancer::{
        apply::{Failure, FailureKind},
        plan::Wait,
    };

    use super::*;

    fn key(name: &str) -> Key {
        Key { namespace: None, name: name.into() }
    }

    fn take(turns: &MonitorPortTurns, service: &str, subnets: &[&str]) -> bool {
        let subnets = subnets.iter().map(|it| it.parse().unwrap()).collect();
        turns.take_all(&key(service), subnets).is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn a_service_takes_all_its_subnets_or_none_and_cannot_keep_one_for_ever() {
        let turns = MonitorPortTurns::default();
        assert!(take(&turns, "first", &["b"]));
        assert!(!take(&turns, "second", &["a", "b"]));
        assert!(take(&turns, "third", &["a"]));

        tokio::time::advance(LONGEST_TURN / 2).await;
        assert!(take(&turns, "first", &["b"]));
        tokio::time::advance(LONGEST_TURN / 2).await;
        assert!(take(&turns, "second", &["a", "b"]));
    }

    #[test]
    fn a_turn_lasts_while_the_provider_may_be_at_work() {
        let ends = |progress, failure: Option<FailureKind>| {
            let turns = MonitorPortTurns::default();
            assert!(take(&turns, "first", &["a"]) && !take(&turns, "second", &["a"]));
            let mut outcome = Outcome::default();
            outcome.applied.progress = progress;
            outcome.applied.failure =
                failure.map(|kind| Failure { kind, message: String::new(), cause: None });
            turns.note_pass(&key("first"), &outcome) == [key("second")]
        };
        let waiting = Progress::Waiting(Wait::Parts("id".parse().unwrap()));
        assert!(ends(Progress::Settled, None));
        assert!(ends(Progress::Settled, Some(FailureKind::Refused)));
        assert!(!ends(Progress::Settled, Some(FailureKind::Unavailable)));
        assert!(!ends(waiting, Some(FailureKind::OverQuota)));
    }
}
