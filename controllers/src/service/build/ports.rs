//! The settings of each port's listener, pool and monitor.

use std::time::Duration;

use load_balancer::{
    finding::Reason,
    record::{HeldSetting, Record},
    resources::ListenerPort,
    spec::{ListenerSpec, MonitorSpec, PoolSpec, Protocols, Setting, Tls},
};
use openstack_client::{
    key_manager::Certificate,
    load_balancer::{MonitorTiming, Timeouts},
    network::IpProtocol,
};

use crate::{
    cluster::{Service, ServicePort, SessionAffinity, TrafficPolicy},
    service::{
        annotations::{
            self as a, Annotation, Reader, quoted,
            values::{ConnectionLimit, Number, Proxy, SecretNames, Tags},
        },
        settings::{ContainerStore, LoadBalancerSettings},
    },
};

/// The annotations that choose a port's protocols. Upstream has the first three.
const PROTOCOL_KEYS: [&str; 6] = [
    a::PROXY_PROTOCOL.key,
    a::FORWARDED_FOR.key,
    a::TLS_CERTIFICATE.key,
    a::FORWARDED_PORT.key,
    a::FORWARDED_PROTO.key,
    a::TLS_SECRET.key,
];

/// The protocol annotations as the text that a hold is recorded with. Those that upstream lacks are
/// added only if set, so that recorded holds still match.
pub fn raw_values(r: &Reader, service: &Service) -> [(HeldSetting, String); 2] {
    let entry = |key: &str, text| format!(",{}={text}", key.trim_start_matches(a::PREFIX));
    let (upstreams, ours) = PROTOCOL_KEYS.split_at(3);
    let texts = upstreams.iter().map(|key| service.meta.annotation(key).unwrap_or_default());
    let mut general = texts.collect::<Vec<_>>().join(",");
    general.extend(ours.iter().filter_map(|key| Some(entry(key, service.meta.annotation(key)?))));
    let suffixed = r.suffixed(&PROTOCOL_KEYS).into_iter();
    let per_port = suffixed.fold(general.clone(), |all, it| all + &entry(it.key, it.text));
    [(HeldSetting::Protocols, general), (HeldSetting::PortProtocols, per_port)]
}

/// cloud.conf's certificate, if a port has it. While the key is missing, the one on record.
pub fn default_certificate<'a>(
    r: &mut Reader<'a>,
    service: &'a Service,
    conf: &LoadBalancerSettings,
    record: Option<&Record>,
) -> Option<String> {
    let has_default = |port: &'a ServicePort| {
        port.protocol == IpProtocol::Tcp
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

/// How much a Service needs a health monitor. It gets one by default unless this is `None`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MonitorNeed {
    None,
    /// It has few members, so each that fails takes a large share of the traffic with it.
    Useful,
    /// Nothing else keeps traffic from the nodes that have no pod.
    Essential,
}

pub fn read<'a>(
    r: &mut Reader<'a>,
    service: &'a Service,
    conf: &LoadBalancerSettings,
    default_certificate: Option<&str>,
    need: MonitorNeed,
) -> Vec<ListenerSpec> {
    // Tags can be large, so the ports share one reading of the Service's.
    let [listener_tags, pool_tags] = [&a::LISTENER_TAGS, &a::POOL_TAGS]
        .map(|tags| r.read(tags, Tags::default()).unwrap_or_default());
    let listener = |(index, port): (usize, &'a ServicePort)| {
        let listener_port = ListenerPort { number: port.port, protocol: port.protocol };
        if port.node_port.is_none() {
            r.report(Reason::NoNodePort.because(format!(
                "port {listener_port} has no node port, so nothing can serve it; set its nodePort, or spec.allocateLoadBalancerNodePorts to true"
            )));
        }
        let has_own_protocols =
            PROTOCOL_KEYS.iter().any(|key| r.find_suffixed(port, key).is_some());
        ListenerSpec {
            index,
            port: listener_port,
            tags: tags(r, port, &a::LISTENER_TAGS, &listener_tags).0,
            asks_for_tls: asks_for_tls(r, port),
            protocols: protocols(r, port, conf, default_certificate).map(|asked| {
                if port.protocol == IpProtocol::Tcp { asked } else { Protocols::default() }
            }),
            held_as: if has_own_protocols {
                HeldSetting::PortProtocols
            } else {
                HeldSetting::Protocols
            },
            connection_limit: r
                .read_on(port, &a::CONNECTION_LIMIT, ConnectionLimit(-1))
                .map(|it| it.0),
            timeouts: timeouts(r, port),
            pool: PoolSpec {
                member_port: port.node_port,
                algorithm: r.read_on(port, &a::METHOD, None),
                is_sticky: service.spec.session_affinity == SessionAffinity::ClientIp,
                monitor: monitor(r, port, service, conf, need),
                tags: tags(r, port, &a::POOL_TAGS, &pool_tags).0,
            },
        }
    };
    service.spec.ports.iter().enumerate().map(listener).collect()
}

fn tags<'a>(
    r: &mut Reader<'a>,
    port: &'a ServicePort,
    annotation: &Annotation<Tags>,
    general: &Tags,
) -> Tags {
    match r.find_suffixed(port, annotation.key) {
        Some(_) => r.read_on(port, annotation, Tags::default()).unwrap_or_default(),
        None => general.clone(),
    }
}

fn protocols<'a>(
    r: &mut Reader<'a>,
    port: &'a ServicePort,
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
    match header {
        Some((header, _)) if protocols.proxy.is_some() && port.protocol == IpProtocol::Tcp => Err(r.refuse(format!(
            "annotations {} and {}{} can't be used together, as they are on port {}; remove one",
            a::PROXY_PROTOCOL.key,
            a::PREFIX,
            header.to_ascii_lowercase(),
            port.port
        ))),
        _ => Ok(protocols),
    }
}

/// Whether the Service itself asks for TLS on this port, readably or not.
fn asks_for_tls<'a>(r: &Reader<'a>, port: &'a ServicePort) -> bool {
    let found = [r.find(port, &a::TLS_SECRET), r.find(port, &a::TLS_CERTIFICATE)];
    let said = found.iter().flatten().map(|it| (it.specificity, !it.text.trim().is_empty()));
    port.protocol == IpProtocol::Tcp
        && (said.max().is_some_and(|(_, is_on)| is_on)
            || r.is_misspelt_on(port, &a::TLS_SECRET)
            || r.is_misspelt_on(port, &a::TLS_CERTIFICATE))
}

/// The annotation that names the port more closely decides, even if it is empty.
fn tls<'a>(
    r: &mut Reader<'a>,
    port: &'a ServicePort,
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
        (Some(one), Some(other)) if one.specificity == other.specificity => {
            match (secrets, reference) {
                (Some(_), Some(_)) => Err(r.refuse(format!(
                    "annotations {} and {} can't be used together; remove one",
                    one.key, other.key
                ))),
                (secrets, reference) => Ok(secrets.or(reference)),
            }
        }
        (Some(one), other)
            if other.as_ref().is_none_or(|other| other.specificity < one.specificity) =>
        {
            Ok(secrets)
        }
        _ => Ok(reference),
    }
}

fn timeouts<'a>(r: &mut Reader<'a>, port: &'a ServicePort) -> Timeouts {
    let mut timeout = |annotation, default: Option<u32>| {
        r.read_on(port, annotation, Number(default?)).ok().map(|number| number.0)
    };
    let default = Timeouts::DEFAULT;
    Timeouts {
        client_data: timeout(&a::TIMEOUT_CLIENT_DATA, default.client_data),
        member_connect: timeout(&a::TIMEOUT_MEMBER_CONNECT, default.member_connect),
        member_data: timeout(&a::TIMEOUT_MEMBER_DATA, default.member_data),
        tcp_inspect: timeout(&a::TIMEOUT_TCP_INSPECT, default.tcp_inspect),
    }
}

fn monitor<'a>(
    r: &mut Reader<'a>,
    port: &'a ServicePort,
    service: &Service,
    conf: &LoadBalancerSettings,
    need: MonitorNeed,
) -> Setting<Option<MonitorSpec>> {
    let seconds = |duration: Duration| Number(duration.as_secs().try_into().unwrap_or(u32::MAX));
    let delay = r.read_on(port, &a::MONITOR_DELAY, seconds(conf.monitor_delay));
    let timeout = r.read_on(port, &a::MONITOR_TIMEOUT, seconds(conf.monitor_timeout));
    let up = r.read_on(port, &a::MONITOR_RETRIES, Number(conf.monitor_max_retries));
    let down = r.read_on(port, &a::MONITOR_RETRIES_DOWN, Number(conf.monitor_max_retries_down));
    let path = r.read_on(port, &a::MONITOR_PATH, None);
    let path = if port.protocol == IpProtocol::Tcp { path } else { Ok(None) };
    let is_local = service.spec.external_traffic_policy == TrafficPolicy::Local;
    let is_needed = need != MonitorNeed::None;
    let is_default = is_needed
        && conf.create_monitor.is_none()
        && path == Ok(None)
        && r.find(port, &a::MONITOR).is_none();
    if !r.read_on(
        port,
        &a::MONITOR,
        conf.create_monitor.unwrap_or(is_needed) || path != Ok(None),
    )? {
        if need == MonitorNeed::Essential {
            r.report(Reason::MonitorOff.because(format!(
                "with externalTrafficPolicy: Local and the health monitor turned off, traffic also goes to nodes that have no pod for it; set {}: \"true\"",
                a::MONITOR.key
            )));
        }
        return Ok(None);
    }
    Ok(Some(MonitorSpec {
        timing: MonitorTiming {
            delay: delay?.0,
            timeout: timeout?.0,
            max_retries: up?.0,
            max_retries_down: down?.0,
        },
        path: path?.map(|path| path.0),
        is_default,
        health_check_port: if is_local { service.spec.health_check_node_port } else { None },
    }))
}
