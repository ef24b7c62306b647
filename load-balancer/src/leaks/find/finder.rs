//! What the rules for each kind of resource work from.

use openstack_client::{
    load_balancer::{LoadBalancer, ProvisioningStatus},
    network::FloatingIp,
};

use crate::{
    leaks::{
        in_use::ResourcesInUse,
        leak::{Leak, Next, SweepStep, Verdict},
        project::{CleanupScope, Project},
    },
    naming::{OwnershipTags, marked_uid},
};

pub struct Finder<'a> {
    pub scope: &'a CleanupScope,
    pub project: &'a Project,
    pub in_use: &'a ResourcesInUse,
}

/// A load balancer that no Service uses.
pub struct UnusedLoadBalancer<'a> {
    pub load_balancer: &'a LoadBalancer,
    pub leak: Leak,
}

impl UnusedLoadBalancer<'_> {
    pub fn is_proven(&self) -> bool {
        self.leak.verdict == Verdict::Proven
    }

    /// Whoever is changing the load balancer may be about to use it again.
    pub fn when_idle(&self, step: impl Into<SweepStep>) -> Next {
        match self.load_balancer.provisioning_status {
            status if status.is_busy() && !status.is_deleting_or_deleted() => {
                Next::Wait(self.load_balancer.id.clone(), status)
            }
            _ => Next::Take(step.into()),
        }
    }
}

impl<'a> Finder<'a> {
    pub fn load_balancers(&self) -> impl Iterator<Item = &'a LoadBalancer> {
        let all = self.project.load_balancers.iter();
        all.filter(|load_balancer| load_balancer.provisioning_status != ProvisioningStatus::Deleted)
    }

    pub fn addresses_on(&self, it: &LoadBalancer) -> impl Iterator<Item = &'a FloatingIp> {
        self.project.floating_ips.iter().filter(|ip| ip.is_on(it.vip_port_id.as_ref()))
    }

    /// Whether the load balancer has this cluster's ID tag. None if it has no cluster's, or we
    /// don't know our ID.
    pub fn is_ours(&self, load_balancer: &LoadBalancer) -> Option<bool> {
        OwnershipTags(&load_balancer.tags).is_of_cluster(self.scope.id.as_deref())
    }

    /// Whether a Service owns a load balancer that is marked as another cluster's.
    pub fn is_another_clusters(&self, service: &str) -> bool {
        self.load_balancers().any(|load_balancer| {
            self.is_ours(load_balancer) == Some(false)
                && OwnershipTags(&load_balancer.tags)
                    .owners()
                    .filter_map(marked_uid)
                    .any(|uid| uid == service)
        })
    }
}

pub fn has_uid_tag(load_balancer: &LoadBalancer, service: &str) -> bool {
    load_balancer.tags.iter().filter_map(|tag| marked_uid(tag)).any(|uid| uid == service)
}
