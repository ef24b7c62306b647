//! Octavia's Prometheus listener. It answers on the Service's own address, to anyone it lets in.

use ipnet::IpNet;
use openstack_client::load_balancer::{
    ApiVersion, Listener, ListenerFields, NewListener, Protocol,
};

use super::{Planner, Stage, retagged, shape::Shape, source_ranges::everyone};
use crate::{
    cluster::IpFamily,
    service::{
        annotations::{METRICS, METRICS_RANGES, Setting, Unreadable},
        desired::MetricsRequest,
        finding::Reason,
        observed::Slot,
        ownership::{Role, Standing},
        step::{Change, Step},
    },
};

impl Planner<'_> {
    /// With the ranges that may read it. Asked before anything is opened, since it may fail closed.
    pub(super) fn metrics_request(
        &mut self,
        shape: &Shape,
        role: Role,
        is_internal: bool,
    ) -> Setting<Option<MetricsRequest>> {
        let Some(mut request) = self.desired.metrics.clone()? else { return Ok(None) };
        let obstacle = if !shape.can.has(ApiVersion::PROMETHEUS) {
            Some(format!("it needs amphora, with Octavia's API {}", ApiVersion::PROMETHEUS))
        } else {
            (role == Role::Guest)
                .then(|| "only the owner of a shared load balancer can have it".to_owned())
        };
        if let Some(obstacle) = obstacle {
            self.report(
                Reason::SettingIgnored.because(format!("metrics-enable is ignored: {obstacle}")),
            );
            return Ok(None);
        }
        if request.ranges.is_empty() && is_internal {
            request.ranges = shape.source_ranges.clone()?;
            // An IPv6 VIP may be public on an internal Service too.
            request.ranges.retain(|range| *range != everyone(IpFamily::V6));
        }
        request.ranges.retain(|range: &IpNet| shape.families.contains(&IpFamily::of(range.addr())));
        if request.ranges.is_empty() {
            self.refuse(Reason::InvalidConfiguration.because(format!(
                "{} would show the load balancer's metrics to everyone; set {} to the {} ranges that may read them",
                METRICS.key, METRICS_RANGES.key, self.desired.family
            )));
            return Err(Unreadable);
        }
        Ok(Some(request))
    }

    pub(super) fn metrics(
        &mut self,
        standing: &Standing,
        request: &Setting<Option<MetricsRequest>>,
    ) {
        let (desired, on) = (self.desired, &standing.tree.root.id);
        let Ok(request) = request else { return };
        let mut has_one = false;
        let present: Vec<_> =
            standing.listeners(desired).filter(|it| self.is_for_metrics(it)).collect();
        for listener in present {
            match request.as_ref().filter(|request| request.port == listener.protocol_port) {
                Some(request) => {
                    has_one = true;
                    self.correct_metrics(standing, listener, request);
                }
                // It may be open to everyone, and the address about to become public.
                None => self.delete_listener(Stage::Withdraw, standing, listener),
            }
        }
        let Some(request) = request.as_ref().filter(|_| !has_one) else { return };
        let slot = Slot::new(request.port, Protocol::Prometheus);
        match standing.tree.listeners.iter().find(|it| Slot::of_listener(it) == slot) {
            // A port that the Service has given up, and which this plan closes.
            Some(listener) if standing.owns(desired, listener) => {}
            Some(listener) => self.report(Reason::SettingIgnored.because(format!(
                "metrics-enable is ignored: listener {} has port {slot}; set metrics-port to another", listener.id
            ))),
            None if self.may_open() => {
                let fields = ListenerFields {
                    name: Some(desired.names.metrics_listener()),
                    tags: Some(vec![desired.names.service.clone()]),
                    allowed_cidrs: Some(request.ranges.clone()),
                    ..ListenerFields::default()
                };
                let new = NewListener {
                    protocol: Protocol::Prometheus,
                    protocol_port: request.port,
                    fields,
                    default_pool: None,
                };
                // Last, because a cloud may forbid these, and the Service must be served anyway.
                self.push(Stage::Tidy, Step::Octavia(on.clone(), Change::CreateListener(Box::new(new))));
            }
            None => {}
        }
    }

    /// One on a port of the Service is that port's business, and is replaced.
    pub(super) fn is_for_metrics(&self, listener: &Listener) -> bool {
        let slot = Slot::of_listener(listener);
        listener.protocol == Protocol::Prometheus
            && self.desired.ports.iter().all(|it| it.slot != slot)
    }

    fn correct_metrics(
        &mut self,
        standing: &Standing,
        listener: &Listener,
        request: &MetricsRequest,
    ) {
        let (names, root) = (&self.desired.names, &standing.tree.root);
        let fields = ListenerFields {
            name: standing
                .former_name
                .map(|_| names.metrics_listener())
                .filter(|it| *it != listener.name),
            tags: retagged(&listener.tags, [&names.service], |tag| {
                standing.former_name == Some(tag)
            }),
            allowed_cidrs: super::listeners::other_ranges(root, listener, &request.ranges),
            ..ListenerFields::default()
        };
        self.update_listener(standing, listener, fields);
    }
}
