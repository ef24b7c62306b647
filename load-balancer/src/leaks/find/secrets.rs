//! A certificate that we stored in Barbican has this cluster's ID in its name.

use openstack_client::{
    key_manager::{Certificate, StoredSecret},
    load_balancer::Listener,
};

use super::finder::{Finder, UnusedLoadBalancer, has_uid_tag};
use crate::{
    leaks::leak::{Leak, LeakKind, Next},
    naming::{CertificateName, is_named_for},
    step::Action,
};

impl<'a> Finder<'a> {
    /// The Barbican secrets that no Service uses, and whether each has our cluster's ID. They are
    /// leaks unless a listener refers to them.
    pub fn unused_secrets(&self) -> Vec<(&'a StoredSecret, bool)> {
        let unclaimed = |secret: &'a StoredSecret| {
            let name = CertificateName::parse(&secret.name)?;
            let has_our_id = name.cluster.zip(self.scope.id.as_deref()).map(|(a, b)| a == b);
            let looks_ours = has_our_id.unwrap_or_else(|| {
                is_named_for(name.load_balancer, &self.scope.name)
                    && !self.is_another_clusters(name.service)
            });
            let is_claimed =
                self.in_use.uids.contains(name.service) || self.in_use.secrets.contains(&secret.id);
            (looks_ours && !is_claimed).then_some((secret, has_our_id == Some(true)))
        };
        self.project.secrets.iter().filter_map(unclaimed).collect()
    }

    pub fn secrets(&self, unused: &[UnusedLoadBalancer]) -> Vec<Leak> {
        let unclaimed = self.unused_secrets().into_iter();
        unclaimed.filter_map(|(secret, is_ours)| self.secret(secret, is_ours, unused)).collect()
    }

    fn secret(
        &self,
        secret: &StoredSecret,
        is_ours: bool,
        unused: &[UnusedLoadBalancer],
    ) -> Option<Leak> {
        let is_of_proven_leak = |listener: &Listener| {
            unused
                .iter()
                .any(|on| on.is_proven() && listener.loadbalancers.contains(&on.load_balancer.id))
        };
        let listeners: Vec<_> =
            self.project.listeners.iter().filter(|it| refers(it, secret)).collect();
        if !listeners.iter().all(|listener| is_of_proven_leak(listener)) {
            return None;
        }
        // Octavia may need the certificate for as long as the listener exists.
        let (fact, next) = if listeners.is_empty() {
            (
                "no listener refers to it",
                Next::Take(Action::DeleteCertificate(secret.clone()).into()),
            )
        } else {
            (
                "only a leaked load balancer refers to it",
                Next::AfterDeleting(LeakKind::LoadBalancer),
            )
        };
        let leak = Leak::new(LeakKind::Secret, &secret.id, &secret.name)
            .because("no Service has the UID in its name")
            .because(fact);
        let service = CertificateName::parse(&secret.name)?.service;
        let in_doubt =
            unused.iter().find(|on| !on.is_proven() && has_uid_tag(on.load_balancer, service));
        Some(if let Some(on) = in_doubt {
            leak.because(format!(
                "load balancer {} has that UID, and is unproven",
                on.load_balancer.id
            ))
        } else if is_ours {
            leak.because("its name has this cluster's ID").proven(next)
        } else {
            leak.because("it has this cluster's name, but another cluster may have that name")
        })
    }
}

/// Whether the listener uses the secret. IDs are compared, since Barbican can have several URLs.
fn refers(listener: &Listener, secret: &StoredSecret) -> bool {
    listener.certificates().any(|url| {
        matches!(url.trim_end_matches('/').parse(), Ok(Certificate::Secret(id)) if id == secret.id)
    })
}
