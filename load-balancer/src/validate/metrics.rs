//! Who may read Octavia's Prometheus listener, which answers on the Service's own address.

use ipnet::IpNet;
use openstack_client::{load_balancer::ApiVersion, network::IpFamily};

use super::source_ranges::everyone;
use crate::{
    capabilities::Capabilities,
    finding::{Checked, Reason},
    ownership::Role,
    spec::{LoadBalancerSpec, MetricsSpec, Setting, Unreadable},
};

/// `fallback` are the ranges that count if the spec names none.
pub fn metrics(
    spec: &LoadBalancerSpec,
    can: Capabilities,
    role: Role,
    families: &[IpFamily],
    fallback: Setting<Vec<IpNet>>,
) -> Checked<Setting<Option<MetricsSpec>>> {
    let Ok(Some(MetricsSpec { port, mut ranges })) = spec.metrics.clone() else {
        return (spec.metrics.clone(), Vec::new());
    };
    let ignored = |obstacle: &str| {
        let message = format!("metrics-enable is ignored: {obstacle}");
        (Ok(None), vec![Reason::SettingIgnored.because(message)])
    };
    if !can.metrics {
        return ignored(&format!(
            "it needs amphora, with Octavia's API {}",
            ApiVersion::PROMETHEUS
        ));
    }
    if role == Role::Guest {
        return ignored("only the owner of a shared load balancer can have it");
    }
    if ranges.is_empty() {
        let Ok(fallback) = fallback else { return (Err(Unreadable), Vec::new()) };
        // An IPv6 VIP may be public on an internal Service too.
        ranges.extend(fallback.into_iter().filter(|range| *range != everyone(IpFamily::V6)));
    }
    ranges.retain(|range| families.contains(&IpFamily::of(range.addr())));
    if !ranges.is_empty() {
        return (Ok(Some(MetricsSpec { port, ranges })), Vec::new());
    }
    let problem = Reason::InvalidConfiguration.blocks(format!(
        "{} would show the load balancer's metrics to everyone; set {} to the {} ranges that may read them",
        spec.setting_names.metrics, spec.setting_names.metrics_ranges, spec.address.family
    ));
    (Err(Unreadable), vec![problem])
}
