//! Whether a service is in the catalog, and is new enough.

use openstack_client::{
    Cloud,
    config::{Config, Service},
    load_balancer::ApiVersion,
};

use super::result::{Check, CheckResult, check};

pub async fn endpoint(cloud: &Cloud, config: &Config, service: Service) -> CheckResult {
    check(format_args!("{service} endpoint")).on(cloud.endpoint(service).await, |check, url| {
        if let Some(url) = url {
            return check.ok(url);
        }
        let interface = format!("{:?}", config.interface).to_lowercase();
        let region = cloud.region().map_or("any region".into(), |name| format!("region {name:?}"));
        let alternative = match service {
            Service::LoadBalancer => ", or set [LoadBalancer] enabled = false",
            _ => "",
        };
        check.fail(
            format_args!("the catalog has no {interface} endpoint in {region}"),
            format_args!(
                "compare [Global] region and os-endpoint-type with `openstack catalog list`\
                 {alternative}"
            ),
        )
    })
}

/// `features` are what each version adds.
pub fn version(
    check: Check,
    service: Service,
    version: ApiVersion,
    features: &[(ApiVersion, &str)],
) -> CheckResult {
    let lacking = features.iter().filter(|(since, _)| version < *since);
    let lacking: Vec<_> = lacking.map(|(_, feature)| *feature).collect();
    if lacking.is_empty() {
        return check.ok(format_args!("version {version}"));
    }
    check.warn(
        format_args!("version {version}, which lacks {}", lacking.join(", ")),
        format_args!("do without those, or ask the cloud's operator for a newer {service}"),
    )
}
