//! The health monitor of each pool.

use std::collections::HashSet;

use openstack_client::load_balancer::{
    HttpProbe, Monitor, MonitorFields, NewMonitor, ProvisioningStatus,
};

use super::update_context::{UpdateContext, if_changed};
use crate::{
    context::Context,
    finding::{Finding, Reason},
    naming::Part,
    resources::PoolTree,
    step::{Change, Goal, Priority, Step},
    validate::{HealthCheck, ResolvedListener},
};

pub fn new_monitor(cx: Context, listener: &ResolvedListener, check: &HealthCheck) -> NewMonitor {
    let probe = check.path.clone().map(|path| HttpProbe {
        http_method: Some("GET".to_owned()),
        url_path: Some(path),
        expected_codes: Some("200".to_owned()),
    });
    let name = Some(Part::Monitor.name(listener.spec.index, &cx.spec.names.load_balancer));
    let fields = MonitorFields { name, admin_state_up: None, timing: Some(check.timing), probe };
    NewMonitor { kind: check.kind, fields }
}

/// The members' check port changes between the removal of one monitor and the making of the next.
/// So the removal takes `removal_priority`, which must be no later than the members'.
pub fn plan(
    update: UpdateContext,
    listener: &ResolvedListener,
    tree: &PoolTree,
    removal_priority: Priority,
) -> Vec<Step> {
    // Members that stay as they are keep their check port, which must fit the monitor.
    let check = match &listener.check {
        Ok(check) if !update.wanted.backends.is_empty() => check,
        Ok(check @ None) if update.wanted.can.probes_by_address => check,
        _ => return Vec::new(),
    };
    if missing_probes(update, listener, tree).is_some() {
        return Vec::new();
    }
    let port = listener.spec.port;
    let after_members = |change| {
        let step = update.step(Priority::Monitors, change);
        step.needing([Goal::MonitorRemoved(port), Goal::MembersSet(port)])
    };
    if let (Some(check), Some(monitor)) = (check, &tree.monitor)
        && can_update_in_place(monitor, check, tree)
        && !would_lose_probes(update, listener, tree)
    {
        let wanted = new_monitor(update.cx, listener, check).fields;
        let is_resend = monitor.provisioning_status == ProvisioningStatus::Error;
        let fields = MonitorFields {
            name: update.renamed(Part::Monitor, &monitor.name),
            admin_state_up: if_changed(true, &monitor.admin_state_up),
            timing: wanted.timing.filter(|timing| is_resend || *timing != monitor.timing),
            probe: wanted.probe.filter(|probe| *probe != monitor.probe),
        };
        if fields == MonitorFields::default() {
            return Vec::new();
        }
        return vec![Step {
            is_resend,
            ..after_members(Change::UpdateMonitor(monitor.id.clone(), port, fields))
        }];
    }
    let delete = tree.monitor.iter().map(|monitor| {
        let change = Change::DeleteMonitor(monitor.id.clone(), Some(port));
        update.step(removal_priority, change).achieving([Goal::MonitorRemoved(port)])
    });
    let create = check.iter().map(|check| {
        let new = new_monitor(update.cx, listener, check);
        after_members(Change::CreateMonitor(tree.pool.id.clone(), port, new))
    });
    delete.chain(create).collect()
}

/// Set if a wanted monitor has no probes. An update would end its ERROR and still make none.
pub fn missing_probes(
    update: UpdateContext,
    listener: &ResolvedListener,
    tree: &PoolTree,
) -> Option<Finding> {
    let monitor = tree.monitor.as_ref()?;
    let has_none = update.wanted.can.probes_by_address
        && monitor.provisioning_status == ProvisioningStatus::Error;
    (has_none && !matches!(listener.check, Ok(None))).then(|| {
        Reason::LoadBalancerError.because(format!(
            "the health monitor of {} is in ERROR, and the port may drop its traffic; see that the members' subnet and the quota have room for one more port, then run `openstack loadbalancer healthmonitor delete {}`",
            listener.spec.port, monitor.id
        ))
    })
}

/// Whether a member is about to be replaced by one at the same address. The removal of the old one
/// would delete the new one's probe, which only a new monitor makes again.
fn would_lose_probes(update: UpdateContext, listener: &ResolvedListener, tree: &PoolTree) -> bool {
    let Some(port) = listener.spec.pool.member_port else { return false };
    let on_old_port = tree.members.iter().filter(|it| it.protocol_port != port);
    let addresses: HashSet<_> = on_old_port.map(|it| it.address).collect();
    update.wanted.can.probes_by_address
        && update.wanted.targets.iter().any(|it| !it.is_backup && addresses.contains(&it.address))
}

/// Whether the monitor can be updated rather than replaced. It can't if its type differs, or if
/// both its path and the members' monitor port change.
fn can_update_in_place(monitor: &Monitor, check: &HealthCheck, tree: &PoolTree) -> bool {
    let keeps_port =
        tree.members.iter().all(|it| it.monitor_port.is_some() == check.port.is_some());
    let keeps_path = check.path.is_none() || monitor.probe.url_path == check.path;
    monitor.kind == check.kind && (keeps_port || keeps_path)
}
