//! The settings of each port's listener, pool and monitor.

use std::time::Duration;

use openstack_client::{
    key_manager::Certificate,
    load_balancer::{MonitorTiming, Timeouts},
};

use super::reader::{Reader, quoted};
use crate::{
    cluster::{Service, ServicePort, TrafficPolicy, Transport},
    service::{
        annotations::{self as a, Setting},
        desired::{MonitorRequest, PortRequest, Protocols, Tls},
        finding::Reason,
        observed::Slot,
        record::{Aspect, Record},
        settings::{ContainerStore, LoadBalancerSettings},
        values::{ConnectionLimit, Number, Proxy, SecretNames, Tags},
    },
};

/// Upstream's three, then ours.
const PROTOCOL_KEYS: [&str; 6] = [
    a::PROXY_PROTOCOL.key,
    a::FORWARDED_FOR.key,
    a::TLS_CERTIFICATE.key,
    a::FORWARDED_PORT.key,
    a::FORWARDED_PROTO.key,
    a::TLS_SECRET.key,
];

/// Holds are stored with these texts, so one of our annotations adds to them only if it is there.
pub fn spellings(r: &Reader, service: &Service) -> [(Aspect, String); 2] {
    let entry = |key: &str, text| format!(",{}={text}", key.trim_start_matches(a::PREFIX));
    let (upstreams, ours) = PROTOCOL_KEYS.split_at(3);
    let texts = upstreams.iter().map(|key| service.meta.annotation(key).unwrap_or_default());
    let mut general = texts.collect::<Vec<_>>().join(",");
    general.extend(ours.iter().filter_map(|key| Some(entry(key, service.meta.annotation(key)?))));
    let suffixed = r.suffixed().iter().filter(|it| PROTOCOL_KEYS.contains(&it.base));
    let per_port = suffixed.fold(general.clone(), |all, it| all + &entry(it.key, it.text));
    [(Aspect::Protocols, general), (Aspect::PortProtocols, per_port)]
}

/// cloud.conf's certificate, if a port has it. While the key is missing, the one on record.
pub fn default_certificate(
    r: &mut Reader,
    service: &Service,
    conf: &LoadBalancerSettings,
    record: Option<&Record>,
) -> Option<String> {
    let has_default = |port: &ServicePort| {
        port.protocol == Transport::Tcp
            && r.find(port, &a::TLS_SECRET).is_none()
            && r.find(port, &a::TLS_CERTIFICATE).is_none()
    };
    if !service.spec.ports.iter().any(has_default) {
        return None;
    }
    if let Some(explicit) = &conf.default_tls_container_ref {
        return explicit.clone();
    }
    let recorded = record?.default_certificate.clone()?;
    r.report(Reason::KeyMissing.because(
        "TLS stays on, because a missing default-tls-container-ref in cloud.conf unencrypts nothing; to turn it off, give that key or the annotation the empty value",
    ));
    Some(recorded)
}

pub fn read(
    r: &mut Reader,
    service: &Service,
    conf: &LoadBalancerSettings,
    default_certificate: Option<&str>,
) -> Vec<PortRequest> {
    let request = |(index, port): (usize, &ServicePort)| {
        let slot = Slot::of_port(port);
        if port.node_port.is_none() {
            r.report(Reason::NoNodePort.because(format!(
                "port {slot} has no node port, so nothing can serve it; set its nodePort, or spec.allocateLoadBalancerNodePorts to true"
            )));
        }
        let mut tags = |tags| r.read_on(port, tags, Tags::default()).unwrap_or_default().0;
        PortRequest {
            index,
            slot,
            node_port: port.node_port,
            listener_tags: tags(&a::LISTENER_TAGS),
            pool_tags: tags(&a::POOL_TAGS),
            asks_for_tls: asks_for_tls(r, port),
            protocols: protocols(r, port, conf, default_certificate).map(|asked| {
                if slot.transport == Transport::Tcp { asked } else { Protocols::default() }
            }),
            aspect: if r.suffixed_on(port).any(|it| PROTOCOL_KEYS.contains(&it.base)) {
                Aspect::PortProtocols
            } else {
                Aspect::Protocols
            },
            connection_limit: r
                .read_on(port, &a::CONNECTION_LIMIT, ConnectionLimit(-1))
                .map(|limit| limit.0),
            timeouts: timeouts(r, port),
            method: r.read_on(port, &a::METHOD, None),
            monitor: monitor(r, port, service, conf),
        }
    };
    service.spec.ports.iter().enumerate().map(request).collect()
}

fn protocols(
    r: &mut Reader,
    port: &ServicePort,
    conf: &LoadBalancerSettings,
    default_certificate: Option<&str>,
) -> Setting<Protocols> {
    // All are read before any is looked at, so that every mistake is reported.
    let proxy = r.read_on(port, &a::PROXY_PROTOCOL, Proxy(None));
    let forwarded_for = r.read_on(port, &a::FORWARDED_FOR, false);
    let forwarded_port = r.read_on(port, &a::FORWARDED_PORT, None);
    let forwarded_proto = r.read_on(port, &a::FORWARDED_PROTO, None);
    let protocols = Protocols {
        tls: tls(r, port, conf, default_certificate)?,
        proxy: proxy?.0,
        forwarded_for: forwarded_for?,
        forwarded_port: forwarded_port?,
        forwarded_proto: forwarded_proto?,
    };
    let header = protocols.headers().find(|(_, is_on)| *is_on);
    match header.filter(|_| protocols.proxy.is_some() && port.protocol == Transport::Tcp) {
        None => Ok(protocols),
        Some((header, _)) => Err(r.refuse(format!(
            "annotations {} and {}{} can't be used together, as they are on port {}; remove one",
            a::PROXY_PROTOCOL.key,
            a::PREFIX,
            header.to_ascii_lowercase(),
            port.port
        ))),
    }
}

/// Whether the Service itself asks for TLS on this port, readably or not.
fn asks_for_tls(r: &Reader, port: &ServicePort) -> bool {
    let found = [r.find(port, &a::TLS_SECRET), r.find(port, &a::TLS_CERTIFICATE)];
    let said = found.iter().flatten().map(|it| (it.scope, !it.text.trim().is_empty()));
    port.protocol == Transport::Tcp
        && (said.max().is_some_and(|(_, is_on)| is_on)
            || r.is_misspelt_on(port, &a::TLS_SECRET)
            || r.is_misspelt_on(port, &a::TLS_CERTIFICATE))
}

/// The annotation that names the port more closely decides, even if it is empty.
fn tls(
    r: &mut Reader,
    port: &ServicePort,
    conf: &LoadBalancerSettings,
    default_certificate: Option<&str>,
) -> Setting<Option<Tls>> {
    let secrets = r.read_on(port, &a::TLS_SECRET, SecretNames::default());
    let reference = r.read_on(port, &a::TLS_CERTIFICATE, default_certificate.map(str::to_owned))?;
    if let Some(url) = &reference
        && conf.container_store == ContainerStore::Barbican
        && let Err(error) = url.parse::<Certificate>()
    {
        return Err(r.refuse(format!("default-tls-container-ref is {}; {error}", quoted(url))));
    }
    let secrets = Some(secrets?.0).filter(|names| !names.is_empty()).map(Tls::Secrets);
    let reference = reference.map(Tls::Reference);
    match (r.find(port, &a::TLS_SECRET), r.find(port, &a::TLS_CERTIFICATE)) {
        (Some(one), Some(other)) if one.scope == other.scope => match (secrets, reference) {
            (Some(_), Some(_)) => Err(r.refuse(format!(
                "annotations {} and {} can't be used together; remove one",
                one.key, other.key
            ))),
            (secrets, reference) => Ok(secrets.or(reference)),
        },
        (Some(one), other) if other.as_ref().is_none_or(|other| other.scope < one.scope) => {
            Ok(secrets)
        }
        _ => Ok(reference),
    }
}

fn timeouts(r: &mut Reader, port: &ServicePort) -> Timeouts {
    let mut timeout = |annotation, default| {
        r.read_on(port, annotation, Number(default)).ok().map(|number| number.0)
    };
    Timeouts {
        client_data: timeout(&a::TIMEOUT_CLIENT_DATA, 50_000),
        member_connect: timeout(&a::TIMEOUT_MEMBER_CONNECT, 5_000),
        member_data: timeout(&a::TIMEOUT_MEMBER_DATA, 50_000),
        tcp_inspect: timeout(&a::TIMEOUT_TCP_INSPECT, 0),
    }
}

fn monitor(
    r: &mut Reader,
    port: &ServicePort,
    service: &Service,
    conf: &LoadBalancerSettings,
) -> Setting<Option<MonitorRequest>> {
    let seconds = |duration: Duration| Number(duration.as_secs().try_into().unwrap_or(u32::MAX));
    let delay = r.read_on(port, &a::MONITOR_DELAY, seconds(conf.monitor_delay));
    let timeout = r.read_on(port, &a::MONITOR_TIMEOUT, seconds(conf.monitor_timeout));
    let up = r.read_on(port, &a::MONITOR_RETRIES, Number(conf.monitor_max_retries));
    let down = r.read_on(port, &a::MONITOR_RETRIES_DOWN, Number(conf.monitor_max_retries_down));
    let path = r.read_on(port, &a::MONITOR_PATH, None);
    let path = if port.protocol == Transport::Tcp { path } else { Ok(None) };
    let is_local = service.spec.external_traffic_policy == TrafficPolicy::Local;
    let is_default = is_local
        && conf.create_monitor.is_none()
        && path == Ok(None)
        && r.find(port, &a::MONITOR).is_none();
    if !r.read_on(port, &a::MONITOR, conf.create_monitor.unwrap_or(is_local) || path != Ok(None))? {
        if is_local {
            r.report(Reason::MonitorOff.because(format!(
                "with externalTrafficPolicy: Local and the health monitor turned off, traffic also goes to nodes that have no pod for it; set {}: \"true\"",
                a::MONITOR.key
            )));
        }
        return Ok(None);
    }
    Ok(Some(MonitorRequest {
        timing: MonitorTiming {
            delay: delay?.0,
            timeout: timeout?.0,
            max_retries: up?.0,
            max_retries_down: down?.0,
        },
        path: path?,
        is_default,
        health_port: service.spec.health_check_node_port.filter(|_| is_local),
    }))
}
