//! What Octavia and its providers demand of a resource, given the rest of its load balancer.

use serde_json::Value;

use super::invalid;
use crate::Kind;
use crate::api::{ApiError, Fields, Result};
use crate::state::State;

pub const UNSUPPORTED: u16 = 501;

/// `resource` is as it would be after a creation or an update.
pub fn check(state: &State, balancer: &Value, kind: Kind, resource: &Value) -> Result<()> {
    match kind {
        Kind::Listener => check_listener(state, balancer, resource)?,
        Kind::Pool => check_pool(state, resource)?,
        Kind::Member => check_member(state, resource)?,
        Kind::Monitor => check_monitor(state, resource)?,
        _ => {}
    }
    let provider = balancer.text("provider");
    let refusal = match provider {
        "ovn" => refused_by_ovn(kind, resource),
        _ => (resource["lb_algorithm"] == "SOURCE_IP_PORT")
            .then(|| "Amphora provider does not support SOURCE_IP_PORT algorithm.".to_owned()),
    };
    refusal.map_or(Ok(()), |reason| {
        let message =
            format!("Provider '{provider}' does not support a requested option: {reason}");
        Err(ApiError::new(UNSUPPORTED, message))
    })
}

fn refused_by_ovn(kind: Kind, resource: &Value) -> Option<String> {
    let other_than = |field, known: &[&str]| resource.given(field).filter(|it| !known.contains(it));
    let what = if let Some(protocol) = other_than("protocol", &["TCP", "UDP", "SCTP"]) {
        format!("{protocol} protocol")
    } else if let Some(algorithm) = other_than("lb_algorithm", &["SOURCE_IP_PORT"]) {
        format!("{algorithm} algorithm")
    } else if let Some(monitor) = other_than("type", &["TCP", "UDP-CONNECT"]) {
        format!("{monitor} health monitor type")
    } else if !resource.items("allowed_cidrs").is_empty() {
        "allowed_cidrs option".to_owned()
    } else if kind == Kind::Member && !resource["monitor_port"].is_null() {
        "different member monitor address or port.".to_owned()
    } else {
        return None;
    };
    Some(format!("OVN provider does not support {what}"))
}

fn transport(protocol: &str) -> &str {
    if matches!(protocol, "UDP" | "SCTP") { protocol } else { "TCP" }
}

fn check_listener(state: &State, balancer: &Value, listener: &Value) -> Result<()> {
    let (protocol, port) = (listener.text("protocol"), &listener["protocol_port"]);
    let clash = state.store.children(Kind::Listener, balancer.text("id")).any(|other| {
        other["id"] != listener["id"]
            && other["protocol_port"] == *port
            && transport(other.text("protocol")) == transport(protocol)
    });
    if clash {
        let message = format!(
            "Another Listener on this Load Balancer is already using protocol {protocol} and \
             protocol_port {port}"
        );
        return Err(ApiError::new(409, message));
    }
    if let Some(header) = listener["insert_headers"].keys().next()
        && !matches!(protocol, "HTTP" | "TERMINATED_HTTPS")
    {
        return Err(ApiError::bad_request(format!(
            "{header} is not a valid option for {protocol} protocol listener."
        )));
    }
    check_certificate(state, listener)?;
    let is_ipv6 = |text: &str| text.contains(':');
    let vips = balancer.items("additional_vips").iter().map(|vip| vip.text("ip_address"));
    let families: Vec<_> = vips.chain([balancer.text("vip_address")]).map(is_ipv6).collect();
    let mut ranges = listener.items("allowed_cidrs").iter().filter_map(Value::as_str);
    if let Some(range) = ranges.find(|range| !families.contains(&is_ipv6(range))) {
        return Err(invalid(&format!("CIDR {range} IP version incompatible with all VIPs")));
    }
    match listener.given("default_pool_id") {
        Some(id) => match state.store.find(Kind::Pool, id) {
            Some(pool) if pool["loadbalancer_id"] == balancer["id"] => {
                check_pairing(listener, pool)
            }
            _ => Err(ApiError::new(404, format!("Pool {id} not found."))),
        },
        None => Ok(()),
    }
}

fn check_certificate(state: &State, listener: &Value) -> Result<()> {
    let protocol = listener.text("protocol");
    let stored = |it: &str| state.store.all(Kind::Secret).any(|secret| secret["secret_ref"] == it);
    if let Some(url) = listener
        .items("sni_container_refs")
        .iter()
        .find(|it| !stored(it.as_str().unwrap_or_default()))
    {
        return Err(ApiError::bad_request(format!("Could not retrieve certificate: [{url}]")));
    }
    match (listener.given("default_tls_container_ref"), protocol == "TERMINATED_HTTPS") {
        (None, true) => Err(invalid(
            "An SNI or default certificate container reference must be provided for \
             TERMINATED_HTTPS protocol listeners.",
        )),
        (Some(_), false) => Err(invalid(&format!(
            "Certificate container references are not allowed on {protocol} protocol listeners."
        ))),
        (Some(reference), true) if !stored(reference) => {
            Err(ApiError::bad_request(format!("Could not retrieve certificate: ['{reference}']")))
        }
        _ => Ok(()),
    }
}

fn check_pairing(listener: &Value, pool: &Value) -> Result<()> {
    let (front, back) = (listener.text("protocol"), pool.text("protocol"));
    let fits = match front {
        "TCP" => transport(back) == "TCP",
        "HTTP" | "TERMINATED_HTTPS" => matches!(back, "HTTP" | "PROXY" | "PROXYV2"),
        "HTTPS" => matches!(back, "HTTPS" | "TCP" | "PROXY" | "PROXYV2"),
        _ => front == back,
    };
    if fits {
        return Ok(());
    }
    Err(invalid(&format!(
        "The pool protocol '{back}' is invalid while the listener protocol is '{front}'."
    )))
}

fn check_pool(state: &State, pool: &Value) -> Result<()> {
    match state.store.find(Kind::Listener, pool.text("listener_id")) {
        Some(listener) if listener.given("default_pool_id").is_some() => {
            Err(ApiError::new(409, "This listener already has a default pool"))
        }
        Some(listener) => check_pairing(listener, pool),
        None => Ok(()),
    }
}

fn check_member(state: &State, member: &Value) -> Result<()> {
    if let Some(subnet) = member.given("subnet_id")
        && state.store.find(Kind::Subnet, subnet).is_none()
    {
        return Err(ApiError::new(404, format!("Subnet {subnet} not found.")));
    }
    let (address, port) = (member.text("address"), &member["protocol_port"]);
    let twin = |other: &Value| other["address"] == address && other["protocol_port"] == *port;
    // A member's address and port never change, so only a new one can clash.
    if member["id"].is_null()
        && state.store.children(Kind::Member, member.text("pool_id")).any(twin)
    {
        return Err(duplicate_member(member));
    }
    Ok(())
}

pub fn duplicate_member(member: &Value) -> ApiError {
    let (address, port) = (member.text("address"), &member["protocol_port"]);
    let message = format!(
        "Another member on this pool is already using ip {address} on protocol_port {port}"
    );
    ApiError::new(409, message)
}

fn check_monitor(state: &State, monitor: &Value) -> Result<()> {
    let (pool, kind) = (monitor.text("pool_id"), monitor.text("type"));
    if state.store.children(Kind::Monitor, pool).any(|other| other["id"] != monitor["id"]) {
        return Err(ApiError::new(409, "This pool already has a health monitor"));
    }
    let mut http_options = ["http_method", "url_path", "expected_codes"].into_iter();
    if let Some(option) = http_options.find(|option| monitor.given(option).is_some())
        && !kind.starts_with("HTTP")
    {
        let message = format!("{option} is not a valid option for health monitors of type {kind}");
        return Err(ApiError::bad_request(message));
    }
    let on_tcp = transport(state.store.get(Kind::Pool, pool).text("protocol")) == "TCP";
    if on_tcp && matches!(kind, "UDP-CONNECT" | "SCTP") {
        return Err(invalid(&format!(
            "The {kind} type is only supported for pools of type UDP/SCTP."
        )));
    }
    if !on_tcp && kind == "HTTP" && state.settings.octavia_minor_version < 16 {
        return Err(invalid("Only a UDP-CONNECT health monitor is supported."));
    }
    if kind == "UDP-CONNECT" && monitor["delay"].as_u64() < Some(3) {
        return Err(invalid("The request delay value should be larger than 3 for UDP-CONNECT."));
    }
    Ok(())
}
