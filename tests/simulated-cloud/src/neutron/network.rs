//! Networks and subnets.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::addresses::{number, offset};
use super::{fetch, schema};
use crate::Kind;
use crate::api::{ApiError, Caller, Fields, Result};
use crate::state::State;

pub fn prepare_subnet(state: &State, caller: &Caller, subnet: &mut Value) -> Result<()> {
    let network = fetch(state, caller, Kind::Network, subnet.text("network_id"))?;
    let invalid = |_| schema::invalid_input("cidr", "it is not a valid IP subnet");
    let range: IpNet = subnet.text("cidr").parse().map_err(invalid)?;
    let base = range.network();
    // IPv4 gives up its first and last address.
    let reserved = u128::from(base.is_ipv4());
    let last = (number(range.broadcast()) - number(base)).saturating_sub(reserved);
    let computed = json!({
        "gateway_ip": offset(base, reserved),
        "allocation_pools": [{"start": offset(base, reserved + 1), "end": offset(base, last)}],
    });
    for key in computed.keys() {
        if subnet[key].is_null() {
            subnet[key] = computed[key].clone();
        }
    }
    subnet["router:external"] = network["router:external"].clone();
    Ok(())
}

pub fn check_subnet_unused(state: &State, id: &str) -> Result<()> {
    if state.addresses.any_taken(id) {
        let reason = "One or more ports have an IP allocation from this subnet.";
        let message = format!("Unable to complete operation on subnet {id}: {reason}");
        return Err(ApiError::named(409, "SubnetInUse", message));
    }
    Ok(())
}

/// Removes the subnets of a network that is about to go.
pub fn release(state: &mut State, id: &str) -> Result<()> {
    if state.store.all(Kind::Port).any(|port| port["network_id"] == id) {
        let reason = "There are one or more ports still in use on the network.";
        let message = format!("Unable to complete operation on network {id}. {reason}");
        return Err(ApiError::named(409, "NetworkInUse", message));
    }
    for subnet in state.store.child_ids(Kind::Subnet, id) {
        state.store.remove(Kind::Subnet, &subnet);
    }
    Ok(())
}
