//! Lets one Service at a time make the OVN provider create the port that a subnet's monitors probe
//! from. Once the port exists, nobody waits.

use std::collections::BTreeSet;

use load_balancer::apply::Progress;
use openstack_client::{SubnetId, network::Neutron};
use tokio::sync::OwnedMutexGuard;
use tracing::debug;

use crate::service::locks::Locks;

/// The subnets whose ports are being made for one Service. It lasts from pass to pass, because the
/// provider makes them after it has accepted the write.
#[derive(Default)]
pub struct MonitorPortTurn(Vec<OwnedMutexGuard<()>>);

impl MonitorPortTurn {
    /// The error is a subnet on which another Service has the turn.
    pub async fn take(
        &mut self,
        neutron: &Neutron,
        locks: &Locks<SubnetId>,
        subnets: &BTreeSet<SubnetId>,
    ) -> Result<(), SubnetId> {
        self.0.clear();
        let present = neutron.subnets_with_monitor_port(subnets).await.unwrap_or_else(|error| {
            debug!(%error, "cannot look for the monitors' ports, so they count as missing");
            BTreeSet::new()
        });
        let lock = |subnet: &SubnetId| locks.try_acquire(subnet.clone()).ok_or(subnet.clone());
        self.0 = subnets.difference(&present).map(lock).collect::<Result<_, _>>()?;
        Ok(())
    }

    /// Ends the turn once Octavia is done, whether or not a port has appeared, or once the Service
    /// `is_held_up`.
    pub fn note_pass(&mut self, progress: &Progress, is_held_up: bool) {
        if is_held_up || !matches!(progress, Progress::Waiting(_) | Progress::Again) {
            self.0.clear();
        }
    }
}
