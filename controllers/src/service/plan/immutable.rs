//! Says so when a Service asks for what can't change on an existing load balancer.

use openstack_client::load_balancer::ApiVersion;

use super::{Planner, families::vip_in, shape::Capabilities};
use crate::{
    cluster::IpFamily,
    service::{
        finding::{Finding, Reason},
        ownership::Standing,
    },
};

impl Planner<'_> {
    pub(super) fn report_immutable(&mut self, standing: &Standing, can: Capabilities) {
        let (desired, root) = (self.desired, &standing.tree.root);
        let asked = &desired.annotated;
        let floating_ip = self.observed.floating_ip_on(root);
        let asked_vip = desired.address.ok().flatten().filter(|ip| {
            desired.internal == Ok(true)
                || (ip.is_ipv6() && vip_in(root, IpFamily::V6).is_some())
                || root.vip_address.is_some_and(|vip| vip.is_ipv6())
        });
        let vip = asked_vip.and_then(|ip| vip_in(root, IpFamily::of(ip))).map(|(vip, _)| vip);
        let subnet = root
            .vips()
            .filter_map(|(_, subnet)| subnet)
            .find(|it| asked.subnet.as_ref() == Some(it));
        let findings = [
            // `octavia` is amphora's other name, and a load balancer shows either.
            differs(
                "lb-provider",
                asked.provider.as_deref().map(|name| name.replace("octavia", "amphora")),
                Some(root.provider.replace("octavia", "amphora")),
            ),
            differs(
                "flavor-id",
                asked.flavor.as_ref().filter(|_| can.has(ApiVersion::FLAVORS)),
                root.flavor_id.as_ref(),
            ),
            differs(
                "availability-zone",
                asked.zone.as_ref().filter(|_| can.has(ApiVersion::ZONES)),
                root.availability_zone.as_ref(),
            ),
            differs(
                "subnet-id",
                asked.subnet.as_ref().filter(|_| asked.port.is_none()),
                subnet.or(root.vip_subnet_id.as_ref()),
            ),
            differs(
                "network-id",
                asked.network.as_ref().filter(|_| asked.port.is_none()),
                root.vip_network_id.as_ref(),
            ),
            differs("port-id", asked.port.as_ref(), root.vip_port_id.as_ref()),
            differs(
                "floating-network-id",
                floating_ip.and(asked.floating_network.as_ref()),
                floating_ip.map(|ip| &ip.network),
            ),
            differs("spec.loadBalancerIP", asked_vip, vip.or(root.vip_address)),
            differs(
                "the first of spec.ipFamilies",
                Some(desired.family).filter(|family| vip_in(root, *family).is_none()),
                root.vip_address.map(IpFamily::of),
            ),
        ];
        self.findings.extend(findings.into_iter().flatten());
    }
}

fn differs<T: PartialEq + std::fmt::Display>(
    setting: &str,
    asked: Option<T>,
    present: Option<T>,
) -> Option<Finding> {
    let asked = asked.filter(|asked| Some(asked) != present.as_ref())?;
    let present = present.map_or_else(|| "none".to_owned(), |present| present.to_string());
    Some(Reason::SettingImmutable.because(format!(
        "{setting} is {asked}, but the load balancer has {present}; that can't change on an existing load balancer, so recreate the Service to apply it"
    )))
}
