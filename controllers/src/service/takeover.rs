//! Tagging a load balancer as ours makes amphora reload HAProxy, which on a neglected amphora can
//! end in ERROR. So Services take turns, and none goes on while an adopted one is in ERROR.

use std::collections::VecDeque;

use kube_support::Key;
use load_balancer::{
    finding::{Finding, Reason},
    naming::{ADOPTED_TAG, Names, OwnershipTags},
};
use openstack_client::{
    Result,
    load_balancer::{Filter, Octavia, ProvisioningStatus},
};
use parking_lot::Mutex;

/// Lets a risky change reach one Service at a time. The one at the front has the turn.
#[derive(Default)]
pub struct RolloutQueue(Mutex<VecDeque<Key>>);

impl RolloutQueue {
    /// Whether it is this Service's turn. If not, it has a place in the line.
    pub fn has_turn(&self, key: &Key) -> bool {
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
        if place == 0 { line.front().cloned() } else { None }
    }
}

/// Asks the cloud, so that a restart doesn't resume the adoptions.
pub async fn halted(octavia: &Octavia, names: &Names) -> Result<Option<Finding>> {
    let failed = octavia.load_balancers(&Filter::Status(ProvisioningStatus::Error)).await?;
    let failed = failed.into_iter().find(|it| {
        let marks = OwnershipTags(&it.tags);
        it.provisioning_status == ProvisioningStatus::Error
            && marks.has(ADOPTED_TAG)
            && marks.services().any(|tag| names.is_of_our_cluster_name(tag))
    });
    Ok(failed.map(|it| {
        Reason::AdoptionHalted.because(format!(
            "the load balancer is served but not yet marked as ours, because {} ({}) is in ERROR since it was; repair or delete that one",
            it.id, it.name
        ))
    }))
}
