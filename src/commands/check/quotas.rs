//! Whether the project has room for another load balancer.

use controllers::service::settings::LoadBalancerSettings;
use openstack_client::{
    Cloud, Result,
    config::Service,
    preflight::{Quota, Resource},
};

use super::finding::{CheckResult, check};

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
        Resource::FloatingIps => settings.force_internal != Some(true),
        Resource::SecurityGroups | Resource::SecurityRules => {
            settings.manage_security_groups == Some(true)
        }
        _ => true,
    });
    if quotas.is_empty() { vec![all.ok("unlimited")] } else { quotas.iter().map(judge).collect() }
}

fn judge(&Quota { resource, used, limit }: &Quota) -> CheckResult {
    let things = match resource {
        Resource::FloatingIps => "floating IPs",
        Resource::Ports => "ports",
        Resource::SecurityGroups => "security groups",
        Resource::SecurityRules => "security group rules",
        Resource::LoadBalancers => "load balancers",
        Resource::Listeners => "listeners",
        Resource::Pools => "pools",
    };
    let left = limit.saturating_sub(used);
    let (check, detail) =
        (check(format_args!("quota of {things}")), format!("{left} of {limit} left"));
    let remedy = "free some, or ask the cloud's operator for more";
    match left {
        0 => check.fail(detail, remedy),
        _ if left <= limit / 10 => check.warn(detail, remedy),
        _ => check.ok(detail),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::check::finding::Status;

    #[test]
    fn the_last_tenth_warns_and_none_left_fails() {
        for (used, limit, status) in [
            (44, 50, Status::Ok),
            (45, 50, Status::Warning),
            (50, 50, Status::Failed),
            (60, 50, Status::Failed),
            (0, 1, Status::Ok),
            (0, 0, Status::Failed),
        ] {
            let quota = Quota { resource: Resource::Ports, used, limit };
            assert_eq!(judge(&quota).status, status, "{used} of {limit}");
        }
    }
}
