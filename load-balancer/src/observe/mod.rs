//! Reads the cloud in three phases: the candidate load balancers, who owns each, and the subnets,
//! security groups and other resources that the Service's one refers to.

mod candidates;
mod cloud_reader;
mod placement;
mod reader;
mod referenced;

use openstack_client::Result;

pub(crate) use self::candidates::{read_resources, unknown_member_addresses};
pub use self::{
    cloud_reader::CloudReader,
    placement::{FloatingSource, Lookup, VipPlacement, floating_source, ipv4_external_networks},
    reader::{Listing, ReadReferenced, ReadResources},
    referenced::ReferencedResources,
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
    pub referenced: ReferencedResources,
}

pub async fn observe(
    resources: &impl ReadResources,
    referenced: &impl ReadReferenced,
    spec: &LoadBalancerSpec,
    refusals: &Refusals,
) -> Result<Observed> {
    let mut cloud = read_resources(resources, referenced, spec).await?;
    let has_server_ports = candidates::add_evidence(resources, spec, &mut cloud).await?;
    let resolution = resolve(spec, &cloud);
    let (can_change, ownership) = match &resolution {
        Resolution::Absent => (true, None),
        Resolution::Found { ownership, .. } => {
            (!ownership.load_balancer().provisioning_status.is_busy(), Some(ownership))
        }
        Resolution::Undecided(_) | Resolution::Refused(_) => (false, None),
    };
    let referenced = if can_change && spec.intent == Intent::Serve {
        let reader = referenced::ReferencedReader { resources, referenced, spec, ownership };
        reader.read(&mut cloud, has_server_ports, &refusals.full_subnets).await?
    } else {
        ReferencedResources::default()
    };
    Ok(Observed { resources: cloud, resolution, referenced })
}
