//! Reads the cloud in three phases: the candidates, whose they are, and what lies around the one
//! that is the Service's.

mod candidates;
mod inventory;
mod placement;
mod reader;
mod surroundings;

use openstack_client::Result;

pub(crate) use self::candidates::{read_resources, unknown_member_addresses};
pub use self::{
    inventory::Inventory,
    placement::{FloatingSource, Lookup, VipPlacement, floating_source, ipv4_external_networks},
    reader::{Listing, ReadResources, ReadSurroundings},
    surroundings::Surroundings,
};
use crate::{
    feedback::Refusals,
    ownership::{Resolution, resolve},
    resources::CloudResources,
    spec::{Intent, LoadBalancerSpec},
};

#[derive(Debug, Clone)]
pub struct Observed {
    pub resources: CloudResources,
    pub(crate) resolution: Resolution,
    /// Empty unless a load balancer is to be made, or can be changed now.
    pub surroundings: Surroundings,
}

pub async fn observe(
    resources: &impl ReadResources,
    around: &impl ReadSurroundings,
    spec: &LoadBalancerSpec,
    refusals: &Refusals,
) -> Result<Observed> {
    let mut cloud = read_resources(resources, around, spec).await?;
    let has_server_ports = candidates::add_evidence(resources, spec, &mut cloud).await?;
    let resolution = resolve(spec, &cloud);
    let ownership = match &resolution {
        _ if spec.intent != Intent::Serve => None,
        Resolution::Absent => Some(None),
        Resolution::Found { ownership, .. } => {
            (!ownership.load_balancer().provisioning_status.is_busy()).then_some(Some(ownership))
        }
        Resolution::Undecided(_) | Resolution::Refused(_) => None,
    };
    let surroundings = match ownership {
        Some(ownership) => {
            let reader = surroundings::Reader { resources, around, spec, ownership };
            reader.read(&mut cloud, has_server_ports, &refusals.full_subnets).await?
        }
        None => Surroundings::default(),
    };
    Ok(Observed { resources: cloud, resolution, surroundings })
}
