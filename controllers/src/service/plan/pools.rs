//! The pool behind each listener, and its health monitor.

use openstack_client::load_balancer::{
    HttpProbe, Listener, MonitorFields, MonitorType, NewMonitor, NewPool, Persistence, PoolFields,
    Protocol, ProvisioningStatus, SessionPersistence,
};

use super::{Planner, Stage, if_changed, retagged, shape::Shape};
use crate::{
    cluster::{ServicePort, SessionAffinity, Transport},
    service::{
        desired::{MonitorRequest, Protocols},
        finding::Reason,
        names::Child,
        observed::{PoolTree, Slot},
        ownership::Standing,
        record::Aspect,
        step::{Change, Step},
    },
};

const BY_CLIENT_ADDRESS: SessionPersistence = SessionPersistence { kind: Persistence::SourceIp };

impl Planner<'_> {
    /// With no `protocols`, they stay as they are.
    pub(super) fn pool(
        &mut self,
        standing: &Standing,
        shape: &Shape,
        protocols: Option<&Protocols>,
        index: usize,
        port: &ServicePort,
        listener: &Listener,
    ) {
        let (on, slot) = (&standing.tree.root.id, Slot::of_port(port));
        let protocol = protocols.map(|protocols| protocols.on(port.protocol).1);
        let new = protocol.and_then(|protocol| self.new_pool(shape, index, protocol));
        let create = new.map(|new| {
            Step::Octavia(on.clone(), Change::CreatePool(listener.id.clone(), slot, Box::new(new)))
        });
        let Some(tree) = standing.tree.pool_of(listener) else {
            return create.into_iter().for_each(|step| self.push(Stage::Build, step));
        };
        if let Some(create) = create
            && protocol != Some(tree.pool.protocol)
            && !self.is_held(Aspect::Protocols, &format!("replace the pool of {slot}"))
        {
            self.push(
                Stage::Build,
                Step::Octavia(on.clone(), Change::DeletePool(tree.pool.id.clone(), Some(slot))),
            );
            return self.push(Stage::Build, create);
        }

        if tree
            .statuses()
            .chain([listener.provisioning_status])
            .any(|status| status == ProvisioningStatus::Error)
        {
            self.report(Reason::LoadBalancerError.because(format!(
                "a part of {slot} is in ERROR; `openstack loadbalancer status show {on}` says which, and if you delete that part it is made again"
            )));
        }
        let fields = self.pool_corrections(standing, shape, tree);
        if fields != PoolFields::default() {
            self.push(
                Stage::Build,
                Step::Octavia(on.clone(), Change::UpdatePool(tree.pool.id.clone(), slot, fields)),
            );
        }
        self.monitor(standing, shape, index, port, tree);
        self.members(on, shape, port, tree);
    }

    /// Without members or monitor. None if a setting that it needs can't be used.
    pub(super) fn new_pool(
        &self,
        shape: &Shape,
        index: usize,
        protocol: Protocol,
    ) -> Option<NewPool> {
        let fields = PoolFields {
            name: Some(Child::Pool.name(index, &self.desired.names.service)),
            tags: retagged(&[], &self.desired.pool_tags, |_| false).filter(|_| shape.can.tags()),
            lb_algorithm: Some(shape.method.ok()?),
            session_persistence: self.is_sticky().then_some(Some(BY_CLIENT_ADDRESS)),
        };
        Some(NewPool { protocol, fields, members: Vec::new(), healthmonitor: None })
    }

    fn is_sticky(&self) -> bool {
        self.desired.service.spec.session_affinity == SessionAffinity::ClientIp
    }

    fn pool_corrections(
        &self,
        standing: &Standing,
        shape: &Shape,
        PoolTree { pool, .. }: &PoolTree,
    ) -> PoolFields {
        // Persistence by cookie can't be asked for on a Service, so it is a person's, and stays.
        let was_sticky = pool.session_persistence == Some(BY_CLIENT_ADDRESS);
        PoolFields {
            name: self.renamed(standing, Child::Pool, &pool.name),
            tags: retagged(&pool.tags, &self.desired.pool_tags, |_| false)
                .filter(|_| shape.can.tags()),
            lb_algorithm: shape
                .method
                .ok()
                .and_then(|method| if_changed(method, &pool.lb_algorithm)),
            session_persistence: if_changed(self.is_sticky(), &was_sticky)
                .map(|sticky| sticky.then_some(BY_CLIENT_ADDRESS)),
        }
    }

    /// Left behind when someone deletes a listener of ours.
    pub(super) fn delete_orphan_pools(&mut self, standing: &Standing) {
        for PoolTree { pool, .. } in &standing.tree.pools {
            let is_default = standing
                .tree
                .listeners
                .iter()
                .any(|listener| listener.default_pool_id.as_ref() == Some(&pool.id));
            let has_our_name = standing
                .names(self.desired)
                .any(|name| Child::Pool.index_in(&pool.name, name).is_some());
            if has_our_name && !is_default && pool.listeners.is_empty() {
                self.push(
                    Stage::Tidy,
                    Step::Octavia(
                        standing.tree.root.id.clone(),
                        Change::DeletePool(pool.id.clone(), None),
                    ),
                );
            }
        }
    }

    pub(super) fn new_monitor(
        &self,
        shape: &Shape,
        index: usize,
        port: &ServicePort,
        request: MonitorRequest,
    ) -> NewMonitor {
        let kind = match port.protocol {
            transport if request.health_port.is_some() && shape.can.http_monitor(transport) => {
                MonitorType::Http
            }
            Transport::Tcp => MonitorType::Tcp,
            Transport::Udp => MonitorType::UdpConnect,
            Transport::Sctp => MonitorType::Sctp,
        };
        let probe = (kind == MonitorType::Http).then(|| HttpProbe {
            http_method: Some("GET".to_owned()),
            url_path: Some("/healthz".to_owned()),
            expected_codes: Some("200".to_owned()),
        });
        let name = Some(Child::Monitor.name(index, &self.desired.names.service));
        NewMonitor {
            kind,
            fields: MonitorFields {
                name,
                admin_state_up: None,
                timing: Some(request.timing),
                probe,
            },
        }
    }

    fn monitor(
        &mut self,
        standing: &Standing,
        shape: &Shape,
        index: usize,
        port: &ServicePort,
        tree: &PoolTree,
    ) {
        let Ok(request) = self.desired.monitor else { return };
        // Members that stay as they are keep their check port, which must fit the monitor.
        if shape.backends.nodes.is_empty() {
            return;
        }
        let (on, slot) = (&standing.tree.root.id, Slot::of_port(port));
        let wanted = request.map(|request| self.new_monitor(shape, index, port, request));
        match (wanted, &tree.monitor) {
            (Some(wanted), Some(monitor)) if wanted.kind == monitor.kind => {
                let fields = MonitorFields {
                    name: self.renamed(standing, Child::Monitor, &monitor.name),
                    admin_state_up: if_changed(true, &monitor.admin_state_up),
                    timing: wanted.fields.timing.filter(|timing| *timing != monitor.timing),
                    probe: wanted.fields.probe.filter(|probe| *probe != monitor.probe),
                };
                if fields != MonitorFields::default() {
                    self.push(
                        Stage::Monitors,
                        Step::Octavia(
                            on.clone(),
                            Change::UpdateMonitor(monitor.id.clone(), slot, fields),
                        ),
                    );
                }
            }
            // The members' check port changes between these two. A monitor of the wrong type for
            // that port would take every member down.
            (wanted, present) => {
                if let Some(monitor) = present {
                    self.push(
                        Stage::Build,
                        Step::Octavia(
                            on.clone(),
                            Change::DeleteMonitor(monitor.id.clone(), Some(slot)),
                        ),
                    );
                }
                if let Some(new) = wanted {
                    self.push(
                        Stage::Monitors,
                        Step::Octavia(
                            on.clone(),
                            Change::CreateMonitor(tree.pool.id.clone(), slot, new),
                        ),
                    );
                }
            }
        }
    }
}
