//! Ports, and the trunks made of them.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::addresses::is_address_or_range;
use super::{fetch, floating_ip, has_extension, revise, schema, security_group};
use crate::Kind;
use crate::api::{ApiError, Call, Caller, Fields, Reply, Result};
use crate::state::State;

/// Marks a port that Nova or Octavia made, and so will delete. No API shows it.
pub const DISPOSABLE: &str = "disposable";
const MAX_ADDRESS_PAIRS: usize = 10;

pub fn prepare(state: &mut State, caller: &Caller, port: &mut Value) -> Result<()> {
    let network = fetch(state, caller, Kind::Network, port.text("network_id"))?;
    if port["port_security_enabled"].is_null() {
        port["port_security_enabled"] = network["port_security_enabled"].clone();
    }
    if port["security_groups"].is_null() {
        let secured = port["port_security_enabled"] == true;
        let group = secured.then(|| security_group::default_of(state, port.text("project_id")));
        port["security_groups"] = group.into_iter().collect();
    }
    if port["mac_address"].is_null() {
        let id = port.text("id");
        port["mac_address"] = format!("fa:16:3e:{}:{}:{}", &id[2..4], &id[4..6], &id[6..8]).into();
    }
    port["allowed_address_pairs"] = address_pairs(port)?;
    check_security(state, caller, port)?;
    if port["fixed_ips"].is_null() {
        port["fixed_ips"] = one_address_per_family(state, port.text("network_id"))?;
    } else {
        port["fixed_ips"] = assign(state, port.text("network_id"), port.items("fixed_ips"), &[])?;
    }
    Ok(())
}

/// Returns the changes to store.
pub fn update(state: &mut State, caller: &Caller, port: &Value, asked: &Value) -> Result<Value> {
    let mut changes = asked.clone();
    let mut updated = port.clone().with(asked.clone());
    if asked.get("allowed_address_pairs").is_some() {
        if !has_extension(state, "allowed-address-pairs") {
            return Err(ApiError::bad_request("Unrecognized attribute(s) 'allowed_address_pairs'"));
        }
        updated["allowed_address_pairs"] = address_pairs(&updated)?;
        changes["allowed_address_pairs"] = updated["allowed_address_pairs"].clone();
    }
    check_security(state, caller, &updated)?;
    if let Some(wanted) = asked["fixed_ips"].as_array() {
        let network = port.text("network_id");
        changes["fixed_ips"] = assign(state, network, wanted, port.items("fixed_ips"))?;
    }
    Ok(changes)
}

/// The port's address pairs, checked, and each with a MAC address.
fn address_pairs(port: &Value) -> Result<Value> {
    let pairs = port.items("allowed_address_pairs");
    if pairs.len() > MAX_ADDRESS_PAIRS {
        let message =
            format!("The number of allowed address pair exceeds the maximum {MAX_ADDRESS_PAIRS}.");
        return Err(ApiError::named(400, "AllowedAddressPairExhausted", message));
    }
    let mut seen = HashSet::new();
    let checked = pairs.iter().map(|pair| {
        let ip = pair.text("ip_address");
        let mac = pair.given("mac_address").unwrap_or(port.text("mac_address"));
        if !is_address_or_range(ip) {
            let reason = format!("'{ip}' is not a valid IP address");
            return Err(schema::invalid_input("allowed_address_pairs", &reason));
        }
        if !seen.insert((mac, ip)) {
            let pair = format!("mac_address {mac} ip_address {ip}");
            let message = format!("Request contains duplicate address pair: {pair}.");
            return Err(ApiError::named(400, "DuplicateAddressPairInRequest", message));
        }
        Ok(json!({"ip_address": ip, "mac_address": mac}))
    });
    checked.collect()
}

fn check_security(state: &State, caller: &Caller, port: &Value) -> Result<()> {
    for group in port.items("security_groups") {
        fetch(state, caller, Kind::SecurityGroup, group.as_str().unwrap_or_default())?;
    }
    if port["port_security_enabled"] == true {
        Ok(())
    } else if !port.items("allowed_address_pairs").is_empty() {
        let message =
            "Port Security must be enabled in order to have allowed address pairs on a port.";
        Err(ApiError::named(409, "AddressPairAndPortSecurityRequired", message))
    } else if !port.items("security_groups").is_empty() {
        let message = "Port security must be enabled and port must have an IP address in order \
                       to use security groups.";
        Err(ApiError::named(400, "PortSecurityAndIPRequiredForSecurityGroups", message))
    } else {
        Ok(())
    }
}

fn one_address_per_family(state: &mut State, network: &str) -> Result<Value> {
    let family = |version: u8| -> Vec<&Value> {
        let subnets = state.store.children(Kind::Subnet, network);
        subnets.filter(|subnet| subnet["ip_version"] == version).collect()
    };
    let families = [family(4), family(6)].into_iter().filter(|subnets| !subnets.is_empty());
    families.map(|subnets| state.addresses.take(&subnets, None)).collect()
}

/// Trades the addresses in `held` for those in `wanted`, or changes nothing.
fn assign(state: &mut State, network: &str, wanted: &[Value], held: &[Value]) -> Result<Value> {
    let mut assigned = Vec::new();
    let release_rest = |state: &mut State, all: &[Value], keep: &[Value]| {
        all.iter().filter(|ip| !keep.contains(ip)).for_each(|ip| state.addresses.release(ip));
    };
    for request in wanted {
        let subnets: Vec<_> = (state.store.children(Kind::Subnet, network))
            .filter(|subnet| request.given("subnet_id").is_none_or(|id| subnet["id"] == id))
            .collect();
        let kept = held.iter().find(|ip| ip["ip_address"] == request["ip_address"]).cloned();
        match kept.map_or_else(|| state.addresses.take(&subnets, request.given("ip_address")), Ok) {
            Ok(fixed_ip) => assigned.push(fixed_ip),
            Err(error) => {
                release_rest(state, &assigned, held);
                return Err(error);
            }
        }
    }
    release_rest(state, held, &assigned);
    Ok(assigned.into())
}

pub fn delete(state: &mut State, id: &str) -> Result<()> {
    if let Some(trunk) = state.store.children(Kind::Trunk, id).next() {
        let message =
            format!("Port {id} is currently a parent port for trunk {}.", trunk.text("id"));
        return Err(ApiError::named(409, "PortInUseAsTrunkParent", message));
    }
    remove(state, id);
    Ok(())
}

/// Its floating IPs stay, detached.
pub fn remove(state: &mut State, id: &str) {
    for floating_ip in state.store.child_ids(Kind::FloatingIp, id) {
        revise(state, Kind::FloatingIp, &floating_ip, &floating_ip::detached());
    }
    if let Some(port) = state.store.remove(Kind::Port, id) {
        port.items("fixed_ips").iter().for_each(|ip| state.addresses.release(ip));
    }
}

pub fn view(state: &State, port: &Value) -> Value {
    let mut shown = port.clone().without(&[DISPOSABLE]);
    if let Some(trunk) = state.store.children(Kind::Trunk, port.text("id")).next() {
        let sub_ports = trunk.items("sub_ports").iter().map(|sub_port| {
            let mac = &state.store.get(Kind::Port, sub_port.text("port_id"))["mac_address"];
            sub_port.clone().with(json!({"mac_address": mac}))
        });
        let sub_ports = Value::from_iter(sub_ports);
        shown["trunk_details"] = json!({"trunk_id": trunk["id"], "sub_ports": sub_ports});
    }
    for (alias, field) in [
        ("allowed-address-pairs", "allowed_address_pairs"),
        ("port-security", "port_security_enabled"),
        ("trunk-details", "trunk_details"),
    ] {
        if !has_extension(state, alias) {
            shown = shown.without(&[field]);
        }
    }
    shown
}

pub fn prepare_trunk(state: &mut State, caller: &Caller, trunk: &Value) -> Result<()> {
    fetch(state, caller, Kind::Port, trunk.text("port_id"))?;
    bind_subports(state, caller, trunk.text("id"), trunk.items("sub_ports"))
}

fn bind_subports(state: &mut State, caller: &Caller, trunk: &str, added: &[Value]) -> Result<()> {
    for sub_port in added {
        fetch(state, caller, Kind::Port, sub_port.text("port_id"))?;
    }
    let bound = json!({"device_id": trunk, "device_owner": "trunk:subport", "status": "ACTIVE"});
    added.iter().for_each(|port| revise(state, Kind::Port, port.text("port_id"), &bound));
    Ok(())
}

pub fn change_subports(state: &mut State, call: Call, trunk: &str, action: &str) -> Result {
    let named = call.body.items("sub_ports");
    let mut sub_ports = state.store.get(Kind::Trunk, trunk).items("sub_ports").to_vec();
    sub_ports.retain(|each| named.iter().all(|other| other["port_id"] != each["port_id"]));
    match action {
        "add_subports" => {
            bind_subports(state, call.caller, trunk, named)?;
            sub_ports.extend_from_slice(named);
        }
        "remove_subports" => {
            let unbound = json!({"device_id": "", "device_owner": "", "status": "DOWN"});
            named.iter().for_each(|port| revise(state, Kind::Port, port.text("port_id"), &unbound));
        }
        _ => return Err(ApiError::no_route()),
    }
    revise(state, Kind::Trunk, trunk, &json!({"sub_ports": sub_ports}));
    Ok(Reply::ok(state.store.get(Kind::Trunk, trunk).clone()))
}
