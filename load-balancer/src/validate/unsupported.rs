//! Reports the settings that have no effect, on this provider or on an existing load balancer.

use std::fmt::Display;

use openstack_client::{load_balancer::LoadBalancer, network::IpFamily};

use super::families::vip_in;
use crate::{
    capabilities::{Capabilities, is_same_provider},
    context::Context,
    finding::{Finding, Reason},
};

pub fn unsupported_settings(
    Context { spec, cloud, .. }: Context,
    can: Capabilities,
) -> Vec<Finding> {
    let (explicit, listeners) = (&spec.creation.explicit, &spec.listeners);
    let zone_reason = match explicit.zone {
        Some(_) => Reason::ZoneIgnored,
        None => Reason::DefaultZoneIgnored,
    };
    let has_limit = listeners.iter().any(|it| it.connection_limit.is_ok_and(|limit| limit >= 0));
    let mut findings = Vec::new();
    for (is_asked, is_possible, reason, setting) in [
        (spec.creation.zone.is_some(), can.zones, zone_reason, "availability-zone"),
        (explicit.has_timeouts, can.timeouts, Reason::Inapplicable, "timeout-*"),
        (has_limit, can.connection_limit, Reason::Inapplicable, "connection-limit"),
        (explicit.flavor.is_some(), can.flavors, Reason::SettingIgnored, "flavor-id"),
    ] {
        if is_asked && !is_possible {
            findings.push(reason.because(format!("{setting} is ignored: {}", can.why_missing())));
        }
    }
    if !can.session_persistence && listeners.iter().any(|it| it.pool.is_sticky) {
        findings.push(Reason::SettingIgnored.because(
            "sessionAffinity: ClientIP is ignored: the OVN provider follows it only from OpenStack 2023.2",
        ));
    }
    let mut tags = listeners.iter().flat_map(|it| [&it.tags, &it.pool.tags]).chain([&spec.tags]);
    if !can.tags && tags.any(|tags| !tags.is_empty()) {
        findings.push(Reason::SettingIgnored.because(format!(
            "the tags are ignored: Octavia's API {} is too old for them",
            cloud.version
        )));
    }
    findings
}

/// The Service's own settings that only a replacement of its load balancer can apply.
pub fn replaceable_settings(cx: Context, can: Capabilities, it: &LoadBalancer) -> Vec<Finding> {
    let asked = &cx.spec.creation.explicit;
    let provider = asked.provider.as_ref().filter(|name| !is_same_provider(name, &it.provider));
    let mut found = Vec::from_iter(differs("lb-provider", provider, Some(&it.provider)));
    if can.flavors {
        found.extend(differs("flavor-id", asked.flavor.as_ref(), it.flavor_id.as_ref()));
    }
    if can.zones {
        let zone = it.availability_zone.as_ref();
        found.extend(differs("availability-zone", asked.zone.as_ref(), zone));
    }
    found.extend(differs("port-id", asked.port.as_ref(), it.vip_port_id.as_ref()));
    if asked.port.is_none() {
        let subnet =
            it.vips().filter_map(|(_, id)| id).find(|id| asked.subnet.as_ref() == Some(id));
        let subnet = subnet.or(it.vip_subnet_id.as_ref());
        found.extend(differs("subnet-id", asked.subnet.as_ref(), subnet));
        found.extend(differs("network-id", asked.network.as_ref(), it.vip_network_id.as_ref()));
    }
    let remedy = format!(
        "recreate the Service, or set {}: \"true\" to replace the load balancer behind its floating IP, which resets open connections",
        cx.spec.setting_names.allow_replacement
    );
    immutable(found, &remedy)
}

pub fn immutable_settings(cx: Context, it: &LoadBalancer) -> Vec<Finding> {
    let (asked, address) = (&cx.spec.creation.explicit, &cx.spec.address);
    let mut found = Vec::new();
    if let Some(ip) = cx.cloud.floating_ip_on(it) {
        let network = asked.floating_network.as_ref();
        found.extend(differs("floating-network-id", network, Some(&ip.network)));
    }
    if let Ok(Some(asked)) = address.asked {
        let vip = vip_in(it, IpFamily::of(asked)).map(|(vip, _)| vip).or(it.vip_address);
        if address.is_internal() || vip.is_some_and(|vip| vip.is_ipv6()) {
            found.extend(differs("spec.loadBalancerIP", Some(asked), vip));
        }
    }
    if vip_in(it, address.family).is_none() {
        let present = it.vip_address.map(IpFamily::of);
        found.extend(differs("the first of spec.ipFamilies", Some(address.family), present));
    }
    immutable(found, "recreate the Service to apply it")
}

fn immutable(differences: Vec<String>, remedy: &str) -> Vec<Finding> {
    let report = |difference| {
        Reason::SettingImmutable.because(format!(
            "{difference}; that can't change on an existing load balancer, so {remedy}"
        ))
    };
    differences.into_iter().map(report).collect()
}

/// Says how a setting differs from what the load balancer has, if it does.
pub fn differs<T: PartialEq + Display>(
    setting: &str,
    asked: Option<T>,
    present: Option<T>,
) -> Option<String> {
    let asked = asked.filter(|asked| Some(asked) != present.as_ref())?;
    let present = present.map_or_else(|| "none".to_owned(), |present| present.to_string());
    Some(format!("{setting} is {asked}, but the load balancer has {present}"))
}
