//! A floating IP is proven ours only on the VIP of a proven leak, by naming the same Service.

use openstack_client::{load_balancer::LoadBalancer, network::FloatingIp};

use super::{Abandoned, Finder};
use crate::service::{
    leaks::{
        labels::address_cluster,
        leak::{Kind, Leak, Step},
    },
    names::{KEEP_PREFIX, describe_one_service},
};

impl<'a> Finder<'a> {
    pub(super) fn addresses_on(&self, root: &LoadBalancer) -> impl Iterator<Item = &'a FloatingIp> {
        self.stock.floating_ips.iter().filter(|ip| ip.port.is_some() && ip.port == root.vip_port_id)
    }

    pub(super) fn addresses(&self, abandoned: &[Abandoned]) -> Vec<Leak> {
        let attached = abandoned
            .iter()
            .flat_map(|on| self.addresses_on(on.root).filter_map(|ip| self.attached(ip, on)));
        attached.chain(self.stock.floating_ips.iter().filter_map(|ip| self.loose(ip))).collect()
    }

    fn attached(&self, ip: &FloatingIp, on: &Abandoned) -> Option<Leak> {
        let root = on.root;
        let leak = Leak::new(Kind::FloatingIp, &ip.id, ip.address);
        let was_allocated = describe_one_service(&ip.description, &root.description);
        if !on.is_proven() {
            let fact = format!("it is on load balancer {}, which is unproven", root.id);
            return was_allocated.then(|| leak.because(fact));
        }
        let leak = leak.because(format!("it is on the leaked load balancer {}", root.id));
        if !was_allocated {
            return Some(leak.because("a person supplied it, or it was kept before").kept(None));
        }
        let keep = || Some(on.once_settled(Step::KeepAddress(ip.clone())));
        Some(if root.tags.iter().any(|tag| tag.starts_with(KEEP_PREFIX)) {
            leak.because("its Service had keep-floatingip").kept(keep())
        } else if let Some(service) = self.users.asked.get(&ip.address) {
            leak.because(format!("Service {service} asks for it")).kept(keep())
        } else if self.scope.release_floating_ips {
            leak.because("its description names the same Service")
                .proven(on.once_settled(Step::ReleaseAddress(ip.clone())))
        } else {
            // keep-floatingip may have been set while no controller could copy it to the tags.
            leak.because("its description names the same Service")
                .because("it is released only with --release-floating-ips")
                .kept(keep())
        })
    }

    /// One that is on any other port is in use by somebody.
    fn loose(&self, ip: &FloatingIp) -> Option<Leak> {
        let is_leak = ip.port.is_none()
            && address_cluster(&ip.description) == Some(&self.scope.name)
            && !self.users.addresses.contains(&ip.address)
            && !self.users.asked.contains_key(&ip.address);
        is_leak.then(|| {
            Leak::new(Kind::FloatingIp, &ip.id, ip.address)
                .because("it is on no port, and no Service has it or asks for it")
                .because(format!("its description is {:?}", ip.description))
                .because("but it may have been kept on purpose, or be another cluster's")
        })
    }
}
