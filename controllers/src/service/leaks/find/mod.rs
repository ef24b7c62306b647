//! Decides what is a leak, and whether it is proven to be this cluster's. Pure.
//!
//! An address or a group can have its only proof on a load balancer, so the steps are ordered such
//! that the proof goes last. A sweep that is cut anywhere thus leaves the next one the same job.

mod addresses;
mod groups;
mod load_balancers;
mod secrets;
#[cfg(test)]
mod tests;

use openstack_client::load_balancer::{LoadBalancer, ProvisioningStatus};

use super::{
    labels::marked_uid,
    leak::{Leak, Next, Step, Verdict},
    stock::{Scope, Stock},
    users::Users,
};
use crate::{cluster::Uid, service::names::Marks};

pub struct Finder<'a> {
    pub scope: &'a Scope,
    pub stock: &'a Stock,
    pub users: &'a Users,
}

/// A load balancer that no Service uses.
struct Abandoned<'a> {
    root: &'a LoadBalancer,
    leak: Leak,
}

impl Abandoned<'_> {
    fn is_proven(&self) -> bool {
        self.leak.verdict == Verdict::Proven
    }

    /// Whoever is changing the load balancer may be about to use it again.
    fn once_settled(&self, step: Step) -> Next {
        match self.root.provisioning_status {
            status if status.is_busy() && !status.is_going() => {
                Next::Wait(self.root.id.clone(), status)
            }
            _ => Next::Take(step),
        }
    }
}

impl<'a> Finder<'a> {
    pub fn find(&self) -> Vec<Leak> {
        let abandoned = self.abandoned();
        let mut leaks = self.addresses(&abandoned);
        leaks.extend(self.groups(&abandoned));
        leaks.extend(self.secrets(&abandoned));
        let ordered: Vec<_> = abandoned.into_iter().map(|it| self.in_turn(it, &leaks)).collect();
        leaks.extend(ordered);
        leaks.sort_by(|a, b| (a.kind, &a.name, &a.id).cmp(&(b.kind, &b.name, &b.id)));
        leaks
    }

    fn load_balancers(&self) -> impl Iterator<Item = &'a LoadBalancer> {
        let all = self.stock.load_balancers.iter();
        all.filter(|root| root.provisioning_status != ProvisioningStatus::Deleted)
    }

    /// None if it has no cluster's mark, or we don't know our own.
    fn is_ours(&self, root: &LoadBalancer) -> Option<bool> {
        Marks(&root.tags).is_of_cluster(self.scope.id.as_ref())
    }

    /// Whether a Service owns a load balancer that is marked as another cluster's.
    fn is_another_clusters(&self, service: &Uid) -> bool {
        self.load_balancers().any(|root| {
            self.is_ours(root) == Some(false)
                && Marks(&root.tags).owners().filter_map(marked_uid).any(|uid| uid == *service)
        })
    }
}

fn has_mark_of(root: &LoadBalancer, service: &Uid) -> bool {
    root.tags.iter().filter_map(|tag| marked_uid(tag)).any(|uid| uid == *service)
}
