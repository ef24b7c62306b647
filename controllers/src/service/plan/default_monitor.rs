//! The health monitor that `externalTrafficPolicy: Local` gets when no setting asks for one.
//!
//! Without it, nodes that have no pod get their share of the traffic and drop it. But where probes
//! can't reach the nodes, it takes every member down, so it is added with care.

use openstack_client::{
    load_balancer::{MonitorTiming, MonitorType, OperatingStatus},
    network::IpProtocol,
};

use super::{Planner, backends::Backends, shape::Capabilities};
use crate::service::{
    annotations::MONITOR,
    finding::Reason,
    observed::{PoolTree, Slot},
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum DefaultMonitor {
    /// The Service has no use for one, or can't have it.
    #[default]
    Absent,
    /// The nodes' security groups would keep its probes out.
    Blocked,
    /// The Service is running, and waits for its turn.
    Queued,
    Adding,
    InPlace {
        timing: MonitorTiming,
        all_members_are_down: bool,
    },
    /// It took every member down, and has been removed.
    Failed,
}

impl Planner<'_> {
    /// Returns the ports that get a default monitor, or keep theirs.
    pub(super) fn decide_default_monitor(
        &mut self,
        can: Capabilities,
        backends: &Backends,
        pools: &[(Slot, &PoolTree)],
    ) -> Vec<Slot> {
        let (state, obstacle) = self.default_monitor_state(can, backends, pools);
        if let Some(obstacle) = obstacle {
            // Groups that keep probes out are the operator's choice, as turning it off would be.
            let reason = if state == DefaultMonitor::Blocked {
                Reason::MonitorOff
            } else {
                Reason::MonitorMissing
            };
            self.report(reason.because(format!(
                "with externalTrafficPolicy: Local and no health monitor, traffic also goes to nodes that have no pod for it, but {obstacle}; set {} to \"true\" or \"false\" to decide",
                MONITOR.key
            )));
        }
        self.default_monitor = Some(state);
        if !matches!(state, DefaultMonitor::Adding | DefaultMonitor::InPlace { .. }) {
            return Vec::new();
        }
        // One that Octavia refuses must not hold up the steps after it.
        let may_have =
            |slot: &Slot| self.observed.refusals.monitor.is_none() || has_monitor(pools, *slot);
        self.desired.default_monitors().map(|(slot, _)| slot).filter(may_have).collect()
    }

    fn default_monitor_state(
        &self,
        can: Capabilities,
        backends: &Backends,
        pools: &[(Slot, &PoolTree)],
    ) -> (DefaultMonitor, Option<String>) {
        let (desired, observed) = (self.desired, self.observed);
        let requests: Vec<_> = desired.default_monitors().collect();
        let Some((_, request)) = requests.first() else { return (DefaultMonitor::Absent, None) };
        let monitored: Vec<_> = pools
            .iter()
            .filter(|(slot, pool)| {
                pool.monitor.is_some() && requests.iter().any(|it| it.0 == *slot)
            })
            .map(|(_, pool)| *pool)
            .collect();
        let all_members_are_down = all_members_are_down(&monitored);
        if desired.claim.record.as_ref().is_some_and(|record| record.monitor_failed)
            || (all_members_are_down && observed.pacing.members_stay_down)
        {
            let obstacle = "its monitor took every member down and was removed, and no other Service gets one by default; a firewall on the nodes may block the probes";
            return (DefaultMonitor::Failed, Some(obstacle.to_owned()));
        }
        let refused =
            observed.refusals.monitor.as_ref().map(|it| format!("Octavia refuses a monitor: {it}"));
        if !monitored.is_empty() {
            let state = DefaultMonitor::InPlace { timing: request.timing, all_members_are_down };
            return (state, refused.filter(|_| monitored.len() < requests.len()));
        }

        let asks_kube_proxy = requests.iter().any(|(slot, _)| can.http_monitor(slot.transport));
        let health_port = request.health_port.filter(|_| asks_kube_proxy);
        if let Some(obstacle) = health_port.and_then(|port| self.blocked_probe(backends, port)) {
            (DefaultMonitor::Blocked, Some(obstacle))
        } else if let Some(other) = &observed.failed_monitor {
            let obstacle = format!("the monitor of Service {other} took all its members down");
            (DefaultMonitor::Absent, Some(obstacle))
        } else if refused.is_some() {
            (DefaultMonitor::Absent, refused)
        } else if pools.is_empty() && observed.refusals.create {
            // The monitor may be what the cloud has refused, and must not cost the load balancer.
            (DefaultMonitor::Absent, None)
        } else if desired.service.ingress.is_empty() || observed.pacing.has_monitor_turn {
            (DefaultMonitor::Adding, None)
        } else {
            let obstacle = "running Services get their monitors one at a time, and this one waits";
            (DefaultMonitor::Queued, Some(obstacle.to_owned()))
        }
    }

    /// Names a node whose security groups are known to keep the amphora's probes out.
    fn blocked_probe(&self, backends: &Backends, port: u16) -> Option<String> {
        if self.manages_group() {
            return None;
        }
        backends.nodes.iter().find_map(|node| {
            let source = self.observed.subnet(node.subnet.as_ref()?)?.cidr;
            let ids = node.port.filter(|it| it.is_secured())?.security_groups.iter();
            let groups: Vec<_> =
                ids.map(|id| self.observed.node_group(id)).collect::<Option<_>>()?;
            let mut rules =
                groups.iter().flat_map(|it| &it.rules).filter_map(|it| it.ingress.as_ref());
            let is_admitted = rules.any(|rule| {
                rule.opens(IpProtocol::Tcp, port)
                    && rule.remote.is_none()
                    && rule.from.contains(&source)
            });
            (!is_admitted).then(|| {
                format!(
                    "no security group of node {} admits TCP port {port} from {source}",
                    node.name()
                )
            })
        })
    }
}

fn has_monitor(pools: &[(Slot, &PoolTree)], slot: Slot) -> bool {
    pools.iter().any(|(on, pool)| *on == slot && pool.monitor.is_some())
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
