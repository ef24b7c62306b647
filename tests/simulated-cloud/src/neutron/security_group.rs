//! Security groups and their rules.

use serde_json::{Value, json};

use super::addresses::is_address_or_range;
use super::{fetch, schema};
use crate::Kind;
use crate::api::{ApiError, Caller, Fields, Result};
use crate::state::{State, now};

/// The ID of a project's `default` group, which is made when first needed.
pub fn default_of(state: &mut State, project: &str) -> String {
    let named_default = |group: &&Value| group["name"] == "default";
    if let Some(group) = state.store.children(Kind::SecurityGroup, project).find(named_default) {
        return group.text("id").to_owned();
    }
    let group = owned_by(Kind::SecurityGroup, project)
        .with(json!({"id": state.store.new_id(), "name": "default"}));
    add_default_rules(state, &group);
    state.store.insert(Kind::SecurityGroup, group)
}

pub fn add_default_rules(state: &mut State, group: &Value) {
    for family in ["IPv4", "IPv6"] {
        let rule = owned_by(Kind::SecurityGroupRule, group.text("project_id")).with(json!({
            "security_group_id": group["id"],
            "direction": "egress",
            "ethertype": family,
            "description": null,
        }));
        if group["name"] == "default" {
            let from_itself = json!({"direction": "ingress", "remote_group_id": group["id"]});
            state.store.insert(Kind::SecurityGroupRule, rule.clone().with(from_itself));
        }
        state.store.insert(Kind::SecurityGroupRule, rule);
    }
}

fn owned_by(kind: Kind, project: &str) -> Value {
    let now = now() + "Z";
    schema::defaults(kind)
        .with(json!({"project_id": project, "tenant_id": project}))
        .with(json!({"created_at": now, "updated_at": now}))
}

pub fn prepare_rule(state: &State, caller: &Caller, rule: &mut Value) -> Result<()> {
    let group = fetch(state, caller, Kind::SecurityGroup, rule.text("security_group_id"))?;
    if let Some(protocol) = rule.given("protocol") {
        rule["protocol"] = protocol.to_lowercase().into();
    }
    if let Some(remote) = rule.given("remote_group_id") {
        fetch(state, caller, Kind::SecurityGroup, remote)?;
    }
    match (rule["port_range_min"].as_u64(), rule["port_range_max"].as_u64()) {
        (Some(1), Some(65535)) => {
            rule.merge(&json!({"port_range_min": null, "port_range_max": null}))
        }
        (Some(low), Some(high)) if low > high && rule["protocol"] != "icmp" => {
            let message = "For TCP/UDP protocols, port_range_min must be <= port_range_max";
            return Err(ApiError::named(400, "SecurityGroupInvalidPortRange", message));
        }
        _ => {}
    }
    if let Some(prefix) = rule.given("remote_ip_prefix") {
        if !is_address_or_range(prefix) {
            return Err(ApiError::named(400, "InvalidCIDR", format!("Invalid CIDR {prefix}")));
        }
        let family = rule.text("ethertype");
        if prefix.contains(':') != (family == "IPv6") {
            let message = format!("Conflicting value ethertype {family} for CIDR {prefix}");
            return Err(ApiError::named(400, "SecurityGroupRuleParameterConflict", message));
        }
    }
    let mut rules = state.store.children(Kind::SecurityGroupRule, group.text("id"));
    match rules.find(|other| meaning(other) == meaning(rule)) {
        Some(twin) => {
            let id = twin.text("id");
            let message = format!("Security group rule already exists. Rule id is {id}.");
            Err(ApiError::named(409, "SecurityGroupRuleExists", message))
        }
        None => Ok(()),
    }
}

fn meaning(rule: &Value) -> ([&Value; 6], Option<&str>) {
    let fields = [
        "direction",
        "ethertype",
        "protocol",
        "port_range_min",
        "port_range_max",
        "remote_group_id",
    ];
    let prefix = rule.given("remote_ip_prefix").filter(|prefix| !prefix.ends_with("/0"));
    (fields.map(|field| &rule[field]), prefix)
}

/// Removes the rules of a group that is about to go.
pub fn release(state: &mut State, id: &str) -> Result<()> {
    let uses = |port: &Value| port.items("security_groups").iter().any(|group| group == id);
    if state.store.all(Kind::Port).any(uses) {
        let message = format!("Security Group {id} in use.");
        return Err(ApiError::named(409, "SecurityGroupInUse", message));
    }
    for rule in state.store.child_ids(Kind::SecurityGroupRule, id) {
        state.store.remove(Kind::SecurityGroupRule, &rule);
    }
    Ok(())
}
