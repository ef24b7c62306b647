//! The pool behind each listener.

use openstack_client::load_balancer::{
    Listener, NewPool, Persistence, PoolFields, Protocol, ProvisioningStatus, SessionPersistence,
};

use super::{
    changes::Changes,
    members, monitors,
    update_context::{UpdateContext, disabled_by_hand, if_changed, part_in_error, retagged},
};
use crate::{
    capabilities::Capabilities,
    context::Context,
    finding::{Finding, Reason},
    naming::Part,
    ownership::Ownership,
    resources::{PoolTree, is_pending, is_stuck},
    step::{Change, Goal, ListenerPorts, Priority, Step},
    validate::ResolvedListener,
};

const BY_CLIENT_ADDRESS: SessionPersistence = SessionPersistence { kind: Persistence::SourceIp };

/// A new pool, without members or monitor. None if a setting that it needs can't be used.
pub fn new_pool(
    cx: Context,
    can: Capabilities,
    wanted: &ResolvedListener,
    behind: Protocol,
) -> Option<NewPool> {
    let spec = &wanted.spec.pool;
    let fields = PoolFields {
        name: Some(Part::Pool.name(wanted.spec.index, &cx.spec.names.load_balancer)),
        tags: if can.tags { retagged(&[], spec.tags.iter(), |_| false) } else { None },
        lb_algorithm: Some(wanted.algorithm.ok()?),
        admin_state_up: None,
        session_persistence: spec.is_sticky.then_some(Some(BY_CLIENT_ADDRESS)),
    };
    let protocol = wanted.protocols.ok()?.of_pool(behind)?;
    Some(NewPool { protocol, fields, members: Vec::new(), healthmonitor: None })
}

pub fn plan(update: UpdateContext, wanted: &ResolvedListener, listener: &Listener) -> Changes {
    let (cx, port) = (update.cx, wanted.spec.port);
    let new = new_pool(cx, update.wanted.can, wanted, listener.protocol);
    let create = |new| {
        let change = Change::CreatePool(listener.id.clone(), port, Box::new(new));
        update.step(Priority::Build, change).needing([Goal::PoolRemoved(port)])
    };
    // A listener whose replacement is held back needs a pool all the same.
    let Some(tree) = update.ownership.tree.pool_of(listener) else { return new.map(create).into() };

    let hold = hold(update, wanted, listener);
    let (Some(new), true, None) = (new, has_wrong_protocol(wanted, listener, tree), &hold) else {
        return correct(update, wanted, listener, tree) + hold;
    };
    let delete = update.step(Priority::Build, Change::DeletePool(tree.pool.id.clone(), Some(port)));
    // The new pool can't get members until access is narrowed, so the old one stays until then.
    let can_be_filled =
        [Goal::Narrowed(ListenerPorts::All), Goal::Narrowed(ListenerPorts::One(port))];
    Changes::from(delete.achieving([Goal::PoolRemoved(port)]).needing(can_be_filled)) + create(new)
}

/// Set if the pool is due for replacement, and that is held back.
pub fn hold(
    update: UpdateContext,
    wanted: &ResolvedListener,
    listener: &Listener,
) -> Option<Finding> {
    if !has_wrong_protocol(wanted, listener, update.ownership.tree.pool_of(listener)?) {
        return None;
    }
    update.cx.hold(wanted.spec.held_as, format_args!("replace the pool of {}", wanted.spec.port))
}

/// False behind a listener of the wrong protocol, since the pool goes with that.
fn has_wrong_protocol(wanted: &ResolvedListener, listener: &Listener, tree: &PoolTree) -> bool {
    wanted.protocols.is_ok_and(|it| {
        it.of_listener(wanted.spec.port) == listener.protocol
            && it.of_pool(listener.protocol) != Some(tree.pool.protocol)
    })
}

fn correct(
    update: UpdateContext,
    wanted: &ResolvedListener,
    listener: &Listener,
    tree: &PoolTree,
) -> Changes {
    let (can, pool, port) = (update.wanted.can, &tree.pool, wanted.spec.port);
    let mut changes = Changes::none();
    let is_overdue = |status| is_pending(status) && update.cx.feedback.parts_are_overdue;
    let mut statuses = tree.statuses().chain([listener.provisioning_status]);
    if let Some(problem) = monitors::missing_probes(update, wanted, tree) {
        changes += problem;
    } else if statuses.any(|status| status == ProvisioningStatus::Error || is_overdue(status)) {
        changes += part_in_error(&update.load_balancer().id, port);
    }
    if !pool.admin_state_up {
        changes += disabled_by_hand(&format!("the pool of {port}"), "loadbalancer pool", &pool.id);
    }

    // Persistence by cookie can't be asked for on a Service, so it is a person's, and stays.
    let was_sticky = pool.session_persistence == Some(BY_CLIENT_ADDRESS);
    let mut fields = PoolFields {
        name: update.renamed(Part::Pool, &pool.name),
        session_persistence: if_changed(wanted.spec.pool.is_sticky, &was_sticky)
            .map(|is_sticky| is_sticky.then_some(BY_CLIENT_ADDRESS)),
        ..PoolFields::default()
    };
    if can.tags {
        fields.tags = retagged(&pool.tags, wanted.spec.pool.tags.iter(), |_| false);
    }
    match wanted.algorithm.ok().filter(|algorithm| *algorithm != pool.lb_algorithm) {
        // Octavia would show the new algorithm, and the provider go on with the old.
        Some(algorithm) if !can.changes_algorithm => changes += Reason::SettingImmutable.because(format!(
            "lb-method is {algorithm}, but the pool of {port} has {}, which the OVN provider can't change; recreate the Service to apply it",
            pool.lb_algorithm
        )),
        algorithm => fields.lb_algorithm = algorithm,
    }
    let is_resend = is_stuck(pool.provisioning_status);
    if is_resend || fields != PoolFields::default() {
        let sends_state = is_resend || can.pool_updates_need_admin_state;
        fields.admin_state_up = sends_state.then_some(pool.admin_state_up);
        let change = Change::UpdatePool(pool.id.clone(), port, fields);
        changes += Step { is_resend, ..update.step(Priority::Build, change) };
    }
    // Octavia takes no change to the members or the monitor of a stuck pool.
    if is_resend {
        return changes;
    }
    let members = members::plan(update, wanted, tree);
    let removal_priority = members.iter().map(|step| step.priority).fold(Priority::Build, Ord::min);
    changes + monitors::plan(update, wanted, tree, removal_priority) + members
}

/// A pool is left without a listener when someone deletes a listener of ours.
pub fn delete_unused(ownership: &Ownership) -> Changes {
    let tree = &ownership.tree;
    let unused = tree.pools.iter().map(|it| &it.pool).filter(|pool| {
        pool.listeners.is_empty()
            && tree.listener_of(pool).is_none()
            && ownership.names().any(|name| Part::Pool.index_in(&pool.name, name).is_some())
    });
    let id = &tree.load_balancer.id;
    unused.map(|it| Step::on(id, Priority::Tidy, Change::DeletePool(it.id.clone(), None))).collect()
}
