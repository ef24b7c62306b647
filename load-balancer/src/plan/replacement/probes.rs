//! Whether a standby has shown that it can serve.

use std::collections::HashSet;

use openstack_client::load_balancer::{Member, MonitorTiming, OperatingStatus};

use super::{NO_MEMBERS, has_failed, standby::Standby};
use crate::{
    context::Context,
    finding::Finding,
    health::{Health, HealthStatus},
    ownership::Ownership,
    spec::EligibleServers,
};

pub fn timings(standby: &Standby) -> Vec<MonitorTiming> {
    let monitors = standby.ownership.pools().filter_map(|(_, pool)| pool.monitor.as_ref());
    let mut timings: Vec<_> = monitors.map(|monitor| monitor.timing).collect();
    timings.dedup();
    timings
}

/// Says what keeps a port from being served as asked. `findings` are those of the standby's plan.
pub fn why_not_serving(standby: &Standby, findings: &[Finding]) -> Option<String> {
    let tree = &standby.ownership.tree;
    if let Some(problem) = findings.iter().find(|finding| finding.reason.is_problem()) {
        return Some(problem.message.clone());
    }
    if standby.wanted.backends.is_empty() {
        return Some(NO_MEMBERS.to_owned());
    }
    // The parts of a busy load balancer haven't been read.
    if tree.load_balancer.provisioning_status.is_busy() {
        return None;
    }
    let missing = standby.wanted.listeners.iter().find(|wanted| {
        let (port, protocols) = (wanted.spec.port, wanted.protocols);
        tree.listener_on(port).is_none_or(|it| {
            !it.admin_state_up
                || tree.pool_of(it).is_none()
                || !protocols.is_ok_and(|asked| asked.of_listener(port) == it.protocol)
        })
    });
    missing.map(|it| format!("it doesn't serve port {} as asked", it.spec.port))
}

/// Says why the new load balancer isn't yet known to serve as well as the `current` one.
pub fn why_not_ready(
    cx: Context,
    current: &Ownership,
    new: &Standby,
    findings: &[Finding],
) -> Option<String> {
    if let Some(fault) = why_not_serving(new, findings) {
        return Some(fault);
    }
    let is_down = |it: &Member| it.operating_status == Some(OperatingStatus::Error);
    let is_up = |it: &Member| it.operating_status == Some(OperatingStatus::Online);
    let down_already: HashSet<_> = current
        .members()
        .filter(|it| is_down(it))
        .map(|it| (it.address, it.protocol_port))
        .collect();
    // Anything is better than a load balancer in ERROR, and nodes without pods are rightly down.
    let current_has_failed = has_failed(current.load_balancer());
    let one_member_is_enough = current_has_failed
        || matches!(cx.spec.backends.candidates, EligibleServers::EndpointsUnknown(_));
    let must_be_up = |it: &&Member| {
        !one_member_is_enough
            && !it.backup
            && !down_already.contains(&(it.address, it.protocol_port))
    };

    let probed = new.ownership.pools().filter(|(_, pool)| pool.monitor.is_some());
    let mut probed = probed.filter(|(_, pool)| !pool.members.is_empty()).peekable();
    if probed.peek().is_none() && !current_has_failed {
        return Some("none of its pools can have a health monitor".to_owned());
    }
    probed.find_map(|(port, pool)| {
        if !pool.members.iter().any(is_up) {
            return Some(format!(
                "no member of {port} has passed a probe; check that the Service has ready pods"
            ));
        }
        let failing = pool.members.iter().filter(must_be_up).find(|it| !is_up(it))?;
        Some(format!(
            "member {} of {port} fails its probes; check the node and its security groups",
            failing.address
        ))
    })
}

pub fn only_the_old_one_works(old: &Ownership, new: &Ownership) -> bool {
    use HealthStatus::{Degraded, Healthy, NoHealthyMembers};
    let [old, new] = [old, new].map(|it| Health::of(it, &[]).status());
    matches!((old, new), (Healthy | Degraded(_), NoHealthyMembers(_)))
}
