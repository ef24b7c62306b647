//! Which IP families a Service is served in. With both, IPv4 is the load balancer's main VIP, as
//! that is the one that a floating IP leads to.

use std::net::IpAddr;

use openstack_client::{
    SubnetId,
    load_balancer::{ApiVersion, LoadBalancer},
    network::Subnet,
};

use super::{Planner, backends::addresses};
use crate::{
    cluster::{IpFamily, IpFamilyPolicy},
    service::{
        desired::Desired, finding::Reason, ingress::SecondVip, observed::Site,
        ownership::made_its_load_balancer,
    },
};

/// One family that a Service is served in.
#[derive(Debug, Clone, Copy)]
pub struct Stack<'a> {
    pub family: IpFamily,
    pub vip_subnet: Option<&'a SubnetId>,
    /// Whether the VIP is one of the load balancer's `additional_vips`.
    pub is_additional: bool,
    /// The VIP or, until there is one, the start of its subnet.
    address: Option<IpAddr>,
}

impl<'a> Stack<'a> {
    pub fn on(subnet: &'a Subnet) -> Self {
        let address = subnet.cidr.addr();
        let (family, vip_subnet) = (IpFamily::of(address), Some(&subnet.id));
        Self { family, vip_subnet, is_additional: false, address: Some(address) }
    }

    pub fn additional_on(subnet: &'a Subnet) -> Self {
        Self { is_additional: true, ..Self::on(subnet) }
    }

    /// Whether the VIP admits only the cluster's surroundings, although no range says so.
    pub fn is_private(&self, desired: &Desired) -> bool {
        self.address.is_some_and(|address| desired.is_private_by_default(address))
    }
}

pub fn vip_in(root: &LoadBalancer, family: IpFamily) -> Option<(IpAddr, Option<&SubnetId>)> {
    root.vips().find(|(vip, _)| IpFamily::of(*vip) == family)
}

impl<'a> Planner<'a> {
    /// On an existing load balancer, in the Service's order. Never empty.
    pub(super) fn stacks<'r>(&mut self, root: &'r LoadBalancer) -> Vec<Stack<'r>> {
        let desired = self.desired;
        let stack = |family| {
            let (vip, vip_subnet) = vip_in(root, family)?;
            let is_additional = root.vip_address != Some(vip);
            Some(Stack { family, vip_subnet, is_additional, address: Some(vip) })
        };
        let stacks: Vec<_> = desired.families().filter_map(stack).collect();
        let Some(first) = stacks.first() else {
            let vip_subnet = root.vip_subnet_id.as_ref();
            return vec![Stack {
                family: desired.family,
                vip_subnet,
                is_additional: false,
                address: None,
            }];
        };
        if let Some(family) = desired.families().find(|family| vip_in(root, *family).is_none()) {
            let obstacle = format!(
                "the load balancer has no {family} VIP, and Octavia can add one only at creation"
            );
            self.report_single_stack(first.family, &obstacle);
        }
        stacks
    }

    /// The subnets of a new load balancer's main VIP and of its additional one.
    pub(super) fn vip_subnets<'s>(&mut self, site: &'s Site) -> (&'s Subnet, Option<&'s Subnet>) {
        let Some(family) = self.desired.second_family else { return (&site.subnet, None) };
        match self.second_subnet(site, family) {
            Ok(second) if family == IpFamily::V4 => (second, Some(&site.subnet)),
            Ok(second) => (&site.subnet, Some(second)),
            Err(obstacle) => {
                self.report_single_stack(self.desired.family, &obstacle);
                (&site.subnet, None)
            }
        }
    }

    fn second_subnet<'s>(&self, site: &'s Site, family: IpFamily) -> Result<&'s Subnet, String> {
        let (desired, observed) = (self.desired, self.observed);
        let had = || self.former_addresses().map(IpFamily::of);
        let had_one_family = desired.claim.address.is_some() && had().all(|it| it != family);
        Err(if observed.version < ApiVersion::ADDITIONAL_VIPS {
            format!("a second VIP needs Octavia's API {}", ApiVersion::ADDITIONAL_VIPS)
        } else if observed.refusals.second_vip {
            "the provider has refused a second VIP".to_owned()
        } else if desired.annotated.port.is_some() {
            "port-id gives the load balancer one VIP".to_owned()
        } else if had_one_family && made_its_load_balancer(desired, observed) {
            // A repair must not open an address that the Service never had.
            format!("the load balancer that this one replaces had no {family} VIP")
        } else if desired.cluster_nodes.iter().all(|node| addresses(node, family).next().is_none())
        {
            format!("no node has an {family} address")
        } else {
            let network = &site.subnet.network_id;
            let missing = || format!("network {network} has no {family} subnet");
            return site.second_subnet.as_ref().ok_or_else(missing);
        })
    }

    /// What the Service has had, the main address first.
    pub(super) fn former_addresses(&self) -> impl Iterator<Item = IpAddr> + use<'a> {
        let (claim, ingress) = (&self.desired.claim, &self.desired.service.ingress);
        let recorded = claim.record.as_ref().and_then(|record| record.second_vip);
        let published = ingress.iter().filter_map(|entry| entry.ip.as_ref()?.parse().ok());
        claim.address.into_iter().chain(recorded).chain(published)
    }

    fn report_single_stack(&mut self, family: IpFamily, obstacle: &str) {
        let reason = match self.desired.service.spec.ip_family_policy {
            IpFamilyPolicy::RequireDualStack => Reason::DualStackUnavailable,
            IpFamilyPolicy::Other => Reason::SingleStack,
        };
        self.report(reason.because(format!(
            "the Service is dual-stack, but is served in {family} only: {obstacle}"
        )));
    }

    pub(super) fn second_vip(&self, root: &LoadBalancer) -> SecondVip {
        let desired = self.desired;
        let Some(main) = root.vip_address.map(IpFamily::of) else { return SecondVip::None };
        let other = desired.families().find(|family| *family != main);
        match other.and_then(|family| vip_in(root, family)) {
            None => SecondVip::None,
            Some((vip, _)) if desired.family == main => SecondVip::After(vip),
            Some((vip, _)) if desired.second_family.is_some() => SecondVip::Before(vip),
            Some((vip, _)) => SecondVip::Instead(vip),
        }
    }
}
