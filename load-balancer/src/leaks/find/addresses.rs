//! Finds leaked floating IPs. One is proven ours only if it is attached to a load balancer that is
//! a proven leak, and both descriptions name the same Service.

use openstack_client::network::FloatingIp;

use super::finder::{Finder, UnusedLoadBalancer};
use crate::{
    leaks::leak::{Leak, LeakKind},
    naming::{KEEP_PREFIX, address_cluster, describe_same_service},
    plan::release_or_keep,
};

impl Finder<'_> {
    pub fn addresses(&self, unused: &[UnusedLoadBalancer]) -> Vec<Leak> {
        let attached = unused.iter().flat_map(|on| {
            self.addresses_on(on.load_balancer).filter_map(|ip| self.attached(ip, on))
        });
        attached
            .chain(self.project.floating_ips.iter().filter_map(|ip| self.detached(ip)))
            .collect()
    }

    fn attached(&self, ip: &FloatingIp, on: &UnusedLoadBalancer) -> Option<Leak> {
        let load_balancer = on.load_balancer;
        let leak = Leak::new(LeakKind::FloatingIp, &ip.id, ip.address);
        let was_allocated = describe_same_service(&ip.description, &load_balancer.description);
        if !on.is_proven() {
            let fact = format!("it is on load balancer {}, which is unproven", load_balancer.id);
            return was_allocated.then(|| leak.because(fact));
        }
        let leak = leak.because(format!("it is on the leaked load balancer {}", load_balancer.id));
        if !was_allocated {
            return Some(leak.because("a person supplied it, or it was kept before").kept(None));
        }
        let keep = || Some(on.when_idle(release_or_keep(ip, true)));
        Some(if load_balancer.tags.iter().any(|tag| tag.starts_with(KEEP_PREFIX)) {
            leak.because("its Service had keep-floatingip").kept(keep())
        } else if let Some(service) = self.in_use.asked.get(&ip.address) {
            leak.because(format!("Service {service} asks for it")).kept(keep())
        } else if self.scope.release_floating_ips {
            leak.because("its description names the same Service")
                .proven(on.when_idle(release_or_keep(ip, false)))
        } else {
            // keep-floatingip may have been set while no controller could copy it to the tags.
            leak.because("its description names the same Service")
                .because("it is released only with --release-floating-ips")
                .kept(keep())
        })
    }

    /// Judges a floating IP that is on no port. One that is attached is in use by somebody.
    fn detached(&self, ip: &FloatingIp) -> Option<Leak> {
        let is_leak = ip.port.is_none()
            && address_cluster(&ip.description) == Some(&self.scope.name)
            && !self.in_use.addresses.contains(&ip.address)
            && !self.in_use.asked.contains_key(&ip.address);
        is_leak.then(|| {
            Leak::new(LeakKind::FloatingIp, &ip.id, ip.address)
                .because("it is on no port, and no Service has it or asks for it")
                .because(format!("its description is {:?}", ip.description))
                .because("but it may have been kept on purpose, or be another cluster's")
        })
    }
}
