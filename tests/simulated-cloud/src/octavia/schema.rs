//! The attributes of each resource, and the values that they take.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::Kind;
use crate::api::{ApiError, Fields, Result};
use crate::state::{State, now};

const LISTENER_PROTOCOLS: [&str; 7] =
    ["TCP", "UDP", "SCTP", "HTTP", "HTTPS", "TERMINATED_HTTPS", "PROMETHEUS"];
const POOL_PROTOCOLS: [&str; 7] = ["TCP", "UDP", "SCTP", "HTTP", "HTTPS", "PROXY", "PROXYV2"];
const ALGORITHMS: [&str; 4] = ["ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"];
const MONITORS: [&str; 7] = ["TCP", "UDP-CONNECT", "SCTP", "HTTP", "HTTPS", "PING", "TLS-HELLO"];

pub fn noun(kind: Kind) -> &'static str {
    match kind {
        Kind::LoadBalancer => "Load Balancer",
        Kind::Listener => "Listener",
        Kind::Pool => "Pool",
        Kind::Member => "Member",
        _ => "Health Monitor",
    }
}

pub fn defaults(kind: Kind) -> Value {
    let common = json!({
        "id": null, "name": "", "project_id": null, "admin_state_up": true, "tags": [],
        "provisioning_status": "PENDING_CREATE", "operating_status": "OFFLINE",
        "created_at": null, "updated_at": null,
    });
    common.with(match kind {
        Kind::LoadBalancer => json!({
            "description": "", "provider": null, "flavor_id": null, "availability_zone": null,
            "vip_address": null, "vip_port_id": null, "vip_subnet_id": null,
            "vip_network_id": null, "additional_vips": [],
        }),
        Kind::Listener => json!({
            "description": "", "loadbalancer_id": null, "protocol": null, "protocol_port": null,
            "connection_limit": -1, "default_pool_id": null, "default_tls_container_ref": null,
            "sni_container_refs": [], "insert_headers": {}, "allowed_cidrs": null,
            "timeout_client_data": 50000, "timeout_member_connect": 5000,
            "timeout_member_data": 50000, "timeout_tcp_inspect": 0, "l7policies": [],
        }),
        Kind::Pool => json!({
            "description": "", "loadbalancer_id": null, "protocol": null, "lb_algorithm": null,
            "session_persistence": null,
        }),
        Kind::Member => json!({
            "pool_id": null, "address": null, "protocol_port": null, "subnet_id": null,
            "weight": 1, "backup": false, "monitor_address": null, "monitor_port": null,
        }),
        _ => json!({
            "pool_id": null, "type": null, "delay": null, "timeout": null, "max_retries": null,
            "max_retries_down": 3, "http_method": null, "url_path": null, "expected_codes": null,
            "http_version": null, "domain_name": null,
        }),
    })
}

fn required(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Listener => &["protocol", "protocol_port"],
        Kind::Pool => &["protocol", "lb_algorithm"],
        Kind::Member => &["address", "protocol_port"],
        Kind::Monitor => &["type", "delay", "timeout", "max_retries"],
        _ => &[],
    }
}

fn is_fixed_at_creation(field: &str) -> bool {
    let fixed = ["protocol", "protocol_port", "address", "subnet_id", "type", "provider"];
    fixed.contains(&field)
        || ["flavor_id", "availability_zone", "loadbalancer_id", "pool_id"].contains(&field)
        || field.starts_with("vip_")
}

/// Whether this Octavia's API version has `field`.
pub fn has_field(state: &State, field: &str) -> bool {
    let since = match field {
        "tags" => 5,
        "flavor_id" => 6,
        "allowed_cidrs" => 12,
        "availability_zone" => 14,
        "additional_vips" => 26,
        _ => u32::from(field.starts_with("timeout_")),
    };
    state.settings.octavia_minor_version >= since
}

/// A new resource with the fields asked for.
pub fn instantiate(state: &State, kind: Kind, project: &str, asked: &Value) -> Result<Value> {
    if let Some(field) = required(kind).iter().find(|field| asked[**field].is_null()) {
        return Err(invalid_input(field, &Value::Null, "Mandatory field missing."));
    }
    let mut new = defaults(kind);
    if kind == Kind::Monitor && asked.text("type").starts_with("HTTP") {
        new.merge(&json!({"http_method": "GET", "url_path": "/", "expected_codes": "200"}));
    }
    new.merge(&accept(state, kind, asked)?);
    Ok(new.with(json!({"project_id": project, "created_at": now()})))
}

/// What an update asks to store.
pub fn changes(state: &State, kind: Kind, asked: &Value) -> Result<Value> {
    match asked.keys().find(|field| is_fixed_at_creation(field)) {
        Some(field) => Err(unknown_attribute(kind, field)),
        None => accept(state, kind, asked),
    }
}

/// Checks each field on its own. Null means the default.
pub fn accept(state: &State, kind: Kind, asked: &Value) -> Result<Value> {
    let known = defaults(kind);
    let mut accepted = json!({});
    for field in asked.keys() {
        let value = &asked[field];
        let exists = known.get(field).is_some() || (kind, field) == (Kind::Pool, "listener_id");
        if !exists || field == "id" || field.ends_with("_status") || !has_field(state, field) {
            return Err(unknown_attribute(kind, field));
        }
        if !value.is_null() && !is_valid(kind, field, value) {
            return Err(invalid_input(field, value, "The value is not allowed."));
        }
        let unset = value.is_null() || (field == "allowed_cidrs" && *value == json!([]));
        accepted[field] = if unset { known[field].clone() } else { value.clone() };
    }
    if let Some(ranges) = accepted.get_mut("allowed_cidrs").and_then(Value::as_array_mut) {
        for range in ranges {
            *range = json!(parse_range(range).map(|range| range.trunc()));
        }
    }
    Ok(accepted)
}

fn parse_range(value: &Value) -> Option<IpNet> {
    value.as_str()?.parse().ok()
}

fn is_valid(kind: Kind, field: &str, value: &Value) -> bool {
    let text = value.as_str().unwrap_or_default();
    let within = |low: i64, high: i64| value.as_i64().is_some_and(|it| (low..=high).contains(&it));
    let each = |test: fn(&Value) -> bool| value.as_array().is_some_and(|all| all.iter().all(test));
    match field {
        "protocol" if kind == Kind::Listener => LISTENER_PROTOCOLS.contains(&text),
        "protocol" => POOL_PROTOCOLS.contains(&text),
        "lb_algorithm" => ALGORITHMS.contains(&text),
        "type" => MONITORS.contains(&text),
        "protocol_port" | "monitor_port" => within(1, 65535),
        "max_retries" | "max_retries_down" => within(1, 10),
        "delay" | "timeout" => within(0, i32::MAX.into()),
        "connection_limit" => within(-1, i32::MAX.into()),
        "weight" => within(0, 256),
        "address" | "monitor_address" | "vip_address" => text.parse::<IpAddr>().is_ok(),
        "allowed_cidrs" => each(|range| parse_range(range).is_some()),
        "tags" => each(|tag| tag.as_str().is_some_and(|tag| tag.chars().count() <= 255)),
        _ if field.starts_with("timeout_") => within(0, 2_073_600_000),
        _ => text.chars().count() <= 255,
    }
}

fn unknown_attribute(kind: Kind, field: &str) -> ApiError {
    ApiError::bad_request(format!("Unknown attribute for argument {}: {field}", kind.key()))
}

fn invalid_input(field: &str, value: &Value, reason: &str) -> ApiError {
    let message = format!("Invalid input for field/attribute {field}. Value: '{value}'. {reason}");
    ApiError::bad_request(message)
}
