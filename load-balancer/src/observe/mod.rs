//! Reads the cloud in three phases: the candidate load balancers, who owns each, and the subnets,
//! security groups and other resources that the Service's one refers to.

mod candidates;
mod cloud_reader;
mod fingerprint;
mod list_pacing;
mod placement;
mod project_snapshot;
mod reader;
mod referenced;

use openstack_client::Result;

use crate::{
    feedback::Refusals,
    health::Health,
    ownership::{Ownership, Resolution, resolve, standby_among},
    resources::CloudResources,
    spec::{Intent, LoadBalancerSpec},
    step::Step,
};

pub(crate) use self::candidates::{read_resources, unknown_member_addresses};
pub use self::{
    cloud_reader::CloudReader,
    fingerprint::Fingerprint,
    list_pacing::ListPacing,
    placement::{FloatingSource, Lookup, VipPlacement, floating_source, ipv4_external_networks},
    project_snapshot::ProjectSnapshot,
    reader::{Listing, ReadReferenced, ReadResources},
    referenced::ReferencedResources,
};

#[derive(Debug, Clone)]
pub struct Observed {
    pub resources: CloudResources,
    pub(crate) resolution: Resolution,
    /// Empty unless a load balancer is to be made, or can be changed now.
    pub referenced: ReferencedResources,
}

impl Observed {
    pub fn ownership(&self) -> Option<&Ownership> {
        match &self.resolution {
            Resolution::Found { ownership, .. } => Some(ownership),
            _ => None,
        }
    }

    /// None while the load balancer is busy. `steps` are those that were planned from this.
    pub fn health(&self, steps: &[Step]) -> Option<Health> {
        match &self.resolution {
            Resolution::Found { ownership, .. } => {
                let is_read = !ownership.load_balancer().provisioning_status.is_busy();
                is_read.then(|| Health::of(ownership, steps))
            }
            Resolution::Absent | Resolution::Refused(_) => Some(Health::default()),
            Resolution::Undecided(_) => None,
        }
    }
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
    let (can_change, ownership, standby) = match &resolution {
        Resolution::Absent => (true, None, None),
        Resolution::Found { ownership, duplicates } => (
            !ownership.load_balancer().provisioning_status.is_busy(),
            Some(ownership),
            standby_among(spec, &cloud, ownership, duplicates),
        ),
        Resolution::Undecided(_) | Resolution::Refused(_) => (false, None, None),
    };
    let referenced = if can_change && spec.intent == Intent::Serve {
        let reader =
            referenced::ReferencedReader { resources, referenced, spec, ownership, standby };
        reader.read(&mut cloud, has_server_ports, &refusals.full_subnets).await?
    } else {
        ReferencedResources::default()
    };
    Ok(Observed { resources: cloud, resolution, referenced })
}
