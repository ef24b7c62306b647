//! Which IP families a Service is served in. With both, IPv4 is the load balancer's main VIP,
//! because that is the one that a floating IP leads to.

use std::net::IpAddr;

use openstack_client::{
    NetworkId, SubnetId,
    load_balancer::{ApiVersion, LoadBalancer},
    network::{IpFamily, Subnet},
};

use crate::{
    capabilities::Capabilities,
    context::Context,
    finding::{Checked, Finding, Reason},
    observe::VipPlacement,
    ownership::made_claimed_load_balancer,
    resources::LoadBalancerTree,
    spec::{AddressSpec, LoadBalancerSpec},
    step::SecondVip,
};

/// The VIP of one family that a Service is served in.
#[derive(Debug, Clone, Copy)]
pub struct Vip<'a> {
    pub family: IpFamily,
    pub subnet: Option<&'a SubnetId>,
    /// Set if the load balancer has an additional VIP, whether or not it is this one.
    pub shared_network: Option<SharedNetwork<'a>>,
    /// Until the VIP exists, the start of its subnet.
    address: Option<IpAddr>,
}

/// The network that a load balancer's two VIPs are on.
#[derive(Debug, Clone, Copy)]
pub struct SharedNetwork<'a> {
    id: &'a NetworkId,
    main_subnet: &'a SubnetId,
}

impl<'a> SharedNetwork<'a> {
    fn of(it: &'a LoadBalancer) -> Option<Self> {
        it.additional_vips.first()?;
        Some(Self { id: it.vip_network_id.as_ref()?, main_subnet: it.vip_subnet_id.as_ref()? })
    }

    /// Whether a member that names this subnet makes Octavia drop the amphora's additional VIP.
    pub fn loses_vip_to(self, subnet: &SubnetId, network: &NetworkId) -> bool {
        network == self.id && subnet != self.main_subnet
    }
}

impl<'a> Vip<'a> {
    /// The VIPs of a load balancer that is yet to be made.
    pub fn planned(main: &'a Subnet, additional: Option<&'a Subnet>) -> Vec<Self> {
        let shared_network =
            additional.map(|_| SharedNetwork { id: &main.network_id, main_subnet: &main.id });
        let on = |it: &'a Subnet| Self {
            family: it.family(),
            subnet: Some(&it.id),
            shared_network,
            address: Some(it.cidr.addr()),
        };
        [main].into_iter().chain(additional).map(on).collect()
    }

    /// Whether the VIP admits only nearby subnets and the pod ranges, although no source range is
    /// set.
    pub fn is_private(&self, spec: &LoadBalancerSpec) -> bool {
        self.address.is_some_and(|address| spec.is_private_by_default(address))
    }
}

pub fn vip_in(it: &LoadBalancer, family: IpFamily) -> Option<(IpAddr, Option<&SubnetId>)> {
    it.vips().find(|(vip, _)| IpFamily::of(*vip) == family)
}

/// The VIPs of an existing load balancer that the Service uses, in its order. Never empty.
pub fn vips_of<'a>(spec: &AddressSpec, it: &'a LoadBalancer) -> Checked<Vec<Vip<'a>>> {
    let shared_network = SharedNetwork::of(it);
    let vip = |family| {
        let (address, subnet) = vip_in(it, family)?;
        Some(Vip { family, subnet, shared_network, address: Some(address) })
    };
    let vips: Vec<_> = spec.families().filter_map(vip).collect();
    let Some(first) = vips.first() else {
        let (family, subnet) = (spec.family, it.vip_subnet_id.as_ref());
        return (vec![Vip { family, subnet, shared_network, address: None }], Vec::new());
    };
    let missing = spec.families().find(|family| vip_in(it, *family).is_none()).map(|family| {
        let obstacle = format!(
            "the load balancer has no {family} VIP, and Octavia can add one only at creation"
        );
        single_stack(spec, first.family, &obstacle)
    });
    (vips, Vec::from_iter(missing))
}

/// The subnets of a new load balancer's main VIP and of its additional one.
pub fn vip_subnets<'a>(
    cx: Context,
    placement: &'a VipPlacement,
) -> Checked<(&'a Subnet, Option<&'a Subnet>)> {
    let (spec, first) = (&cx.spec.address, &placement.subnet);
    let Some(family) = spec.second_family else { return ((first, None), Vec::new()) };
    match second_subnet(cx, placement, family) {
        Ok(second) if family == IpFamily::V4 => ((second, Some(first)), Vec::new()),
        Ok(second) => ((first, Some(second)), Vec::new()),
        Err(obstacle) => ((first, None), vec![single_stack(spec, spec.family, &obstacle)]),
    }
}

fn second_subnet<'a>(
    Context { spec, cloud, feedback, .. }: Context,
    placement: &'a VipPlacement,
    family: IpFamily,
) -> Result<&'a Subnet, String> {
    let had_one_family = spec.claim.address.is_some()
        && spec.claim.former_addresses().all(|address| IpFamily::of(address) != family);
    Err(if cloud.version < ApiVersion::ADDITIONAL_VIPS {
        format!("a second VIP needs Octavia's API {}", ApiVersion::ADDITIONAL_VIPS)
    } else if feedback.refusals.second_vip {
        "the provider has refused a second VIP".to_owned()
    } else if spec.creation.explicit.port.is_some() {
        "port-id gives the load balancer one VIP".to_owned()
    } else if had_one_family && made_claimed_load_balancer(spec, cloud) {
        // A repair must not open an address that the Service never had.
        format!("the load balancer that this one replaces had no {family} VIP")
    } else if !spec.backends.all.has_family(family) {
        format!("no node has an {family} address")
    } else {
        let network = &placement.subnet.network_id;
        let missing = || format!("network {network} has no {family} subnet");
        return placement.second_subnet.as_ref().ok_or_else(missing);
    })
}

fn single_stack(spec: &AddressSpec, family: IpFamily, obstacle: &str) -> Finding {
    let is_required = spec.requires_second_family;
    let reason = if is_required { Reason::DualStackUnavailable } else { Reason::SingleStack };
    reason.because(format!("the Service is dual-stack, but is served in {family} only: {obstacle}"))
}

pub fn second_vip(spec: &AddressSpec, it: &LoadBalancer) -> SecondVip {
    let Some(main) = it.vip_address.map(IpFamily::of) else { return SecondVip::None };
    match spec.families().find(|family| *family != main).and_then(|family| vip_in(it, family)) {
        None => SecondVip::None,
        Some((vip, _)) if spec.family == main => SecondVip::After(vip),
        Some((vip, _)) if spec.second_family.is_some() => SecondVip::Before(vip),
        Some((vip, _)) => SecondVip::Instead(vip),
    }
}

/// Reports that a member has made Octavia drop the additional VIP that the Service is served on.
pub fn dropped_vip(cx: Context, can: Capabilities, tree: &LoadBalancerTree) -> Option<Finding> {
    let shared = SharedNetwork::of(&tree.load_balancer)?;
    let vip = second_vip(&cx.spec.address, &tree.load_balancer).address()?;
    let mut subnets = tree.members().filter_map(|it| cx.referenced.subnet(it.subnet_id.as_ref()?));
    let subnet = subnets
        .find(|it| can.plugs_member_subnets && shared.loses_vip_to(&it.id, &it.network_id))?;
    Some(Reason::DualStackUnavailable.because(format!(
        "{vip} doesn't answer, because Octavia takes it off the amphora when a member names subnet {} of the VIPs' network; recreate the Service, without member-subnet-id",
        subnet.id
    )))
}
