//! One listener per port of the Service.

use std::collections::BTreeMap;

use ipnet::IpNet;
use openstack_client::{
    LoadBalancerId,
    load_balancer::{
        ApiVersion, Listener, ListenerFields, LoadBalancer, NewListener, Protocol,
        ProvisioningStatus, Timeouts,
    },
};

use super::{
    Planner, Stage, if_changed, retagged,
    shape::{PortShape, Shape},
    source_ranges::everyone,
};
use crate::{
    cluster::IpFamily,
    service::{
        desired::Protocols,
        finding::{Finding, Reason},
        names::{Child, Marks},
        observed::{Part, Slot},
        ownership::Standing,
        step::{Change, Step},
    },
};

impl Planner<'_> {
    /// Plans the listeners, and the pools behind those that stay.
    pub(super) fn listeners(&mut self, standing: &Standing, shape: &Shape) {
        for port in &shape.ports {
            let mut listeners = standing.tree.listeners.iter();
            match listeners.find(|listener| Slot::of_listener(listener) == port.asked.slot) {
                Some(listener) if standing.owns(self.desired, listener) => {
                    self.listener(standing, shape, port, listener)
                }
                Some(listener) => self.report(port_taken(standing, listener)),
                None => self.create_listener(standing, shape, port),
            }
        }
        for listener in standing.listeners(self.desired) {
            if !self.is_on_a_port(listener) && !self.is_for_metrics(listener) {
                // Its ranges aren't corrected, so it mustn't wait for a port that may be refused.
                let is_too_wide = self.is_wider_than_asked(shape, listener);
                let stage = if is_too_wide { Stage::Withdraw } else { Stage::ClosePorts };
                self.delete_listener(stage, standing, listener);
            }
        }
        self.delete_orphan_pools(standing);
    }

    fn is_on_a_port(&self, listener: &Listener) -> bool {
        self.desired.ports.iter().any(|port| port.slot == Slot::of_listener(listener))
    }

    /// The first port of the Service that someone else listens on.
    pub(super) fn port_conflict(&self, standing: &Standing) -> Option<Finding> {
        let mut listeners = standing.tree.listeners.iter();
        let taken = listeners.find(|it| self.is_on_a_port(it) && !standing.owns(self.desired, it));
        taken.map(|listener| port_taken(standing, listener))
    }

    fn listener(
        &mut self,
        standing: &Standing,
        shape: &Shape,
        port: &PortShape,
        listener: &Listener,
    ) {
        let slot = port.asked.slot;
        let mut protocols = port.protocols.ok();
        if protocols.is_some_and(|protocols| protocols.on(slot.transport).0 != listener.protocol) {
            let gains_tls =
                port.asked.asks_for_tls && listener.protocol != Protocol::TerminatedHttps;
            if (gains_tls || !self.is_held(port.asked.aspect, &format!("replace the listener of {slot}")))
                && self.may_open()
                // Without its certificate there would be nothing to put in this one's place.
                && self.new_listener(shape, port).is_some()
            {
                if gains_tls && (self.taking_over || self.held.contains_key(&port.asked.aspect)) {
                    self.report(Reason::ExposureNarrowed.because(format!(
                        "port {slot} asks for TLS and was served without, so its listener is replaced; to serve it as it was, remove tls-secret and default-tls-container-ref"
                    )).closing());
                }
                self.delete_listener(Stage::Build, standing, listener);
                return self.create_listener(standing, shape, port);
            }
            protocols = None;
        }
        let mut fields = self.listener_corrections(standing, shape, port, protocols, listener);
        if listener.provisioning_status != ProvisioningStatus::Error {
            self.update_listener(standing, listener, fields);
            return self.pool(standing, shape, protocols, port, listener);
        }
        // Octavia has stored what the amphora may never have got. A change to the pool would clear
        // the ERROR and leave it at that, so the pool waits.
        let problem = part_in_error(&standing.tree.root.id, slot);
        let is_open =
            |ranges: &Vec<_>| shape.families.iter().all(|it| ranges.contains(&everyone(*it)));
        if shape.source_ranges.as_ref().is_ok_and(is_open) {
            self.report(problem);
        } else {
            // A floating IP must not come before the ranges.
            self.refuse(problem);
        }
        if self.may_resend(Part::Listener(listener.id.clone())) {
            match &shape.source_ranges {
                Ok(ranges) if shape.can.has(ApiVersion::ALLOWED_CIDRS) => {
                    fields.allowed_cidrs = Some(ranges.clone());
                }
                _ => fields.name = fields.name.or_else(|| Some(listener.name.clone())),
            }
        }
        self.update_listener(standing, listener, fields);
    }

    pub(super) fn update_listener(
        &mut self,
        standing: &Standing,
        listener: &Listener,
        mut fields: ListenerFields,
    ) {
        // Narrower ranges must not wait for, or go with, anything that the cloud might refuse.
        let allowed_cidrs = fields.allowed_cidrs.take();
        let ranges = ListenerFields { allowed_cidrs, ..ListenerFields::default() };
        for (stage, fields) in [(Stage::Withdraw, ranges), (Stage::Build, fields)] {
            if fields != ListenerFields::default() {
                let slot = Slot::of_listener(listener);
                let change = Change::UpdateListener(listener.id.clone(), slot, Box::new(fields));
                self.push(stage, Step::Octavia(standing.tree.root.id.clone(), change));
            }
        }
    }

    fn create_listener(&mut self, standing: &Standing, shape: &Shape, port: &PortShape) {
        if self.may_open()
            && let Some(new) = self.new_listener(shape, port)
        {
            self.push(
                Stage::Build,
                Step::Octavia(standing.tree.root.id.clone(), Change::CreateListener(Box::new(new))),
            );
        }
    }

    /// The pool goes first: once its listener is gone, only its name would say that it was ours.
    pub(super) fn delete_listener(
        &mut self,
        stage: Stage,
        standing: &Standing,
        listener: &Listener,
    ) {
        let (on, slot) = (&standing.tree.root.id, Slot::of_listener(listener));
        if let Some(tree) = standing.tree.pool_of(listener)
            && tree.pool.listeners.iter().all(|id| *id == listener.id)
        {
            self.push(
                stage,
                Step::Octavia(on.clone(), Change::DeletePool(tree.pool.id.clone(), Some(slot))),
            );
        }
        self.push(
            stage,
            Step::Octavia(on.clone(), Change::DeleteListener(listener.id.clone(), slot)),
        );
    }

    /// Without its pool. None if a setting that it needs can't be used.
    pub(super) fn new_listener(&self, shape: &Shape, port: &PortShape) -> Option<NewListener> {
        let (name, asked, can) = (&self.desired.names.service, port.asked, shape.can);
        let protocols = port.protocols.ok()?;
        let (default, sni) = match &protocols.tls {
            Some(tls) => self.presented(tls, &[]).map(|it| (Some(it.default), it.sni))?,
            None => (None, Vec::new()),
        };
        let fields = ListenerFields {
            name: Some(Child::Listener.name(asked.index, name)),
            tags: retagged(&[], [name].into_iter().chain(&asked.listener_tags), |_| false)
                .filter(|_| can.tags()),
            connection_limit: Some(asked.connection_limit.ok()?),
            insert_headers: other_headers(&BTreeMap::new(), protocols),
            default_tls_container_ref: default,
            sni_container_refs: if_changed(sni, &Vec::new()),
            allowed_cidrs: Some(shape.source_ranges.clone().ok()?)
                .filter(|_| can.has(ApiVersion::ALLOWED_CIDRS)),
            timeouts: if can.has(ApiVersion::TIMEOUTS) {
                asked.timeouts
            } else {
                Timeouts::default()
            },
            ..ListenerFields::default()
        };
        Some(NewListener {
            protocol: protocols.on(asked.slot.transport).0,
            protocol_port: asked.slot.port,
            fields,
            default_pool: None,
        })
    }

    fn listener_corrections(
        &self,
        standing: &Standing,
        shape: &Shape,
        PortShape { asked, .. }: &PortShape,
        protocols: Option<&Protocols>,
        listener: &Listener,
    ) -> ListenerFields {
        let (root, can) = (&standing.tree.root, shape.can);
        let tags = [&self.desired.names.service].into_iter().chain(&asked.listener_tags);
        let timeout = |wanted: Option<u32>, present| {
            wanted.filter(|_| can.has(ApiVersion::TIMEOUTS) && wanted != present)
        };
        let (wanted, present) = (asked.timeouts, listener.timeouts);
        let speaks_http = matches!(listener.protocol, Protocol::Http | Protocol::TerminatedHttps);
        let protocols = protocols.filter(|_| speaks_http);
        let sni = &listener.sni_container_refs;
        let presented = protocols.and_then(|it| self.presented(it.tls.as_ref()?, sni));
        let ranges =
            shape.source_ranges.as_ref().ok().filter(|_| can.has(ApiVersion::ALLOWED_CIDRS));
        ListenerFields {
            name: self.renamed(standing, Child::Listener, &listener.name),
            tags: retagged(&listener.tags, tags, |tag| standing.former_name == Some(tag))
                .filter(|_| can.tags()),
            connection_limit: asked
                .connection_limit
                .ok()
                .filter(|limit| *limit != listener.connection_limit.unwrap_or(-1)),
            insert_headers: protocols.and_then(|it| other_headers(&listener.insert_headers, it)),
            default_tls_container_ref: presented.as_ref().and_then(|it| {
                if_changed(Some(it.default.clone()), &listener.default_tls_container_ref)?
            }),
            // Octavia doesn't keep their order.
            sni_container_refs: presented.map(|it| it.sni).filter(|wanted| {
                wanted.len() != sni.len() || !wanted.iter().all(|url| sni.contains(url))
            }),
            allowed_cidrs: ranges.and_then(|ranges| other_ranges(root, listener, ranges)),
            timeouts: Timeouts {
                client_data: timeout(wanted.client_data, present.client_data),
                member_connect: timeout(wanted.member_connect, present.member_connect),
                member_data: timeout(wanted.member_data, present.member_data),
                tcp_inspect: timeout(wanted.tcp_inspect, present.tcp_inspect),
            },
            ..ListenerFields::default()
        }
    }

    /// A child's name after a change of cluster name. Its index is never corrected.
    pub(super) fn renamed(&self, standing: &Standing, child: Child, name: &str) -> Option<String> {
        let index = child.index_in(name, standing.former_name?)?;
        Some(child.name(index, &self.desired.names.service)).filter(|new| new != name)
    }
}

/// None if they are right. Octavia replaces them whole, so those of other people are sent back.
fn other_headers(
    present: &BTreeMap<String, String>,
    protocols: &Protocols,
) -> Option<BTreeMap<String, String>> {
    let (mut headers, mut is_changed) = (present.clone(), false);
    for (name, is_on) in protocols.headers() {
        is_changed |=
            is_on != headers.remove(name).is_some_and(|it| it.eq_ignore_ascii_case("true"));
        headers.extend(is_on.then(|| (name.to_owned(), "true".to_owned())));
    }
    is_changed.then_some(headers)
}

/// None if the listener lets in exactly these.
pub fn other_ranges(
    root: &LoadBalancer,
    listener: &Listener,
    ranges: &[IpNet],
) -> Option<Vec<IpNet>> {
    let mut allowed: Vec<_> = listener.allowed_cidrs.iter().map(IpNet::trunc).collect();
    allowed.sort();
    allowed.dedup();
    let is_right = if allowed.is_empty() {
        root.vips().all(|(vip, _)| ranges.contains(&everyone(IpFamily::of(vip))))
    } else {
        allowed == ranges
    };
    (!is_right).then(|| ranges.to_vec())
}

pub fn part_in_error(on: &LoadBalancerId, slot: Slot) -> Finding {
    Reason::LoadBalancerError.because(format!(
        "a part of {slot} is in ERROR or stuck, and is sent again from time to time; `openstack loadbalancer status show {on}` says which"
    ))
}

fn port_taken(standing: &Standing, listener: &Listener) -> Finding {
    let user = Marks(&listener.tags)
        .services()
        .next()
        .map_or_else(|| format!("listener {}", listener.id), str::to_owned);
    Reason::SharingRefused.because(format!(
        "port {} of load balancer {} is taken by {user}; choose another port",
        Slot::of_listener(listener),
        standing.tree.root.id
    ))
}
