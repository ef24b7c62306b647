//! The attributes of each resource, and which of them a request may set.

use serde_json::{Value, json};

use crate::api::{ApiError, Fields, Result};
use crate::{Kind, listing};

pub const KINDS: [Kind; 8] = [
    Kind::Network,
    Kind::Subnet,
    Kind::Port,
    Kind::Trunk,
    Kind::Router,
    Kind::FloatingIp,
    Kind::SecurityGroup,
    Kind::SecurityGroupRule,
];

pub const EXTENSIONS: [&str; 18] = [
    "allowed-address-pairs",
    "external-net",
    "extraroute",
    "extraroute-atomic",
    "filter-validation",
    "pagination",
    "port-security",
    "project-id",
    "quota_details",
    "quotas",
    "revision-if-match",
    "router",
    "security-group",
    "standard-attr-description",
    "standard-attr-revisions",
    "standard-attr-tag",
    "trunk",
    "trunk-details",
];

const READ_ONLY: [&str; 6] =
    ["id", "status", "tags", "revision_number", "created_at", "updated_at"];

/// Every attribute. Null stands for those that are required or computed.
pub fn defaults(kind: Kind) -> Value {
    let common = json!({
        "id": null, "project_id": null, "tenant_id": null, "description": "", "tags": [],
        "revision_number": 1, "created_at": null, "updated_at": null,
    });
    common.with(match kind {
        Kind::Network => json!({
            "name": "", "admin_state_up": true, "status": "ACTIVE", "mtu": 1442, "shared": false,
            "router:external": false, "port_security_enabled": true,
        }),
        Kind::Subnet => json!({
            "name": "", "network_id": null, "cidr": null, "ip_version": null, "gateway_ip": null,
            "allocation_pools": null, "enable_dhcp": true, "ipv6_address_mode": null,
            "ipv6_ra_mode": null, "dns_nameservers": [], "host_routes": [], "service_types": [],
            "router:external": false,
        }),
        Kind::Port => json!({
            "name": "", "network_id": null, "admin_state_up": true, "status": "DOWN",
            "mac_address": null, "device_id": "", "device_owner": "", "fixed_ips": null,
            "allowed_address_pairs": [], "security_groups": null, "port_security_enabled": null,
            "binding:vnic_type": "normal",
        }),
        Kind::Trunk => json!({
            "name": "", "port_id": null, "sub_ports": [], "admin_state_up": true,
            "status": "ACTIVE",
        }),
        Kind::Router => json!({
            "name": "", "admin_state_up": true, "status": "ACTIVE", "external_gateway_info": null,
            "routes": [],
        }),
        Kind::FloatingIp => json!({
            "floating_network_id": null, "floating_ip_address": null, "port_id": null,
            "fixed_ip_address": null, "router_id": null, "status": "DOWN", "revision_number": 0,
        }),
        Kind::SecurityGroup => json!({"name": "", "stateful": true}),
        _ => json!({
            "security_group_id": null, "direction": null, "ethertype": "IPv4", "protocol": null,
            "port_range_min": null, "port_range_max": null, "remote_ip_prefix": null,
            "remote_group_id": null, "remote_address_group_id": null, "revision_number": 0,
        }),
    })
}

pub fn can_filter(kind: Kind, field: &str) -> bool {
    listing::TAG_FILTERS.contains(&field) || defaults(kind).get(field).is_some()
}

pub fn check_create(kind: Kind, asked: &Value) -> Result<()> {
    check_known(kind, asked)?;
    match asked.keys().find(|key| READ_ONLY.contains(key)) {
        Some(key) => Err(ApiError::bad_request(format!("Attribute '{key}' not allowed in POST"))),
        None => Ok(()),
    }
}

pub fn check_update(kind: Kind, asked: &Value) -> Result<()> {
    check_known(kind, asked)?;
    let fixed = ["project_id", "network_id", "cidr", "floating_network_id", "floating_ip_address"];
    match asked.keys().find(|key| READ_ONLY.contains(key) || fixed.contains(key)) {
        Some(key) => Err(ApiError::bad_request(format!("Cannot update read-only attribute {key}"))),
        None => Ok(()),
    }
}

fn check_known(kind: Kind, asked: &Value) -> Result<()> {
    let known = defaults(kind);
    for key in asked.keys() {
        if known.get(key).is_none() && (kind, key) != (Kind::FloatingIp, "subnet_id") {
            return Err(ApiError::bad_request(format!("Unrecognized attribute(s) '{key}'")));
        }
        if asked.text(key).chars().count() > 255 {
            let reason = format!("'{}' exceeds maximum length of 255", asked.text(key));
            return Err(invalid_input(key, &reason));
        }
    }
    Ok(())
}

pub fn invalid_input(field: &str, reason: &str) -> ApiError {
    ApiError::bad_request(format!("Invalid input for {field}. Reason: {reason}."))
}

pub fn not_found(kind: Kind, id: &str) -> ApiError {
    let (exception, noun, verdict) = match kind {
        Kind::Network => ("NetworkNotFound", "Network", "could not be found."),
        Kind::Subnet => ("SubnetNotFound", "Subnet", "could not be found."),
        Kind::Port => ("PortNotFound", "Port", "could not be found."),
        Kind::Trunk => ("TrunkNotFound", "Trunk", "could not be found."),
        Kind::Router => ("RouterNotFound", "Router", "could not be found"),
        Kind::FloatingIp => ("FloatingIPNotFound", "Floating IP", "could not be found"),
        Kind::SecurityGroup => ("SecurityGroupNotFound", "Security group", "does not exist"),
        _ => ("SecurityGroupRuleNotFound", "Security group rule", "does not exist"),
    };
    ApiError::named(404, exception, format!("{noun} {id} {verdict}"))
}
