//! The short path for members. Octavia takes one pool's members at a time, and a whole new plan
//! after each would read every pool again.

use openstack_client::{Result, load_balancer::ProvisioningStatus};

use super::history::History;
use crate::{observe::ReadResources, plan::Plan};

/// The steps for the next pool that an earlier plan found out of date, from a fresh reading of that
/// pool alone. None when it is time for a whole plan.
pub async fn next_member_update(
    reader: &impl ReadResources,
    history: &mut History,
) -> Result<Option<Plan>> {
    // The queued pools are put back only if one of them yields steps.
    let mut pools = std::mem::take(&mut history.member_updates);
    let (Some(first), false) = (pools.front(), history.feedback().members_go_last) else {
        return Ok(None);
    };
    let load_balancer = reader.load_balancer(&first.load_balancer).await?;
    let Some(load_balancer) =
        load_balancer.filter(|it| it.provisioning_status == ProvisioningStatus::Active)
    else {
        return Ok(None);
    };
    while let Some(pool) = pools.front().filter(|it| load_balancer.pools.contains(&it.pool)) {
        let present = reader.members(&pool.pool).await?;
        let Some(steps) = pool.steps_from(&present) else { break };
        if !steps.is_empty() {
            history.member_updates = pools;
            return Ok(Some(Plan { steps, is_partial: true, ..Plan::default() }));
        }
        pools.pop_front();
    }
    Ok(None)
}
