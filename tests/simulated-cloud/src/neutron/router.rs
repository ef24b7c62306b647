//! Routers, their interfaces and their extra routes.

use std::collections::HashSet;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::{addresses, create, fetch, has_extension, over_quota, port, revise, schema, show};
use crate::api::{ApiError, Call, Caller, Fields, Reply, Result};
use crate::state::State;
use crate::{Kind, RouteLimit};

const INTERFACE: &str = "network:router_interface";

/// Returns the changes to store.
pub fn update(state: &State, caller: &Caller, router: &Value, asked: &Value) -> Result<Value> {
    if let Some(network) = asked["external_gateway_info"].given("network_id") {
        fetch(state, caller, Kind::Network, network)?;
    }
    let mut changes = asked.clone();
    if asked.get("routes").is_some() {
        check_routes(state, router.text("id"), asked.items("routes"))?;
        changes["routes"] = asked.items("routes").into();
    }
    Ok(changes)
}

pub fn act(state: &mut State, call: Call, router: &Value, action: &str) -> Result {
    let id = router.text("id");
    match action {
        "add_router_interface" => add_interface(state, call, id),
        "remove_router_interface" => remove_interface(state, call, router),
        "add_extraroutes" | "remove_extraroutes" if has_extension(state, "extraroute-atomic") => {
            let named = call.envelope("router")?.items("routes");
            let mut routes = router.items("routes").to_vec();
            routes.retain(|route| !named.contains(route));
            if action == "add_extraroutes" {
                routes.extend_from_slice(named);
            }
            check_routes(state, id, &routes)?;
            revise(state, Kind::Router, id, &json!({"routes": routes}));
            Ok(Reply::wrapped(200, "router", show(state, Kind::Router, id)))
        }
        _ => Err(ApiError::no_route()),
    }
}

fn check_routes(state: &State, router: &str, routes: &[Value]) -> Result<()> {
    let own: Vec<_> = interfaces(state, router).collect();
    let mut seen = HashSet::new();
    for route in routes {
        let (destination, next_hop) = (route.text("destination"), route.text("nexthop"));
        if destination.parse::<IpNet>().is_err() {
            let reason = format!("'{destination}' is not a valid IP subnet");
            return Err(schema::invalid_input("routes", &reason));
        }
        if !seen.insert((destination, next_hop)) {
            return Err(schema::invalid_input("routes", &format!("Duplicate hostroute '{route}'")));
        }
        let subnet = |ip: &Value| state.store.get(Kind::Subnet, ip.text("subnet_id"));
        let reason = if !own.iter().any(|ip| addresses::contains(subnet(ip), next_hop)) {
            "the nexthop is not connected with router"
        } else if own.iter().any(|ip| ip["ip_address"] == next_hop) {
            "the nexthop is used by router"
        } else {
            continue;
        };
        // Like Neutron's, the message lists every route and doesn't say which is at fault.
        let message = format!("Invalid format for routes: {}, {reason}", json!(routes));
        return Err(ApiError::named(400, "InvalidRoutes", message));
    }
    match state.settings.route_limit {
        Some(RouteLimit::Quota(limit)) if routes.len() > limit => Err(over_quota("router_route")),
        Some(RouteLimit::MaxRoutes(limit)) if routes.len() > limit => {
            let reason = format!("The number of routes exceeds the maximum {limit}.");
            let message = format!("Unable to complete operation for {router}. {reason}");
            Err(ApiError::named(400, "RoutesExhausted", message))
        }
        _ => Ok(()),
    }
}

/// The router's fixed IPs.
fn interfaces<'a>(state: &'a State, router: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    state.store.children(Kind::Port, router).flat_map(|port| port.items("fixed_ips"))
}

/// The router that joins `subnet` to the network `external`.
pub fn between<'a>(state: &'a State, subnet: &str, external: &str) -> Option<&'a Value> {
    (state.store.all(Kind::Router))
        .filter(|router| router["external_gateway_info"]["network_id"] == external)
        .find(|router| interfaces(state, router.text("id")).any(|ip| ip["subnet_id"] == subnet))
}

fn add_interface(state: &mut State, call: Call, router: &str) -> Result {
    let port = match call.body.given("port_id") {
        Some(port) => fetch(state, call.caller, Kind::Port, port)?.text("id").to_owned(),
        None => {
            let subnet = fetch(state, call.caller, Kind::Subnet, call.body.text("subnet_id"))?;
            let fields = json!({
                "network_id": subnet["network_id"],
                "fixed_ips": [{"subnet_id": subnet["id"], "ip_address": subnet["gateway_ip"]}],
                "port_security_enabled": false,
            });
            create(state, call.caller, Kind::Port, &fields)?
        }
    };
    let bound = json!({"device_id": router, "device_owner": INTERFACE, "status": "ACTIVE"});
    revise(state, Kind::Port, &port, &bound);
    Ok(Reply::ok(call.body.clone().with(json!({"id": router, "port_id": port}))))
}

fn remove_interface(state: &mut State, call: Call, router: &Value) -> Result {
    let id = router.text("id");
    let subnet_of = |port: &Value| port["fixed_ips"][0].text("subnet_id").to_owned();
    let port = (state.store.children(Kind::Port, id))
        .find(|it| it["id"] == call.body["port_id"] || call.body["subnet_id"] == subnet_of(it))
        .cloned()
        .ok_or_else(|| {
            let message = format!("Router {id} has no such interface");
            ApiError::named(404, "RouterInterfaceNotFoundForSubnet", message)
        })?;
    let subnet = state.store.get(Kind::Subnet, &subnet_of(&port));
    if router.items("routes").iter().any(|it| addresses::contains(subnet, it.text("nexthop"))) {
        let message = format!("Router interface on router {id} is required by one or more routes.");
        return Err(ApiError::named(409, "RouterInterfaceInUseByRoute", message));
    }
    port::remove(state, port.text("id"));
    Ok(Reply::ok(call.body.clone().with(json!({"id": id, "port_id": port["id"]}))))
}

pub fn check_unused(state: &State, id: &str) -> Result<()> {
    match interfaces(state, id).next() {
        Some(_) => Err(ApiError::named(409, "RouterInUse", format!("Router {id} still has ports"))),
        None => Ok(()),
    }
}
