//! One listener per port of the Service.

use std::collections::BTreeMap;

use openstack_client::load_balancer::{
    ApiVersion, Listener, ListenerFields, NewListener, Protocol, Timeouts,
};

use super::{Planner, Stage, if_changed, retagged, shape::Shape};
use crate::{
    cluster::{ServicePort, Transport},
    service::{
        desired::Protocols,
        finding::{Finding, Reason},
        names::{Child, Marks},
        observed::Slot,
        ownership::Standing,
        record::Aspect,
        step::{Change, Step},
    },
};

const FORWARDED_FOR: &str = "X-Forwarded-For";

impl Planner<'_> {
    /// Plans the listeners, and the pools behind those that stay.
    pub(super) fn listeners(&mut self, standing: &Standing, shape: &Shape) {
        let ports = &self.desired.service.spec.ports;
        for (index, port) in ports.iter().enumerate() {
            let slot = Slot::of_port(port);
            match standing
                .tree
                .listeners
                .iter()
                .find(|listener| Slot::of_listener(listener) == slot)
            {
                Some(listener) if standing.owns(self.desired, listener) => {
                    self.listener(standing, shape, index, port, listener)
                }
                Some(listener) => self.report(port_taken(standing, listener)),
                None => self.create_listener(standing, shape, index, port),
            }
        }
        for listener in standing.listeners(self.desired) {
            if !ports.iter().any(|port| Slot::of_port(port) == Slot::of_listener(listener)) {
                self.delete_listener(Stage::ClosePorts, standing, listener);
            }
        }
        self.delete_orphan_pools(standing);
    }

    /// The first port of the Service that someone else listens on.
    pub(super) fn port_conflict(&self, standing: &Standing) -> Option<Finding> {
        let is_wanted = |listener: &&Listener| {
            self.desired
                .service
                .spec
                .ports
                .iter()
                .any(|port| Slot::of_port(port) == Slot::of_listener(listener))
        };
        let taken = standing
            .tree
            .listeners
            .iter()
            .filter(is_wanted)
            .find(|listener| !standing.owns(self.desired, listener));
        taken.map(|listener| port_taken(standing, listener))
    }

    fn listener(
        &mut self,
        standing: &Standing,
        shape: &Shape,
        index: usize,
        port: &ServicePort,
        listener: &Listener,
    ) {
        let slot = Slot::of_port(port);
        let mut protocols = shape.protocols.as_ref().ok();
        if protocols.is_some_and(|protocols| protocols.on(port.protocol).0 != listener.protocol) {
            if !self.is_held(Aspect::Protocols, &format!("replace the listener of {slot}"))
                && self.may_open()
            {
                self.delete_listener(Stage::Build, standing, listener);
                return self.create_listener(standing, shape, index, port);
            }
            protocols = None;
        }
        let fields = self.listener_corrections(standing, shape, protocols, listener);
        if fields != ListenerFields::default() {
            // Narrower ranges must not wait for anything that the cloud might refuse.
            let stage = if fields.allowed_cidrs.is_some() { Stage::Withdraw } else { Stage::Build };
            let change = Change::UpdateListener(listener.id.clone(), slot, Box::new(fields));
            self.push(stage, Step::Octavia(standing.tree.root.id.clone(), change));
        }
        self.pool(standing, shape, protocols, index, port, listener);
    }

    fn create_listener(
        &mut self,
        standing: &Standing,
        shape: &Shape,
        index: usize,
        port: &ServicePort,
    ) {
        if self.may_open()
            && let Some(new) = self.new_listener(shape, index, port)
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
    pub(super) fn new_listener(
        &self,
        shape: &Shape,
        index: usize,
        port: &ServicePort,
    ) -> Option<NewListener> {
        let (desired, can) = (self.desired, shape.can);
        let protocols = shape.protocols.as_ref().ok()?;
        let is_tcp = port.protocol == Transport::Tcp;
        let fields = ListenerFields {
            name: Some(Child::Listener.name(index, &desired.names.service)),
            tags: retagged(
                &[],
                [&desired.names.service].into_iter().chain(&desired.listener_tags),
                |_| false,
            )
            .filter(|_| can.tags()),
            connection_limit: Some(desired.connection_limit.ok()?),
            insert_headers: (is_tcp && protocols.forwarded_for)
                .then(|| BTreeMap::from([(FORWARDED_FOR.to_owned(), "true".to_owned())])),
            default_tls_container_ref: protocols.certificate.clone().filter(|_| is_tcp),
            allowed_cidrs: Some(shape.source_ranges.clone().ok()?)
                .filter(|_| can.has(ApiVersion::ALLOWED_CIDRS)),
            timeouts: if can.has(ApiVersion::TIMEOUTS) {
                desired.timeouts
            } else {
                Timeouts::default()
            },
        };
        Some(NewListener {
            protocol: protocols.on(port.protocol).0,
            protocol_port: port.port,
            fields,
            default_pool: None,
        })
    }

    fn listener_corrections(
        &self,
        standing: &Standing,
        shape: &Shape,
        protocols: Option<&Protocols>,
        listener: &Listener,
    ) -> ListenerFields {
        let (desired, can) = (self.desired, shape.can);
        let tags = [&desired.names.service].into_iter().chain(&desired.listener_tags);
        let timeout = |wanted: Option<u32>, present| {
            wanted.filter(|_| can.has(ApiVersion::TIMEOUTS) && wanted != present)
        };
        let (wanted, present) = (desired.timeouts, listener.timeouts);
        let speaks_http = matches!(listener.protocol, Protocol::Http | Protocol::TerminatedHttps);
        let protocols = protocols.filter(|_| speaks_http);
        ListenerFields {
            name: self.renamed(standing, Child::Listener, &listener.name),
            tags: retagged(&listener.tags, tags, |tag| standing.former_name == Some(tag))
                .filter(|_| can.tags()),
            connection_limit: desired
                .connection_limit
                .ok()
                .filter(|limit| *limit != listener.connection_limit.unwrap_or(-1)),
            insert_headers: protocols
                .and_then(|protocols| headers(listener, protocols.forwarded_for)),
            default_tls_container_ref: protocols.and_then(|protocols| {
                if_changed(protocols.certificate.clone(), &listener.default_tls_container_ref)?
            }),
            allowed_cidrs: shape.source_ranges.clone().ok().filter(|ranges| {
                can.has(ApiVersion::ALLOWED_CIDRS) && !allows_exactly(listener, ranges)
            }),
            timeouts: Timeouts {
                client_data: timeout(wanted.client_data, present.client_data),
                member_connect: timeout(wanted.member_connect, present.member_connect),
                member_data: timeout(wanted.member_data, present.member_data),
                tcp_inspect: timeout(wanted.tcp_inspect, present.tcp_inspect),
            },
        }
    }

    /// A child's name after a change of cluster name. Its index is never corrected.
    pub(super) fn renamed(&self, standing: &Standing, child: Child, name: &str) -> Option<String> {
        let index = child.index_in(name, standing.former_name?)?;
        Some(child.name(index, &self.desired.names.service)).filter(|new| new != name)
    }
}

/// Octavia replaces the headers whole, so those of other people are sent back.
fn headers(listener: &Listener, forwarded_for: bool) -> Option<BTreeMap<String, String>> {
    let mut headers = listener.insert_headers.clone();
    let was_on =
        headers.remove(FORWARDED_FOR).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if forwarded_for {
        headers.insert(FORWARDED_FOR.to_owned(), "true".to_owned());
    }
    (was_on != forwarded_for).then_some(headers)
}

fn allows_exactly(listener: &Listener, ranges: &[ipnet::IpNet]) -> bool {
    if listener.allowed_cidrs.is_empty() {
        return ranges.iter().any(|range| range.prefix_len() == 0);
    }
    let mut allowed: Vec<_> = listener.allowed_cidrs.iter().map(ipnet::IpNet::trunc).collect();
    allowed.sort();
    allowed.dedup();
    allowed == ranges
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
