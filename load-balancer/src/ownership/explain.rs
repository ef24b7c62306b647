//! The evidence for a verdict on ownership, in words.

use openstack_client::load_balancer::LoadBalancer;

use super::owned::{Ownership, Proof};
use crate::{naming::OwnershipTags, spec::LoadBalancerSpec};

impl Ownership {
    pub fn evidence(&self) -> String {
        let why = match self.proof {
            Proof::Tag => "it has the Service's UID as a tag",
            Proof::Name => "its name or tags name the Service, and this cluster",
            Proof::Member => {
                "it has the Service's name, and a member on one of our nodes' node ports"
            }
            Proof::Network => {
                "it has the Service's name, is on our nodes' network, and serves nobody else"
            }
            Proof::Transfer => "an annotation asks to adopt it",
            Proof::Joining => "an annotation asks to share it",
        };
        format!("load balancer {} serves this Service, since {why}", self.load_balancer().id)
    }
}

/// Why a load balancer with the Service's name is another cluster's. `None` if only nodes that are
/// not initialized yet could tell.
pub(super) fn why_foreign(spec: &LoadBalancerSpec, it: &LoadBalancer) -> Option<&'static str> {
    let (tags, servers) = (OwnershipTags(&it.tags), spec.backends.all.all());
    if tags.is_of_cluster(spec.names.cluster_id.as_deref()) == Some(false) {
        Some("it has another cluster's ID as a tag")
    } else if tags.owners().next().is_some() {
        Some("it has another Service's UID as a tag")
    } else if servers.is_empty() || servers.iter().any(|server| server.id.is_none()) {
        None
    } else {
        Some("no member is one of our nodes on the Service's node port")
    }
}
