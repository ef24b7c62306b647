//! Floating IPs.

use serde_json::{Value, json};

use super::{fetch, forbidden, router};
use crate::Kind;
use crate::api::{ApiError, Caller, Fields, Result};
use crate::state::State;

pub fn prepare(state: &mut State, caller: &Caller, new: &mut Value) -> Result<()> {
    let wanted = new.given("floating_ip_address");
    if wanted.is_some() && !caller.admin && !state.settings.anyone_may_choose_floating_ips {
        let rule = "(rule:create_floatingip and rule:create_floatingip:floating_ip_address)";
        return Err(forbidden(rule));
    }
    let network = new.text("floating_network_id");
    if fetch(state, caller, Kind::Network, network)?["router:external"] != true {
        return Err(bad_request(&format!("Network {network} is not a valid external network")));
    }
    let association = association(state, caller, new, new)?;
    let subnets: Vec<_> = (state.store.children(Kind::Subnet, network))
        .filter(|subnet| subnet["ip_version"] == 4)
        .filter(|subnet| new.given("subnet_id").is_none_or(|id| subnet["id"] == id))
        .collect();
    if subnets.is_empty() {
        return Err(bad_request(&format!(
            "Network {network} does not contain such an IPv4 subnet"
        )));
    }
    let address = state.addresses.take(&subnets, wanted)?["ip_address"].take();
    *new = new.take().without(&["subnet_id"]).with(association);
    new["floating_ip_address"] = address;
    Ok(())
}

/// Returns the changes to store. An address that is in use moves without complaint.
pub fn update(state: &State, caller: &Caller, current: &Value, asked: &Value) -> Result<Value> {
    // To Neutron, an empty update means "detach".
    if asked.get("port_id").is_none() && asked.keys().next().is_some() {
        return Ok(asked.clone());
    }
    Ok(asked.clone().with(association(state, caller, current, asked)?))
}

pub fn detached() -> Value {
    json!({"port_id": null, "fixed_ip_address": null, "router_id": null, "status": "DOWN"})
}

fn association(state: &State, caller: &Caller, floating: &Value, asked: &Value) -> Result<Value> {
    let Some(port) = asked.given("port_id") else { return Ok(detached()) };
    let fixed = (fetch(state, caller, Kind::Port, port)?.items("fixed_ips").iter())
        .filter(|ip| !ip.text("ip_address").contains(':'))
        .find(|ip| asked.given("fixed_ip_address").is_none_or(|it| ip["ip_address"] == it))
        .ok_or_else(|| {
            bad_request(&format!(
                "Cannot add floating IP to port {port} that has no fixed IPv4 addresses"
            ))
        })?;
    let (subnet, address) = (fixed.text("subnet_id"), fixed.text("ip_address"));
    let external = floating.text("floating_network_id");
    let router = router::between(state, subnet, external).ok_or_else(|| {
        let message = format!(
            "External network {external} is not reachable from subnet {subnet}.  Therefore, \
             cannot associate Port {port} with a Floating IP."
        );
        ApiError::named(404, "ExternalGatewayForFloatingIPNotFound", message)
    })?;
    let taken = state.store.children(Kind::FloatingIp, port).any(|other| {
        other["id"] != floating["id"]
            && other["fixed_ip_address"] == address
            && other["floating_network_id"] == external
    });
    if taken {
        let message = format!(
            "Cannot associate floating IP {} ({}) with port {port} using fixed IP {address}, as \
             that fixed IP already has a floating IP on external network {external}.",
            floating.text("floating_ip_address"),
            floating.text("id"),
        );
        return Err(ApiError::named(409, "FloatingIPPortAlreadyAssociated", message));
    }
    let router = &router["id"];
    Ok(
        json!({"port_id": port, "fixed_ip_address": address, "router_id": router, "status": "ACTIVE"}),
    )
}

pub fn release(state: &mut State, id: &str) {
    let floating = state.store.get(Kind::FloatingIp, id);
    let address = &floating["floating_ip_address"];
    for subnet in state.store.children(Kind::Subnet, floating.text("floating_network_id")) {
        state.addresses.release(&json!({"subnet_id": subnet["id"], "ip_address": address}));
    }
}

fn bad_request(reason: &str) -> ApiError {
    ApiError::named(400, "BadRequest", format!("Bad floatingip request: {reason}."))
}
