//! Marking a load balancer as ours makes amphora reload HAProxy, which on a neglected amphora can
//! end in ERROR. So Services take turns, and none goes on while an adopted one is in ERROR.

use std::collections::VecDeque;

use openstack_client::{
    Result,
    load_balancer::{Filter, Octavia, ProvisioningStatus},
};
use parking_lot::Mutex;

use super::{
    finding::{Finding, Reason},
    names::{ADOPTED_TAG, Marks, Names},
};
use crate::cluster::Key;

/// The Service at the front has the turn.
#[derive(Default)]
pub struct Turns(Mutex<VecDeque<Key>>);

impl Turns {
    /// Whether it is this Service's turn. If not, it has a place in the line.
    pub fn ask(&self, key: &Key) -> bool {
        let mut line = self.0.lock();
        if !line.contains(key) {
            line.push_back(key.clone());
        }
        line.front() == Some(key)
    }

    /// Leaves the line. Returns the Service whose turn has come by that.
    pub fn leave(&self, key: &Key) -> Option<Key> {
        let mut line = self.0.lock();
        let place = line.iter().position(|waiting| waiting == key)?;
        line.remove(place);
        line.front().filter(|_| place == 0).cloned()
    }
}

/// Asks the cloud, so that a restart doesn't resume the adoptions.
pub async fn halted(octavia: &Octavia, names: &Names) -> Result<Option<Finding>> {
    let failed = octavia.load_balancers(&Filter::Status(ProvisioningStatus::Error)).await?;
    let failed = failed.into_iter().find(|root| {
        let marks = Marks(&root.tags);
        root.provisioning_status == ProvisioningStatus::Error
            && marks.has(ADOPTED_TAG)
            && marks.services().any(|tag| names.fits_any_service(tag))
    });
    Ok(failed.map(|root| {
        Reason::AdoptionHalted.because(format!(
            "the load balancer is served but not yet marked as ours, because {} ({}) is in ERROR since it was; repair or delete that one",
            root.id, root.name
        ))
    }))
}
