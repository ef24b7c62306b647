//! How much of a quota is left.

use openstack_client::preflight::{Quota, QuotaResource};

use super::result::{CheckResult, check};

pub fn quota(&Quota { resource, used, limit }: &Quota) -> CheckResult {
    let things = match resource {
        QuotaResource::FloatingIps => "floating IPs",
        QuotaResource::Ports => "ports",
        QuotaResource::SecurityGroups => "security groups",
        QuotaResource::SecurityRules => "security group rules",
        QuotaResource::LoadBalancers => "load balancers",
        QuotaResource::Listeners => "listeners",
        QuotaResource::Pools => "pools",
        QuotaResource::Volumes => "volumes",
        QuotaResource::Gigabytes => "GiB",
        QuotaResource::Snapshots => "snapshots",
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
    use crate::check::Status;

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
            let quota = Quota { resource: QuotaResource::Ports, used, limit };
            assert_eq!(super::quota(&quota).status, status, "{used} of {limit}");
        }
    }
}
