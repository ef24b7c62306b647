//! Whether the project has room for another load balancer.

use cli_support::check::{CheckResult, check, quota};
use controllers::service::settings::LoadBalancerSettings;
use openstack_client::{
    Cloud, Result,
    config::Service,
    preflight::{Quota, QuotaResource},
};

pub async fn of_neutron(cloud: &Cloud, settings: &LoadBalancerSettings) -> Vec<CheckResult> {
    judge_all(Service::Network, cloud.preflight().network_quotas().await, settings)
}

pub async fn of_octavia(cloud: &Cloud, settings: &LoadBalancerSettings) -> Vec<CheckResult> {
    judge_all(Service::LoadBalancer, cloud.preflight().load_balancer_quotas().await, settings)
}

fn judge_all(
    service: Service,
    quotas: Result<Vec<Quota>>,
    settings: &LoadBalancerSettings,
) -> Vec<CheckResult> {
    let all = check(format_args!("{service} quotas"));
    let mut quotas = match quotas {
        Ok(quotas) => quotas,
        // The controller never reads quotas, so a cloud that hides them is no fault.
        Err(error) => return vec![all.note(format_args!("unknown: {error}"))],
    };
    quotas.retain(|quota| match quota.resource {
        QuotaResource::FloatingIps => settings.force_internal != Some(true),
        QuotaResource::SecurityGroups | QuotaResource::SecurityRules => {
            settings.manage_security_groups == Some(true)
        }
        _ => true,
    });
    if quotas.is_empty() { vec![all.ok("unlimited")] } else { quotas.iter().map(quota).collect() }
}
