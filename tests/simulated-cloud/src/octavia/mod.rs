//! Octavia's routes, and the way of every change: refuse, lock the load balancer, store.

mod load_balancer;
mod members;
mod monitor_ports;
mod provisioning;
mod rules;
mod schema;
mod views;

use serde_json::{Value, json};

pub use self::provisioning::{Provisioning, advance, remove};
pub use self::views::view;
use crate::api::{ApiError, Call, Caller, Fields, Reply, Result};
use crate::state::{State, now};
use crate::{Kind, Service, listing};

/// The default of oslo.middleware's `max_request_body_size`.
pub const MAX_BODY_BYTES: usize = 112 * 1024;

/// The middleware's refusal, which isn't in Octavia's own format.
pub fn too_large() -> Value {
    json!({
        "message": "Request is too large. Larger than max_request_body_size (%s).<br /><br />\n\n\n",
        "code": "413 Request Entity Too Large",
        "title": "Request Entity Too Large",
    })
}

pub fn serve(state: &mut State, call: Call) -> Result {
    let segments = call.segments();
    let path = match segments.as_slice() {
        [] => return Ok(versions(state)),
        ["v2" | "v2.0", "lbaas", path @ ..] => path,
        _ => return Err(ApiError::no_route()),
    };
    match (call.method, path) {
        ("GET", ["providers"]) => {
            let providers = state.settings.providers.iter();
            let providers = providers.map(|name| json!({"name": name, "description": name}));
            Ok(Reply::wrapped(200, "providers", providers.collect()))
        }
        ("GET", ["quotas", _]) => Ok(quotas(state)),
        ("GET", ["flavors"]) => Ok(Reply::wrapped(200, "flavors", json!([]))),
        ("GET", ["availabilityzones"]) => Ok(Reply::wrapped(200, "availability_zones", json!([]))),
        ("GET", ["l7policies"]) => Ok(Reply::wrapped(200, "l7policies", json!([]))),
        ("GET", ["loadbalancers", id, "status" | "statuses"]) => {
            let tree =
                views::status_tree(state, fetch(state, call.caller, Kind::LoadBalancer, id)?);
            Ok(Reply::ok(json!({"statuses": {"loadbalancer": tree}})))
        }
        (_, ["pools", pool, "members", rest @ ..]) => {
            let pool = match fetch(state, call.caller, Kind::Pool, pool) {
                // Raised during routing, so it isn't in Octavia's usual format.
                Err(ApiError { status: 404, message, .. }) => {
                    let body = json!({"code": 404, "title": "Bad Request", "description": message});
                    return Ok(Reply::new(404, body));
                }
                found => found?.clone(),
            };
            match (call.method, rest) {
                ("PUT", []) => members::replace(state, call, &pool),
                _ => collection(state, call, Kind::Member, Some(pool.text("id")), rest),
            }
        }
        (_, [name, rest @ ..]) => {
            let kinds = [Kind::LoadBalancer, Kind::Listener, Kind::Pool, Kind::Monitor];
            let kind = kinds.into_iter().find(|kind| name.strip_suffix('s') == Some(kind.key()));
            collection(state, call, kind.ok_or_else(ApiError::no_route)?, None, rest)
        }
        _ => Err(ApiError::no_route()),
    }
}

fn versions(state: &State) -> Reply {
    let newest = state.settings.octavia_minor_version;
    let links = json!([{"rel": "self", "href": format!("{}/v2", state.origin(Service::Octavia))}]);
    let versions = (0..=newest).map(|minor| {
        let status = if minor == newest { "CURRENT" } else { "SUPPORTED" };
        json!({"id": format!("v2.{minor}"), "status": status, "links": links})
    });
    Reply::wrapped(200, "versions", versions.collect())
}

fn quotas(state: &State) -> Reply {
    let kinds = [Kind::LoadBalancer, Kind::Listener, Kind::Pool, Kind::Member, Kind::Monitor];
    let quotas = Value::from_iter(kinds.map(|kind| (kind.key(), state.quota(kind)))).with(json!({
        "load_balancer": state.quota(Kind::LoadBalancer),
        "health_monitor": state.quota(Kind::Monitor),
    }));
    Reply::wrapped(200, "quota", quotas)
}

/// `pool` is the one in the URL, for members.
fn collection(
    state: &mut State,
    call: Call,
    kind: Kind,
    pool: Option<&str>,
    path: &[&str],
) -> Result {
    let (status, id) = match (call.method, path) {
        ("GET", []) => return list(state, call, kind, pool),
        ("POST", []) if kind == Kind::LoadBalancer => return load_balancer::create(state, call),
        ("POST", []) => (201, create_child(state, call, kind, pool)?),
        (_, [id]) => {
            let current = fetch(state, call.caller, kind, id)?.clone();
            match call.method {
                "GET" => {}
                "PUT" => update(state, kind, &current, call.envelope(kind.key())?)?,
                "DELETE" => return delete(state, call, kind, &current),
                _ => return Err(ApiError::no_route()),
            }
            (200, (*id).to_owned())
        }
        _ => return Err(ApiError::no_route()),
    };
    let shown = view(state, kind, state.store.get(kind, &id));
    Ok(Reply::wrapped(status, kind.key(), listing::only_fields(call, kind, shown)))
}

fn list(state: &State, call: Call, kind: Kind, pool: Option<&str>) -> Result {
    let mut filters = listing::filters(call);
    let known = schema::defaults(kind);
    for filter in filters.iter().filter(|filter| !listing::TAG_FILTERS.contains(&filter.field)) {
        if known.get(filter.field).is_none() {
            let message = "One or more arguments are either duplicate or invalid";
            return Err(ApiError::bad_request(message));
        }
        // Octavia hands the list of values to its database as if it were one.
        if filter.values.len() > 1 {
            return Err(ApiError::new(500, "Illegal parameter data types varchar and row"));
        }
    }
    if let Some(marker) = call.parameter("marker") {
        // Only load balancers stay in the database once deleted.
        let remembered = kind == Kind::LoadBalancer && state.store.issued(marker);
        if !remembered && state.store.find(kind, marker).is_none() {
            let message = format!("Supplied pagination marker '{marker}' is not valid.");
            return Err(ApiError::bad_request(message));
        }
    }
    filters.extend(pool.map(|pool| listing::Filter { field: "pool_id", values: vec![pool] }));
    let mut found = listing::select(state, kind, &filters);
    found.retain(|resource| call.caller.owns(resource));
    Ok(Reply::ok(listing::page(state, call, kind, found, |it| view(state, kind, it))))
}

fn create_child(state: &mut State, call: Call, kind: Kind, pool: Option<&str>) -> Result<String> {
    let mut asked = call.envelope(kind.key())?.clone();
    if let Some(pool) = pool {
        asked["pool_id"] = pool.into();
    }
    let (parent_kind, parent) = match (kind, asked.given("listener_id")) {
        (Kind::Pool, Some(listener)) => (Kind::Listener, listener),
        (Kind::Pool | Kind::Listener, _) => (Kind::LoadBalancer, asked.text("loadbalancer_id")),
        _ => (Kind::Pool, asked.text("pool_id")),
    };
    let parent = fetch(state, call.caller, parent_kind, parent)?;
    let balancer = root(state, parent_kind, parent).clone();
    provisioning::check_mutable(&balancer)?;
    let id = add(state, &balancer, kind, &asked)?;
    provisioning::begin(state, balancer.text("id"), "PENDING_UPDATE");
    Ok(id)
}

/// Checks and stores a new part of `balancer`. Returns its ID.
fn add(state: &mut State, balancer: &Value, kind: Kind, asked: &Value) -> Result<String> {
    let mut new = schema::instantiate(state, kind, balancer.text("project_id"), asked)?;
    if matches!(kind, Kind::Listener | Kind::Pool) {
        new["loadbalancer_id"] = balancer["id"].clone();
    }
    check_quota(state, kind, balancer.text("project_id"), 1)?;
    rules::check(state, balancer, kind, &new)?;
    let id = state.store.insert(kind, new.without(&["listener_id"]));
    if let Some(listener) = asked.given("listener_id") {
        state.store.update(Kind::Listener, listener, |it| it["default_pool_id"] = json!(id));
    }
    Ok(id)
}

fn update(state: &mut State, kind: Kind, current: &Value, asked: &Value) -> Result<()> {
    let changes = schema::changes(state, kind, asked)?;
    let balancer = root(state, kind, current).clone();
    match kind {
        Kind::LoadBalancer => provisioning::check_status(&balancer, &["ACTIVE"])?,
        _ => provisioning::check_mutable(&balancer)?,
    }
    rules::check(state, &balancer, kind, &current.clone().with(changes.clone()))?;
    let changes =
        changes.with(json!({"provisioning_status": "PENDING_UPDATE", "updated_at": now()}));
    state.store.update(kind, current.text("id"), |resource| resource.merge(&changes));
    provisioning::begin(state, balancer.text("id"), "PENDING_UPDATE");
    Ok(())
}

fn delete(state: &mut State, call: Call, kind: Kind, current: &Value) -> Result {
    let id = current.text("id");
    if kind == Kind::LoadBalancer {
        let any = |kind| state.store.children(kind, id).next().is_some();
        if !call.flag("cascade") && (any(Kind::Listener) || any(Kind::Pool)) {
            return Err(invalid(&format!("Cannot delete Load Balancer {id} - it has children")));
        }
        provisioning::check_status(current, &["ACTIVE", "ERROR"])?;
        provisioning::begin(state, id, "PENDING_DELETE");
    } else {
        let balancer = root(state, kind, current).clone();
        provisioning::check_mutable(&balancer)?;
        provisioning::mark(state, kind, id, "PENDING_DELETE");
        provisioning::begin(state, balancer.text("id"), "PENDING_UPDATE");
    }
    Ok(Reply::empty(204))
}

fn fetch<'a>(state: &'a State, caller: &Caller, kind: Kind, id: &str) -> Result<&'a Value> {
    match state.store.find(kind, id) {
        Some(found) if caller.owns(found) => Ok(found),
        Some(_) => Err(ApiError::new(403, "Policy does not allow this request to be performed.")),
        None => Err(ApiError::new(404, format!("{} {id} not found.", schema::noun(kind)))),
    }
}

/// The load balancer that `resource` is, or is part of.
fn root<'a>(state: &'a State, kind: Kind, resource: &'a Value) -> &'a Value {
    match kind {
        Kind::Member | Kind::Monitor => {
            root(state, Kind::Pool, state.store.get(Kind::Pool, resource.text("pool_id")))
        }
        Kind::Listener | Kind::Pool => {
            state.store.get(Kind::LoadBalancer, resource.text("loadbalancer_id"))
        }
        _ => resource,
    }
}

fn check_quota(state: &State, kind: Kind, project: &str, more: usize) -> Result<()> {
    if state.exceeds_quota(kind, project, more) {
        let message = format!("Quota has been met for resources: {}", schema::noun(kind));
        return Err(ApiError::new(403, message));
    }
    Ok(())
}

fn invalid(detail: &str) -> ApiError {
    ApiError::bad_request(format!("Validation failure: {detail}"))
}
