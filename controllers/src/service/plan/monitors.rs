//! The health monitor of each pool.

use openstack_client::load_balancer::{
    HttpProbe, Monitor, MonitorFields, MonitorTiming, MonitorType, NewMonitor, ProvisioningStatus,
};

use super::{
    Planner, Stage, if_changed,
    shape::{Capabilities, PortShape, Shape},
};
use crate::{
    cluster::Transport,
    service::{
        annotations::Setting,
        desired::PortRequest,
        finding::Reason,
        names::Child,
        observed::{Part, PoolTree},
        ownership::Standing,
        step::{Change, Step},
    },
};

/// How a pool's members are checked.
pub struct Check {
    kind: MonitorType,
    timing: MonitorTiming,
    path: Option<String>,
    /// With none, the member's own.
    pub port: Option<u16>,
}

impl Planner<'_> {
    pub(super) fn check(
        &mut self,
        can: Capabilities,
        port: &PortRequest,
        has_default: bool,
    ) -> Setting<Option<Check>> {
        let request = port.monitor.as_ref().map_err(|e| *e)?.as_ref();
        let Some(request) = request.filter(|it| has_default || !it.is_default) else {
            return Ok(None);
        };
        let (timing, transport) = (request.timing, port.slot.transport);
        let http = |path: &str, port| Check {
            kind: MonitorType::Http,
            timing,
            path: Some(path.to_owned()),
            port,
        };
        match (&request.path, request.health_port) {
            (Some(path), _) if can.http_monitor(transport) => return Ok(Some(http(&path.0, None))),
            (None, Some(port)) if can.http_monitor(transport) => return Ok(Some(http("/healthz", Some(port)))),
            (Some(_), _) => self.report(Reason::SettingIgnored.because(
                "health-monitor-http-path is ignored: the OVN provider only checks that a port is open",
            )),
            (None, _) => {}
        }
        let kind = match transport {
            Transport::Tcp => MonitorType::Tcp,
            Transport::Udp => MonitorType::UdpConnect,
            Transport::Sctp if can.is_ovn => {
                self.report(Reason::MonitorUnsupported.because(format!(
                    "port {} has no health monitor: the OVN provider has none for SCTP",
                    port.slot
                )));
                return Ok(None);
            }
            Transport::Sctp => MonitorType::Sctp,
        };
        Ok(Some(Check { kind, timing, path: None, port: None }))
    }

    pub(super) fn new_monitor(&self, port: &PortShape, check: &Check) -> NewMonitor {
        let probe = check.path.clone().map(|path| HttpProbe {
            http_method: Some("GET".to_owned()),
            url_path: Some(path),
            expected_codes: Some("200".to_owned()),
        });
        let name = Some(Child::Monitor.name(port.asked.index, &self.desired.names.service));
        let fields =
            MonitorFields { name, admin_state_up: None, timing: Some(check.timing), probe };
        NewMonitor { kind: check.kind, fields }
    }

    pub(super) fn monitor(
        &mut self,
        standing: &Standing,
        shape: &Shape,
        port: &PortShape,
        tree: &PoolTree,
    ) {
        let Ok(check) = &port.check else { return };
        // Members that stay as they are keep their check port, which must fit the monitor.
        if shape.backends.nodes.is_empty() {
            return;
        }
        let (on, slot) = (&standing.tree.root.id, port.asked.slot);
        match (check, &tree.monitor) {
            (Some(check), Some(monitor)) if can_become(monitor, check, tree) => {
                let wanted = self.new_monitor(port, check).fields;
                let is_resent = monitor.provisioning_status == ProvisioningStatus::Error
                    && self.may_resend(Part::Monitor(monitor.id.clone()));
                let fields = MonitorFields {
                    name: self.renamed(standing, Child::Monitor, &monitor.name),
                    admin_state_up: if_changed(true, &monitor.admin_state_up),
                    timing: wanted.timing.filter(|timing| is_resent || *timing != monitor.timing),
                    probe: wanted.probe.filter(|probe| *probe != monitor.probe),
                };
                if fields != MonitorFields::default() {
                    let change = Change::UpdateMonitor(monitor.id.clone(), slot, fields);
                    self.push(Stage::Monitors, Step::Octavia(on.clone(), change));
                }
            }
            // The members' check port changes between these two. A monitor that doesn't fit that
            // port would take every member down.
            (check, present) => {
                if let Some(monitor) = present {
                    let change = Change::DeleteMonitor(monitor.id.clone(), Some(slot));
                    self.push(Stage::Build, Step::Octavia(on.clone(), change));
                }
                if let Some(check) = check {
                    let change = Change::CreateMonitor(
                        tree.pool.id.clone(),
                        slot,
                        self.new_monitor(port, check),
                    );
                    self.push(Stage::Monitors, Step::Octavia(on.clone(), change));
                }
            }
        }
    }
}

/// Not if its type differs, or if both its path and the port that it asks would change.
fn can_become(monitor: &Monitor, check: &Check, tree: &PoolTree) -> bool {
    let keeps_port =
        tree.members.iter().all(|it| it.monitor_port.is_some() == check.port.is_some());
    let keeps_path = check.path.is_none() || monitor.probe.url_path == check.path;
    monitor.kind == check.kind && (keeps_port || keeps_path)
}
