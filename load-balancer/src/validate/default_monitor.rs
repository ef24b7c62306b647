//! The health monitor that a Service gets when no setting asks for one.
//!
//! Without it, members that can't answer get their share of the traffic and drop it. But where probes
//! can't reach the servers, it takes every member down, so it is added with care.

use openstack_client::{
    load_balancer::{MonitorTiming, MonitorType, OperatingStatus, ProvisioningStatus},
    network::IpProtocol,
};

use super::{members::Backend, target::ValidationTarget};
use crate::{
    context::Context,
    finding::{Checked, Reason},
    ownership::Ownership,
    resources::PoolTree,
    spec::{EligibleServers, MonitorSpec},
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum DefaultMonitor {
    /// The Service has no use for one, or can't have it.
    #[default]
    Absent,
    /// The servers' security groups would keep its probes out, or other Services would end them.
    Blocked,
    /// The Service is running, and waits for its turn.
    Queued,
    Adding,
    InPlace {
        timing: MonitorTiming,
        all_members_are_down: bool,
    },
    /// It took every member down or got no probes, and has been removed.
    Failed,
}

impl DefaultMonitor {
    pub fn is_wanted(self) -> bool {
        matches!(self, Self::Adding | Self::InPlace { .. })
    }
}

pub fn default_monitor(
    cx: Context,
    target: &ValidationTarget,
    backends: &[Backend],
) -> Checked<DefaultMonitor> {
    let (state, obstacle) = decide(cx, target, backends);
    // Groups that keep probes out are the operator's choice, as turning the monitor off would be.
    let is_blocked = state == DefaultMonitor::Blocked;
    let relies_on_it = matches!(cx.spec.backends.candidates, EligibleServers::EndpointsUnknown(_));
    let reason =
        if relies_on_it && !is_blocked { Reason::MonitorMissing } else { Reason::MonitorOff };
    let loss = if relies_on_it {
        "with externalTrafficPolicy: Local and no health monitor, traffic also goes to nodes that have no pod for it"
    } else {
        "with no health monitor, a node that fails gets traffic until Kubernetes notices"
    };
    let finding = obstacle.map(|obstacle| {
        reason.because(format!(
            "{loss}, but {obstacle}; set {} to \"true\" or \"false\" to decide",
            cx.spec.setting_names.monitor
        ))
    });
    (state, Vec::from_iter(finding))
}

fn decide(
    cx: Context,
    target: &ValidationTarget,
    backends: &[Backend],
) -> (DefaultMonitor, Option<String>) {
    let &ValidationTarget { can, ownership, is_replacement, .. } = target;
    let pools: Vec<_> = ownership.into_iter().flat_map(Ownership::pools).collect();
    let (claim, refusals, rollout) =
        (&cx.spec.claim, &cx.feedback.refusals, &cx.feedback.default_monitor);
    // A Service that waited for a monitor which it can't have would keep its turn for ever.
    let wanted: Vec<_> = cx
        .spec
        .default_monitors()
        .filter(|(port, _)| can.supports_monitor(port.protocol))
        .collect();
    let Some((_, first)) = wanted.first() else { return (DefaultMonitor::Absent, None) };
    let has_default = |port| wanted.iter().any(|it| it.0 == port);
    let monitored =
        pools.iter().filter(|(port, pool)| pool.monitor.is_some() && has_default(*port));
    let monitored: Vec<_> = monitored.collect();
    // An older OVN provider fails the members of a closed port without probing them.
    let open = monitored.iter().filter(|(port, _)| ownership.is_some_and(|it| it.is_open(*port)));
    let all_members_are_down = all_members_are_down(&Vec::from_iter(open.map(|it| it.1)));
    let mut monitors = monitored.iter().flat_map(|(_, pool)| &pool.monitor);
    let has_no_probes = can.probes_by_address
        && monitors.any(|it| it.provisioning_status == ProvisioningStatus::Error);
    if claim.record.as_ref().is_some_and(|record| record.monitor_failed)
        || (all_members_are_down && rollout.members_stay_down)
        || has_no_probes
    {
        let obstacle = "its monitor took every member down and was removed, and no other Service gets one by default; a firewall on the nodes may block the probes, or OVN may have no room for the port that sends them";
        return (DefaultMonitor::Failed, Some(obstacle.to_owned()));
    }
    let can_do_without = matches!(
        cx.spec.backends.candidates,
        EligibleServers::ByEndpoint { .. } | EligibleServers::Interchangeable(_)
    );
    if can.pools_share_probes && can_do_without && ownership.is_some_and(is_shared) {
        let obstacle = "the load balancer is shared, and this version of the OVN provider would drop a monitored node's traffic when it leaves another Service's pool";
        return (DefaultMonitor::Blocked, Some(obstacle.to_owned()));
    }
    let refused = refusals.monitor.as_ref().map(|it| format!("Octavia refuses a monitor: {it}"));
    // A replacement's monitor may be just for its trial. And one that only connects to the members
    // doesn't show that an HTTP probe would get through.
    let turns_to_http = pools.iter().any(|(port, pool)| {
        let asks = |it: &MonitorSpec| it.path.is_some() || it.health_check_port.is_some();
        pool.monitor.as_ref().is_some_and(|it| it.kind != MonitorType::Http)
            && can.http_monitor(port.protocol)
            && wanted.iter().any(|(of, spec)| of == port && asks(spec))
    });
    if !monitored.is_empty() && !is_replacement && !turns_to_http {
        let state = DefaultMonitor::InPlace { timing: first.timing, all_members_are_down };
        return (state, if monitored.len() < wanted.len() { refused } else { None });
    }

    let uses_http = wanted.iter().any(|(port, _)| can.http_monitor(port.protocol));
    let blocked = match first.health_check_port {
        Some(port) if uses_http && !cx.manages_group() => blocked_probe(cx, backends, port),
        _ => None,
    };
    if blocked.is_some() {
        (DefaultMonitor::Blocked, blocked)
    } else if can.probes_by_address && rollout.was_in_place && refused.is_none() {
        // The monitor was taken away only so that a change wouldn't lose its probes.
        (DefaultMonitor::Adding, None)
    } else if let Some(other) = &rollout.failed_for {
        let obstacle = format!("the monitor of Service {other} took all its members down");
        (DefaultMonitor::Absent, Some(obstacle))
    } else if refused.is_some() {
        (DefaultMonitor::Absent, refused)
    } else if pools.is_empty() && refusals.create {
        // The monitor may be what the cloud has refused, and must not cost the load balancer.
        (DefaultMonitor::Absent, None)
    } else if !claim.is_published || is_replacement || rollout.has_turn {
        (DefaultMonitor::Adding, None)
    } else {
        let obstacle = "running Services get their monitors one at a time, and this one waits";
        (DefaultMonitor::Queued, Some(obstacle.to_owned()))
    }
}

fn is_shared(ownership: &Ownership) -> bool {
    ownership.tree.listeners.iter().any(|it| !ownership.owns(it))
}

/// Names a server whose security groups are known to keep the amphora's probes out.
fn blocked_probe(cx: Context, backends: &[Backend], port: u16) -> Option<String> {
    backends.iter().find_map(|backend| {
        let source = cx.referenced.subnet(backend.subnet.as_ref()?)?.cidr;
        let is_admitted = backend.admits(cx, IpProtocol::Tcp, port, source)?;
        let name = &backend.target.name;
        (!is_admitted).then(|| {
            format!("no security group of node {name} admits TCP port {port} from {source}")
        })
    })
}

fn all_members_are_down(pools: &[&PoolTree]) -> bool {
    // A UDP check takes silence for health, so it counts only where there is no other.
    let (udp, others): (Vec<&PoolTree>, Vec<_>) = pools
        .iter()
        .partition(|it| it.monitor.as_ref().is_some_and(|it| it.kind == MonitorType::UdpConnect));
    let judged = if others.is_empty() { udp } else { others };
    let mut members = judged.into_iter().flat_map(|pool| &pool.members).peekable();
    members.peek().is_some()
        && members.all(|it| it.operating_status == Some(OperatingStatus::Error))
}
