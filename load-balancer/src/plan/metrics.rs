//! Octavia's Prometheus listener.

use openstack_client::load_balancer::{Listener, ListenerFields, NewListener, Protocol};

use super::{
    changes::Changes,
    listeners::{self, MAY_OPEN},
    update_context::{UpdateContext, if_changed, retagged},
};
use crate::{
    finding::Reason,
    resources::ListenerPort,
    spec::MetricsSpec,
    step::{Change, Priority},
};

pub fn plan(update: UpdateContext) -> Changes {
    let ownership = update.ownership;
    let Ok(wanted) = &update.wanted.metrics else { return Changes::none() };
    let present = ownership.listeners().filter(|it| it.protocol == Protocol::Prometheus);
    let plan_one = |listener: &Listener| match wanted {
        Some(wanted) if wanted.port == listener.protocol_port => correct(update, wanted, listener),
        // It may be open to everyone, and the address about to become public.
        _ => listeners::delete_to_narrow(ownership, listener, Priority::Narrow),
    };
    present.map(plan_one).collect::<Changes>() + wanted.as_ref().map(|it| create(update, it))
}

fn create(update: UpdateContext, wanted: &MetricsSpec) -> Changes {
    let (names, ownership) = (&update.cx.spec.names, update.ownership);
    let port = ListenerPort::new(wanted.port, Protocol::Prometheus);
    match ownership.tree.listener_on(port) {
        // Our listener on this port is the metrics listener already, or is about to be deleted.
        Some(listener) if ownership.owns(listener) => return Changes::none(),
        Some(Listener { id, .. }) => {
            let message = format!(
                "metrics-enable is ignored: listener {id} has port {port}; set metrics-port to another"
            );
            return Reason::SettingIgnored.because(message).into();
        }
        None => {}
    }
    let fields = ListenerFields {
        name: Some(names.metrics_listener()),
        tags: Some(vec![names.load_balancer.clone()]),
        allowed_cidrs: Some(wanted.ranges.clone()),
        ..ListenerFields::default()
    };
    let protocol = Protocol::Prometheus;
    let new = NewListener { protocol, protocol_port: wanted.port, fields, default_pool: None };
    let step = update.step(Priority::Tidy, Change::CreateListener(Box::new(new)));
    Changes::from(step.needing(MAY_OPEN)).unless_blocked(update.access)
}

fn correct(update: UpdateContext, wanted: &MetricsSpec, listener: &Listener) -> Changes {
    let (names, ownership) = (&update.cx.spec.names, update.ownership);
    let name = if_changed(names.metrics_listener(), &listener.name);
    let fields = ListenerFields {
        name: ownership.former_name.as_ref().and(name),
        tags: retagged(&listener.tags, [&names.load_balancer], |tag| ownership.is_former_name(tag)),
        ..ListenerFields::default()
    };
    let has_ranges = listeners::admits_exactly(update.load_balancer(), listener, &wanted.ranges);
    let ranges = (!has_ranges).then(|| listeners::set_ranges(update, listener, &wanted.ranges));
    Changes::from(ranges) + listeners::set(update, listener, fields)
}
