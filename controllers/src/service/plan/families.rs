//! Which IP families a Service is served in. With both, IPv4 is the load balancer's main VIP, as
//! that is the one that a floating IP leads to.

use std::net::IpAddr;

use openstack_client::{
    NetworkId, SubnetId,
    load_balancer::{ApiVersion, LoadBalancer},
    network::Subnet,
};

use super::{Planner, backends::addresses, shape::Capabilities};
use crate::{
    cluster::{IpFamily, IpFamilyPolicy},
    service::{
        desired::Desired,
        finding::Reason,
        ingress::SecondVip,
        observed::{Site, Tree},
        ownership::made_its_load_balancer,
    },
};

/// One family that a Service is served in.
#[derive(Debug, Clone, Copy)]
pub struct Stack<'a> {
    pub family: IpFamily,
    pub vip_subnet: Option<&'a SubnetId>,
    /// Set if the load balancer has an additional VIP, whether or not it is this one.
    pub shared_network: Option<SharedNetwork<'a>>,
    /// The VIP or, until there is one, the start of its subnet.
    address: Option<IpAddr>,
}

/// The network that a load balancer's two VIPs are on.
#[derive(Debug, Clone, Copy)]
pub struct SharedNetwork<'a> {
    pub id: &'a NetworkId,
    pub main_subnet: &'a SubnetId,
}

impl<'a> SharedNetwork<'a> {
    fn of(root: &'a LoadBalancer) -> Option<Self> {
        root.additional_vips.first()?;
        Some(Self { id: root.vip_network_id.as_ref()?, main_subnet: root.vip_subnet_id.as_ref()? })
    }

    /// Whether a member that names this subnet makes Octavia drop the amphora's additional VIP.
    pub fn loses_vip_to(self, subnet: &SubnetId, network: &NetworkId) -> bool {
        network == self.id && subnet != self.main_subnet
    }
}

impl<'a> Stack<'a> {
    pub fn on(subnet: &'a Subnet) -> Self {
        let address = subnet.cidr.addr();
        let (family, vip_subnet) = (IpFamily::of(address), Some(&subnet.id));
        Self { family, vip_subnet, shared_network: None, address: Some(address) }
    }

    /// Those of a new load balancer.
    pub fn all_on(main: &'a Subnet, additional: Option<&'a Subnet>) -> Vec<Self> {
        let shared_network =
            additional.map(|_| SharedNetwork { id: &main.network_id, main_subnet: &main.id });
        let subnets = [main].into_iter().chain(additional);
        subnets.map(|subnet| Self { shared_network, ..Self::on(subnet) }).collect()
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
        let (desired, shared_network) = (self.desired, SharedNetwork::of(root));
        let stack = |family| {
            let (vip, vip_subnet) = vip_in(root, family)?;
            Some(Stack { family, vip_subnet, shared_network, address: Some(vip) })
        };
        let stacks: Vec<_> = desired.families().filter_map(stack).collect();
        let Some(first) = stacks.first() else {
            let vip_subnet = root.vip_subnet_id.as_ref();
            return vec![Stack {
                family: desired.family,
                vip_subnet,
                shared_network,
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

    /// Says so if a member has made Octavia drop the additional VIP that the Service is served on.
    pub(super) fn report_dropped_vip(&mut self, tree: &Tree, can: Capabilities) {
        let (Some(shared), Some(vip), false) =
            (SharedNetwork::of(&tree.root), self.second_vip(&tree.root).address(), can.is_ovn)
        else {
            return;
        };
        let members = tree.pools.iter().flat_map(|pool| &pool.members);
        let mut subnets = members.filter_map(|it| self.observed.subnet(it.subnet_id.as_ref()?));
        if let Some(subnet) = subnets.find(|it| shared.loses_vip_to(&it.id, &it.network_id)) {
            self.report(Reason::DualStackUnavailable.because(format!(
                "{vip} doesn't answer, because Octavia takes it off the amphora when a member names subnet {} of the VIPs' network; recreate the Service, without member-subnet-id",
                subnet.id
            )));
        }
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
