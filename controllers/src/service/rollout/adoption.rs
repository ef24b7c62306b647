//! Tagging a load balancer as ours makes amphora reload HAProxy, which on a neglected amphora can
//! end in ERROR. So Services take turns, and none goes on while an adopted one is in ERROR.

use load_balancer::{
    finding::{Finding, Reason},
    naming::{ADOPTED_TAG, Names, OwnershipTags},
};
use openstack_client::{
    Result,
    load_balancer::{Filter, Octavia, ProvisioningStatus},
};

/// Asks the cloud, so that a restart doesn't resume the adoptions.
pub async fn halted(octavia: &Octavia, names: &Names) -> Result<Option<Finding>> {
    let failed = octavia.load_balancers(&Filter::Status(ProvisioningStatus::Error)).await?;
    let failed = failed.into_iter().find(|it| {
        let tags = OwnershipTags(&it.tags);
        it.provisioning_status == ProvisioningStatus::Error
            && tags.has(ADOPTED_TAG)
            && tags.services().any(|tag| names.is_of_our_cluster_name(tag))
    });
    Ok(failed.map(|it| {
        Reason::AdoptionHalted.because(format!(
            "the load balancer is served but not yet marked as ours, because load balancer {} ({}) went to ERROR after it was marked; repair or delete that one",
            it.id, it.name
        ))
    }))
}
