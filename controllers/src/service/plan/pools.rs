//! The pool behind each listener.

use openstack_client::load_balancer::{
    Algorithm, Listener, NewPool, Persistence, PoolFields, Protocol, ProvisioningStatus,
    SessionPersistence,
};

use super::{
    Planner, Stage,
    closing::disabled,
    if_changed,
    listeners::part_in_error,
    retagged,
    shape::{PortShape, Shape},
};
use crate::{
    cluster::SessionAffinity,
    service::{
        desired::Protocols,
        finding::Reason,
        names::Child,
        observed::{Part, PoolTree, comes_or_goes},
        ownership::Standing,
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
        port: &PortShape,
        listener: &Listener,
    ) {
        let (on, slot) = (&standing.tree.root.id, port.asked.slot);
        let protocol = protocols.map(|protocols| protocols.on(slot.transport).1);
        let create = |protocol| {
            let new = Box::new(self.new_pool(shape, port, protocol)?);
            Some(Step::Octavia(on.clone(), Change::CreatePool(listener.id.clone(), slot, new)))
        };
        let Some(tree) = standing.tree.pool_of(listener) else {
            // A listener whose replacement is held needs a pool all the same.
            let protocol = port.protocols.ok().and_then(|it| it.behind(listener.protocol));
            return protocol
                .and_then(create)
                .into_iter()
                .for_each(|step| self.push(Stage::Build, step));
        };
        if let Some(create) = protocol.and_then(create)
            && protocol != Some(tree.pool.protocol)
            && !self.is_held(port.asked.aspect, &format!("replace the pool of {slot}"))
        {
            self.push(
                Stage::Build,
                Step::Octavia(on.clone(), Change::DeletePool(tree.pool.id.clone(), Some(slot))),
            );
            return self.push(Stage::Build, create);
        }

        let is_overdue = |status| comes_or_goes(status) && self.observed.pacing.parts_are_overdue;
        let mut statuses = tree.statuses().chain([listener.provisioning_status]);
        if statuses.any(|status| status == ProvisioningStatus::Error || is_overdue(status)) {
            self.report(part_in_error(on, slot));
        }
        if !tree.pool.admin_state_up {
            self.report(disabled(&format!("the pool of {slot}"), "pool", &tree.pool.id));
        }
        let status = tree.pool.provisioning_status;
        let is_stuck = status == ProvisioningStatus::Error || comes_or_goes(status);
        let is_resent = is_stuck && self.may_resend(Part::Pool(tree.pool.id.clone()));
        let mut fields = self.pool_corrections(standing, shape, port, tree);
        if is_resent || (!is_stuck && fields != PoolFields::default()) {
            // Without this, OVN leaves the listener PENDING_UPDATE for good, or the pool in ERROR.
            fields.admin_state_up =
                (shape.can.is_ovn || is_resent).then_some(tree.pool.admin_state_up);
            self.push(
                Stage::Build,
                Step::Octavia(on.clone(), Change::UpdatePool(tree.pool.id.clone(), slot, fields)),
            );
        }
        // Octavia takes no change to the members or the monitor of such a pool.
        if !is_stuck {
            self.monitor(standing, shape, port, tree);
            self.members(on, shape, port, tree);
        }
    }

    /// Without members or monitor. None if a setting that it needs can't be used.
    pub(super) fn new_pool(
        &self,
        shape: &Shape,
        port: &PortShape,
        protocol: Protocol,
    ) -> Option<NewPool> {
        let fields = PoolFields {
            name: Some(Child::Pool.name(port.asked.index, &self.desired.names.service)),
            tags: retagged(&[], &port.asked.pool_tags, |_| false).filter(|_| shape.can.tags()),
            lb_algorithm: Some(port.method.ok()?),
            admin_state_up: None,
            session_persistence: self.is_sticky().then_some(Some(BY_CLIENT_ADDRESS)),
        };
        Some(NewPool { protocol, fields, members: Vec::new(), healthmonitor: None })
    }

    fn is_sticky(&self) -> bool {
        self.desired.service.spec.session_affinity == SessionAffinity::ClientIp
    }

    fn pool_corrections(
        &mut self,
        standing: &Standing,
        shape: &Shape,
        port: &PortShape,
        PoolTree { pool, .. }: &PoolTree,
    ) -> PoolFields {
        // Persistence by cookie can't be asked for on a Service, so it is a person's, and stays.
        let was_sticky = pool.session_persistence == Some(BY_CLIENT_ADDRESS);
        PoolFields {
            name: self.renamed(standing, Child::Pool, &pool.name),
            tags: retagged(&pool.tags, &port.asked.pool_tags, |_| false)
                .filter(|_| shape.can.tags()),
            lb_algorithm: self.new_method(shape, port, pool.lb_algorithm),
            admin_state_up: None,
            session_persistence: if_changed(self.is_sticky(), &was_sticky)
                .map(|sticky| sticky.then_some(BY_CLIENT_ADDRESS)),
        }
    }

    fn new_method(
        &mut self,
        shape: &Shape,
        port: &PortShape,
        present: Algorithm,
    ) -> Option<Algorithm> {
        let method = if_changed(port.method.ok()?, &present)?;
        if !shape.can.is_ovn {
            return Some(method);
        }
        // Octavia would show the new method, and OVN go on with the old.
        self.report(Reason::SettingImmutable.because(format!(
            "lb-method is {method}, but the pool of {} has {present}, which the OVN provider can't change; recreate the Service to apply it",
            port.asked.slot
        )));
        None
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
}
